package pipelines_test

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"streamctl/connectors/generate"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/internal/testkit"
	"streamctl/operators/convert"
	"streamctl/pipelines"
	"streamctl/pipelines/admin/positions"
)

type wrappedSource struct{ engine.Source }

// hidingOperator and hidingSink pass on only the required methods of what they open.
type (
	hidingOperator struct{ engine.Operator }
	hidingSink     struct{ announcer }
)

func (o *hidingOperator) Open(ctx context.Context, task engine.Task, state engine.State) (engine.Processor, error) {
	inner, err := o.Operator.Open(ctx, task, state)
	return struct{ engine.Processor }{inner}, err
}

func (*hidingSink) Traits() engine.SinkTraits { return engine.SinkTraits{Upserts: true} }

func loadWrapped(t *testing.T, yaml string) *pipelines.Pipeline {
	t.Helper()
	source, operator := configtest.Node(t, generate.Source, "count: 5"), configtest.Node(t, convert.Operator, "from: debezium")
	p, err := pipelines.Loader{
		Sources:   []engine.Type[engine.Source]{{Name: "wrapped", New: func() engine.Source { return &wrappedSource{source} }}},
		Operators: []engine.Type[engine.Operator]{{Name: "hiding", New: func() engine.Operator { return &hidingOperator{operator} }}},
		Sinks:     []engine.Type[engine.Sink]{{Name: "hiding", New: func() engine.Sink { return new(hidingSink) }}},
	}.Parse(filepath.Join(t.TempDir(), "wrapped.yaml"), []byte(yaml))
	testkit.Must(t, err)
	return p
}

func quietly() pipelines.Options {
	return pipelines.Options{Log: slog.New(slog.DiscardHandler), Stdin: strings.NewReader(""), Stdout: io.Discard}
}

func TestAWrappedSourceKeepsItsAbilities(t *testing.T) {
	p := loadWrapped(t, "sources: {in: {type: wrapped}}\nsinks: {out: {type: print, inputs: in}}")
	testkit.Must(t, p.NewJob(quietly()).Run(t.Context()))
	editor, err := p.Admin().Positions(quietly())
	testkit.Must(t, err)
	preview, err := editor.Set(t.Context(), positions.Request{To: engine.Earliest}, false)
	testkit.Must(t, err)
	if text := preview.String(); !strings.Contains(text, "rewinds 5 changes") {
		t.Errorf("the preview is:\n%s", text)
	}
}

func TestAWrapperMayNotHideWhatResultsDependOn(t *testing.T) {
	for yaml, want := range map[string]string{
		"sources: {in: {type: wrapped}}\nsinks: {out: {type: hiding, inputs: in}}":                                                      "implement engine.Placer",
		"sources: {in: {type: file, paths: '-'}}\noperators: {op: {type: hiding, inputs: in}}\nsinks: {out: {type: print, inputs: op}}": "pass Restore and Snapshot on",
	} {
		testkit.WantError(t, loadWrapped(t, yaml).NewJob(quietly()).Run(t.Context()), want)
	}
}
