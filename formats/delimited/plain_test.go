package delimited

import (
	"errors"
	"strings"
	"testing"

	"streamctl/engine/value"
	"streamctl/formats"
)

func FuzzPlainArray(f *testing.F) {
	for _, row := range []string{"", "|", "a|é|", "a\r", "1|2|3|4|5|6|7|8|9|10|11|12", `"a|b"`, "a\nb"} {
		f.Add(row)
	}
	f.Fuzz(func(t *testing.T, row string) {
		d := &decoder{dialect: dialect{delimiter: "|", quote: `"`}}
		got, ok := d.plainArray(row)
		if !ok {
			return
		}
		var want value.Builder
		want.BeginArray("")
		rest, _, err := d.scanRow(row, func(text string, _ bool) { want.AddString("", text) })
		if err != nil || rest != "" || got != want.Finish() {
			t.Errorf("got %q; the long way leaves %q, %v", got.Payload(), rest, err)
		}
	})
}

func TestFieldsAreLimited(t *testing.T) {
	d := NewDecoder(Config{}, formats.Value)
	if row, err := d.Decode(t.Context(), nil, strings.Repeat(",", mostFields-1)); err != nil || !row.Cells {
		t.Errorf("at the limit: cells = %t, %v", row.Cells, err)
	}
	if _, err := d.Decode(t.Context(), nil, strings.Repeat(",", mostFields)); !errors.Is(err, errTooWide) {
		t.Errorf("beyond the limit: %v", err)
	}
}
