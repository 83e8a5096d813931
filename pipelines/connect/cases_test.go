package connect_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"streamctl/internal/testkit"
	"streamctl/pipelines"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// TestCases runs each testdata/*.txtar. A line of its comment that starts with "$ " names the files of
// one job, and its last file is the output of all. Every secret in them holds "hunter".
func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	must(t, err)
	for _, path := range paths {
		path, err := filepath.Abs(path)
		must(t, err)
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			must(t, err)
			dir := t.TempDir()
			must(t, txtar.Write(archive, dir))
			t.Chdir(dir)
			t.Setenv("DB_USER", "loader")
			var out strings.Builder
			for line := range strings.Lines(string(archive.Comment)) {
				if files, is := strings.CutPrefix(line, "$ "); is {
					out.WriteString(line + load(t, strings.Fields(files)) + "\n")
				}
			}
			got, want := strings.ReplaceAll(out.String(), dir, "/srv/connect"), &archive.Files[len(archive.Files)-1]
			if strings.Contains(got, "hunter") {
				t.Error("the output shows a secret")
			}
			if *update {
				want.Data = []byte(got)
				must(t, os.WriteFile(path, txtar.Format(archive), 0o666))
			} else if got != string(want.Data) {
				t.Errorf("got the following; if that is right, run the test with -update\n%s", got)
			}
		})
	}
}

func load(t *testing.T, files []string) string {
	p, err := pipelines.Loader{}.Load(files...)
	if err != nil {
		return err.Error() + "\n"
	}
	job := p.Admin().Imported()
	var out strings.Builder
	for _, remark := range job.Remarks() {
		fmt.Fprintln(&out, remark)
	}
	for _, variable := range job.Variables {
		value, _ := job.LookupEnv(variable.Name)
		t.Setenv(variable.Name, value)
		fmt.Fprintf(&out, "%s=%s\n", variable.Name, strings.ReplaceAll(value, "hunter", "H"))
	}
	elsewhere := filepath.Join(t.TempDir(), "imported.yaml")
	must(t, os.WriteFile(elsewhere, []byte(job.YAML), 0o666))
	if _, err := (pipelines.Loader{}).Load(elsewhere); err != nil {
		t.Errorf("the import of %s does not load: %v", files, err)
	}
	return out.String() + job.YAML
}

var must = testkit.Must
