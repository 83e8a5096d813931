// Package configtest builds nodes from YAML in tests, as a pipeline file would.
package configtest

import (
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/config"
)

// Node returns a node of a type, given its keys without "type" and "inputs".
// Relative paths start at the working directory. Any problem fails the test.
func Node[N any](t testing.TB, typ engine.Type[N], yaml string) N {
	t.Helper()
	node, problems := decode(typ, yaml)
	if len(problems) > 0 {
		t.Fatalf("config of %s:\n%s", typ.Name, strings.Join(problems, "\n"))
	}
	return node
}

// Problems returns what is wrong with a node's keys, each as "line:column: message".
func Problems[N any](typ engine.Type[N], yaml string) []string {
	_, problems := decode(typ, yaml)
	return problems
}

func decode[N any](typ engine.Type[N], yaml string) (node N, problems []string) {
	node = typ.New()
	doc := config.Parse([]byte(yaml), config.OS("."))
	doc.Decode(doc.Top(), node)
	for _, p := range doc.Problems() {
		problems = append(problems, p.String())
	}
	return node, problems
}
