package pipelines

import (
	"embed"
	"io/fs"
)

//go:embed *.yaml data tests
var examples embed.FS

// Examples returns the example pipeline files, their test cases, and the data that they read.
func Examples() fs.FS { return examples }
