package pipeline

import (
	"streamctl/connectors/elasticsearch"
	"streamctl/connectors/file"
	"streamctl/connectors/generate"
	"streamctl/connectors/hudi"
	"streamctl/connectors/kafka"
	"streamctl/connectors/marklogic"
	"streamctl/connectors/mongodb"
	"streamctl/connectors/stdout"
	"streamctl/connectors/synxdb"
	"streamctl/engine"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/convert"
	"streamctl/operators/filter"
	"streamctl/operators/keyby"
	"streamctl/operators/mapping"
)

// builtin lists every node type. After a change, run "make docs".
var builtin = catalog{
	sources: []engine.Type[engine.Source]{
		file.Source,
		generate.Source,
		kafka.Source,
		marklogic.Source,
		mongodb.Source,
	},
	operators: []engine.Type[engine.Operator]{
		cdcmerge.Operator,
		convert.Operator,
		filter.Operator,
		keyby.Operator,
		mapping.Operator,
	},
	sinks: []engine.Type[engine.Sink]{
		elasticsearch.Sink,
		file.Sink,
		hudi.Sink,
		kafka.Sink,
		stdout.Sink,
		synxdb.Sink,
	},
}
