//go:build e2e

package bench

import (
	"context"
	"io"
	"strconv"

	"streamctl/engine"
)

// countingSource makes a record of each number below count. Its splits share the numbers out.
type countingSource struct {
	count, splits int
	fill          func(n int, r *engine.Record)
	// waitsAt, if set, tells the numbers before which a reader has a checkpoint taken. It is asked about the first of each batch.
	waitsAt func(n int) bool
}

func (s countingSource) Traits() engine.SourceTraits {
	return engine.SourceTraits{Parallel: s.splits > 1}
}

func (s countingSource) Discover(context.Context, engine.Task) (ids []string, _ error) {
	for i := range s.splits {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids, nil
}

func (s countingSource) Open(_ context.Context, task engine.Task) (engine.Reader, error) {
	return &countingReader{countingSource: s, task: task, next: map[string]int{}}, nil
}

type countingReader struct {
	countingSource
	task engine.Task
	next map[string]int
	// saved tells that nothing was emitted since the last checkpoint.
	saved bool
}

func (r *countingReader) Add(_ context.Context, splits []engine.Split) (err error) {
	for _, split := range splits {
		start := split.ID
		if split.Position != nil {
			start = string(split.Position)
		}
		if r.next[split.ID], err = strconv.Atoi(start); err != nil {
			return err
		}
	}
	return nil
}

func (r *countingReader) Poll(ctx context.Context, out *engine.Output) error {
	const batch = 250
	for id, n := range r.next {
		if r.waitsAt != nil && r.waitsAt(n) && !r.saved {
			r.task.RequestCheckpoint()
			<-ctx.Done()
			return nil
		}
		r.saved = false
		record := engine.Record{Origin: engine.Origin{Split: id}}
		for end := min(n+batch*r.splits, r.count); n < end; n += r.splits {
			r.fill(n, out.Emit(&record))
		}
		r.next[id] = n
	}
	if len(out.Records) == 0 {
		return io.EOF
	}
	return nil
}

func (r *countingReader) Snapshot() (splits []engine.Split, _ error) {
	r.saved = true
	for id, n := range r.next {
		splits = append(splits, engine.Split{ID: id, Position: []byte(strconv.Itoa(n))})
	}
	return splits, nil
}

func (*countingReader) Close() error { return nil }
