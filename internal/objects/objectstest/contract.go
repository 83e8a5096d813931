package objectstest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"streamctl/internal/objects"
	"streamctl/internal/testkit"
)

// Contract checks an empty store against what objects.Store promises.
func Contract(t *testing.T, root objects.Store) {
	for name, check := range map[string]func(*testing.T, objects.Store){
		"create": checkCreate, "race": checkRace, "abandon": checkAbandon, "ranges": checkRanges,
		"large": checkLarge, "list": checkList, "names": checkNames,
	} {
		t.Run(name, func(t *testing.T) {
			s, err := root.Sub(name)
			testkit.Must(t, err)
			check(t, s)
		})
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func wantContent(t *testing.T, s objects.Store, name string, want []byte) {
	t.Helper()
	got, err := objects.Get(t.Context(), s, name)
	testkit.Must(t, err)
	size, err := s.Size(t.Context(), name)
	testkit.Must(t, err)
	if !bytes.Equal(got, want) || size != int64(len(want)) {
		t.Fatalf("%s has %d bytes, %.40q; want %d, %.40q", name, size, got, len(want), want)
	}
}

func wantMissing(t *testing.T, s objects.Store, name string) {
	t.Helper()
	_, err := objects.Get(t.Context(), s, name)
	wantError(t, err, fs.ErrNotExist)
	_, err = s.Size(t.Context(), name)
	wantError(t, err, fs.ErrNotExist)
}

func checkCreate(t *testing.T, s objects.Store) {
	ctx := t.Context()
	wantMissing(t, s, "a/b")
	testkit.Must(t, s.Delete(ctx, "a/b"))
	testkit.Must(t, objects.Put(ctx, s, "a/b", []byte("first")))
	wantError(t, objects.Put(ctx, s, "a/b", []byte("second")), fs.ErrExist)
	wantContent(t, s, "a/b", []byte("first"))
	testkit.Must(t, s.Replace(ctx, "a/b", []byte("third")))
	wantContent(t, s, "a/b", []byte("third"))
	testkit.Must(t, s.Delete(ctx, "a/b"))
	wantMissing(t, s, "a/b")
	testkit.Must(t, objects.Put(ctx, s, "a/b", nil))
	wantContent(t, s, "a/b", nil)
	testkit.Must(t, objects.CheckConditional(ctx, s, "a"))
}

func checkRace(t *testing.T, s objects.Store) {
	for round := range 2 {
		name, results := fmt.Sprint(round), make([]error, 4)
		var writers sync.WaitGroup
		for i := range results {
			writers.Go(func() { results[i] = objects.Put(t.Context(), s, name, []byte{byte(i)}) })
		}
		writers.Wait()
		winner := slices.Index(results, nil)
		for i, err := range results {
			if i != winner {
				wantError(t, err, fs.ErrExist)
			}
		}
		wantContent(t, s, name, []byte{byte(winner)})
	}
}

func checkAbandon(t *testing.T, s objects.Store) {
	for _, discard := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		w, err := s.Create(ctx, "half")
		testkit.Must(t, err)
		_, err = w.Write([]byte("some"))
		testkit.Must(t, err)
		wantMissing(t, s, "half")
		if discard {
			testkit.Must(t, w.Discard())
		} else {
			cancel()
		}
		if w.Commit() == nil {
			t.Error("an abandoned object was committed")
		}
		wantMissing(t, s, "half")
		cancel()
	}
}

func checkRanges(t *testing.T, s objects.Store) {
	testkit.Must(t, objects.Put(t.Context(), s, "digits", []byte("0123456789")))
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{0, 3, "012"}, {4, 2, "45"}, {7, objects.ToEnd, "789"}, {8, 5, "89"}, {10, 1, ""}, {12, objects.ToEnd, ""}, {3, 0, ""}} {
		r, err := s.Open(t.Context(), "digits", c.offset, c.length)
		testkit.Must(t, err)
		got, err := io.ReadAll(r)
		if err := errors.Join(err, r.Close()); err != nil || string(got) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	at, p := objects.ReaderAt(t.Context(), s, "digits"), make([]byte, 4)
	if n, err := at.ReadAt(p, 6); err != nil || string(p[:n]) != "6789" {
		t.Errorf("got %q, %v", p[:n], err)
	}
	if n, err := at.ReadAt(p, 8); !errors.Is(err, io.EOF) || string(p[:n]) != "89" {
		t.Errorf("got %q, %v", p[:n], err)
	}
}

// checkLarge goes past the size at which buckets upload in parts.
func checkLarge(t *testing.T, s objects.Store) {
	data := make([]byte, 6<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(data)
	testkit.Must(t, err)
	testkit.Must(t, objects.Put(t.Context(), s, "large", data))
	wantError(t, objects.Put(t.Context(), s, "large", data[1:]), fs.ErrExist)
	wantContent(t, s, "large", data)
}

func checkList(t *testing.T, s objects.Store) {
	for _, name := range []string{"t/b", "t/a/x", "t/a.b", "t/.hidden", "t/city=São Paulo+1/x", "tt/y"} {
		testkit.Must(t, objects.Put(t.Context(), s, name, []byte(name)))
	}
	got, err := s.List(t.Context(), "t")
	testkit.Must(t, err)
	for i, entry := range got {
		if !entry.Folder && time.Since(entry.Modified).Abs() > time.Hour {
			t.Errorf("%s was modified at %v", entry.Name, entry.Modified)
		}
		got[i].Modified = time.Time{}
	}
	want := []objects.Entry{{Name: ".hidden", Size: 9}, {Name: "a", Folder: true}, {Name: "a.b", Size: 5}, {Name: "b", Size: 3}, {Name: "city=São Paulo+1", Folder: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, err := s.List(t.Context(), "missing"); err != nil || len(got) > 0 {
		t.Errorf("a missing folder has %v, %v", got, err)
	}
}

func checkNames(t *testing.T, s objects.Store) {
	ctx := t.Context()
	for _, name := range []string{"../x", "a/../../x", "/x", "a//b", "a/", ".", `a\b`, "a\nb", "\xff", "a__0x2f__b"} {
		_, getErr := objects.Get(ctx, s, name)
		_, sizeErr := s.Size(ctx, name)
		_, listErr := s.List(ctx, name)
		_, subErr := s.Sub(name)
		for _, err := range []error{getErr, sizeErr, listErr, subErr, objects.Put(ctx, s, name, nil), s.Replace(ctx, name, nil), s.Delete(ctx, name), s.MakeFolder(ctx, name)} {
			wantError(t, err, objects.ErrBadName)
		}
	}
}
