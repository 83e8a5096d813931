package elasticsearch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/retry"
)

var errClosed = errors.New("the sink is closed")

// writer turns records into actions and spreads them over the lanes.
type writer struct {
	config  *config
	task    engine.Task
	cluster *cluster
	catalog *catalog
	// own sends the requests that the writer makes itself, while the lanes are idle.
	own *sender

	lanes []*lane
	// staged gathers a batch's actions per lane, so that each lane gets its share at once.
	staged  [][]action
	running sync.WaitGroup
	// alive ends when a lane fails or the writer closes, with that as its cause.
	alive context.Context
	stop  context.CancelCauseFunc
}

// Open implements engine.Sink.
func (c *config) Open(ctx context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	catalog, err := newCatalog(c, task.Log, from.State)
	if err != nil {
		return nil, err
	}
	cl, err := newCluster(c)
	if err != nil {
		return nil, err
	}
	cl.checkOwner = task.CheckOwner
	if err := cl.reach(ctx, task.Log); err != nil {
		cl.close()
		return nil, err
	}
	warnOfMissingIndices(ctx, cl.client(0), slices.Sorted(maps.Keys(catalog.indices)), task.Log)
	tallies := newTallies(task)
	newSender := func(n int) *sender {
		return &sender{
			client:    cl.client(n),
			backoff:   retry.New(task.Log, "writing to the search server"),
			tallies:   tallies,
			documents: newDocumentEncoder(),
			maxBytes:  int(c.MaxBytes),
			slots:     map[address]int{},
		}
	}
	w := &writer{config: c, task: task, cluster: cl, catalog: catalog, own: newSender(0), staged: make([][]action, c.Concurrency)}
	w.alive, w.stop = context.WithCancelCause(ctx)
	for n := range c.Concurrency {
		l := newLane(c)
		w.lanes = append(w.lanes, l)
		w.running.Go(func() { w.stop(l.run(w.alive, newSender(n))) })
	}
	return w, nil
}

// Write implements engine.Writer.
func (w *writer) Write(ctx context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	return w.whileAlive(ctx, rejects, func(ctx context.Context) error {
		for i := range batch {
			r := &batch[i]
			if r.Op != engine.OpTruncate {
				if reason := w.stage(r); reason != nil {
					rejects.Reject(r, reason)
				}
			} else if err := w.truncate(ctx, r, rejects); err != nil {
				return err
			}
		}
		return w.dispatch(ctx)
	})
}

// Prepare implements engine.Writer. An acknowledged write is in the server's translog, so it needs no refresh.
func (w *writer) Prepare(ctx context.Context, _ engine.Barrier, rejects *engine.Rejects) (engine.Prepared, error) {
	if err := w.whileAlive(ctx, rejects, w.drain); err != nil {
		return engine.Prepared{}, err
	}
	w.probeFreshIndices(ctx)
	state, err := w.catalog.state()
	return engine.Prepared{State: state}, err
}

// Close implements engine.Writer.
func (w *writer) Close() error {
	w.stop(errClosed)
	w.running.Wait()
	w.cluster.close()
	return nil
}

// whileAlive runs work, which a lane's failure interrupts, and then collects what the lanes have rejected.
func (w *writer) whileAlive(ctx context.Context, rejects *engine.Rejects, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.alive, cancel)()
	err := work(ctx)
	for _, l := range w.lanes {
		l.handOver(rejects)
	}
	if failure := context.Cause(w.alive); failure != nil {
		return failure
	}
	return err
}

// stage adds r's action to its lane's share, or returns the reason to reject r.
func (w *writer) stage(r *engine.Record) error {
	verb, err := w.verbFor(r)
	if err != nil {
		return err
	}
	a := action{verb: verb, record: *r}
	if a.index, err = w.catalog.indexFor(r); err != nil {
		return err
	}
	if verb != verbCreate {
		if a.version, err = versionOf(r); err != nil {
			return err
		}
	}
	var keyType string
	// A data stream would take a second event with the same key for a replay.
	if verb == verbCreate || !hasKey(r.Key) {
		a.id = generatedID(r)
	} else if a.id, keyType, err = w.config.IDFormat.id(r.Key); err != nil {
		return err
	}
	w.catalog.note(a.index, r, keyType)
	n := xxhash.Sum64String(a.id) % uint64(len(w.lanes))
	w.staged[n] = append(w.staged[n], a)
	return nil
}

func (w *writer) verbFor(r *engine.Record) (verb, error) {
	deletes := r.Op == engine.OpDelete || r.Value.Missing()
	changes := deletes || r.Op == engine.OpUpdate
	switch {
	case changes && w.config.DataStream:
		return "", errors.New("a data stream takes no updates or deletes; write changes to an index, without data_stream")
	case changes && !hasKey(r.Key):
		return "", errors.New("an update or a delete without a key cannot find its document; add a key_by operator with fields")
	case deletes:
		return verbDelete, nil
	case r.Value.Kind() != value.KindObject:
		return "", errors.New("the value is not an object, which a document must be")
	case w.config.DataStream:
		return verbCreate, nil
	default:
		return verbIndex, nil
	}
}

func versionOf(r *engine.Record) (uint64, error) {
	if r.Version > math.MaxInt64 {
		return 0, fmt.Errorf("version %d is above the server's limit of %d", r.Version, int64(math.MaxInt64))
	}
	return r.Version, nil
}

// dispatch queues the staged actions. Every lane first gets what it has room
// for, so that a full one does not leave the others idle.
func (w *writer) dispatch(ctx context.Context) error {
	waiting := slices.Clone(w.staged)
	for n, l := range w.lanes {
		waiting[n] = l.offer(waiting[n])
	}
	for n, l := range w.lanes {
		if err := l.push(ctx, waiting[n]); err != nil {
			// Part of the batch is queued, so no checkpoint may follow.
			w.stop(err)
			return err
		}
		clear(w.staged[n])
		w.staged[n] = w.staged[n][:0]
	}
	return nil
}

// drain waits for the outcome of every record so far.
func (w *writer) drain(ctx context.Context) error {
	if err := w.dispatch(ctx); err != nil {
		return err
	}
	for _, l := range w.lanes {
		if err := l.drain(ctx); err != nil {
			return err
		}
	}
	return nil
}

// probeFreshIndices warns about the settings of indices that this run has
// begun to write to. That waits until now because the first write may create them.
func (w *writer) probeFreshIndices(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout/5)
	defer cancel()
	for len(w.catalog.fresh) > 0 && ctx.Err() == nil {
		index := w.catalog.fresh[0]
		w.catalog.fresh = w.catalog.fresh[1:]
		if err := probe(ctx, w.own.client, index, w.task.Log); err != nil {
			w.task.Log.Debug("the index's settings cannot be read", "index", index, "error", err)
		}
	}
}
