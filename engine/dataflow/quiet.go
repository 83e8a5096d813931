package dataflow

import (
	"context"
	"log/slog"
)

// WarningsOnly returns a log for the short runs of a job that is started again and again.
func WarningsOnly(log *slog.Logger) *slog.Logger { return slog.New(warningsOnly{log.Handler()}) }

type warningsOnly struct{ slog.Handler }

func (w warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

func (w warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{w.Handler.WithAttrs(attrs)}
}
