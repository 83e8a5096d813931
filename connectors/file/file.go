// Package file reads records from local files and standard input, and appends them to a file.
package file

import (
	_ "embed"
	"os"

	"streamctl/engine"
)

var (
	//go:embed source.md
	sourceDoc string
	//go:embed sink.md
	sinkDoc string
)

// Source is the file source.
var Source = engine.Type[engine.Source]{Name: "file", Doc: sourceDoc, New: func() engine.Source { return new(sourceConfig) }}

// Sink is the file sink.
var Sink = engine.Type[engine.Sink]{Name: "file", Doc: sinkDoc, New: func() engine.Sink { return new(sinkConfig) }}

// closeFile closes *f if it is open, and forgets it.
func closeFile(f **os.File) error {
	if *f == nil {
		return nil
	}
	err := (*f).Close()
	*f = nil
	return err
}
