// This program is built as a module of its own. It prints its input in capitals.
package main

import (
	"context"
	"log"
	"strings"

	"github.com/reugn/go-streams"
	"github.com/reugn/go-streams/flow"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/gostreams"
	"streamctl/pipelines"
)

const pipeline = `
sources: {lines: {type: file, paths: input.txt}}
operators: {loud: {type: upper, inputs: lines}}
sinks: {console: {type: print, inputs: loud, format: value}}`

func main() {
	upper := gostreams.Operator("upper", engine.OperatorTraits{Needs: engine.Bytes}, func() streams.Flow {
		return flow.NewMap(func(r engine.Record) engine.Record {
			r.Value = value.Raw(strings.ToUpper(r.Value.Payload()))
			return r
		}, 1)
	})
	p, err := pipelines.Loader{Operators: []engine.Type[engine.Operator]{upper}}.Parse("shout.yaml", []byte(pipeline))
	if err != nil {
		log.Fatal(err)
	}
	if err := p.NewJob(pipelines.Options{}).Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
