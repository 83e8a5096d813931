package pipelines

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"streamctl/pipelines/internal/refdoc"
)

var update = flag.Bool("update", false, "rewrite the reference pages and the expected output in testdata")

func TestReference(t *testing.T) {
	const dir = "../docs/reference"
	files, err := filepath.Glob(dir + "/*.md")
	if err != nil {
		t.Fatal(err)
	}
	topics := map[string]string{}
	for _, path := range files {
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !refdoc.IsGenerated(string(page)) {
			topics[filepath.Base(path)] = string(page)
		}
	}
	pages := refdoc.Pages(reflect.TypeFor[settings](), slices.Concat(
		refdoc.Components(string(roleSource), builtin.sources),
		refdoc.Components(string(roleOperator), builtin.operators),
		refdoc.Components(string(roleSink), builtin.sinks),
	), topics)
	for name, want := range pages {
		path := filepath.Join(dir, name)
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf(`%s is out of date; run "make docs"`, path)
		}
	}
	for _, path := range files {
		if name := filepath.Base(path); pages[name] == "" && topics[name] == "" {
			t.Errorf("%s belongs to no node type; delete it", path)
		}
	}
}
