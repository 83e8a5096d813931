package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"streamctl/internal/suggest"
	"streamctl/pipelines"
	"streamctl/pipelines/admin/positions"
)

func newCheckpoint(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Show a job's positions, and move them",
		Long: `Show a job's positions, and move them.

list and show work while the job runs. The commands that change a position need a stopped job,
and only preview their effect until you add --yes.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var verbs []string
			for _, verb := range cmd.Commands() {
				verbs = append(verbs, verb.Name())
			}
			return fmt.Errorf("checkpoint takes a command before the pipeline file; %s", suggest.Advice(cmd.Flags().Arg(0), verbs))
		},
	}
	cmd.AddCommand(newCheckpointList(loader), newCheckpointShow(loader), newCheckpointSet(loader),
		newCheckpointReset(loader), newCheckpointUndo(loader), newCheckpointSave(loader),
		newCheckpointRestore(loader), newCheckpointDelete(loader))
	return cmd
}

// withPositions makes cmd take a pipeline, and print what action returns.
func withPositions(loader pipelines.Loader, cmd *cobra.Command, action func(context.Context, *positions.Editor) (fmt.Stringer, error)) *cobra.Command {
	asJSON, logs := addJSONFlag(cmd), addLogFlags(cmd)
	return withPipeline(loader, cmd, func(_ string, p pipelines.Admin) error {
		options := pipelines.Options{Log: logs.logger(os.Stderr), Stdin: strings.NewReader(""), Stdout: output{os.Stdout}}
		job, err := p.Positions(options)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		result, err := action(ctx, job)
		if err != nil {
			return logs.failure(options.Log, err)
		}
		return printResult(result, *asJSON)
	})
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

func printResult(result fmt.Stringer, asJSON bool) error {
	if !asJSON {
		return printf("%s", result)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(result); err != nil {
		return failure{err}
	}
	return printf("%s", text.String())
}

func addYesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "make the change; without it, only preview it")
}

// addNameFlag adds the name of a savepoint, which must be given.
func addNameFlag(cmd *cobra.Command) *string {
	name := cmd.Flags().String("savepoint", "", "the savepoint's `NAME`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *name == "" {
			return errors.New("name the savepoint with --savepoint")
		}
		return positions.CheckName(*name)
	}
	return name
}

func newCheckpointList(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "list FILE...", Short: "List the checkpoints and savepoints"}
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) { return job.List(ctx) })
}

func newCheckpointShow(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "show FILE...", Short: "Show where each source reads on"}
	id := cmd.Flags().Uint64("id", 0, "show the retained checkpoint `N` instead of the latest")
	name := cmd.Flags().String("savepoint", "", "show the savepoint `NAME` instead")
	cmd.MarkFlagsMutuallyExclusive("id", "savepoint")
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		if *name != "" {
			return job.ShowSavepoint(ctx, *name)
		}
		return job.Show(ctx, *id)
	})
}

func newCheckpointSet(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set FILE... --to POSITION",
		Short: "Skip records, or rewind to read them again",
		Long: `Move a source of a stopped job, so that the next record it reads is the one at POSITION.

Every source takes earliest and latest. They also take:
  kafka      an offset, +N or -N offsets, or an RFC 3339 time
  mongodb    an RFC 3339 time, that with #INCREMENT, a dead letter's position, or snapshot
  marklogic  a value of the constraint column, or >VALUE to read behind it
  file       the number of a line (for json, of a value), or +N or -N records
  generate   the number of changes to start after, or +N or -N`,
		Example: "  streamctl checkpoint set orders.yaml --split orders/3 --to 1042\n  streamctl checkpoint set orders.yaml --to 2026-05-04T09:30:00Z --yes",
	}
	var request positions.Request
	flags, yes := cmd.Flags(), addYesFlag(cmd)
	flags.StringVar(&request.Source, "source", "", "the source's `ID`, if there are several")
	flags.StringArrayVar(&request.Splits, "split", nil, "move only this partition, topic or file; `NAME` may hold * (repeatable)")
	flags.StringVar((*string)(&request.To), "to", "", "the `POSITION` to read on from")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if request.To == "" {
			return errors.New("say where to move with --to")
		}
		return nil
	}
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		return job.Set(ctx, request, *yes)
	})
}

func newCheckpointReset(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "reset FILE...", Short: "Make the job start over"}
	yes := addYesFlag(cmd)
	fromOutside := cmd.Flags().Bool("from-outside", false, "go on from the positions in a sink's target, a consumer group or a state document")
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		return job.Reset(ctx, *fromOutside, *yes)
	})
}

func newCheckpointUndo(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "undo FILE...", Short: "Take back the last set, reset, restore or undo"}
	yes := addYesFlag(cmd)
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) { return job.Undo(ctx, *yes) })
}

// savepointResult is the outcome of saving a checkpoint, or without one of deleting.
type savepointResult struct {
	Savepoint  string `json:"savepoint"`
	Checkpoint uint64 `json:"checkpoint,omitempty"`
}

func (r savepointResult) String() string {
	if r.Checkpoint == 0 {
		return fmt.Sprintf("Deleted savepoint %s.\n", r.Savepoint)
	}
	return fmt.Sprintf("Saved checkpoint %d as %s.\n", r.Checkpoint, r.Savepoint)
}

func newCheckpointSave(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "save FILE... --savepoint NAME", Short: "Keep the latest checkpoint as a savepoint"}
	name := addNameFlag(cmd)
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		id, err := job.Save(ctx, *name)
		return savepointResult{*name, id}, err
	})
}

func newCheckpointRestore(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE... --savepoint NAME", Short: "Make the job start from a savepoint"}
	name, yes := addNameFlag(cmd), addYesFlag(cmd)
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		return job.Restore(ctx, *name, *yes)
	})
}

func newCheckpointDelete(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{Use: "delete FILE... --savepoint NAME", Short: "Delete a savepoint"}
	name := addNameFlag(cmd)
	return withPositions(loader, cmd, func(ctx context.Context, job *positions.Editor) (fmt.Stringer, error) {
		return savepointResult{Savepoint: *name}, job.Delete(ctx, *name)
	})
}
