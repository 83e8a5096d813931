package stores_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/checkpoint/stores/storetest"
	"streamctl/engine"
	"streamctl/internal/objects"
	"streamctl/internal/objects/objectstest"
	"streamctl/internal/vfs"
)

// patient never takes the store from an owner that lives.
func patient(files objects.Store, retain int) *stores.Store {
	return stores.NewBucketOn(files, retain, 50*time.Millisecond, time.Hour)
}

// usurper takes the store from any owner at once, and has no pulse.
func usurper(files objects.Store, retain int) *stores.Store {
	silent := objectstest.Faulty{Store: files, Around: func(c objectstest.Change, apply func() error) error {
		if strings.Contains(c.Name, "pulse-") {
			return nil
		}
		return apply()
	}}
	return stores.NewBucketOn(silent, retain, 4*time.Millisecond, time.Nanosecond)
}

func TestBucketKeepsTheContract(t *testing.T) {
	storetest.Contract(t, func(*testing.T) storetest.Subject {
		files := inMemory()
		return storetest.Subject{Files: files, Open: func(retain int) *stores.Store { return patient(files, retain) }}
	})
}

// own acquires a store and commits n checkpoints. It returns the last id that was confirmed.
func own(t *testing.T, store *stores.Store, n int) (confirmed uint64, err error) {
	lease, err := store.Acquire(t.Context(), storetest.Task)
	if err != nil {
		return 0, err
	}
	for id := lease.Latest().LastID + 1; n > 0 && err == nil; id, n = id+1, n-1 {
		if err = storetest.Commit(t, lease, id); err == nil {
			confirmed = id
		}
	}
	return confirmed, errors.Join(err, lease.Close())
}

func usedOnce(t *testing.T) objects.Store {
	files := inMemory()
	_, err := own(t, usurper(files, 1), 1)
	must(t, err)
	return files
}

func wantLatest(t *testing.T, lease checkpoint.Lease, least, most uint64) {
	t.Helper()
	if got := storetest.Latest(t, lease); got < least || got > most || lease.Latest().Damage != nil {
		t.Fatalf("found checkpoint %d, want %d to %d; damage: %v", got, least, most, lease.Latest().Damage)
	}
}

func TestBucketCrashAtEveryStep(t *testing.T) {
	t.Parallel()
	for step, crashed := 0, true; crashed; step++ {
		files := usedOnce(t)
		crash := objectstest.CrashAfter(files, step)
		confirmed, err := own(t, usurper(crash, 1), 2)
		if crashed = crash.Crashed(); crashed != (err != nil) {
			t.Fatalf("step %d: %v", step, err)
		}
		wantLatest(t, storetest.Acquire(t, usurper(files, 1)), max(confirmed, 1), max(confirmed, 1)+1)
	}
}

// An owner is paused before each of its writes and deletions in turn. Meanwhile
// a successor takes over and makes some checkpoints, and then the first one wakes.
func TestPausedOwnerHarmsNoSuccessor(t *testing.T) {
	for _, commits := range []int{0, 1, 3} {
		t.Run(fmt.Sprint(commits), func(t *testing.T) {
			t.Parallel()
			for step := 0; pauseAt(t, step, commits); step++ {
				t.Log("passed step", step)
			}
		})
	}
}

func pauseAt(t *testing.T, step, commits int) (paused bool) {
	files := usedOnce(t)
	var successor checkpoint.Lease
	var last uint64
	sleepy := objectstest.Faulty{Store: files, Around: func(_ objectstest.Change, apply func() error) error {
		if step--; step == -1 {
			successor = storetest.Acquire(t, usurper(files, 2))
			last = storetest.Latest(t, successor)
			for range commits {
				last++
				must(t, storetest.Commit(t, successor, last))
			}
		}
		return apply()
	}}
	confirmed, err := own(t, usurper(sleepy, 1), 2)
	if successor == nil {
		must(t, err)
		return false
	}
	if inherited := successor.Latest().LastID; confirmed > inherited {
		t.Fatalf("checkpoint %d was confirmed after a successor had taken over at %d", confirmed, inherited)
	}
	if err != nil && !errors.Is(err, checkpoint.ErrFenced) && !errors.Is(err, checkpoint.ErrLocked) {
		t.Fatal(err)
	}
	must(t, successor.Check(t.Context()))
	next := storetest.Acquire(t, usurper(files, 1))
	wantLatest(t, next, last, last)
	if author := next.Latest().Manifest.Lineage; commits > 0 && author != fmt.Sprint(successor.Owner()) {
		t.Fatalf("checkpoint %d is that of owner %s, not %d", last, author, successor.Owner())
	}
	return true
}

func TestLostRepliesAtEveryStep(t *testing.T) {
	for name, outcome := range map[string]error{"repeated by the client": fs.ErrExist, "given up": engine.Passing(errors.New("timeout"))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for step, reached := int64(0), true; reached; step++ {
				var changes atomic.Int64
				lossy := objectstest.Faulty{Store: inMemory(), Around: func(c objectstest.Change, apply func() error) error {
					err := apply()
					if strings.Contains(c.Name, "pulse-") || (c.Delete && !engine.IsPassing(outcome)) || changes.Add(1)-1 != step {
						return err
					}
					return outcome
				}}
				store := patient(lossy, 1)
				confirmed, err := own(t, store, 2)
				if reached = changes.Load() > step; err != nil && !engine.IsPassing(err) {
					t.Fatalf("step %d: %v", step, err)
				}
				changes.Store(step + 1)
				wantLatest(t, storetest.Acquire(t, store), confirmed, confirmed+1)
			}
		})
	}
}

func TestOneOfManyContendersWins(t *testing.T) {
	files := inMemory()
	leases, errs := make([]checkpoint.Lease, 6), make([]error, 6)
	var contenders sync.WaitGroup
	for i := range leases {
		contenders.Go(func() { leases[i], errs[i] = patient(files, 1).Acquire(t.Context(), storetest.Task) })
	}
	contenders.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner && !errors.Is(err, checkpoint.ErrLocked) {
			t.Fatalf("got %v", errs)
		}
	}
	must(t, errors.Join(storetest.Commit(t, leases[winner], 1), leases[winner].Close()))
}

// careless overwrites where it should refuse.
type careless struct{ objects.Store }

func (c careless) Sub(folder string) (objects.Store, error) {
	sub, err := c.Store.Sub(folder)
	return careless{sub}, err
}

func (c careless) Create(ctx context.Context, name string) (objects.Writer, error) {
	if err := c.Delete(ctx, name); err != nil {
		return nil, err
	}
	return c.Store.Create(ctx, name)
}

func TestServerThatIgnoresConditionsIsRefused(t *testing.T) {
	files := inMemory()
	if _, err := own(t, patient(careless{files}, 1), 1); !errors.Is(err, objects.ErrUnconditional) || engine.IsPassing(err) {
		t.Errorf("got %v", err)
	}
	if left, err := files.List(t.Context(), "task/owners"); err != nil || len(left) > 0 {
		t.Errorf("it holds %v, %v", left, err)
	}
}

func TestFolderCanBeCopiedToABucket(t *testing.T) {
	dir := t.TempDir()
	_, err := own(t, stores.NewFolder(vfs.Disk{}, dir, 2), 3)
	must(t, err)
	lease := storetest.Acquire(t, patient(onDisk(t, dir), 2))
	wantLatest(t, lease, 3, 3)
	if must(t, storetest.Commit(t, lease, 4)); lease.Owner() != 2 {
		t.Errorf("the owner is %d", lease.Owner())
	}
}

// An owner's number that came round again would overwrite the blobs of the checkpoints that were copied.
func TestBucketCanBeCopiedToAFolder(t *testing.T) {
	dir := t.TempDir()
	_, err := own(t, patient(onDisk(t, dir), 2), 3)
	must(t, err)
	lease := storetest.Acquire(t, stores.NewFolder(vfs.Disk{}, dir, 2))
	if wantLatest(t, lease, 3, 3); lease.Owner() != 2 {
		t.Errorf("the owner is %d", lease.Owner())
	}
}

// The sample holds checkpoint 1 of owner 1, and a checkpoint 2 that it wrote after owner 2 had taken over and let go.
func TestBucketOfFormat2(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/bucket-2")))
	lease := storetest.Acquire(t, patient(onDisk(t, dir), 2))
	if wantLatest(t, lease, 1, 1); lease.Owner() != 3 {
		t.Errorf("the owner is %d", lease.Owner())
	}
}
