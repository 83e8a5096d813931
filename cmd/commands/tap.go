package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"streamctl/internal/terminal"
	"streamctl/pipelines"
	"streamctl/pipelines/monitor"
	"streamctl/pipelines/monitor/address"
)

type tapFlags struct {
	address address.Address
	rate    int
	count   uint
}

func newTap(loader pipelines.Loader) *cobra.Command {
	var f tapFlags
	cmd := &cobra.Command{
		Use:   "tap [FILE] OUTPUT",
		Short: "Show a sample of the records that a node of a running job emits",
		Long: `Show a sample of the records that a node of a running job emits, as a print sink would.

OUTPUT is a node's id, or <id>.errors for what it rejects. The job never waits for a tap.
It is found by --http, or else by the http key of FILE. A token is read from ` + monitor.TokenVariable + `.`,
		Example: "  streamctl tap --http 9464 orders\n  streamctl tap pipeline.yaml search.errors",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name the node to tap")
			}
			files, output := args[:len(args)-1], args[len(args)-1]
			if err := f.resolve(loader, files); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			// A second signal ends the process even if it is stuck writing.
			context.AfterFunc(ctx, stop)
			return f.tap(ctx, output)
		},
	}
	cmd.Flags().Var(&f.address, "http", "address that the job serves")
	cmd.Flags().IntVar(&f.rate, "rate", monitor.DefaultTapRate, "most records to show a second")
	cmd.Flags().UintVarP(&f.count, "count", "n", 0, "exit after `N` records")
	return cmd
}

func (f *tapFlags) resolve(loader pipelines.Loader, files []string) error {
	if f.rate < 1 || f.rate > monitor.HighestTapRate {
		return fmt.Errorf("--rate must be from 1 to %d", monitor.HighestTapRate)
	}
	if f.address == "" && len(files) > 0 {
		p, err := loader.Load(files...)
		if err != nil {
			return fileProblems{err}
		}
		f.address = address.Address(p.Admin().HTTP())
	}
	if f.address == "" {
		return errors.New("give the job's address with --http, or a pipeline file that has an http key before the node's id")
	}
	return nil
}

func (f *tapFlags) tap(ctx context.Context, output string) error {
	stream, err := monitor.OpenTap(ctx, f.address.URL(), httpToken(), output, f.rate)
	if errors.Is(err, monitor.ErrNoSuchOutput) {
		return err
	}
	if err != nil {
		return failure{err}
	}
	fmt.Fprintf(os.Stderr, "tapping %s, at most %d records a second\n", output, f.rate)
	if err := errors.Join(f.show(ctx, stream), stream.Close()); err != nil {
		return failure{err}
	}
	return nil
}

func (f *tapFlags) show(ctx context.Context, stream *monitor.TapStream) error {
	var shown uint
	var skipped int64
	for f.count == 0 || shown < f.count {
		sample, err := stream.Next()
		if errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, "the job has ended")
			break
		}
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return fmt.Errorf("lost the job at %s: %w", f.address, err)
		}
		skipped += sample.Skipped
		if sample.Problem != "" {
			fmt.Fprintln(os.Stderr, terminal.Text(fmt.Sprintf("%s (%s)", sample.Problem, sample.Origin)))
			continue
		}
		if err := printf("%s\n", sample.Record); err != nil {
			return err
		}
		shown++
	}
	fmt.Fprint(os.Stderr, grouped.Sprintf("%d shown, %d skipped between them\n", shown, skipped))
	return nil //nolint:nilerr // An interrupt is how a tap ends.
}
