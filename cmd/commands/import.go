package commands

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

func newImport(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Print the pipeline that Kafka Connect files describe",
		Long: `Print the pipeline that the files of a Kafka Connect worker and its connectors describe.

It is the job that "streamctl run" makes of those files, and goes on from the same checkpoints
wherever it is saved. Passwords become environment variables, which are listed.`,
		Example: "  streamctl import connect-standalone.properties orders.properties > orders.yaml",
	}
	return withPipeline(loader, cmd, func(files string, p pipelines.Admin) error {
		job := p.Imported()
		if job == nil {
			return fmt.Errorf("%s is a pipeline file already; import takes Kafka Connect's .properties and .json files", files)
		}
		for _, variable := range job.Variables {
			fmt.Fprintln(os.Stderr, "The pipeline needs the environment variable", variable)
		}
		return printf("%s", job.YAML)
	})
}
