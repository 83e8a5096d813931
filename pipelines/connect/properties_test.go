package connect

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"streamctl/engine/config"
)

// sealed has no files and no variables.
var sealed = config.Environment{
	Dir:       "/srv/connect",
	LookupEnv: func(string) (string, bool) { return "", false },
	Open:      func(string) (io.ReadCloser, error) { return nil, fs.ErrNotExist },
}

func rawValues(s *section) map[string]string {
	values := map[string]string{}
	for key, s := range s.settings {
		values[key] = s.raw
	}
	return values
}

// The expected values are those of java.util.Properties in Java 17.
func TestPropertiesAsJavaReadsThem(t *testing.T) {
	type m = map[string]string
	for text, want := range map[string]m{
		"a=1\rb:2\r\nc 3\n\fd\t=\t4":      {"a": "1", "b": "2", "c": "3", "d": "4"},
		"a = = b \nc:=d\ne":               {"a": "= b ", "c": "=d", "e": ""},
		`a\ b\=\:c=\t\n\q\\`:              {"a b=:c": "\t\nq\\"},
		"a=1,\\\r\n   2,\\\n#3":           {"a": "1,2,#3"},
		"# a\\\nb=1 # c\n ! d":            {"b": "1 # c"},
		"a=1\\\\\nb=2\\ \nc=3\\":          {"a": `1\`, "b": "2 ", "c": "3"},
		"a=1\\\n\nb=2":                    {"a": "1", "b": "2"},
		"a=\\u00\\\n  e9\\uD83D\\ude00":   {"a": "é😀"},
		"ke\\\n y=${a}\n=b\na=1\n\\\n#c=": {"key": "${a}", "": "b", "a": "1"},
	} {
		var r report
		if got := rawValues(parseProperties("f", text, &r)); !maps.Equal(got, want) || r.failed() {
			t.Errorf("%q: got %q and %v, want %q", text, got, r.remarks, want)
		}
	}
	for _, text := range []string{`a=\u12`, `a=\u12g4`, `a=\u+123`, `a=\ud83d`} {
		var r report
		if parseProperties("f", "\n"+text, &r); !r.failed() || r.remarks[0].Line != 2 {
			t.Errorf("%q: got %v, want a problem on line 2", text, r.remarks)
		}
	}
}

func TestEveryWayToSaveAFileGivesTheSameJob(t *testing.T) {
	data, err := os.ReadFile("testdata/samples/marklogic-source.properties")
	if err != nil {
		t.Fatal(err)
	}
	translate := func(text string) string {
		job := Translate([]File{{"source.properties", []byte(text)}}, sealed)
		if err := job.Err(nil); err != nil {
			return err.Error()
		}
		password, _ := job.LookupEnv("MARKLOGIC_PASSWORD")
		return regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(job.YAML, "") + password
	}
	encoded := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	text := string(data)
	want := translate(text)
	if !strings.Contains(want, "/état/orders.json") || !strings.HasSuffix(want, "\nexample") {
		t.Fatalf("the plain file gives\n%s", want)
	}
	for name, variant := range map[string]string{
		"CRLF":                 strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(text, "\n", "\r"),
		"byte order mark":      "\uFEFF" + text,
		"UTF-16":               encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"colons":               strings.ReplaceAll(text, "=", " : "),
		"spaces":               strings.ReplaceAll(text, "=", " "),
		"continuation lines":   strings.NewReplacer("=", "=\\\r\n\t", ",r", ",\\\n   r").Replace(strings.ReplaceAll(text, "=\n", "\n")),
		"escapes":              strings.NewReplacer("é", `\u00E9`, "x", `\u0078`).Replace(text),
		"spaces after a value": strings.ReplaceAll(text, "\n", " \t \n"),
		"no final line break":  strings.TrimSpace(text),
	} {
		if got := translate(variant); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
	for name, saved := range map[string]encoding.Encoding{
		"Latin-1": charmap.ISO8859_1, "UTF-16 without a byte order mark": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	} {
		if got := translate(encoded(saved.NewEncoder().String(text))); !strings.Contains(got, name) || !strings.Contains(got, "save it as UTF-8") {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestDelimitersThatTrimmingWouldRemove(t *testing.T) {
	for written, want := range map[string]string{`\t  `: `"\t"`, `\u0001`: `"\x01"`, `\ `: `" "`, `@ `: `"@"`, ``: `"|"`} {
		job := Translate([]File{{"f.properties", []byte("synxdb.topic.format=delimited_file\nsynxdb.format.delimiter=" + written)}}, sealed)
		if !strings.Contains(job.YAML, "delimiter: "+want+"\n") {
			t.Errorf("%q: want %s in\n%s", written, want, job.YAML)
		}
	}
}

func TestPipelineFilesAreToldApart(t *testing.T) {
	for _, c := range []struct {
		path, text string
		want       bool
	}{
		{"a.PROPERTIES", "", true},
		{"a.json", `{"name": "a"}`, true},
		{"/dev/fd/63", "name=a\nconnector.class=b", true},
		{"a.txt", `{"config": {"hoodie.table.name": "a"}}`, true},
		{"a.json", `{"name": "a", "sources": {}}`, false},
		{"a.yaml", "connector.class: a", false},
		{"a", "sources:\n  a:\n    hoodie.b: c", false},
		{"a", "name: a", false},
	} {
		if got := (File{c.path, []byte(c.text)}).IsConnect(); got != c.want {
			t.Errorf("%s with %q: got %t", c.path, c.text, got)
		}
	}
}

// FuzzScalar checks that any value reaches the pipeline as it is.
func FuzzScalar(f *testing.F) {
	for _, seed := range []string{"null", "~", "a: b", "a:", "$${x}", "${", `it's "x"`, `\`, "a #b", "\u0085\u2028\x00\x7f\uFEFF", "- a", "a, b", "! x", "<<", `"! x`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" || !utf8.ValidString(text) {
			t.Skip()
		}
		var top entry
		top.set("one", setting{value: text})
		top.setList("list", []string{text, text}, setting{})
		var d document
		d.write(&top, "")
		var got struct {
			One  string   `yaml:"one"`
			List []string `yaml:"list"`
		}
		doc := config.Parse([]byte(d.text.String()), sealed)
		if !doc.Decode(doc.Top(), &got) || got.One != text || len(got.List) != 2 || got.List[0] != text || len(d.origins) != strings.Count(d.text.String(), "\n") {
			t.Errorf("%q is written as %q and read as %q, %v", text, d.text.String(), got, doc.Problems())
		}
	})
}

// FuzzTranslate checks that a file is refused with a place, or else gives YAML that parses.
func FuzzTranslate(f *testing.F) {
	for _, archive := range archives(f) {
		for _, file := range archive.Files[:len(archive.Files)-1] {
			f.Add(file.Data)
		}
	}
	placed := regexp.MustCompile(`^f:\d+:\d+: `)
	f.Fuzz(func(t *testing.T, data []byte) {
		job := Translate([]File{{"f", data}}, sealed)
		if err := job.Err(nil); err != nil {
			if !placed.MatchString(err.Error()) {
				t.Error(err)
			}
			return
		}
		env := sealed
		env.LookupEnv = job.LookupEnv
		env.Open = func(string) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil }
		if problems := config.Parse([]byte(job.YAML), env).Problems(); len(problems) > 0 {
			t.Errorf("%v in\n%s", problems, job.YAML)
		}
	})
}
