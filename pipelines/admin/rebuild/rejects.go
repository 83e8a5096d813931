package rebuild

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/pipelines/admin/verify"
)

// rejectCounter is a sink whose state is the number of records that it has got, so that the number outlasts a kill.
type rejectCounter struct{}

func counterID(sink *dataflow.Step) string { return printerID + "." + sink.ID }

// counterFor returns the node that counts those of the printed rejects which were on their way to a sink.
func counterFor(path *verify.Path, printed []dataflow.Input) dataflow.Node {
	inputs := slices.DeleteFunc(slices.Clone(printed), func(input dataflow.Input) bool {
		return !slices.ContainsFunc(stepsOf(path), func(step *dataflow.Step) bool { return step.ID == input.Node })
	})
	return dataflow.Node{ID: counterID(path.Sink), Type: "count", Inputs: inputs, Sink: rejectCounter{}}
}

// rejectedBefore returns how many records the rebuild has rejected on their way to a sink.
func rejectedBefore(sink *dataflow.Step, copied *checkpoint.Manifest) (int64, error) {
	return readCount(copied.Nodes[counterID(sink)].State)
}

func readCount(state []byte) (int64, error) {
	if state == nil {
		return 0, nil
	}
	n, err := strconv.ParseInt(string(state), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the rebuild's count of rejected records: %w", err)
	}
	return n, nil
}

func (rejectCounter) Traits() engine.SinkTraits {
	return engine.SinkTraits{Guarantee: engine.AtLeastOnce, Rewinds: true}
}

func (rejectCounter) Open(_ context.Context, _ engine.Task, from engine.Restored) (engine.Writer, error) {
	n, err := readCount(from.State)
	return &countingWriter{n}, err
}

type countingWriter struct{ count int64 }

func (w *countingWriter) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	w.count += int64(len(batch))
	return nil
}

func (w *countingWriter) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{State: strconv.AppendInt(nil, w.count, 10)}, nil
}

func (*countingWriter) Close() error { return nil }
