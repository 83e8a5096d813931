package pipelines_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/extension"
	"github.com/reugn/go-streams/flow"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/gostreams"
	"streamctl/pipelines"
)

// Run a pipeline until its input ends, or until Ctrl-C drains it.
func Example() {
	p, err := pipelines.Loader{Variables: map[string]string{"LEAST": "10"}}.Parse("orders.yaml", []byte(`
checkpoint: {store: none}
parallelism: 1
sources:
  lines: {type: file, paths: "-"}
operators:
  orders: {type: convert, inputs: lines, from: json}
  large: {type: filter, inputs: orders, where: "value.total >= ${LEAST}"}
sinks:
  console: {type: print, inputs: large, format: value}`))
	if err != nil {
		log.Fatal(err)
	}
	job := p.NewJob(pipelines.Options{Stdin: strings.NewReader(`{"total":5}` + "\n" + `{"total":12}`)})

	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	context.AfterFunc(interrupted, job.Drain)
	if err := job.Run(context.Background()); err != nil {
		log.Print(err)
	}
	// Output: {"total":12}
}

// prefix is an operator. Its tagged fields are its keys in a pipeline file.
type prefix struct {
	Text string `yaml:"text" required:"true"`
}

func (*prefix) Traits() engine.OperatorTraits {
	return engine.OperatorTraits{Needs: engine.Bytes, Pointwise: true}
}

func (p *prefix) Open(context.Context, engine.Task, engine.State) (engine.Processor, error) {
	return p, nil
}

func (p *prefix) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		out.Emit(&batch[i]).Value = value.Raw(p.Text + batch[i].Value.Payload())
	}
	return nil
}

func (*prefix) Flush(*engine.Output) error { return nil }

// countdown is a source and its reader. Its position is the number of records that it has emitted.
type countdown struct {
	From uint8 `yaml:"from" default:"3"`
	done uint8
}

func (*countdown) Traits() engine.SourceTraits { return engine.SourceTraits{Emits: engine.Bytes} }

func (*countdown) Discover(context.Context, engine.Task) ([]string, error) {
	return []string{"numbers"}, nil
}

func (c *countdown) Open(context.Context, engine.Task) (engine.Reader, error) {
	return &countdown{From: c.From}, nil
}

func (c *countdown) Add(_ context.Context, splits []engine.Split) error {
	if len(splits) > 0 && splits[0].Position != nil {
		c.done = splits[0].Position[0]
	}
	return nil
}

func (c *countdown) Poll(_ context.Context, out *engine.Output) error {
	if c.done >= c.From {
		return io.EOF
	}
	out.Emit(&engine.Record{Value: value.Raw(fmt.Sprint(c.From - c.done)), Origin: engine.Origin{Split: "numbers", Position: uint64(c.done)}})
	c.done++
	return nil
}

func (c *countdown) Snapshot() ([]engine.Split, error) {
	return []engine.Split{{ID: "numbers", Position: []byte{c.done}}}, nil
}

func (*countdown) Close() error { return nil }

// announcer is a sink and its writer. It buffers nothing, so Prepare has nothing to wait for.
type announcer struct{}

func (*announcer) Traits() engine.SinkTraits {
	return engine.SinkTraits{Needs: engine.Bytes, Guarantee: engine.AtLeastOnce}
}

func (a *announcer) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return a, nil
}

func (*announcer) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	for _, r := range batch {
		fmt.Println(r.Value.Payload())
	}
	return nil
}

func (*announcer) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	return engine.Prepared{}, nil
}

func (*announcer) Close() error { return nil }

// Add a source, an operator and a sink of your own.
func ExampleLoader() {
	loader := pipelines.Loader{
		Sources:   []engine.Type[engine.Source]{{Name: "countdown", New: func() engine.Source { return new(countdown) }}},
		Operators: []engine.Type[engine.Operator]{{Name: "prefix", New: func() engine.Operator { return new(prefix) }}},
		Sinks:     []engine.Type[engine.Sink]{{Name: "announcer", New: func() engine.Sink { return new(announcer) }}},
	}
	p, err := loader.Parse("launch.yaml", []byte(`
checkpoint: {store: none}
sources: {clock: {type: countdown, from: 2}}
operators: {worded: {type: prefix, inputs: clock, text: "T minus "}}
sinks: {voice: {type: announcer, inputs: worded}}`))
	if err != nil {
		log.Fatal(err)
	}
	if err := p.NewJob(pipelines.Options{}).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// T minus 2
	// T minus 1
}

// Use a source, a flow and a sink of go-streams.
func ExampleLoader_goStreams() {
	in, out := make(chan any, 2), make(chan any, 2)
	in <- "one"
	in <- "two"
	close(in)

	words := gostreams.Source("words", engine.Bytes,
		func(context.Context) (streams.Source, error) { return extension.NewChanSource(in), nil },
		func(word string) engine.Record { return engine.Record{Value: value.Raw(word)} })
	upper := gostreams.Operator("upper", engine.OperatorTraits{Needs: engine.Bytes}, func() streams.Flow {
		return flow.NewMap(func(r engine.Record) engine.Record {
			r.Value = value.Raw(strings.ToUpper(r.Value.Payload()))
			return r
		}, 1)
	})
	channel := gostreams.Sink("channel", engine.Bytes,
		func(context.Context) (streams.Sink, error) { return extension.NewChanSink(out), nil },
		func(r engine.Record) (string, error) { return r.Value.Payload(), nil })

	p, err := pipelines.Loader{
		Sources:   []engine.Type[engine.Source]{words},
		Operators: []engine.Type[engine.Operator]{upper},
		Sinks:     []engine.Type[engine.Sink]{channel},
	}.Parse("shout.yaml", []byte(`
checkpoint: {store: none}
sources: {quiet: {type: words}}
operators: {loud: {type: upper, inputs: quiet}}
sinks: {result: {type: channel, inputs: loud}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(p.Guarantees())
	if err := p.NewJob(pipelines.Options{}).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	for word := range out {
		fmt.Println(word)
	}
	// Output:
	// quiet -> result  handed over (a crash loses what the sink holds) within one run; a crash loses records, because source quiet cannot read them again
	// ONE
	// TWO
}
