// Package stores keeps checkpoints in folders and buckets.
//
// The stored format, retention and the handling of damage are the same everywhere. Two parts
// vary: where the files lie, and the Authority that says who owns them and which count.
//
// This package is not a stable API.
package stores

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"streamctl/checkpoint"
	"streamctl/internal/objects"
)

// Authority decides who owns a task, and which of its manifest files are checkpoints.
// Its errors wrap checkpoint.ErrLocked or checkpoint.ErrFenced where they apply, and
// then complete the phrase "checkpoint store X is".
type Authority interface {
	// Take shuts out every earlier owner, and only then reads which checkpoints count.
	Take(ctx context.Context, task string) (Tenure, error)
	// Current returns the checkpoints that count, oldest first, and changes nothing.
	Current(ctx context.Context, task string) ([]Ref, error)
}

// Tenure is one owner's hold on a task.
type Tenure interface {
	// Owner grows with every Take.
	Owner() int64
	// Inherited returns the checkpoints that counted at Take, oldest first.
	// The store deletes every other manifest and blob of earlier owners.
	Inherited() []Ref
	// Ref names the manifest of a new checkpoint. Unless earlier owners cannot write at all, it must carry Owner.
	Ref(id uint64) Ref
	// Confirm makes the last of retained current, whose files are durable by now. If it
	// succeeds, the next owner must inherit that one. The store then deletes what is not retained.
	Confirm(ctx context.Context, retained []Ref) error
	// Check fails once another owner has taken over. It may be called from any goroutine.
	Check(ctx context.Context) error
	Close() error
}

// Store implements checkpoint.Store. It touches nothing before it is used.
type Store struct {
	name      string
	root      rootOpener
	authority Authority
	retain    int
}

func newStore(name string, root rootOpener, authority Authority, retain int) *Store {
	return &Store{name: name, root: root, authority: authority, retain: max(retain, 1)}
}

func (s *Store) String() string { return s.name }

// Acquire implements checkpoint.Store.
func (s *Store) Acquire(ctx context.Context, task string) (checkpoint.Lease, error) {
	l, err := s.take(ctx, task)
	if err != nil {
		return nil, err
	}
	if err = l.load(ctx); err == nil {
		err = l.sweep(ctx)
	}
	if err != nil {
		return nil, errors.Join(s.explain(err), l.Close())
	}
	return l, nil
}

// take returns a lease that has read nothing yet.
func (s *Store) take(ctx context.Context, task string) (*lease, error) {
	folder, err := s.root.folder(ctx, task)
	if err != nil {
		return nil, s.explain(err)
	}
	tenure, err := s.authority.Take(ctx, task)
	if err != nil {
		return nil, s.explain(err)
	}
	return &lease{store: s, files: folder, tenure: tenure}, nil
}

// Stored is a retained checkpoint.
type Stored struct {
	ID uint64
	// Path names the manifest's file.
	Path string
	// Manifest is nil if Damage says what is wrong with it.
	Manifest *checkpoint.Manifest
	Damage   error
}

// Retained returns a task's checkpoints, oldest first, without checking their blobs.
// It takes no lock and changes nothing, so the job may be running.
func (s *Store) Retained(ctx context.Context, task string) ([]Stored, error) {
	stored, err := s.retained(ctx, task)
	return stored, s.explain(err)
}

// NewestWhole returns the newest of some retained checkpoints that can be read, or nil.
func NewestWhole(stored []Stored) *checkpoint.Manifest {
	for _, c := range slices.Backward(stored) {
		if c.Manifest != nil {
			return c.Manifest
		}
	}
	return nil
}

func (s *Store) retained(ctx context.Context, task string) ([]Stored, error) {
	folder, err := s.root.folder(ctx, task)
	if err != nil {
		return nil, err
	}
	refs, err := s.authority.Current(ctx, task)
	if err != nil {
		return nil, err
	}
	stored, err := readManifests(ctx, folder, refs)
	// A file that is missing is damage only if the job has not moved on and deleted it.
	for err == nil && slices.ContainsFunc(stored, isMissing) {
		before := refs
		if refs, stored, err = s.readAhead(ctx, task, folder); slices.Equal(refs, before) {
			break
		}
	}
	return stored, err
}

// readAhead reads the manifests before it asks which ones count. A busy job can
// replace a checkpoint in less time than the authority takes to answer.
func (s *Store) readAhead(ctx context.Context, task string, files folder) (refs []Ref, stored []Stored, err error) {
	names, err := files.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	present := manifestsAmong(names)
	ahead, err := readManifests(ctx, files, present)
	if err != nil {
		return nil, nil, err
	}
	if refs, err = s.authority.Current(ctx, task); err != nil {
		return nil, nil, err
	}
	if stored, err = readManifests(ctx, files, refs); err != nil {
		return nil, nil, err
	}
	for i, ref := range refs {
		if at := slices.Index(present, ref); at >= 0 && isMissing(stored[i]) {
			stored[i] = ahead[at]
		}
	}
	return refs, stored, nil
}

func isMissing(c Stored) bool { return errors.Is(c.Damage, errMissing) }

var errMissing = fmt.Errorf("%w: it is missing", checkpoint.ErrDamaged)

func readManifests(ctx context.Context, files folder, refs []Ref) ([]Stored, error) {
	stored := make([]Stored, len(refs))
	for i, ref := range refs {
		c := &stored[i]
		c.ID, c.Path = ref.ID, files.path(ref.name())
		data, err := objects.Get(ctx, files, ref.name())
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = errMissing
		case err != nil:
			return nil, err
		default:
			c.Manifest, err = decode[checkpoint.Manifest](data)
		}
		if err := c.note(err); err != nil {
			return nil, err
		}
	}
	return stored, nil
}

// note records err if it is damage, and returns it if it is anything else.
func (c *Stored) note(err error) error {
	if err == nil {
		return nil
	}
	if err = fmt.Errorf("%s is %w", c.Path, err); !errors.Is(err, checkpoint.ErrDamaged) {
		return err
	}
	c.Damage = err
	return nil
}

func (s *Store) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, checkpoint.ErrLocked):
		return fmt.Errorf("checkpoint store %s is %w; stop that process, or give this pipeline another checkpoint.store", s, err)
	case errors.Is(err, checkpoint.ErrFenced):
		return fmt.Errorf("checkpoint store %s is %w", s, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("checkpoint store %s: %w; free some space and run again: the last checkpoint is intact", s, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("checkpoint store %s: %w; set checkpoint.store to a folder that this user may write to", s, err)
	default:
		return fmt.Errorf("checkpoint store %s: %w", s, err)
	}
}
