package pipelines

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"streamctl/engine"
	"streamctl/engine/config"
)

// The fakes have traits but cannot run.
type fakeSource struct {
	engine.Source
	Raw       bool          `yaml:"raw"`
	Ephemeral bool          `yaml:"ephemeral"`
	Password  engine.Secret `yaml:"password"`
}

func (s *fakeSource) Traits() engine.SourceTraits {
	traits := engine.SourceTraits{Emits: engine.Structured, Ephemeral: s.Ephemeral}
	if s.Raw {
		traits.Emits = engine.Bytes
	}
	return traits
}

type fakeOperator struct {
	engine.Operator
	traits engine.OperatorTraits
}

func (o *fakeOperator) Traits() engine.OperatorTraits { return o.traits }

type fakeSink struct {
	engine.Sink
	traits engine.SinkTraits
}

func (s *fakeSink) Traits() engine.SinkTraits { return s.traits }

func operatorType(name string, traits engine.OperatorTraits) engine.Type[engine.Operator] {
	return engine.Type[engine.Operator]{Name: name, New: func() engine.Operator { return &fakeOperator{traits: traits} }}
}

func sinkType(name string, traits engine.SinkTraits) engine.Type[engine.Sink] {
	return engine.Type[engine.Sink]{Name: name, New: func() engine.Sink { return &fakeSink{traits: traits} }}
}

var fakes = catalog{
	sources: []engine.Type[engine.Source]{{Name: "feed", New: func() engine.Source { return new(fakeSource) }}},
	operators: []engine.Type[engine.Operator]{
		operatorType("pass", engine.OperatorTraits{}),
		operatorType("parse", engine.OperatorTraits{Needs: engine.Bytes, Emits: engine.Structured}),
		operatorType("group", engine.OperatorTraits{Needs: engine.Structured, Keyed: true}),
	},
	sinks: []engine.Type[engine.Sink]{
		sinkType("log", engine.SinkTraits{Guarantee: engine.ExactlyOnce}),
		sinkType("index", engine.SinkTraits{Needs: engine.Structured, Guarantee: engine.Converges}),
	},
}

// sealed has no files, and no variable but SECRET.
var sealed = config.Environment{
	Dir: "jobs",
	LookupEnv: func(name string) (string, bool) {
		value, set := map[string]string{"SECRET": "hunter2"}[name]
		return value, set
	},
	Open: func(path string) (io.ReadCloser, error) { return fstest.MapFS{}.Open(path) },
}

func mustCompile(t *testing.T, path string, data []byte) *Pipeline {
	t.Helper()
	p, err := compile(path, data, sealed, fakes)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// checkArchive compares what describe says of each pipeline in an archive with the file that follows it.
func checkArchive(t *testing.T, path string, describe func(t *testing.T, file txtar.File) string) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		file, want := archive.Files[i], &archive.Files[i+1]
		t.Run(file.Name, func(t *testing.T) {
			got := describe(t, file)
			if *update {
				want.Data = []byte(got)
			}
			if got != string(want.Data) {
				t.Errorf("got:\n%s\nwant:\n%s", got, want.Data)
			}
		})
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(archive), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

func TestProblems(t *testing.T) {
	checkArchive(t, "testdata/problems.txtar", func(t *testing.T, file txtar.File) string {
		_, err := compile(file.Name, file.Data, sealed, fakes)
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("got %v, want problems that show no secret", err)
		}
		return err.Error() + "\n"
	})
}

func TestValidPipelines(t *testing.T) {
	checkArchive(t, "testdata/valid.txtar", func(t *testing.T, file txtar.File) string {
		p := mustCompile(t, file.Name, file.Data)
		text := p.Guarantees()
		for _, format := range []string{"text", "mermaid", "dot"} {
			drawing, err := p.Admin().Graph(format)
			if err != nil {
				t.Fatal(err)
			}
			text += "\n" + drawing
		}
		return text
	})
}

func TestStoreFolder(t *testing.T) {
	const nodes = "\nsources: {a: {type: feed}}\nsinks: {b: {type: log, inputs: a}}"
	for keys, want := range map[string]string{
		"":                            "jobs/.streamctl/orders.v2",
		"name: other":                 "jobs/.streamctl/other",
		"checkpoint: {store: ../up}":  "up",
		"checkpoint: {store: /var/x}": "/var/x",
	} {
		if got := mustCompile(t, "jobs/orders.v2.yaml", []byte(keys+nodes)).settings.Checkpoint.Store.Resolved; got != want {
			t.Errorf("%q: the store is %s, want %s", keys, got, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, path := range []string{"testdata/problems.txtar", "testdata/valid.txtar"} {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for i := 0; i < len(archive.Files); i += 2 {
			f.Add(archive.Files[i].Data)
		}
	}
	for _, t := range builtin.sources {
		f.Add([]byte("sources: {a: {type: " + t.Name + "}}"))
	}
	for _, t := range builtin.operators {
		f.Add([]byte("operators: {a: {type: " + t.Name + "}}"))
	}
	for _, t := range builtin.sinks {
		f.Add([]byte("sinks: {a: {type: " + t.Name + "}}"))
	}
	problem := regexp.MustCompile(`^p\.yaml:[1-9]\d*:[1-9]\d*: \S`)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, types := range []catalog{fakes, builtin} {
			p, err := compile("p.yaml", data, sealed, types)
			if err == nil {
				if p.Guarantees() == "" {
					t.Error("a valid pipeline has no path to a sink")
				}
				continue
			}
			for line := range strings.Lines(err.Error()) {
				if !problem.MatchString(line) {
					t.Errorf("a problem has no position: %q", line)
				}
			}
		}
	})
}
