package admintest

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

// logSink appends a line for each record, exactly once: the value of an event, or a change as valuetest.Line gives it.
type logSink struct{ world *World }

func (*logSink) Traits() engine.SinkTraits { return engine.SinkTraits{Guarantee: engine.ExactlyOnce} }

func (s *logSink) Open(_ context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	at, err := strconv.Atoi("0" + string(from.State))
	return &logWriter{s.world, task.Node, staged{At: at}}, err
}

// staged is lines, and the number of those before them.
type staged struct {
	At    int
	Lines []string
}

type logWriter struct {
	world *World
	id    string
	next  staged
}

func (w *logWriter) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	for i := range batch {
		line := valuetest.Line(&batch[i])
		if batch[i].Op == engine.OpAppend {
			line = valuetest.Text(batch[i].Value)
		}
		w.next.Lines = append(w.next.Lines, line)
	}
	return nil
}

func (w *logWriter) Prepare(context.Context, engine.Barrier, *engine.Rejects) (prepared engine.Prepared, _ error) {
	data, err := json.Marshal(w.next)
	if len(w.next.Lines) > 0 {
		prepared.Staged = []checkpoint.Committable{{Data: data}}
	}
	w.next = staged{At: w.next.At + len(w.next.Lines)}
	prepared.State = strconv.AppendInt(nil, int64(w.next.At), 10)
	return prepared, err
}

func (w *logWriter) Commit(_ context.Context, work checkpoint.Committable, _ *engine.Rejects) error {
	var s staged
	if err := json.Unmarshal(work.Data, &s); err != nil {
		return err
	}
	return w.world.step("committing", func() {
		if log := w.world.Logs[w.id]; len(log) == s.At {
			w.world.Logs[w.id] = append(log, s.Lines...)
		}
	})
}

func (*logWriter) Close() error { return nil }

// WantLog fails the test unless a sink of type log has committed these lines, in any order.
func (w *World) WantLog(id string, lines ...string) {
	w.t.Helper()
	if got := slices.Sorted(slices.Values(w.Logs[id])); !slices.Equal(got, slices.Sorted(slices.Values(lines))) {
		w.t.Errorf("sink %s has %q, want %q", id, got, lines)
	}
}
