package commands

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
)

func newDrain(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain FILE...",
		Short: "Commit everything that a stopped job has read",
		Long: `Deliver what a stopped job has read but not yet committed, and read nothing new.

For a cluster, stop every worker first. The records between its stages are delivered, and its tasks'
checkpoints become one. The job can then start in one process, or with other stages.`,
	}
	var options pipelines.Options
	addEditFlags(cmd, &options)
	logs := addLogFlags(cmd)
	return withPipeline(loader, cmd, func(_ string, p pipelines.Admin) error {
		options.Log, options.Stdin, options.Stdout = logs.logger(os.Stderr), strings.NewReader(""), recordOutput()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := p.Drain(ctx, options); err != nil {
			return logs.failure(options.Log, err)
		}
		return nil
	})
}

// addEditFlags adds the flags with which the user agrees to what an edit of the pipeline loses.
func addEditFlags(cmd *cobra.Command, options *pipelines.Options) {
	flags := cmd.Flags()
	flags.StringSliceVar(&options.DropState, "drop-state", nil, "drop the saved state of node `ID`, which is gone or has changed its type (repeatable)")
	flags.StringSliceVar(&options.AcceptGap, "accept-gap", nil, "let node `ID` go on without records that it lacks and that were already read (repeatable)")
}
