// Package storetest checks a checkpoint store against the contract that all of them keep.
//
// This package is not a stable API.
package storetest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/internal/objects"
	"streamctl/internal/testkit"
)

// Task is the task that the checks use.
const Task = "task"

// Subject is an empty store.
type Subject struct {
	// Open returns it as another process would see it.
	Open func(retain int) *stores.Store
	// Files is its root, for looking and for doing harm.
	Files objects.Store
}

// Contract runs each check on a subject of its own.
func Contract(t *testing.T, newSubject func(*testing.T) Subject) {
	checks := map[string]func(*testing.T, Subject){
		"retention": checkRetention, "one owner": checkOneOwner, "replaced": checkReplaced,
		"reading": checkReading, "later format": checkLaterFormat,
	}
	for name, harm := range harms {
		checks[name] = func(t *testing.T, s Subject) { checkDamage(t, s, harm) }
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, newSubject(t))
		})
	}
}

var must = testkit.Must

// Acquire takes Task until the test ends, unless the lease is closed before.
func Acquire(t *testing.T, store checkpoint.Store) checkpoint.Lease {
	t.Helper()
	lease, err := store.Acquire(t.Context(), Task)
	must(t, err)
	t.Cleanup(func() { must(t, lease.Close()) })
	return lease
}

// Commit stores a checkpoint with a blob that spells its id. Its lineage is the lease's owner.
func Commit(t *testing.T, lease checkpoint.Lease, id uint64) error {
	w, err := lease.Blobs().Create(t.Context())
	if err != nil {
		return err
	}
	if _, err := fmt.Fprint(w, "state ", id); err != nil {
		return err
	}
	blob, err := w.Seal()
	if err != nil {
		return err
	}
	nodes := map[string]checkpoint.Node{"n": {Keyed: []checkpoint.KeyedState{{Blob: blob}}}}
	return lease.Commit(t.Context(), &checkpoint.Manifest{ID: id, Lineage: fmt.Sprint(lease.Owner()), Nodes: nodes})
}

// Latest returns the id that a lease found, after checking the blob that Commit gave it.
func Latest(t *testing.T, lease checkpoint.Lease) uint64 {
	t.Helper()
	m := lease.Latest().Manifest
	if m == nil {
		return 0
	}
	r, err := lease.Blobs().Open(t.Context(), m.Blobs()[0])
	must(t, err)
	content, err := io.ReadAll(r)
	must(t, errors.Join(err, r.Close()))
	if string(content) != fmt.Sprint("state ", m.ID) {
		t.Fatalf("checkpoint %d has the blob %q", m.ID, content)
	}
	return m.ID
}

// fill stores three checkpoints, of which two are retained.
func (s Subject) fill(t *testing.T) {
	lease := Acquire(t, s.Open(2))
	for id := range uint64(3) {
		must(t, Commit(t, lease, id+1))
	}
	must(t, lease.Close())
}

// names returns the files under a folder whose names have a prefix.
func (s Subject) names(t *testing.T, folder, prefix string) (names []string) {
	entries, err := s.Files.List(t.Context(), folder)
	must(t, err)
	for _, entry := range entries {
		if name := folder + "/" + entry.Name; entry.Folder {
			names = append(names, s.names(t, name, prefix)...)
		} else if strings.HasPrefix(entry.Name, prefix) {
			names = append(names, name)
		}
	}
	return names
}

func checkRetention(t *testing.T, s Subject) {
	s.fill(t)
	before := len(s.names(t, Task, ""))
	must(t, objects.Put(t.Context(), s.Files, Task+"/blob-1-99", nil))
	lease := Acquire(t, s.Open(2))
	if Latest(t, lease) != 3 || lease.Owner() != 2 {
		t.Errorf("owner %d finds %+v", lease.Owner(), lease.Latest())
	}
	w, err := lease.Blobs().Create(t.Context())
	must(t, err)
	must(t, errors.Join(w.Discard(), Commit(t, lease, 4), lease.Close()))
	all := s.names(t, Task, "")
	if !slices.Equal(s.names(t, Task, "blob-"), []string{"task/blob-1-3", "task/blob-2-2"}) || len(s.names(t, Task, "checkpoint-")) != 2 || len(all) != before {
		t.Errorf("there were %d files, and now there are %q", before, all)
	}
}

func checkOneOwner(t *testing.T, s Subject) {
	store := s.Open(2)
	first := Acquire(t, store)
	for _, other := range []*stores.Store{store, s.Open(2)} {
		if _, err := other.Acquire(t.Context(), Task); !errors.Is(err, checkpoint.ErrLocked) || !strings.Contains(err.Error(), store.String()) {
			t.Errorf("got %v", err)
		}
	}
	another, err := store.Acquire(t.Context(), "another")
	must(t, err)
	must(t, errors.Join(another.Close(), Commit(t, first, 1), first.Close()))
	if second := Acquire(t, store); second.Owner() <= first.Owner() || Latest(t, second) != 1 {
		t.Errorf("owner %d follows %d and finds %+v", second.Owner(), first.Owner(), second.Latest())
	}
}

func checkReplaced(t *testing.T, s Subject) {
	first := Acquire(t, s.Open(2))
	for _, name := range s.names(t, Task, "") {
		must(t, s.Files.Delete(t.Context(), name))
	}
	second := Acquire(t, s.Open(2))
	if err := first.Commit(t.Context(), &checkpoint.Manifest{ID: 1}); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("got %v", err)
	}
	must(t, Commit(t, second, 1))
}

// checkReading reads without the lock while the owner commits and prunes.
func checkReading(t *testing.T, s Subject) {
	reader := s.Open(1)
	if stored, err := reader.Retained(t.Context(), Task); err != nil || len(stored) > 0 || len(s.names(t, Task, "")) > 0 {
		t.Fatalf("an empty store has %v, %v", stored, err)
	}
	const last = 15
	lease := Acquire(t, s.Open(2))
	must(t, Commit(t, lease, 1))
	committed := make(chan error, 1)
	go func() {
		var err error
		for id := uint64(2); id <= last && err == nil; id++ {
			err = Commit(t, lease, id)
		}
		committed <- err
	}()
	for done := false; !done; {
		done = len(committed) > 0
		stored, err := reader.Retained(t.Context(), Task)
		must(t, err)
		whole := !slices.ContainsFunc(stored, func(c stores.Stored) bool { return c.Damage != nil || c.Manifest.ID != c.ID })
		if !whole || len(stored) == 0 || (done && (len(stored) != 2 || stored[1].ID != last)) {
			t.Errorf("got %+v", stored)
			break
		}
	}
	must(t, <-committed)
}

func checkLaterFormat(t *testing.T, s Subject) {
	s.fill(t)
	must(t, s.Files.Replace(t.Context(), s.names(t, Task, "checkpoint-")[1], []byte("streamctl checkpoint 99 crc32c 77c8ace3\n")))
	if _, err := s.Open(2).Acquire(t.Context(), Task); err == nil || !strings.Contains(err.Error(), "run the release that wrote it") {
		t.Errorf("got %v", err)
	}
}

// A harm changes the files with a prefix. If change returns nil, the file is deleted.
type harm struct {
	prefix string
	change func([]byte) []byte
}

func flip(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

var harms = map[string]harm{
	"flipped bit":     {"checkpoint-", flip},
	"empty file":      {"checkpoint-", func(data []byte) []byte { return data[:0] }},
	"flipped in blob": {"blob-", flip},
	"missing blob":    {"blob-", func([]byte) []byte { return nil }},
}

func checkDamage(t *testing.T, s Subject, h harm) {
	s.fill(t)
	names := s.names(t, Task, h.prefix)
	damage := func(name string) {
		data, err := objects.Get(t.Context(), s.Files, name)
		must(t, err)
		if data = h.change(data); data == nil {
			must(t, s.Files.Delete(t.Context(), name))
		} else {
			must(t, s.Files.Replace(t.Context(), name, data))
		}
	}
	damage(names[1])
	lease := Acquire(t, s.Open(2))
	if found := lease.Latest(); Latest(t, lease) != 2 || found.LastID != 3 || !errors.Is(found.Damage, checkpoint.ErrDamaged) {
		t.Errorf("found %+v", found)
	}
	must(t, lease.Close())

	damage(names[0])
	_, err := s.Open(2).Acquire(t.Context(), Task)
	if !errors.Is(err, checkpoint.ErrDamaged) || !strings.Contains(err.Error(), "checkpoint-000000000003") {
		t.Errorf("got %v", err)
	}
}
