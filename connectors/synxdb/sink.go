// Package synxdb is the synxdb sink.
package synxdb

import (
	"context"
	_ "embed" // for the reference page
	"errors"

	"streamctl/engine"
)

//go:embed sink.md
var doc string

// Sink is the synxdb sink.
var Sink = engine.Type[engine.Sink]{Name: "synxdb", Doc: doc, New: func() engine.Sink { return new(config) }}

func (*config) Traits() engine.SinkTraits { return engine.SinkTraits{} }

func (*config) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return nil, errors.ErrUnsupported
}
