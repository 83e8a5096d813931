package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
	"streamctl/pipelines/cases"
)

func newTest(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run a pipeline's test cases, with no servers",
		Long: `Pass each case's input through the pipeline's operators, and compare what each sink would get with the case's output.
The cases of orders.yaml are in tests/orders.yaml beside it.`,
		Example: "  streamctl test --crash pipelines/*.yaml",
	}
	crash := cmd.Flags().Bool("crash", false, "rerun each case with a crash at each step of the checkpoint protocol")
	casesPath := cmd.Flags().String("cases", "", "read the cases from `FILE`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("test takes pipeline files or Kafka Connect files, but got none")
		}
		var suites []suite
		var problems []error
		for _, files := range splitIntoJobs(args) {
			s, err := loadSuite(loader, files, *casesPath)
			suites, problems = append(suites, s), append(problems, err)
		}
		if err := errors.Join(problems...); err != nil {
			return fileProblems{err}
		}
		return runSuites(cmd.Context(), suites, *crash)
	}
	return cmd
}

// splitIntoJobs takes each YAML file for a job of its own. Kafka Connect files go together.
func splitIntoJobs(paths []string) [][]string {
	if slices.ContainsFunc(paths, func(path string) bool { return filepath.Ext(path) != ".yaml" && filepath.Ext(path) != ".yml" }) {
		return [][]string{paths}
	}
	return slices.Collect(slices.Chunk(paths, 1))
}

// suite is the cases of one job.
type suite struct {
	name  string
	cases []*cases.Case
}

func loadSuite(loader pipelines.Loader, files []string, casesPath string) (s suite, err error) {
	s.name = files[len(files)-1]
	if err := checkTestable(s.name); err != nil {
		return s, err
	}
	cases, err := cases.Read(cmp.Or(casesPath, cases.CasesOf(s.name)))
	if err != nil {
		return s, err
	}
	variables := map[string]string{}
	maps.Copy(variables, loader.Variables)
	maps.Copy(variables, cases.Variables())
	loader.Variables = variables
	p, err := loader.Load(files...)
	if err != nil {
		return s, err
	}
	s.cases, err = cases.Cases(p.Admin().Nodes())
	return s, err
}

// checkTestable catches a path that is no pipeline file, before its cases are looked for in an odd place.
func checkTestable(path string) error {
	info, err := os.Stat(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w; name a pipeline file", path, pathErr.Err)
	}
	if info.IsDir() {
		return fmt.Errorf("%s: is a directory; name the pipeline files in it, as in %s", path, filepath.Join(path, "*.yaml"))
	}
	owner := filepath.Join(path, "..", "..", filepath.Base(path))
	if _, err := os.Stat(owner); err == nil && cases.CasesOf(owner) == filepath.Clean(path) {
		return fmt.Errorf("%s: holds the cases of %s; name that file instead", path, owner)
	}
	return nil
}

func runSuites(ctx context.Context, suites []suite, crash bool) error {
	total, failed := 0, 0
	for _, s := range suites {
		for _, c := range s.cases {
			total++
			verdict, details := "ok  ", ""
			err := c.Run(ctx)
			if err == nil && crash {
				var crashes int
				if crashes, err = c.Crash(ctx); crashes > 0 {
					details = fmt.Sprintf(" (%d crashes)", crashes)
				}
			}
			if err != nil {
				failed++
				verdict, details = "FAIL", strings.ReplaceAll("\n"+err.Error(), "\n", "\n    ")
			}
			if err := printf("%s %s: %s%s\n", verdict, s.name, c.Name, details); err != nil {
				return failure{fmt.Errorf("the run was cut short: %s", err.Error())} // Unlike other commands, not a success.
			}
		}
	}
	if failed > 0 {
		return failure{fmt.Errorf("%d of %d cases failed", failed, total)}
	}
	return nil
}
