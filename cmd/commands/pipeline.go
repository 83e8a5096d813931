package commands

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"streamctl/internal/terminal"
	"streamctl/pipelines"
	"streamctl/pipelines/connect"
)

// withPipeline makes cmd take a pipeline file or Kafka Connect files, and calls action once
// they have passed their checks. The action's first argument names the files in messages.
func withPipeline(loader pipelines.Loader, cmd *cobra.Command, action func(files string, p pipelines.Admin) error) *cobra.Command {
	daemon := addDaemonFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s takes a pipeline file or Kafka Connect files, but got none", cmd.Name())
		}
		p, err := loader.Load(args...)
		if err != nil {
			return fileProblems{err}
		}
		tell := remarksOf(cmd)
		if *daemon {
			tell(slog.LevelInfo, "note: -daemon has no effect: the job stays in the foreground; start it from a service manager, or with nohup")
		}
		if job := p.Admin().Imported(); job != nil {
			for _, remark := range job.Remarks() {
				tell(remarkLevels[remark.Severity], remark.String())
			}
		}
		return action(strings.Join(args, " + "), p.Admin())
	}
	return cmd
}

var remarkLevels = map[connect.Severity]slog.Level{connect.Note: slog.LevelInfo, connect.Warning: slog.LevelWarn}

// remarksOf returns a function that writes a line to standard error, heeding cmd's log flags if it has any.
func remarksOf(cmd *cobra.Command) func(slog.Level, string) {
	logs := logFlags{level: choice{value: "info"}, format: choice{value: formatText}}
	if level, format := cmd.Flag("log-level"), cmd.Flag("log-format"); level != nil && format != nil {
		logs.level.value, logs.format.value = level.Value.String(), format.Value.String()
	}
	log := logs.logger(os.Stderr)
	return func(level slog.Level, line string) {
		if logs.format.value == formatJSON {
			log.Log(cmd.Context(), level, line)
		} else if log.Enabled(cmd.Context(), level) {
			fmt.Fprintln(os.Stderr, terminal.Text(line))
		}
	}
}

// daemonFlag is connect-standalone.sh's -daemon. With its single dash, it parses as -d with the value "aemon".
type daemonFlag bool

func addDaemonFlag(cmd *cobra.Command) *daemonFlag {
	f := new(daemonFlag)
	cmd.Flags().VarPF(f, "d", "d", "").Hidden = true
	return f
}

func (f *daemonFlag) String() string { return "" }
func (f *daemonFlag) Type() string   { return "" }

func (f *daemonFlag) Set(rest string) error {
	if *f = rest == "aemon"; !*f {
		return errors.New("there is no such flag")
	}
	return nil
}
