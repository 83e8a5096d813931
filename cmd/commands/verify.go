package commands

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"streamctl/pipelines"
	"streamctl/pipelines/admin/verify"
)

func newVerify(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE...",
		Short: "Compare sinks with their sources, and mend what differs",
		Long: `Pass each MongoDB or Kafka source through the pipeline's operators, compare the result with what its
Elasticsearch, SynxDB and Hudi sinks hold, and name each key that is missing, stale or left over.

The job may be running, and writes may go on. The exit code is 1 while any key differs, and 3 if
none does but a sink or a key could not be judged. It is 1 too if no sink at all can be verified.`,
	}
	var options verify.Options
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "write or delete the keys that differ")
	cmd.Flags().StringArrayVar(&options.Only, "sink", nil, "verify only the sink with this `ID`; may be repeated")
	cmd.Flags().DurationVar(&options.Settle, "settle", 15*time.Second, "time that the job gets to deliver a change, if its checkpoints do not show how far it has come")
	logs := addLogFlags(cmd)
	return withPipeline(loader, cmd, func(_ string, p pipelines.Admin) error {
		if options.Settle < 0 {
			return errors.New("--settle must not be negative")
		}
		screen := newConsole(os.Stderr, logs.format.value == formatText)
		options.Log, options.Report, options.Progress = logs.logger(screen.stderr()), output{screen.stdout(os.Stdout)}, screen.setStatus
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		err := p.Verify(ctx, options)
		screen.endStatus()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			err = errors.New("stopped before every key was checked")
		case errors.Is(err, errOutputClosed):
			return errLogged // Exit code 0 would say that all keys agree.
		case errors.Is(err, verify.ErrUnproven):
			options.Log.Warn(err.Error())
			return verify.ErrUnproven
		}
		return logs.failure(options.Log, err)
	})
}
