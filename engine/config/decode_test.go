package config

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"streamctl/engine"
	"streamctl/engine/kit/tlsconfig"
)

// Login is inline in sample, and has rules of its own.
type Login struct {
	User     string        `yaml:"user"`
	Password engine.Secret `yaml:"password"`
}

func (l *Login) Validate() []engine.Problem {
	if l.Password != "" && l.User == "" {
		return []engine.Problem{{Key: "password", Message: "set user too"}}
	}
	return nil
}

type flush struct {
	Bytes engine.ByteSize `yaml:"bytes" default:"5MiB" min:"1KB"`
	Every time.Duration   `yaml:"every" default:"1s" min:"1ms"`
}

type sample struct {
	Login  `yaml:",inline"`
	URLs   []string          `yaml:"urls" required:"true"`
	Index  string            `yaml:"index" default:"{{table}}"`
	Mode   string            `yaml:"mode" default:"fast" enum:"fast,careful"`
	Count  int8              `yaml:"count" default:"3" min:"1"`
	Seed   uint64            `yaml:"seed"`
	Rate   float64           `yaml:"rate" min:"0"`
	Follow bool              `yaml:"follow" default:"true"`
	Ops    []engine.Op       `yaml:"ops" default:"[insert, delete]"`
	Paths  []engine.Path     `yaml:"paths"`
	Labels map[string]string `yaml:"labels"`
	Flush  flush             `yaml:"flush"`
	TLS    tlsconfig.Config  `yaml:"tls"`
}

func (s *sample) Validate() (problems []engine.Problem) {
	if len(s.URLs) == 0 {
		problems = append(problems, engine.Problem{Message: "no server"})
	}
	if len(s.URLs) > 0 && strings.HasPrefix(s.URLs[0], "ftp") {
		problems = append(problems, engine.Problem{Key: "urls.0", Message: s.URLs[0] + " is not HTTP"})
	}
	return problems
}

var testEnv = Environment{
	Dir: "conf",
	LookupEnv: func(name string) (string, bool) {
		value, set := map[string]string{
			"SECRET": "hunter2", "FTP": "ftp://me:hunter2@host", "N": "7", "OFF": "false", "EMPTY": "",
			"NESTED": "${SECRET}", "NAME": "token", "BIG": strings.Repeat("x", 1<<16),
		}[name]
		return value, set
	},
	Open: func(path string) (io.ReadCloser, error) {
		return fstest.MapFS{
			"conf/token":  {Data: []byte("\uFEFFhunter2\r\n")},
			"conf/binary": {Data: []byte("hunter2\xff")},
		}.Open(path)
	},
}

func decodeSample(text string) (s sample, problems []string) {
	doc := Parse([]byte(text), testEnv)
	doc.Decode(doc.Top(), &s)
	for _, p := range doc.Problems() {
		problems = append(problems, p.String())
	}
	return s, problems
}

func TestDecode(t *testing.T) {
	for text, change := range map[string]func(*sample){
		"":                                  func(*sample) {},
		"tls:":                              func(*sample) {},
		"index: 007":                        func(s *sample) { s.Index = "007" },
		"count: 010":                        func(s *sample) { s.Count = 10 },
		"seed: 18_446_744_073_709_551_615":  func(s *sample) { s.Seed = 1<<64 - 1 },
		"rate: 0.5\nfollow: No":             func(s *sample) { s.Rate, s.Follow = 0.5, false },
		"count: ${N}\nfollow: '${OFF}'":     func(s *sample) { s.Count, s.Follow = 7, false },
		"ops: patch":                        func(s *sample) { s.Ops = []engine.Op{engine.OpPatch} },
		"ops: []":                           func(s *sample) { s.Ops = []engine.Op{} },
		"flush: {bytes: 2KB}":               func(s *sample) { s.Flush.Bytes = 2000 },
		"user: me\npassword: ${file:token}": func(s *sample) { s.Login = Login{"me", "hunter2"} },
		"user: &u me\nindex: *u":            func(s *sample) { s.User, s.Index = "me", "me" },
		"labels: {a: 1, <<: [{a: 2, b: 2}, {b: 3}]}": func(s *sample) { s.Labels = map[string]string{"a": "1", "b": "2"} },
		"paths: [a, /b, '-']\n---\n": func(s *sample) {
			s.Paths = []engine.Path{{Given: "a", Resolved: "conf/a"}, {Given: "/b", Resolved: "/b"}, {Given: "-", Resolved: "-"}}
		},
	} {
		want := sample{
			URLs: []string{"u"}, Index: "{{table}}", Mode: "fast", Count: 3, Follow: true,
			Ops: []engine.Op{engine.OpInsert, engine.OpDelete}, Flush: flush{5 << 20, time.Second},
		}
		change(&want)
		got, problems := decodeSample("urls: u\n" + text)
		if len(problems) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("%q:\ngot  %+v, problems %q\nwant %+v", text, got, problems, want)
		}
	}
}
