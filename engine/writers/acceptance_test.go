package writers_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/enginetest"
)

// ledger is a whole exactly-once sink with three writers, and its target.
type ledger struct{ seqs []int64 }

func (*ledger) Traits() engine.SinkTraits {
	return engine.SinkTraits{Guarantee: engine.ExactlyOnce, Writers: 3}
}

func (l *ledger) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return &bookkeeper{ledger: l}, nil
}

type bookkeeper struct {
	ledger   *ledger
	gathered []checkpoint.Committable
}

func (*bookkeeper) Write(context.Context, []engine.Record, *engine.Rejects) error { return nil }
func (*bookkeeper) Close() error                                                  { return nil }

func (*bookkeeper) Portion(_ context.Context, r *engine.Record) (uint64, error) {
	return uint64(r.Key.Get("id").Int()), nil
}

func (*bookkeeper) OpenWriter(context.Context, int, int, map[uint64][]byte) (engine.PortionWriter, error) {
	return new(clerk), nil
}

func (b *bookkeeper) Gather(_ context.Context, staged []checkpoint.Committable) error {
	b.gathered = append(b.gathered, staged...)
	return nil
}

func (b *bookkeeper) Prepare(context.Context, engine.Barrier, *engine.Rejects) (prepared engine.Prepared, _ error) {
	prepared.Staged, b.gathered = b.gathered, nil
	return prepared, nil
}

func (b *bookkeeper) Commit(_ context.Context, staged checkpoint.Committable, _ *engine.Rejects) error {
	var seqs []int64
	err := json.Unmarshal(staged.Data, &seqs)
	if err == nil && !slices.Contains(b.ledger.seqs, seqs[0]) {
		b.ledger.seqs = append(b.ledger.seqs, seqs...)
	}
	return err
}

type clerk struct{ seqs []int64 }

func (*clerk) Snapshot() (map[uint64][]byte, error) { return nil, nil }
func (*clerk) Close() error                         { return nil }

func (c *clerk) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	for i := range batch {
		c.seqs = append(c.seqs, batch[i].Value.Get("seq").Int())
	}
	return nil
}

func (c *clerk) Flush(context.Context, *engine.Rejects) ([]checkpoint.Committable, error) {
	if len(c.seqs) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(c.seqs)
	c.seqs = nil
	return []checkpoint.Committable{{Data: data}}, err
}

func TestSeveralWritersPassTheAcceptanceSuite(t *testing.T) {
	enginetest.Sink(t, func(*testing.T) enginetest.SinkCase {
		l := new(ledger)
		return enginetest.SinkCase{Sink: l, Seqs: func() []int64 { return l.seqs }}
	})
}
