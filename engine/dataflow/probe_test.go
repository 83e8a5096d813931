package dataflow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

// probeSource and probeSink are never opened.
type (
	probeSource struct{ engine.Source }
	probeSink   struct{ engine.Sink }
)

func (probeSink) Traits() engine.SinkTraits { return engine.SinkTraits{} }

func (probeSource) Traits() engine.SourceTraits { return engine.SourceTraits{} }

// tallier holds each record until a flush, with its input and how often its key has come for a value. The key says what else it does.
type tallier struct {
	traits engine.OperatorTraits
	state  engine.State
	held   []engine.Record
}

func (o tallier) Traits() engine.OperatorTraits { return o.traits }

func (o tallier) Open(_ context.Context, _ engine.Task, state engine.State) (engine.Processor, error) {
	return &tallier{state: state}, nil
}

func (o *tallier) Process(batch []engine.Record, out *engine.Output) error {
	for _, r := range batch {
		switch r.Key.Text() {
		case "reject":
			out.Reject(&r, errors.New("as told"))
			continue
		case "panic":
			panic("as told")
		case "many":
			for range 10_000 {
				out.Emit(&r)
				if err := out.Yield(); err != nil {
					return err
				}
			}
			continue
		}
		count, err := o.state.Get(r.Table, r.Key)
		if err = errors.Join(err, o.state.Put(r.Table, r.Key, value.Int64(count.Int()+1))); err != nil {
			return err
		}
		if r.Value = value.String(fmt.Sprintf("input%d#%d", out.Input, count.Int()+1)); r.Op.IsFence() {
			out.Emit(&r)
		} else {
			o.held = append(o.held, r)
		}
	}
	return nil
}

func (o *tallier) Flush(out *engine.Output) error {
	out.Records, o.held = append(out.Records, o.held...), nil
	return nil
}

// openTallying probes a tallier with two inputs, the second of which comes through an operator that cannot be opened.
func openTallying(t *testing.T, memory Memory) (*Probe, *testkit.Transcript) {
	plan := NewPlan([]Node{
		{ID: "a", Source: probeSource{}},
		{ID: "b", Source: probeSource{}},
		{ID: "slow", Operator: unopenable{}, Inputs: []Input{{Node: "b"}}},
		{
			ID: "tally", Inputs: []Input{{Node: "a"}, {Node: "slow"}},
			Operator: tallier{traits: engine.OperatorTraits{Stateful: true, Keyed: true, InputsApart: true, MaxWait: time.Nanosecond}},
		},
		{ID: "out", Sink: probeSink{}, Inputs: []Input{{Node: "tally"}, {Node: "slow"}, {Node: "tally", Errors: true}}},
	}, 4)
	log := new(testkit.Transcript)
	job := NewJob(plan, Options{WorkingDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(log, nil)), Stdout: io.Discard})
	probe, err := job.OpenProbe(t.Context(), plan.Steps, memory)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, probe.Close()) })
	return probe, log
}

type unopenable struct{ engine.Operator }

func (unopenable) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{Effect: engine.OnlyPaces}
}

func TestAProbeShowsWhatBecomesOfEachRecord(t *testing.T) {
	for memory, second := range map[Memory]string{Remembering: "2", Forgetting: "1"} {
		probe, log := openTallying(t, memory)
		for _, c := range []struct{ source, record, want string }{
			{"a", `insert "k"`, `insert "k" "input0#1"`},
			{"b", `insert "k"`, `insert "k" "input1#` + second + `"`},
			{"b", `truncate`, `truncate - "input1#1"`},
			{"a", `insert "reject"`, `tally rejects a's: as told`},
			{"a", `insert "other"`, `insert "other" "input0#1"`},
		} {
			r := valuetest.Record(c.record)
			rejects, err := probe.Pass(c.source, &r)
			testkit.Must(t, err)
			var got []string
			for _, emitted := range probe.Emitted("tally") {
				got = append(got, valuetest.Line(&emitted))
			}
			for _, reject := range rejects {
				got = append(got, fmt.Sprintf("%s rejects %s's: %v", reject.Node, reject.Record.Origin.Source, reject.Reason))
			}
			if !slices.Equal(got, []string{c.want}) || len(probe.Arrived("out")) != len(probe.Emitted("tally"))+strings.Count(c.source, "b") {
				t.Errorf("%s from %s gave %q, want %s", c.record, c.source, got, c.want)
			}
		}
		if strings.Contains(log.String(), "as told") {
			t.Errorf("the reject was logged: %s", log)
		}
	}
}

func TestAProbeCollectsWhatIsYielded(t *testing.T) {
	probe, _ := openTallying(t, Remembering)
	if _, err := probe.Pass("a", &engine.Record{Key: value.String("many")}); err != nil || len(probe.Emitted("tally")) != 10_000 {
		t.Errorf("got %d records, %v", len(probe.Emitted("tally")), err)
	}
}

func TestAProbeNamesTheOperatorThatPanics(t *testing.T) {
	probe, _ := openTallying(t, Remembering)
	_, err := probe.Pass("a", &engine.Record{Key: value.String("panic")})
	testkit.WantError(t, err, "operator tally: ", "as told")
}
