package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/dataflow"
	"streamctl/internal/mirror"
)

// Path is a sink with its sources and the operators between them.
type Path struct {
	Sink *dataflow.Step
	// Sources are all mirror.Sources.
	Sources []*dataflow.Step
	// Operators come after their inputs.
	Operators []*dataflow.Step
}

// PathTo fails with a mirror.Unfit unless all that reaches sink comes from sources that can be read afresh.
func PathTo(plan *dataflow.Plan, sink *dataflow.Step) (*Path, error) {
	p := &Path{Sink: sink, Sources: sink.Sources()}
	upstream := map[*dataflow.Step]bool{sink: true}
	for _, step := range slices.Backward(plan.Steps) {
		if !upstream[step] {
			continue
		}
		for _, edge := range step.Edges {
			if upstream[edge.From] = true; edge.Errors {
				return nil, mirror.Unfit(fmt.Sprintf("it gets the records that %s rejects", edge.From.ID))
			}
		}
		if step.Operator != nil {
			p.Operators = append(p.Operators, step)
		}
	}
	slices.Reverse(p.Operators)
	for _, step := range p.Sources {
		source, ok := step.Source.(mirror.Source)
		if !ok {
			return nil, mirror.Unfit(fmt.Sprintf("source %s is of type %s, and only mongodb can be read as it is now", step.ID, step.Type))
		}
		if _, err := source.Afresh(); err != nil {
			return nil, fmt.Errorf("source %s: %w", step.ID, err)
		}
	}
	return p, nil
}

// Tables returns the tables whose rows can reach the sink, as they are named there.
func (p *Path) Tables(ctx context.Context, log *slog.Logger) (tables []engine.Table, err error) {
	f, err := p.open(ctx, log)
	if err != nil {
		return nil, err
	}
	return f.reaching, f.close()
}

// feed is one table of one source.
type feed struct {
	Source string
	Table  engine.Table
}

// flow passes rows along a path, one at a time, so that each result has a row to answer for it.
type flow struct {
	*Path
	contents   map[string]mirror.Contents
	processors map[*dataflow.Step]engine.Processor
	outputs    map[*dataflow.Step]*engine.Output
	// feeds are all that the sources have. reaching are the tables that get past the operators.
	feeds    []feed
	reaching []engine.Table
}

func (p *Path) open(ctx context.Context, log *slog.Logger) (*flow, error) {
	f := &flow{Path: p, contents: map[string]mirror.Contents{}, processors: map[*dataflow.Step]engine.Processor{}, outputs: map[*dataflow.Step]*engine.Output{}}
	for _, step := range p.Operators {
		var state engine.State
		if step.Operator.Traits().Stateful {
			state = noState{}
		}
		processor, err := step.Operator.Open(ctx, Task(step.ID, log), state)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("operator %s: %w", step.ID, err), f.close())
		}
		f.processors[step], f.outputs[step] = processor, new(engine.Output)
	}
	for _, step := range p.Sources {
		if err := f.openSource(ctx, step, log); err != nil {
			return nil, errors.Join(fmt.Errorf("source %s: %w", step.ID, err), f.close())
		}
	}
	return f, nil
}

func (f *flow) openSource(ctx context.Context, step *dataflow.Step, log *slog.Logger) error {
	source, _ := step.Source.(mirror.Source)
	contents, err := source.OpenContents(ctx, Task(step.ID, log))
	if err != nil {
		return err
	}
	f.contents[step.ID] = contents
	tables, err := contents.Tables(ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		f.feeds = append(f.feeds, feed{step.ID, table})
		// A truncate gets wherever any row of its table could.
		arrived, _, err := f.pass(step.ID, engine.Record{Op: engine.OpTruncate, Table: table})
		if err != nil {
			return err
		}
		for i := range arrived {
			f.reaching = append(f.reaching, arrived[i].Table)
		}
	}
	return nil
}

func (f *flow) close() (err error) {
	for _, contents := range f.contents {
		contents.Close()
	}
	for _, processor := range f.processors {
		if closer, ok := processor.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

// pass returns what the sink gets for a source's record, other than deletes, and whether an operator has rejected it.
func (f *flow) pass(source string, r engine.Record) (arrived []engine.Record, rejected bool, err error) {
	r.Origin.Source = source
	first := []engine.Record{r}
	input := func(edge dataflow.Edge) []engine.Record {
		switch {
		case edge.From.ID == source:
			return first
		case edge.From.Source != nil:
			return nil
		default:
			return f.outputs[edge.From].Records
		}
	}
	for _, step := range f.Operators {
		processor, out := f.processors[step], f.outputs[step]
		out.Records, out.Rejected = out.Records[:0], out.Rejected[:0]
		for _, edge := range step.Edges {
			if batch := input(edge); step.Type == throttleType {
				out.Records = append(out.Records, batch...)
			} else if len(batch) > 0 {
				err = errors.Join(err, processor.Process(batch, out), processor.Flush(out))
			}
		}
		if err != nil {
			return nil, false, fmt.Errorf("operator %s: %w", step.ID, err)
		}
		rejected = rejected || len(out.Rejected) > 0
	}
	for _, edge := range f.Sink.Edges {
		arrived = append(arrived, input(edge)...)
	}
	return slices.DeleteFunc(arrived, func(r engine.Record) bool { return r.Op != engine.OpTruncate && r.Value.Missing() }), rejected, nil
}

// These operators hold records back, but what a row ends as depends on that row alone.
const (
	mergeType    = "cdc_merge"
	throttleType = "throttle"
)

// checkRepeatable fails with a mirror.Unfit if an operator may give something else for a row than it gave the job.
func (p *Path) checkRepeatable() error {
	for _, step := range p.Operators {
		if !step.Operator.Traits().Pointwise && step.Type != mergeType && step.Type != throttleType {
			return mirror.Unfit(fmt.Sprintf("what operator %s gives depends on the clock or on earlier records", step.ID))
		}
	}
	return nil
}

// checkTimeless fails with a mirror.Unfit if a row that arrived as a change would have ended otherwise than it does when it is copied.
func (f *flow) checkTimeless(source string, r engine.Record, copied []engine.Record) error {
	r.Time, r.Version, r.Origin = r.Time.AddDate(-1, -1, -1).Add(-time.Hour-time.Minute-time.Second), r.Version/2, engine.Origin{}
	for _, r.Op = range []engine.Op{engine.OpInsert, engine.OpUpdate} {
		changed, _, err := f.pass(source, r)
		if err != nil {
			return err
		}
		if !slices.EqualFunc(copied, changed, func(a, b engine.Record) bool { return a.Table == b.Table && a.Key == b.Key && a.Value == b.Value }) {
			return mirror.Unfit("what its operators give depends on how or when a document was read, such as on op or time")
		}
	}
	return nil
}

// noState forgets at once: each row comes whole, and alone.
type noState struct{}

func (noState) Get(engine.Table, value.Value) (value.Value, error) { return value.Value{}, nil }
func (noState) Put(engine.Table, value.Value, value.Value) error   { return nil }
func (noState) Clear(engine.Table) error                           { return nil }

// Task returns the task of a node that works outside a job.
func Task(node string, log *slog.Logger) engine.Task {
	return engine.Task{Node: node, Slots: 1, Log: log.With("node", node), Monitor: noMonitor{}, Stdin: strings.NewReader(""), Stdout: io.Discard}
}

type noMonitor struct{}

func (noMonitor) SetLag(time.Duration)              {}
func (noMonitor) SetSplitLag(string, time.Duration) {}
func (noMonitor) SetHeadroom(string, time.Duration) {}
func (noMonitor) DropSplit(string)                  {}
func (noMonitor) SetFault(error)                    {}
func (noMonitor) SetCopy(int64, int64)              {}
func (noMonitor) Count(string, int64)               {}
