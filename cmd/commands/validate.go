package commands

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"streamctl/engine/dataflow"
	"streamctl/internal/terminal"
	"streamctl/pipelines"
)

func newValidate(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check a pipeline file and show its guarantees",
		Long: `List every problem in a pipeline file, or in Kafka Connect files, as file:line:column: message.
If there is none, show what each path to a sink guarantees across a crash.`,
	}
	connect := cmd.Flags().Bool("connect", false, "also try each server and permission, changing nothing")
	logs := addLogFlags(cmd)
	return withPipeline(loader, cmd, func(path string, p pipelines.Admin) error {
		if err := printf("%s is valid.\n\n%s%s%s", path, p.Guarantees(), p.Stores(), p.Stages()); err != nil || !*connect {
			return err
		}
		return reportChecks(p.Check(cmd.Context(), pipelines.Options{Log: logs.logger(os.Stderr), Stdin: strings.NewReader(""), Stdout: io.Discard}))
	})
}

func reportChecks(results []dataflow.CheckResult) error {
	if len(results) == 0 {
		return printf("\nNo node has anything to connect to.\n")
	}
	var lines, failed []string
	for _, result := range results {
		outcome := "ok"
		if result.Err != nil {
			outcome, failed = terminal.Error(result.Err), append(failed, result.Node)
		}
		lines = append(lines, result.Node+": "+outcome)
	}
	err := printf("\n%s\n", strings.Join(lines, "\n"))
	if len(failed) > 0 {
		return failure{fmt.Errorf("the check failed for %s", strings.Join(failed, ", "))}
	}
	return err
}
