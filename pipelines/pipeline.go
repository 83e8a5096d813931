// Package pipelines runs pipelines inside a Go program, which may add sources,
// operators and sinks of its own. It also holds the example pipeline files.
//
// A [Loader] checks a pipeline file and returns a [Pipeline], from which a [Job] is made and run.
// Package [streamctl/engine] has the contracts of nodes, and package
// [streamctl/gostreams] makes nodes of go-streams' flows, sources and sinks.
package pipelines

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync/atomic"

	"streamctl/engine"
	"streamctl/internal/pipeline"
	"streamctl/internal/terminal"
)

// Loader loads pipelines. The zero Loader knows the built-in node types.
type Loader struct {
	// Sources, Operators and Sinks are further types that a pipeline may name.
	// A name that is taken is an error.
	Sources   []engine.Type[engine.Source]
	Operators []engine.Type[engine.Operator]
	Sinks     []engine.Type[engine.Sink]
	// Variables fill in ${NAME}, and take precedence over those of the process.
	Variables map[string]string
}

// Load reads and checks one pipeline file, or the files of a Kafka Connect worker and
// its connectors. It changes nothing and contacts no server. The error lists
// every problem, each on a line of its own, as "file:line:column: message".
func (l Loader) Load(paths ...string) (*Pipeline, error) {
	return wrap(pipeline.Loader(l).Load(paths...))
}

// Parse is Load for a pipeline file's content. path need not exist. It gives the
// pipeline's default name, and the folder at which relative paths start.
func (l Loader) Parse(path string, yaml []byte) (*Pipeline, error) {
	return wrap(pipeline.Loader(l).Parse(path, yaml))
}

func wrap(p *pipeline.Pipeline, err error) (*Pipeline, error) {
	if err != nil {
		return nil, err
	}
	return &Pipeline{p}, nil
}

// Pipeline is a pipeline that has passed every check that needs no network.
type Pipeline struct{ checked *pipeline.Pipeline }

// Guarantees describes, for people, what holds across a crash on each path to a sink.
func (p *Pipeline) Guarantees() string { return p.checked.Guarantees() }

// Options says how to run a pipeline.
type Options struct {
	// Once ends the job after what its sources hold now.
	Once bool
	// DropState lists ids whose stored state may be dropped because no node can take it.
	DropState []string
	// AcceptGap lists sinks that may start without the records that their sources have already emitted.
	AcceptGap []string
	// Log defaults to slog.Default().
	Log *slog.Logger
	// Stdin is what a file source reads as "-", and Stdout is where print sinks write. They default to the process's.
	Stdin  io.Reader
	Stdout io.Writer
}

// NewJob returns a job that has touched nothing yet. It handles no signals, and ignores the file's http key.
func (p *Pipeline) NewJob(options Options) *Job {
	if options.Stdin == nil {
		options.Stdin = os.Stdin
	}
	if options.Stdout == nil {
		options.Stdout = terminal.Guard(os.Stdout)
	}
	return &Job{job: p.checked.NewJob(pipeline.Options{
		Once: options.Once, DropState: options.DropState, AcceptGap: options.AcceptGap,
		Log: cmp.Or(options.Log, slog.Default()), Stdin: options.Stdin, Stdout: options.Stdout,
	})}
}

// Job is one run of a pipeline.
type Job struct {
	job pipeline.Job
	ran atomic.Bool
}

// Run goes on from the last checkpoint. It returns nil once every source has ended, or Drain was
// called, and everything is committed. Ending ctx abandons what no checkpoint covers, as a crash would.
func (j *Job) Run(ctx context.Context) error {
	if j.ran.Swap(true) {
		return errors.New("a job runs only once; call NewJob for another")
	}
	return j.job.Run(ctx)
}

// Drain asks Run to stop reading, commit what was read, and return. It does
// not wait for that, and may be called from any goroutine at any time.
func (j *Job) Drain() { j.job.Drain() }
