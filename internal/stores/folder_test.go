package stores

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"streamctl/checkpoint"
	"streamctl/internal/vfs"
	"streamctl/internal/vfs/vfstest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func acquire(t *testing.T, fsys vfs.FS, dir string) checkpoint.Lease {
	t.Helper()
	lease, err := NewFolder(fsys, dir, 2).Acquire(t.Context(), "task")
	must(t, err)
	return lease
}

// commit stores a checkpoint with a blob that spells its id.
func commit(t *testing.T, lease checkpoint.Lease, id uint64) error {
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
	return lease.Commit(t.Context(), &checkpoint.Manifest{ID: id, Nodes: map[string]checkpoint.Node{"n": {Keyed: []checkpoint.KeyedState{{Blob: blob}}}}})
}

// latest returns the id that a lease found, after checking its blob.
func latest(t *testing.T, lease checkpoint.Lease) uint64 {
	t.Helper()
	m := lease.Latest().Manifest
	if m == nil {
		return 0
	}
	r, err := lease.Blobs().Open(t.Context(), m.Nodes["n"].Keyed[0].Blob)
	must(t, err)
	content, err := io.ReadAll(r)
	must(t, errors.Join(err, r.Close()))
	if string(content) != fmt.Sprint("state ", m.ID) {
		t.Fatalf("checkpoint %d has the blob %q", m.ID, content)
	}
	return m.ID
}

// storeOnDisk returns a store's folder after three checkpoints, of which two are retained.
func storeOnDisk(t *testing.T) string {
	dir := t.TempDir()
	lease := acquire(t, vfs.Disk{}, dir)
	for id := range uint64(3) {
		must(t, commit(t, lease, id+1))
	}
	must(t, lease.Close())
	return dir
}

func TestKeepsOnlyWhatRetainedCheckpointsNeed(t *testing.T) {
	dir := storeOnDisk(t)
	must(t, os.WriteFile(filepath.Join(dir, "task", "blob-1-99"), nil, 0o600))
	lease := acquire(t, vfs.Disk{}, dir)
	names, err := vfs.Disk{}.List(filepath.Join(dir, "task"))
	want := []string{"blob-1-2", "blob-1-3", "checkpoint-000000000002", "checkpoint-000000000003", "lock", "owner-000000000002"}
	if err != nil || !slices.Equal(names, want) || latest(t, lease) != 3 || lease.Owner() != 2 {
		t.Errorf("owner %d finds %v, %v", lease.Owner(), names, err)
	}
	must(t, lease.Close())
}

// failAt runs a few checkpoints on a disk that fails from its nth operation on.
// It returns the last id that Commit confirmed, and the error, which is nil if n was never reached.
func failAt(t *testing.T, disk vfs.FS, n int, fault error) (confirmed uint64, _ error) {
	store := NewFolder(vfstest.Faulty{FS: disk, Before: func() error {
		if n--; n < 0 {
			return fault
		}
		return nil
	}}, "store", 1)
	for range 2 {
		lease, err := store.Acquire(t.Context(), "task")
		if err != nil {
			return confirmed, err
		}
		for i := 0; i < 2 && err == nil; i++ {
			if err = commit(t, lease, confirmed+1); err == nil {
				confirmed++
			}
		}
		if err := errors.Join(err, lease.Close()); err != nil {
			return confirmed, err
		}
	}
	return confirmed, nil
}

func TestPowerLossAtEveryStep(t *testing.T) {
	for step := 0; ; step++ {
		disk := vfs.NewMemory()
		confirmed, err := failAt(t, disk, step, errors.New("power is off"))
		for seed := range uint64(50) {
			lease := acquire(t, disk.AfterPowerLoss(rand.New(rand.NewPCG(seed, 0))), "store")
			if got := latest(t, lease); got < confirmed || got > confirmed+1 || lease.Latest().Damage != nil {
				t.Fatalf("step %d, seed %d: found checkpoint %d after %d was confirmed; damage: %v", step, seed, got, confirmed, lease.Latest().Damage)
			}
		}
		if err == nil {
			return
		}
	}
}

func TestFullDiskAtEveryStep(t *testing.T) {
	for step := 0; ; step++ {
		disk := vfs.NewMemory()
		confirmed, err := failAt(t, disk, step, syscall.ENOSPC)
		if err == nil {
			return
		}
		if text := err.Error(); strings.Count(text, "no space left") != 1 || !strings.Contains(text, "checkpoint store store") || !strings.Contains(text, "free some space") {
			t.Errorf("step %d: %v", step, err)
		}
		if got := latest(t, acquire(t, disk, "store")); got < confirmed {
			t.Fatalf("step %d: found checkpoint %d after %d was confirmed", step, got, confirmed)
		}
	}
}

func TestDamage(t *testing.T) {
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[len(data)/2] ^= 1
		return os.WriteFile(path, data, 0o600)
	}
	empty := func(path string) error { return os.Truncate(path, 0) }
	for name, c := range map[string]struct {
		newest, older string
		harm          func(string) error
	}{
		"flipped bit":     {"checkpoint-000000000003", "checkpoint-000000000002", flip},
		"empty file":      {"checkpoint-000000000003", "checkpoint-000000000002", empty},
		"flipped in blob": {"blob-1-3", "blob-1-2", flip},
		"missing blob":    {"blob-1-3", "blob-1-2", os.Remove},
	} {
		t.Run(name, func(t *testing.T) {
			dir := storeOnDisk(t)
			must(t, c.harm(filepath.Join(dir, "task", c.newest)))
			lease := acquire(t, vfs.Disk{}, dir)
			if found := lease.Latest(); latest(t, lease) != 2 || found.LastID != 3 || !errors.Is(found.Damage, checkpoint.ErrDamaged) {
				t.Errorf("found %+v", found)
			}
			must(t, lease.Close())

			must(t, c.harm(filepath.Join(dir, "task", c.older)))
			_, err := NewFolder(vfs.Disk{}, dir, 2).Acquire(t.Context(), "task")
			if !errors.Is(err, checkpoint.ErrDamaged) || !strings.Contains(err.Error(), "checkpoint-000000000003 is damaged") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := storeOnDisk(t)
	must(t, os.WriteFile(filepath.Join(dir, "task", "checkpoint-000000000004"), header(formatVersion+1, nil), 0o600))
	if _, err := NewFolder(vfs.Disk{}, dir, 2).Acquire(t.Context(), "task"); err == nil || !strings.Contains(err.Error(), "run the release that wrote it") {
		t.Errorf("got %v", err)
	}
}

func TestOneOwnerAtATime(t *testing.T) {
	dir := t.TempDir()
	first := acquire(t, vfs.Disk{}, dir)
	if _, err := NewFolder(vfs.Disk{}, dir, 2).Acquire(t.Context(), "task"); !errors.Is(err, checkpoint.ErrLocked) {
		t.Errorf("got %v", err)
	}
	must(t, os.RemoveAll(dir))
	second := acquire(t, vfs.Disk{}, dir)
	if err := first.Commit(t.Context(), &checkpoint.Manifest{ID: 1}); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("got %v", err)
	}
	must(t, errors.Join(second.Check(t.Context()), first.Close(), second.Close()))
}

func FuzzManifest(f *testing.F) {
	valid, err := encode(&checkpoint.Manifest{ID: 7})
	must(f, err)
	f.Add(valid)
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decode[checkpoint.Manifest](data); err == nil && m.ID != 7 {
			t.Fatalf("changed bytes pass for checkpoint %d", m.ID)
		}
	})
}
