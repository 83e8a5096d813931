package synxdb

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

func FuzzTextRows(f *testing.F) {
	for _, row := range []string{"1|lamp|oslo", "||", "1|2", "1|2|3|4", "1| a|12345678", "1|a\tb|c", `1|\N|c`, "1|é|c", "1|\xff|c", "1|a\x00|c", "1|a|b\n", "1|null|c"} {
		f.Add(row)
	}
	f.Fuzz(func(t *testing.T, row string) {
		var b value.Builder
		b.BeginArray("")
		for field := range strings.SplitSeq(row, "|") {
			if field == "null" {
				b.Add("", value.Null())
			} else {
				b.AddString("", field)
			}
		}
		c, array := newConfig(t, ""), b.Finish()
		got, ok := appendTextRow(nil, array, items(c).columns)
		if !ok {
			return
		}
		compiler := newCompiler(c, new(history))
		must(t, compiler.row.readArray(items(c), array))
		want, err := compiler.fieldsOf([]int{0, 1, 2})
		if must(t, err); string(got) != string(want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestPlainTextTakesTheShortCut(t *testing.T) {
	if got, ok := appendTextRow([]byte(">"), valuetest.JSON(`["7","","a green lamp"]`), items(newConfig(t, "")).columns); !ok || string(got) != ">7\t\ta green lamp\t" {
		t.Errorf("got %q, %t", got, ok)
	}
}

func TestATextRowStaysBehindADelete(t *testing.T) {
	steps, _ := compileLines(t, `
		append - ["1","a","b"]
		delete {"id":1}
		append - ["1","c","d"]`)
	if len(steps) != 3 || string(steps[2].rows) != "1\tc\td\n" {
		t.Errorf("got %+v", steps)
	}
}

func TestAllocationsPerRow(t *testing.T) {
	const rows, perBatch = 1000, 40
	for _, k := range []struct {
		op   engine.Op
		row  string
		most float64
	}{
		{engine.OpAppend, `["%d","lamp","oslo"]`, 0},
		{engine.OpAppend, `{"id":%d,"name":"lamp","city":"oslo"}`, 0},
		{engine.OpUpdate, `{"id":%d,"name":"lamp","city":"oslo"}`, 1},
	} {
		records := make([]engine.Record, rows)
		for i := range records {
			records[i] = engine.Record{Op: k.op, Value: valuetest.JSON(fmt.Sprintf(k.row, i))}
		}
		c := newConfig(t, "")
		changes, compiler := changesOf(items(c), records), newCompiler(c, new(history))
		got := testing.AllocsPerRun(5, func() { compiler.compile(changes) })
		if got > k.most*rows+perBatch {
			t.Errorf("%s of %s allocates %.2f times a row, want at most %v", k.op, k.row, got/rows, k.most)
		}
	}
}
