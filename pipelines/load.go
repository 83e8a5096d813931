// Package pipelines loads pipeline files, checks them and compiles them into jobs.
package pipelines

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"streamctl/internal/config"
	"streamctl/internal/dataflow"
)

// Pipeline is a pipeline file that has passed every check that needs no network.
type Pipeline struct {
	settings settings
	nodes    []dataflow.Node
}

// Load reads and checks a pipeline file. It changes nothing and contacts no
// server. The error lists every problem, each on a line of its own, as
// "file:line:column: message".
func Load(paths ...string) (*Pipeline, error) {
	if len(paths) != 1 {
		return nil, fmt.Errorf("a job has one pipeline file, but got %d", len(paths))
	}
	path := paths[0]
	env := config.OS(filepath.Dir(path))
	data, err := env.ReadFile(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf(`%s: %w; name a pipeline file ("streamctl init" writes examples)`, path, pathErr.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return compile(path, data, env, builtin)
}

func compile(path string, data []byte, env config.Environment, types catalog) (*Pipeline, error) {
	doc := config.Parse(data, env)
	p := new(Pipeline)
	if top := doc.Top(); top.Value.Kind == config.Null {
		doc.Report(config.Start, "", `the file is empty; a pipeline needs "sources" and "sinks"`)
	} else if doc.Expect(top, config.Mapping) {
		top = top.Without(isExtension)
		p.settings = readSettings(doc, top, path, env)
		g := readGraph(doc, top, types)
		g.check()
		if !p.settings.Checkpoint.durable() {
			g.checkNoneNeedsStore()
		}
		p.nodes = g.compiled()
	}
	var problems []error
	for _, problem := range doc.Problems() {
		problems = append(problems, fmt.Errorf("%s:%s", path, problem))
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return p, nil
}

// isExtension reports whether a top-level key is the user's own, as a place for anchors.
func isExtension(key string) bool { return strings.HasPrefix(key, "x-") }
