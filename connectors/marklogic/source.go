// Package marklogic is the marklogic source.
package marklogic

import (
	"context"
	_ "embed" // for the reference page
	"errors"

	"streamctl/engine"
)

//go:embed source.md
var doc string

// Source is the marklogic source.
var Source = engine.Type[engine.Source]{Name: "marklogic", Doc: doc, New: func() engine.Source { return new(config) }}

func (*config) Traits() engine.SourceTraits { return engine.SourceTraits{} }

func (*config) Discover(context.Context, engine.Task) ([]string, error) {
	return nil, errors.ErrUnsupported
}

func (*config) Open(context.Context, engine.Task) (engine.Reader, error) {
	return nil, errors.ErrUnsupported
}
