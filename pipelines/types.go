package pipelines

import (
	"streamctl/connectors/generate"
	"streamctl/connectors/stdout"
	"streamctl/engine"
)

// builtin lists every node type. After a change, run "make docs".
var builtin = catalog{
	sources: []engine.Type[engine.Source]{
		generate.Source,
	},
	operators: []engine.Type[engine.Operator]{},
	sinks: []engine.Type[engine.Sink]{
		stdout.Sink,
	},
}
