// Package objectstest injects faults into a store of objects, and checks a store against the contract.
package objectstest

import (
	"context"
	"errors"
	"path"
	"sync/atomic"

	"streamctl/internal/objects"
)

// Change is a commit, replacement or deletion of one object.
type Change struct {
	// Name is relative to the Faulty store, also when the change goes through Sub.
	Name   string
	Delete bool
}

// Faulty passes every change to Around, which may make it by calling apply. So it can fail
// a change, lose its reply, hold it up or count it. Reads go straight through.
type Faulty struct {
	objects.Store
	Around func(change Change, apply func() error) error
}

// Create implements objects.Store.
func (f Faulty) Create(ctx context.Context, name string) (objects.Writer, error) {
	w, err := f.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	return faultyWriter{w, f, name}, nil
}

// Replace implements objects.Store.
func (f Faulty) Replace(ctx context.Context, name string, data []byte) error {
	return f.Around(Change{Name: name}, func() error { return f.Store.Replace(ctx, name, data) })
}

// Delete implements objects.Store.
func (f Faulty) Delete(ctx context.Context, name string) error {
	return f.Around(Change{Name: name, Delete: true}, func() error { return f.Store.Delete(ctx, name) })
}

// Sub implements objects.Store.
func (f Faulty) Sub(folder string) (objects.Store, error) {
	sub, err := f.Store.Sub(folder)
	return Faulty{sub, func(change Change, apply func() error) error {
		change.Name = path.Join(folder, change.Name)
		return f.Around(change, apply)
	}}, err
}

type faultyWriter struct {
	objects.Writer
	store Faulty
	name  string
}

func (w faultyWriter) Commit() error {
	return errors.Join(w.store.Around(Change{Name: w.name}, w.Writer.Commit), w.Discard())
}

// ErrCrashed is the error of every change after a crash. It is not a passing fault.
var ErrCrashed = errors.New("the process has crashed")

// Crash is a store that makes a number of changes and then no more, as if its process had died.
type Crash struct {
	Faulty
	left atomic.Int64
}

// CrashAfter returns a store that lets n changes through. Try n = 0, 1, 2, ... until Crashed is false.
func CrashAfter(store objects.Store, n int) *Crash {
	c := new(Crash)
	c.left.Store(int64(n))
	c.Faulty = Faulty{store, func(_ Change, apply func() error) error {
		if c.left.Add(-1) < 0 {
			return ErrCrashed
		}
		return apply()
	}}
	return c
}

// Crashed reports whether a change has been refused.
func (c *Crash) Crashed() bool { return c.left.Load() < 0 }
