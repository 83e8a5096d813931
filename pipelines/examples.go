// Package pipelines holds the example pipeline files.
package pipelines

import (
	"embed"
	"io/fs"
)

//go:embed *.yaml data
var examples embed.FS

// Examples returns the example pipeline files and the data that they read.
func Examples() fs.FS { return examples }
