package config

import (
	"io"
	"maps"
	"reflect"
	"strings"
	"testing"

	"streamctl/engine"
)

func TestDescribeShowsNoSecret(t *testing.T) {
	type login struct {
		Password engine.Secret `yaml:"password"`
	}
	type node struct {
		Topic   string                   `yaml:"topic"`
		Query   string                   `yaml:"query"`
		Host    string                   `yaml:"host"`
		Note    string                   `yaml:"note"`
		URLs    []string                 `yaml:"urls"`
		Login   login                    `yaml:"login"`
		Headers map[string]engine.Secret `yaml:"headers"`
	}
	doc := Parse([]byte(`
topic: orders
query: a ? b
host: db-${HOST}
note: ${file:note}
urls: ["https://me:hunter2@search:9200/x?key=hunter2", "https://me:hun/ter2@search", "https://me:hun?ter2@search", "https://search?to=a@hunter2"]
login: {password: hunter2}
headers: {Authorization: hunter2}
`), Environment{
		LookupEnv: func(string) (string, bool) { return "hunter2", true },
		Open:      func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("hunter2")), nil },
	})
	doc.Decode(doc.Top(), new(node))
	got := map[string]string{}
	Describe(doc.Top(), reflect.TypeFor[node](), got)
	want := map[string]string{
		"topic": "orders", "query": "a ? b", "host": "${HOST}", "note": "${file:note}",
		"urls.0": "https://search:9200/x", "urls.1": "https://search", "urls.2": "https://", "urls.3": "https://",
		"login.password": "a secret", "headers.Authorization": "a secret",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
