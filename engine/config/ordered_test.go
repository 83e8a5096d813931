package config

import (
	"strings"
	"testing"

	"streamctl/engine"
)

type steps struct {
	Steps map[string]Ordered `yaml:"steps"`
}

func (*steps) Validate() []engine.Problem {
	return []engine.Problem{{Key: "steps.a.b", Message: "wrong"}}
}

func TestMapsKeepTheirOrderAndDottedKeys(t *testing.T) {
	var got steps
	doc := Parse([]byte("steps:\n  z: 1\n  a: 2\n  a.b: 3\n  m: 4\n"), testEnv)
	doc.Decode(doc.Top(), &got)
	var pairs []string
	for key, text := range InOrder(got.Steps) {
		pairs = append(pairs, key+"="+text)
	}
	if got, want := strings.Join(pairs, " "), "z=1 a=2 a.b=3 m=4"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if problems := doc.Problems(); len(problems) != 1 || !strings.HasPrefix(problems[0].String(), "4:8:") {
		t.Errorf("problems = %v, want one at 4:8", problems)
	}
}
