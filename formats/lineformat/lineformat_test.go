package lineformat_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/lineformat"
)

// calls remembers each Write.
type calls []string

func (c *calls) Write(p []byte) (int, error) {
	*c = append(*c, string(p))
	return len(p), nil
}

func TestFormats(t *testing.T) {
	row, err := new(jsonvalue.Parser).Parse(`{"id":9007199254740993,"note":"<a>\n"}`)
	if err != nil {
		t.Fatal(err)
	}
	batch := []engine.Record{
		{Op: engine.OpUpdate, Table: engine.Table{DB: "d", Schema: "s", Name: "t"}, Key: value.Int32(1), Value: row},
		{Op: engine.OpDelete, Table: engine.Table{Name: "t"}, Key: value.Raw("k")},
		{Value: value.String("not text: \xff")},
		{Key: value.Raw("\xfe"), Value: value.Raw("\xff")},
		{Value: value.Raw("")},
		{Op: engine.OpTruncate},
	}
	for format, c := range map[lineformat.Format]struct {
		lines    string
		warnings int
	}{
		lineformat.Record: {`{"op":"update","db":"d","schema":"s","table":"t","key":1,"value":{"id":9007199254740993,"note":"<a>\n"}}
{"op":"delete","table":"t","key":"k"}
{"op":"append","key_base64":"/g==","value_base64":"/w=="}
{"op":"append","value":""}
{"op":"truncate"}
`, 0},
		lineformat.Value: {`{"id":9007199254740993,"note":"<a>\n"}` + "\nnull\n\xff\n\nnull\n", 1},
	} {
		var out, logs calls
		var rejects engine.Rejects
		err := lineformat.NewWriter(&out, format, slog.New(slog.NewTextHandler(&logs, nil))).Write(batch, &rejects)
		if err != nil || !slices.Equal(out, calls{c.lines}) || len(logs) != c.warnings {
			t.Errorf("%s: wrote %q with error %v and warnings %q; want %q", format, out, err, logs, c.lines)
		}
		if r := rejects.Rejected; len(r) != 1 || r[0].Record.Value != batch[2].Value || !errors.Is(r[0].Reason, jsonvalue.ErrNotUTF8) {
			t.Errorf("%s: rejected %v", format, r)
		}
	}
}

func TestAPartialRowSaysSo(t *testing.T) {
	var out calls
	batch := []engine.Record{{Op: engine.OpUpdate, Marks: engine.Partial, Value: valuetest.JSON(`{"a":1}`)}}
	err := lineformat.NewWriter(&out, lineformat.Record, slog.New(slog.DiscardHandler)).Write(batch, new(engine.Rejects))
	if err != nil || !slices.Equal(out, calls{`{"op":"update","partial":true,"value":{"a":1}}` + "\n"}) {
		t.Errorf("wrote %q with error %v", out, err)
	}
}

func TestLargeBatchLeavesInChunksOfWholeLines(t *testing.T) {
	line := strings.Repeat("x", 100_000)
	var out calls
	batch := slices.Repeat([]engine.Record{{Value: value.Raw(line)}}, 4)
	err := lineformat.NewWriter(&out, lineformat.Value, slog.New(slog.DiscardHandler)).Write(batch, new(engine.Rejects))
	if err != nil || !slices.Equal(out, calls{strings.Repeat(line+"\n", 3), line + "\n"}) {
		t.Errorf("got %d writes and error %v, want three lines and then one", len(out), err)
	}
}
