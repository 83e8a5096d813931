package pipelines

import (
	"io"
	"log/slog"
	"slices"

	"streamctl/connectors/stdout"
	"streamctl/internal/config"
	"streamctl/internal/dataflow"
)

// Options says how to run a pipeline.
type Options struct {
	// Once ends the job after what its sources hold now.
	Once bool
	// Print makes every sink a print sink and keeps the checkpoints in memory,
	// so the job starts afresh and changes nothing outside.
	Print bool
	// DropState lists ids whose stored state may be dropped because no node can take it.
	DropState []string
	// AcceptGap lists sinks that may start without the records that their sources have already emitted.
	AcceptGap []string
	// Log, Stdin and Stdout must be set.
	Log    *slog.Logger
	Stdin  io.Reader
	Stdout io.Writer
}

// Name returns the name of the pipeline's job.
func (p *Pipeline) Name() string { return p.settings.Name }

// HTTP returns the host and port that the file's http key gives, or "" if it gives none.
func (p *Pipeline) HTTP() string { return string(p.settings.HTTP) }

// NewJob returns a job that has touched nothing yet.
func (p *Pipeline) NewJob(options Options) *dataflow.Job {
	nodes, saving := p.nodes, p.settings.Checkpoint
	if options.Print {
		nodes = printing(nodes)
	}
	return dataflow.NewJob(dataflow.NewPlan(nodes, p.settings.Parallelism), dataflow.Options{
		Pipeline:    p.settings.Name,
		Store:       saving.newStore(options),
		Interval:    saving.Interval,
		Timeout:     saving.Timeout,
		Once:        options.Once,
		Rehearsal:   options.Print,
		DropState:   options.DropState,
		AcceptGap:   options.AcceptGap,
		ErrorBudget: dataflow.ErrorBudget(p.settings.ErrorBudget),
		Log:         options.Log,
		Stdin:       options.Stdin,
		Stdout:      options.Stdout,
	})
}

// printing returns nodes with a print sink in place of every other sink.
func printing(nodes []dataflow.Node) []dataflow.Node {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		if n := &nodes[i]; n.Sink != nil && n.Type != stdout.Sink.Name {
			n.Type, n.Sink = stdout.Sink.Name, stdout.Sink.New()
			defaults := config.Parse(nil, config.Environment{})
			defaults.Decode(defaults.Top(), n.Sink)
		}
	}
	return nodes
}
