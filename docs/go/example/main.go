// Shop is streamctl with node types of its own. It is an example of a separate module, which can use only public packages.
package main

import (
	"streamctl/cmd/commands"
	"streamctl/engine"
	"streamctl/pipelines"
)

var loader = pipelines.Loader{
	Sources:   []engine.Type[engine.Source]{journalType},
	Operators: []engine.Type[engine.Operator]{clockType, statementType},
	Sinks:     []engine.Type[engine.Sink]{shelfType},
}

func main() { commands.Main(loader) }
