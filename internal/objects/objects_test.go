package objects_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/internal/objects"
	"streamctl/internal/objects/objectstest"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

var must = testkit.Must

func onDisk(t *testing.T, dir string) objects.Store {
	s, err := objects.Open(t.Context(), objects.Location{Folder: dir}, objects.DiskOptions{Scratch: "scratch"})
	must(t, err)
	return s
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, name)
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("got the files %q, want %q", got, want)
	}
}

func TestDiskKeepsTheContract(t *testing.T) { objectstest.Contract(t, onDisk(t, t.TempDir())) }

func TestMemoryKeepsTheContract(t *testing.T) { objectstest.Contract(t, inMemory(vfs.NewMemory())) }

func inMemory(fsys vfs.FS) objects.Store {
	return objects.InFolder(fsys, "root", objects.DiskOptions{Scratch: "scratch"})
}

// This is the writer of Hudi's tables and of a cluster's checkpoints.
func TestPowerLossAtEveryStep(t *testing.T) {
	const name = "new/folder/object"
	ctx, contents := t.Context(), []string{"missing", "created", "replaced", "missing"}
	for step, done := 0, 0; done < len(contents)-1; step++ {
		disk, left := vfs.NewMemory(), step
		s := inMemory(vfs.Faulty{FS: disk, Before: func() error {
			if left--; left < 0 {
				return errors.New("power is off")
			}
			return nil
		}})
		done = 0
		for _, change := range []func() error{
			func() error { return objects.Put(ctx, s, name, []byte("created")) },
			func() error { return s.Replace(ctx, name, []byte("replaced")) },
			func() error { return s.Delete(ctx, name) },
		} {
			if change() != nil {
				break
			}
			done++
		}
		for seed := range uint64(50) {
			got, err := objects.Get(ctx, inMemory(disk.AfterPowerLoss(rand.New(rand.NewPCG(seed, 0)))), name)
			if errors.Is(err, fs.ErrNotExist) {
				got = []byte("missing")
			}
			if !slices.Contains(contents[done:min(done+2, len(contents))], string(got)) {
				t.Fatalf("step %d, seed %d: after %d changes the object is %q, %v", step, seed, done, got, err)
			}
		}
	}
}

func TestDiskHoldsNothingButItsObjects(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	s := onDisk(t, dir)
	_, err := s.List(t.Context(), "")
	must(t, errors.Join(err, s.Delete(t.Context(), "a")))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the root exists before the first write: %v", err)
	}

	crashed, err := s.Create(t.Context(), "crashed")
	must(t, err)
	leftovers, err := filepath.Glob(filepath.Join(dir, "scratch", "*"))
	must(t, err)
	must(t, os.Chtimes(leftovers[0], time.Time{}, time.Now().Add(-2*time.Hour)))
	running, err := s.Create(t.Context(), "running")
	must(t, err)

	must(t, objects.Put(t.Context(), onDisk(t, dir), "a/b", nil))
	must(t, running.Commit())
	if objects.Put(t.Context(), s, "a/b", nil) == nil {
		t.Error("a name was taken twice")
	}
	wantFiles(t, dir, "a/b", "running")
	must(t, crashed.Discard())
}

func TestDiskFollowsNoLinkOut(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "kept"), nil, 0o600))
	must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	s := onDisk(t, dir)
	_, readErr := objects.Get(t.Context(), s, "link/kept")
	for i, err := range []error{readErr, objects.Put(t.Context(), s, "link/new", nil), s.Delete(t.Context(), "link/kept")} {
		if err == nil || !strings.Contains(err.Error(), filepath.Join(dir, "link")) {
			t.Errorf("%d: got %v", i, err)
		}
	}
	wantFiles(t, outside, "kept")
}

func TestCrashAfter(t *testing.T) {
	for n, want := range [][]string{nil, {"t/a"}, {"t/a", "t/b"}, {"t/b"}} {
		dir := t.TempDir()
		crash := objectstest.CrashAfter(onDisk(t, dir), n)
		s, err := crash.Sub("t")
		must(t, err)
		err = errors.Join(objects.Put(t.Context(), s, "a", nil), s.Replace(t.Context(), "b", nil), s.Delete(t.Context(), "a"))
		if crashed := n < 3; crash.Crashed() != crashed || errors.Is(err, objectstest.ErrCrashed) != crashed {
			t.Errorf("after %d changes: %v", n, err)
		}
		wantFiles(t, dir, want...)
	}
}

var locations = map[string]string{
	"tables/a":                              "/job/tables/a",
	"file:///data/a":                        "/data/a",
	"s3://b":                                "s3://b",
	"S3A://b/x/50%/{{table}}/?region=eu":    "s3://b/x/50%/{{table}}",
	"gs://b/x":                              "gs://b/x",
	"azblob://c/x?storage_account=a":        "azblob://c/x",
	"hdfs://b/x":                            "error: must be a folder, or a URL",
	"s3:///x":                               "error: must name a bucket",
	"s3://me:hunter2@b/x":                   "error: no user, password or port",
	"s3://me:hunter2/x@b/..":                "error: no user, password or port",
	"s3://b/x/../y":                         "error: not a valid name",
	"s3://b?secret=hunter2":                 "error: s3:// takes region, endpoint",
	"gs://b?hunter2":                        "error: gs:// takes none",
	"s3://b?region=a&region=b":              "error: region twice",
	"s3://b?region=%hunter2":                "error: name=value",
	"s3://b?endpoint=http://me:hunter2@h:1": "error: the endpoint must be",
	"s3://b?endpoint=host:9000":             "error: the endpoint must be",
}

func TestParse(t *testing.T) {
	for given, want := range locations {
		l, err := objects.Parse(given, "/job/"+given)
		if part, fails := strings.CutPrefix(want, "error: "); !fails && (err != nil || l.String() != want) {
			t.Errorf("%s: got %s, %v", given, l, err)
		} else if fails && (err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v", given, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for given := range locations {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		l, err := objects.Parse(given, "")
		if err != nil || l.Scheme == "" {
			return
		}
		if again, err := objects.Parse(l.String(), ""); err != nil || again.Bucket != l.Bucket || again.Folder != l.Folder {
			t.Errorf("%q is %q, and that is %q, %v", given, l, again, err)
		}
	})
}
