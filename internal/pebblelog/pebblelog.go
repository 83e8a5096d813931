// Package pebblelog passes what a Pebble database says on to a log.
package pebblelog

import (
	"fmt"
	"log/slog"
)

// Logger implements pebble.Logger.
type Logger struct {
	Log *slog.Logger
	// Prefix starts the text of each fault.
	Prefix string
}

// Infof logs at the level for debugging.
func (l Logger) Infof(format string, args ...any) { l.Log.Debug(fmt.Sprintf(format, args...)) }

// Errorf warns.
func (l Logger) Errorf(format string, args ...any) {
	l.Log.Warn(l.Prefix + fmt.Sprintf(format, args...))
}

// Fatalf must not return. Each database is only a working copy, so the next start recovers.
func (l Logger) Fatalf(format string, args ...any) { panic(l.Prefix + fmt.Sprintf(format, args...)) }
