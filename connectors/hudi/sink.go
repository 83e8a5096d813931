// Package hudi is the hudi sink.
package hudi

import (
	"context"
	_ "embed" // for the reference page
	"errors"

	"streamctl/engine"
)

//go:embed sink.md
var doc string

// Sink is the hudi sink.
var Sink = engine.Type[engine.Sink]{Name: "hudi", Doc: doc, New: func() engine.Sink { return new(config) }}

type config struct{}

func (*config) Traits() engine.SinkTraits { return engine.SinkTraits{} }

func (*config) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return nil, errors.ErrUnsupported
}
