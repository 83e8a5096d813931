package marklogic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func decodeAll(from io.Reader, l layout) (rows []row, err error) {
	err = readRows(from, l, func(r row) error {
		rows = append(rows, r)
		return nil
	}, func(err error) error { return err })
	return rows, err
}

const (
	xmlStart = `<t:table xmlns:t="http://marklogic.com/table"><t:columns><t:column name="k"/></t:columns><t:rows>`
	xmlEnd   = `</t:rows></t:table>`
	xmlRow   = `<t:row xmlns:t="http://marklogic.com/table">`
)

// samples are responses, and for each row its record and its key, which is - for none.
var samples = []struct {
	format format
	body   string
	want   []string
}{
	{
		formatJSON,
		`{ "columns" : [{"name":"k"}], "x":1, "rows" : [ {"k": {"value": "\ud83d\ude00\"\\\u0022", "type": "xs:string"}, "\u0064": {"type":"object","value":{"type": "}", "value": [1, {}]}}},
		{"k":{"type":"null"},"s":{"type":"xs:string","value":"\ud83d \b\u007f"}}, {}, {"k":{"type":"xs:string","value":""}} ], "y":[] }` + "\n",
		[]string{
			`{"k":"😀\"\\\"","d":{"type":"}","value":[1,{}]}}`, `😀"\"`,
			`{"k":null,"s":"\uD83D \b` + "\x7f" + `"}`, "-", "{}", "-", `{"k":""}`, "",
		},
	},
	{
		// The records are what the serializer of JDK 17 makes of these rows.
		formatXML,
		`<?xml version="1.0" encoding="UTF-8"?>` + xmlStart +
			`<t:row><t:cell type="element" name="k"><p:x z="1" xmlns:p="urn:p" type='2' xmlns="urn:d"><e></e><!-- c --><?pi  d?><?q?><t:row>in</t:row></p:x></t:cell></t:row>` +
			`<t:row><t:cell name="a&quot;'&gt;&#9;&#10;&#x1F600;&#x85;">a&#13;b&#9;&#x7f;&#x9f;&#xa0;"'</t:cell><t:cell name="k" type="xs:string"></t:cell></t:row>` +
			`<t:row><t:cell name="k" type="null"/></t:row>` + xmlEnd,
		[]string{
			xmlRow + `<t:cell name="k"><p:x xmlns="urn:d" xmlns:p="urn:p" type="2" z="1"><e/><!-- c --><?pi d?><?q?><t:row>in</t:row></p:x></t:cell></t:row>`, "in",
			xmlRow + "<t:cell name=\"a&quot;'&gt;&#9;&#10;&#128512;\u0085\">a&#13;b\t&#127;&#159;\u00a0\"'</t:cell><t:cell name=\"k\"/></t:row>", "",
			xmlRow + `<t:cell name="k"/></t:row>`, "-",
		},
	},
	{
		formatCSV,
		"\"a,b\",k\r\n1,\"x,\"\"y\"\"\r\nz\"\r\nbare\nbreak,\"\"\r\n,\r\n",
		[]string{"\"a,b\",k\n1,\"x,\"\"y\"\"\r\nz\"", "x,\"y\"\r\nz", "\"a,b\",k\nbare\nbreak,\"\"", "", "\"a,b\",k\n,", "-"},
	},
	{formatCSV, "k\n\n1\n", []string{"k\n", "-", "k\n1", "1", "k\n", "-"}},
	{formatJSON, `{"columns":[],"rows":[]}`, nil},
}

func keyed(f format) layout { return layout{format: f, typed: true, columns: columnNames{"k"}} }

func textsAndKeys(rows []row) (texts []string) {
	for _, r := range rows {
		key := r.cells[keyRole]
		if !key.defined {
			key.text = "-"
		}
		texts = append(texts, r.text, key.text)
	}
	return texts
}

func TestDecoding(t *testing.T) {
	for _, c := range samples {
		rows, err := decodeAll(iotest.OneByteReader(strings.NewReader(c.body)), keyed(c.format))
		if got := textsAndKeys(rows); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q (%v)\nwant %q", c.format, got, err, c.want)
		}
	}
}

func TestACutAtAnyByteGivesOnlyWholeRowsAndAnError(t *testing.T) {
	errCut := errors.New("cut")
	for _, c := range samples {
		for n := range len(c.body) + 1 {
			rows, err := decodeAll(io.MultiReader(strings.NewReader(c.body[:n]), iotest.ErrReader(errCut)), keyed(c.format))
			if got := textsAndKeys(rows); err == nil || !slices.Equal(got, c.want[:len(got)]) {
				t.Fatalf("%q gives %q (%v)", c.body[:n], got, err)
			}
			// JSON and XML show by themselves whether they are whole.
			if c.format != formatCSV && n > 0 && n < len(strings.TrimSpace(c.body)) {
				if _, err := decodeAll(strings.NewReader(c.body[:n]), keyed(c.format)); err == nil {
					t.Fatalf("%q counts as whole", c.body[:n])
				}
			}
		}
	}
}

func TestMalformedResponses(t *testing.T) {
	for _, c := range [][3]string{
		{"json", `{"rows":[[1]]}`, "not an object"},
		{"json", `{"rows":[{"k":{"a":1}}]}`, "no type and value"},
		{"json", `{"rows":[]}{"errorResponse":{}}`, "follows the result"},
		{"xml", `<error-response/>`, "not a table"},
		{"xml", xmlStart + `<t:row></t:cell>`, "out of place"},
		{"xml", xmlStart + `<error/>` + xmlEnd, "not a row"},
		{"csv", "j,k\r\n1\r\n2,3", "row 1: it has 1 fields"},
	} {
		_, err := decodeAll(strings.NewReader(c[1]), keyed(format(c[0])))
		wantError(t, err, c[2])
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestAnEndlessRowIsRefused(t *testing.T) {
	_, err := decodeAll(io.MultiReader(strings.NewReader("k\r\n"), endless{}), keyed(formatCSV))
	wantError(t, err, "row 1", "limit of 64 MiB")
}

func FuzzDecoders(f *testing.F) {
	for _, c := range samples {
		f.Add(uint8(slices.Index(formats, c.format)), c.body)
	}
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		l := keyed(formats[int(which)%len(formats)])
		rows, _ := decodeAll(strings.NewReader(body), l)
		for _, r := range rows {
			if l.format == formatJSON && !json.Valid([]byte(r.text)) {
				t.Fatalf("a record is %q", r.text)
			}
		}
	})
}

func FuzzCompactJSON(f *testing.F) {
	f.Add([]byte(` {"a\/\u00e9\ud83d\ude00\ud83d\u0000": [1.50, "x y\\"]} `))
	parse := func(text []byte) (v any, err error) {
		d := json.NewDecoder(bytes.NewReader(text))
		d.UseNumber()
		err = d.Decode(&v)
		return v, err
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if !json.Valid(text) {
			return
		}
		want, err := parse(text)
		must(t, err)
		if got, err := parse(appendCompactJSON(nil, text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q became %v (%v)", text, got, err)
		}
	})
}

// typicalResponses returns a response of so many rows in each format.
func typicalResponses(rows int) map[format]string {
	cells := [][3]string{{"k", "xs:integer", "1234567"}, {"shop.orders.customer", "xs:string", `"North Café"`}, {"shop.orders.total", "xs:decimal", "48.60"}, {"shop.orders.at", "xs:dateTime", `"2024-03-01T09:00:00Z"`}}
	var inJSON, inXML, names, fields []string
	for _, c := range cells {
		inJSON = append(inJSON, fmt.Sprintf(`%q:{"type":%q,"value":%s}`, c[0], c[1], c[2]))
		inXML = append(inXML, fmt.Sprintf("<t:cell name=%q type=%q>%s</t:cell>\n", c[0], c[1], c[2]))
		names, fields = append(names, c[0]), append(fields, c[2])
	}
	return map[format]string{
		formatJSON: `{"columns":[{"name":"k"}],"rows":[` + strings.Repeat("{"+strings.Join(inJSON, ",")+"},\n", rows-1) + "{}]}",
		formatXML:  xmlStart + strings.Repeat("<t:row>\n"+strings.Join(inXML, "")+"</t:row>\n", rows) + xmlEnd,
		formatCSV:  strings.Join(names, ",") + strings.Repeat("\r\n"+strings.Join(fields, ","), rows),
	}
}

func TestAllocationsPerRow(t *testing.T) {
	const rows, perResponse = 200, 100
	most := map[format]float64{formatJSON: 3, formatXML: 56, formatCSV: 1}
	for f, body := range typicalResponses(rows) {
		got := testing.AllocsPerRun(2, func() {
			must(t, readRows(strings.NewReader(body), keyed(f), func(row) error { return nil }, func(err error) error { return err }))
		})
		if got > most[f]*rows+perResponse {
			t.Errorf("a row of %s allocates %.1f times, want at most %v", f, got/rows, most[f])
		}
	}
}

func BenchmarkDecoding(b *testing.B) {
	for f, body := range typicalResponses(1000) {
		b.Run(string(f), func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				must(b, readRows(strings.NewReader(body), keyed(f), func(row) error { return nil }, func(err error) error { return err }))
			}
		})
	}
}
