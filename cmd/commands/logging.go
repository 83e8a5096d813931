package commands

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lmittmann/tint"
	"github.com/spf13/cobra"

	"streamctl/internal/terminal"
)

const (
	formatText = "text"
	formatJSON = "json"
)

var logLevels = map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}

// errLogged stands for a failure that the log has already told.
var errLogged = errors.New("the failure is in the log")

type logFlags struct{ level, format choice }

func addLogFlags(cmd *cobra.Command) *logFlags {
	f := &logFlags{
		level:  choice{"info", []string{"debug", "info", "warn", "error"}},
		format: choice{formatText, []string{formatText, formatJSON}},
	}
	cmd.Flags().Var(&f.level, "log-level", "lowest level to log")
	cmd.Flags().Var(&f.format, "log-format", "form of log lines")
	return f
}

// logger returns a logger that writes to w, which leads to standard error.
func (f *logFlags) logger(w io.Writer) *slog.Logger {
	level := logLevels[f.level.value]
	if f.format.value == formatJSON {
		return slog.New(slog.NewJSONHandler(terminal.Writer{To: w}, &slog.HandlerOptions{Level: level}))
	}
	options := &tint.Options{Level: level, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != "", ReplaceAttr: showControlCodes}
	if !isTerminal(os.Stderr) {
		// A log that is kept needs the date.
		options.TimeFormat, options.NoColor = time.DateTime, true
	}
	return slog.New(tint.NewTextHandler(w, options))
}

// showControlCodes is needed because tint writes a message as it is, and lets escape sequences through in the values that it quotes.
func showControlCodes(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return a
	}
	show := terminal.Lines
	if a.Key == slog.MessageKey {
		show = terminal.Text
	}
	if text := a.Value.String(); show(text) != text {
		a.Value = slog.StringValue(show(text))
	}
	return a
}

// failure returns the command's error for one that stopped a job. A JSON log takes it as its last line, and so stays JSON.
func (f *logFlags) failure(log *slog.Logger, err error) error {
	if f.format.value == formatText || errors.Is(err, errOutputClosed) {
		return failure{err}
	}
	log.Error("the job failed", "error", err)
	return errLogged
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(c.allowed, value) {
		return errors.New("use one of " + strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
