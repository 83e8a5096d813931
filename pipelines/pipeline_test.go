package pipelines_test

import (
	"bytes"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/pipelines"
)

func TestFaultyTypesAreRefused(t *testing.T) {
	valid := func() engine.Operator { return new(prefix) }
	for want, added := range map[string]engine.Type[engine.Operator]{
		"exists already":        {Name: "filter", New: valid},
		"a name must have":      {New: valid},
		"a pointer to a struct": {Name: "mine", New: func() engine.Operator { return nil }},
		"New must return":       {Name: "mine"},
	} {
		_, err := pipelines.Loader{Operators: []engine.Type[engine.Operator]{added}}.Load("local-dev.yaml")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLoadersShareNothing(t *testing.T) {
	yaml := []byte("sources: {a: {type: countdown}}\nsinks: {b: {type: print, inputs: a}}")
	own := pipelines.Loader{Sources: []engine.Type[engine.Source]{{Name: "countdown", New: func() engine.Source { return new(countdown) }}}}
	if _, err := own.Parse("p.yaml", yaml); err != nil {
		t.Fatal(err)
	}
	if _, err := (pipelines.Loader{}).Parse("p.yaml", yaml); err == nil || !strings.HasPrefix(err.Error(), "p.yaml:1:21: sources.a.type: unknown source type") {
		t.Errorf("got %v", err)
	}
}

// writes calls first at the start of each write.
type writes struct {
	text  bytes.Buffer
	first func()
}

func (w *writes) Write(p []byte) (int, error) {
	w.first()
	return w.text.Write(p)
}

func TestADrainedJobIsContinuedByTheNext(t *testing.T) {
	p, err := pipelines.Loader{}.Parse(filepath.Join(t.TempDir(), "p.yaml"), []byte(`
sources: {a: {type: generate, count: 6000}}
operators: {b: {type: throttle, inputs: a, rate: 20000}}
sinks: {c: {type: print, inputs: b}}`))
	if err != nil {
		t.Fatal(err)
	}
	out := new(writes)
	options := pipelines.Options{Stdout: out, Log: slog.New(slog.DiscardHandler)}
	job := p.NewJob(options)
	out.first = job.Drain
	for _, job := range []*pipelines.Job{job, p.NewJob(options)} {
		if err := job.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if lines := strings.Count(out.text.String(), "\n"); lines != 6000 {
		t.Errorf("the two runs printed %d lines", lines)
	}
	if err := job.Run(t.Context()); err == nil {
		t.Error("a job ran twice")
	}
}
