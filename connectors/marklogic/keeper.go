package marklogic

import (
	"bytes"
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"streamctl/engine"
)

// closePatience is how long a stopping job tries to bring the state document up to date.
const closePatience = 5 * time.Second

// keeper copies checkpointed positions to the state document. Its failures never stop the job.
type keeper struct {
	constraint *constraint
	task       engine.Task
	client     *client
	// latest is the newest checkpointed position, and offered wakes run for it.
	latest  atomic.Pointer[[]byte]
	offered chan struct{}

	// written is the position that the document is known to hold.
	written []byte
	// hasWritten says that the document was last seen with this job's name in it.
	hasWritten, warned bool
}

func newKeeper(c *config, task engine.Task) (*keeper, error) {
	server, err := newClient(c)
	return &keeper{constraint: &c.Constraint, task: task, client: server, offered: make(chan struct{}, 1)}, err
}

// offer does not block.
func (k *keeper) offer(stored []byte) {
	k.latest.Store(&stored)
	select {
	case k.offered <- struct{}{}:
	default:
	}
}

func (k *keeper) run(ctx context.Context) {
	backoff := engine.NewBackoff(k.task.Log, "writing the state document")
	for {
		select {
		case <-k.offered:
		case <-ctx.Done():
			return
		}
		// Every failure counts as passing here, so only ctx ends the attempts.
		if backoff.Persist(ctx, func() error { return engine.Passing(k.update(ctx)) }) != nil {
			return
		}
	}
}

// close must follow the end of run.
func (k *keeper) close() {
	defer k.client.close()
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	if err := engine.RetryBriefly(ctx, closePatience/2, func() error { return k.update(ctx) }); err != nil {
		k.task.Log.Warn("the state document is behind the checkpoint; the next run brings it up to date", "uri", k.constraint.StateURI, "error", err)
	}
}

// update writes the latest position, unless the document has it.
func (k *keeper) update(ctx context.Context) error {
	latest := k.latest.Load()
	if latest == nil || bytes.Equal(*latest, k.written) {
		return nil
	}
	at, err := decodePosition(*latest)
	if err != nil || at.Rows == 0 || at.Bound == nil {
		return err // A job that has emitted nothing leaves the document as it is.
	}
	at = at.fitForDocument()
	existing, err := readState(ctx, k.client, k.constraint)
	if err != nil {
		return err
	}
	writer := k.task.Lineage + "/" + k.task.Node
	k.warnOfOthers(existing, writer)
	if !existing.holds(at) || existing.Own.Audience != k.task.Audience {
		state, err := newStateDocument(at, writer, k.task.Audience, time.Now())
		if err != nil {
			return err
		}
		if err := k.task.CheckOwner(ctx); err != nil {
			return err
		}
		if err := writeState(ctx, k.client, k.constraint, state); err != nil {
			return err
		}
		k.hasWritten = true
		k.task.Log.Debug("wrote the state document", "uri", k.constraint.StateURI, "position", at.String())
	}
	k.written = *latest
	return nil
}

// warnOfOthers speaks up once if the document is not as this job left it.
func (k *keeper) warnOfOthers(existing *stateDocument, writer string) {
	switch {
	case !k.hasWritten || k.warned:
		return
	case existing == nil:
		k.task.Log.Warn("the state document was deleted, or this user may not read it; check constraint.permissions, or a job without a checkpoint will start at the beginning", "uri", k.constraint.StateURI)
	case existing.Own == nil || existing.Own.Writer != writer:
		k.task.Log.Warn("something else writes the state document too; give each job a state_uri of its own, and stop the connector that this job replaces", "uri", k.constraint.StateURI)
	default:
		return
	}
	k.warned = true
}

func (s *stateDocument) holds(p position) bool {
	if s == nil || s.Own == nil {
		return false
	}
	stored, err := s.position("")
	return err == nil && reflect.DeepEqual(stored, p)
}
