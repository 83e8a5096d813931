package opticrow

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// decode returns the row as JSON, or the error's text.
func decode(t testing.TB, c Config, message string) string {
	row, err := NewDecoder(c).Decode(t.Context(), new(engine.Record), message)
	if err != nil {
		return err.Error()
	}
	return valuetest.Text(row.Value)
}

func TestRecordsOfMarkLogicsConnector(t *testing.T) {
	const typed = `{"id":1,"name":"Ada","price":9.5,"at":"2024-03-01T09:00:00Z"}
{"id":2,"name":"a,\"b\" <c> & é 😀","price":0.25,"at":"2024-03-01T09:00:00.5+01:00"}
{"id":3,"name":null,"price":7,"at":"2024-03-02T00:00:00"}`
	const untyped = `{"id":"1","name":"Ada","price":"9.5","at":"2024-03-01T09:00:00Z"}
{"id":"2","name":"a,\"b\" <c> & é 😀","price":"0.25","at":"2024-03-01T09:00:00.5+01:00"}
{"id":"3","name":null,"price":"7","at":"2024-03-02T00:00:00"}`
	var recorded struct {
		Cases []struct {
			Name    string
			Records []struct{ Value string }
		}
	}
	text, err := os.ReadFile("testdata/connector-records.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &recorded); err != nil {
		t.Fatal(err)
	}
	got := map[string][]string{}
	for _, c := range recorded.Cases {
		for _, r := range c.Records {
			got[c.Name] = append(got[c.Name], decode(t, Config{ShortNames: true}, r.Value))
		}
	}
	for name, want := range map[string]string{"json": typed, "json-types": typed, "xml-types": typed, "xml": untyped, "csv": untyped} {
		if rows := strings.Join(got[name], "\n"); rows != want {
			t.Errorf("%s gives\n%s\nwant\n%s", name, rows, want)
		}
	}
}

func xmlRow(cells string) string {
	return `<t:row xmlns:t="http://marklogic.com/table">` + "\n" + cells + "\n</t:row>"
}

func xmlCell(typ, content string) string {
	return xmlRow(`<t:cell name="c" type="` + typ + `">` + content + `</t:cell>`)
}

var rows = []struct {
	config        Config
	message, want string
}{
	{Config{}, `{"s.v.id":1}`, `{"s.v.id":1}`},
	{Config{ShortNames: true}, `{"s.v.a":1,"q.b":2,"c":3,"s.v.d.e":4}`, `{"a":1,"b":2,"c":3,"d.e":4}`},
	{Config{ShortNames: true}, `{"s.a.id":1,"s.b.id":2}`, `both "s.a.id" and "s.b.id" "id"`},
	{Config{ShortNames: true}, "s.a.id,id\n1,2", `both "s.a.id" and "id"`},
	{Config{}, xmlRow(`<t:cell name="a"/><t:cell name="a"/>`), `the column "a" twice`},

	{Config{}, `{"d":{"type":"lamp","value":1}}`, `{"d":{"type":"lamp","value":1}}`},
	{Config{}, `{"a":1,"d":{"type":"xs:int","value":1}}`, `{"a":1,"d":{"type":"xs:int","value":1}}`},
	{Config{ColumnTypes: "never"}, `{"d":{"type":"xs:int","value":1}}`, `{"d":{"type":"xs:int","value":1}}`},
	{Config{ColumnTypes: "always"}, `{"d":{"type":"lamp","value":1}}`, `{"d":1}`},
	{Config{ColumnTypes: "always"}, `{"d":1}`, `"d" is no object of type and value`},
	{Config{}, `{"n":{"type":"xs:unsignedLong","value":"18446744073709551615"}}`, `{"n":18446744073709551615}`},
	{Config{}, `{"n":{"type":"xs:decimal","value":1234567890.123456789}}`, `{"n":1234567890.123456789}`},
	{Config{}, `{"n":{"type":"xs:double","value":5}}`, `{"n":5.0}`},
	{Config{}, `{"d":{"type":"object","value":{"type":"xs:int","value":1}}}`, `{"d":{"type":"xs:int","value":1}}`},

	{Config{}, xmlCell("xs:decimal", "+00.50"), `{"c":0.50}`},
	{Config{}, xmlCell("xs:integer", "9007199254740993"), `{"c":9007199254740993}`},
	{Config{}, xmlCell("xs:integer", "x"), `column "c": "x" is no xs:integer`},
	{Config{}, xmlCell("xs:double", "-INF"), `{"c":"-Infinity"}`},
	{Config{}, xmlCell("xs:boolean", "1"), `{"c":true}`},
	{Config{}, xmlCell("xs:string", ""), `{"c":""}`},
	{Config{}, xmlCell("xs:string", " 7\n"), `{"c":" 7\n"}`},
	{Config{}, xmlCell("null", "x"), `"x" is no null`},
	{Config{}, xmlCell("array", "[1, 2]"), `{"c":[1,2]}`},
	{Config{}, xmlCell("element", `<a b='1'>x &amp; <i/></a>`), `{"c":"<a b='1'>x &amp; <i/></a>"}`},
	{Config{}, xmlRow(`<t:other name="a"/>`), `no <t:cell>`},
	{Config{}, xmlRow(`stray`), `no <t:row> of cells`},
	{Config{}, `<arrow/>`, `no <t:row>`},

	{Config{}, "a,b,c\n\"two\r\nlines\",,\"\"", `{"a":"two\r\nlines","b":null,"c":""}`},
	{Config{}, "a\n", `{"a":null}`},
	{Config{}, "a,b\n1", `the row has 1 field`},
	{Config{}, "a,b", `no MarkLogic row`},
}

func TestRows(t *testing.T) {
	for _, c := range rows {
		if got := decode(t, c.config, c.message); !strings.Contains(got, c.want) {
			t.Errorf("%s gives %s, want %s", c.message, got, c.want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range rows {
		f.Add(c.message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		row, err := NewDecoder(Config{ShortNames: true}).Decode(t.Context(), new(engine.Record), message)
		if err != nil {
			return
		}
		if text := valuetest.Text(row.Value); row.Value.Kind() != value.KindObject || !json.Valid([]byte(text)) {
			t.Fatalf("got %s", text)
		}
	})
}
