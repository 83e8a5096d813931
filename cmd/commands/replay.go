package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"streamctl/engine"
	"streamctl/pipelines"
	"streamctl/pipelines/admin/replay"
)

func newReplay(loader pipelines.Loader) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay FILE... (--file PATH | --topic NAME)",
		Short: "Send dead letters through again",
		Long: `Send dead letters, corrected or not, through the node that rejected them and on downstream.
They first pass the operators that have been added in front of that node.

The job must have stopped cleanly. The letters are left as they are, so a second replay delivers them
again. What is rejected again goes to the errors outputs, and the exit code is then 1.

Unless its document can be read again from MongoDB, a letter is refused if an operator that it has
passed has changed, and a change that could undo a newer one is rejected again.`,
		Example: "  mv rejected.jsonl letters.jsonl\n  streamctl replay orders.yaml --file letters.jsonl",
	}
	var request replay.Request
	flags := cmd.Flags()
	path := flags.String("file", "", "read the letters from `PATH`, or for - from standard input")
	topic := flags.String("topic", "", "read the letters from topic `NAME`, on the brokers of the sink that writes them")
	since := flags.String("since", "", "read the topic from this RFC 3339 `TIME` on")
	flags.StringVar(&request.Node, "node", "", "send every letter to node `ID`, whichever rejected it")
	flags.BoolVar(&request.Force, "force", false, "send each record as its letter has it, even if it could undo a newer change")
	flags.BoolVar(&request.SkipOperators, "skip-operators", false, "send each letter straight to its node, even if it has not passed today's operators")
	flags.BoolVar(&request.DryRun, "dry-run", false, "only check the letters, and count them")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *path == "" && *topic == "" {
			return errors.New("say where the dead letters are, with --file or --topic")
		}
		return nil
	}
	cmd.MarkFlagsMutuallyExclusive("file", "topic")
	cmd.MarkFlagsMutuallyExclusive("file", "since")
	asJSON, logs := addJSONFlag(cmd), addLogFlags(cmd)
	return withPipeline(loader, cmd, func(_ string, p pipelines.Admin) (err error) {
		if *topic != "" {
			request.Letters, err = p.LettersInTopic(*topic, cmp.Or(engine.Goal(*since), engine.Earliest))
		} else {
			request.Letters, err = lettersInFile(*path)
		}
		if err != nil {
			return err
		}
		log := logs.logger(os.Stderr)
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		report, err := p.Replay(pipelines.Options{Log: log, Stdin: os.Stdin, Stdout: recordOutput()}).Run(ctx, request)
		if err == nil || len(report.Passes) > 0 {
			if printErr := printResult(report, *asJSON); !errors.Is(printErr, errOutputClosed) {
				err = errors.Join(err, printErr)
			}
		}
		if err == nil && report.Rejected() > 0 {
			err = fmt.Errorf("not all went through; records rejected again: %d. Each has a new dead letter in its node's errors output", report.Rejected())
		}
		if err != nil {
			return logs.failure(log, err)
		}
		return nil
	})
}

// lettersInFile looks at the path first, because the source's own advice is about a pipeline file's keys.
func lettersInFile(path string) (engine.Source, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && path != "-" && !strings.ContainsAny(path, "*?[{"):
		return nil, fmt.Errorf("there is no file %s; --file takes the dead letters that a file sink has written", path)
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a folder; --file takes a file, or a pattern in quotes", path)
	}
	return pipelines.LettersInFile(path)
}
