// Streamctl runs stream-processing pipelines that are described in YAML files.
package main

import (
	"streamctl/cmd/commands"
	"streamctl/pipelines"
)

func main() { commands.Main(pipelines.Loader{}) }
