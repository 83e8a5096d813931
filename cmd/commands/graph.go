package commands

import (
	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

func newGraph(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph FILE...",
		Short: "Show a pipeline's compiled graph",
	}
	format := cmd.Flags().String("format", "text", "`FORMAT` of the graph: text, mermaid or dot")
	return withPipeline(loader, cmd, func(_ string, p pipelines.Admin) error {
		drawing, err := p.Graph(*format)
		if err != nil {
			return err
		}
		return printf("%s", drawing)
	})
}
