package stores_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"streamctl/checkpoint/stores"
	"streamctl/checkpoint/stores/storetest"
	"streamctl/internal/objects"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

var must = testkit.Must

func onDisk(t *testing.T, dir string) objects.Store {
	files, err := objects.Open(t.Context(), objects.Location{Folder: dir}, objects.DiskOptions{Scratch: "scratch"})
	must(t, err)
	return files
}

func inMemory() objects.Store {
	return objects.InFolder(vfs.NewMemory(), "bucket", objects.DiskOptions{})
}

func TestFolderKeepsTheContract(t *testing.T) {
	storetest.Contract(t, func(t *testing.T) storetest.Subject {
		dir := t.TempDir()
		return storetest.Subject{Files: onDisk(t, dir), Open: func(retain int) *stores.Store { return stores.NewFolder(vfs.Disk{}, dir, retain) }}
	})
}

// failAt runs a few checkpoints on a disk that fails from its nth operation on.
// It returns the last id that Commit confirmed, and the error, which is nil if n was never reached.
func failAt(t *testing.T, disk vfs.FS, n int, fault error) (confirmed uint64, _ error) {
	store := stores.NewFolder(vfs.Faulty{FS: disk, Before: func() error {
		if n--; n < 0 {
			return fault
		}
		return nil
	}}, "store", 1)
	for range 2 {
		lease, err := store.Acquire(t.Context(), storetest.Task)
		if err != nil {
			return confirmed, err
		}
		for i := 0; i < 2 && err == nil; i++ {
			if err = storetest.Commit(t, lease, confirmed+1); err == nil {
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
			lease := storetest.Acquire(t, stores.NewFolder(disk.AfterPowerLoss(rand.New(rand.NewPCG(seed, 0))), "store", 2))
			if got := storetest.Latest(t, lease); got < confirmed || got > confirmed+1 || lease.Latest().Damage != nil {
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
		if got := storetest.Latest(t, storetest.Acquire(t, stores.NewFolder(disk, "store", 2))); got < confirmed {
			t.Fatalf("step %d: found checkpoint %d after %d was confirmed", step, got, confirmed)
		}
	}
}
