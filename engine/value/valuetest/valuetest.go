// Package valuetest writes values and records as text, for tests.
//
// This package is not a stable API.
package valuetest

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/extjson"
	"streamctl/engine/value/jsonvalue"
)

// JSON parses plain JSON, which must be valid. The empty text is the missing value.
func JSON(text string) value.Value { return parse(new(jsonvalue.Parser).Parse, text) }

// Extended parses Extended JSON, which must be valid.
func Extended(text string) value.Value { return parse(new(extjson.Parser).Parse, text) }

func parse(read func(string) (value.Value, error), text string) value.Value {
	if text == "" {
		return value.Value{}
	}
	v, err := read(text)
	if err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return v
}

// Text returns plain JSON, or "-" for the missing value.
func Text(v value.Value) string {
	if v.Missing() {
		return "-"
	}
	text, err := jsonvalue.Append(nil, v)
	if err != nil {
		return fmt.Sprintf("%q", v.Payload())
	}
	return string(text)
}

var marks = map[string]engine.Marks{"partial": engine.Partial, "apart": engine.KeyApart, "loose": engine.LooseKey, "first": engine.First}

// Record reads a record of the table t from a line of the operation, the key,
// the value and the value before. They are JSON without spaces, or "-"; trailing ones may be left out.
// Marks and another table may follow the operation, as in update+partial+table=u.
func Record(line string) engine.Record {
	words := append(strings.Fields(line), "-", "-", "-")
	r := engine.Record{Table: engine.Table{Name: "t"}}
	parts := strings.Split(words[0], "+")
	if err := r.Op.UnmarshalText([]byte(parts[0])); err != nil {
		panic(err)
	}
	for _, word := range parts[1:] {
		if table, isTable := strings.CutPrefix(word, "table="); isTable {
			r.Table.Name = table
		} else if r.Marks |= marks[word]; marks[word] == 0 {
			panic("unknown mark " + word)
		}
	}
	for i, field := range []*value.Value{&r.Key, &r.Value, &r.Before} {
		if words[i+1] != "-" {
			*field = JSON(words[i+1])
		}
	}
	return r
}

// Line is the inverse of Record, without the marks and the table.
func Line(r *engine.Record) string {
	line := fmt.Sprintf("%s %s %s %s", r.Op, Text(r.Key), Text(r.Value), Text(r.Before))
	for strings.HasSuffix(line, " -") {
		line = strings.TrimSuffix(line, " -")
	}
	return line
}

// Process passes records through a processor as the engine would, then flushes it.
func Process(t testing.TB, p engine.Processor, records ...engine.Record) *engine.Output {
	t.Helper()
	out := new(engine.Output)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for i := range records {
		if records[i].Op.IsFence() {
			check(p.Flush(out))
		}
		check(p.Process(records[i:i+1], out))
	}
	check(p.Flush(out))
	return out
}

// Records reads one record from each line that is not blank.
func Records(lines string) []engine.Record {
	var records []engine.Record
	for line := range strings.Lines(lines) {
		if strings.TrimSpace(line) != "" {
			records = append(records, Record(line))
		}
	}
	return records
}

// WantOutput compares an output with lines of records, followed by one line
// "rejected: <part of the reason>" per reject.
func WantOutput(t testing.TB, out *engine.Output, lines string) {
	t.Helper()
	var got, want []string
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		want = append(want, strings.TrimSpace(line))
	}
	for i := range out.Records {
		got = append(got, Line(&out.Records[i]))
	}
	for _, reject := range out.Rejected {
		line := "rejected: " + reject.Reason.Error()
		if i := len(got); i < len(want) && strings.HasPrefix(want[i], "rejected: ") && strings.Contains(line, strings.TrimPrefix(want[i], "rejected: ")) {
			line = want[i]
		}
		got = append(got, line)
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
