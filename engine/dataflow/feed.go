package dataflow

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"streamctl/engine"
)

// Feed returns engine.Task.Feed for a sink.
func (s *Step) Feed() engine.Feed {
	var sources []string
	ephemeral := false
	// paths has the digests of what leaves each step. One that passes several inputs on has several.
	paths := map[*Step][]string{}
	var pathsTo func(step *Step) []string
	pathsTo = func(step *Step) []string {
		if digests, known := paths[step]; known {
			return digests
		}
		var digests []string
		if step.Source != nil {
			sources, ephemeral = append(sources, step.Type+" "+step.Digest), ephemeral || step.Source.Traits().Ephemeral
			digests = []string{"source"}
		}
		for _, edge := range step.Edges {
			if edge.Errors {
				digests = append(digests, digestOf(slices.Concat(pathsTo(edge.From), []string{"errors", edge.From.Type})))
			} else {
				digests = append(digests, pathsTo(edge.From)...)
			}
		}
		if mark := step.Mark(); mark != "" {
			digests = []string{digestOf(append(digests, mark))}
		}
		slices.Sort(digests)
		paths[step] = slices.Compact(digests)
		return paths[step]
	}
	feed := engine.Feed{Operators: digestOf(pathsTo(s))}
	if !ephemeral {
		feed.Sources = digestOf(sources)
	}
	return feed
}

// audienceOf returns engine.Task.Audience for a source.
func (p *Plan) audienceOf(source *Step) string {
	var sinks []string
	for _, step := range p.Downstream(source) {
		if step.Sink != nil {
			sinks = append(sinks, fmt.Sprintln(step.Type, step.Digest, step.Feed().Operators, step.Sink.Traits().Target))
		}
	}
	return digestOf(sinks)
}

// digestOf takes a set. Targets store the result, so it may never change.
func digestOf(parts []string) string {
	slices.Sort(parts)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", slices.Compact(parts)))
	return fmt.Sprintf("%x", sum[:8])
}
