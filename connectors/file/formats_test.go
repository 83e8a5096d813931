package file

import (
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"streamctl/engine"
)

func TestFormats(t *testing.T) {
	le := func(s string) string { return inUTF16(binary.LittleEndian, s) }
	be := func(s string) string { return inUTF16(binary.BigEndian, s) }
	const strayQuotes = "a\tb\n1\t\"x\n2\t5\"\n"
	people := []string{`2 {"id":"007","name":"Zoë 🙂"}`, `3 {"id":"2","name":""}`}
	for _, c := range []struct {
		name, file, content, config string
		want                        []string
		reason, failure, warning    string
	}{
		{name: "empty", file: "a.txt"},
		{name: "lines", file: "a.txt", content: "\ufeff a \r\n\n \t\r\nb\rc\nd", want: []string{"1  a ", "4 b\rc", "5 d"}},
		{name: "lines ended by CR", file: "a.txt", content: "a\r\rb\r", want: []string{"1 a", "3 b"}},
		{name: "lines in another encoding", file: "a.txt", content: "caf\xe9\n", want: []string{"1 caf\xe9"}},
		{name: "UTF-16 without a mark", file: "a.txt", content: be("ab\nĊ\n"), failure: "UTF-16 without a byte order mark"},
		{name: "UTF-16 with a true U+FFFD", file: "a.txt", content: be("\ufeffa\ufffd\nĊ\n"), want: []string{"1 a\ufffd", "2 Ċ"}},
		{name: "two second halves of a pair", file: "a.txt", content: le("\ufeff") + "\x00\xdc\x00\xdc" + le("\nb\n"), want: []string{"2 b", "1! \x00\xdc\x00\xdc"}, reason: "surrogate"},
		{name: "half a surrogate pair", file: "a.txt", content: le("\ufeffa") + "\x00\xd8" + le("\nb\n"), want: []string{"2 b", "1! a\x00\x00\xd8"}, reason: "surrogate"},
		{name: "half a pair in a header", file: "a.csv", content: le("\ufeffid,na") + "\x00\xd8" + le("me\n1,b\n"), failure: "surrogate"},
		{name: "half a UTF-16 unit", file: "a.txt", content: le("\ufeffa\n") + "b", want: []string{"1 a"}, failure: "middle of a UTF-16 character"},
		{name: "UTF-32", file: "a.txt", content: "\xff\xfe\x00\x00a\x00\x00\x00", failure: "UTF-32"},
		{name: "gzip in two members", file: "a.csv.gz", content: gzipped(t, "id,name\n007,Zo") + gzipped(t, "ë 🙂\n2,"), want: people},
		{name: "zstd", file: "a.json.zst", content: inZstd(t, "[1,2]"), want: []string{"1 1", "2 2"}},
		{name: "bzip2", file: "a.bz2", content: "BZh91AY&SY\x3c\x85\x41\x12\x00\x00\x01\x41\x00\x00\x10\x30\x00\x20\x00\x30\xcc\x0c\x7a\x82\x71\x77\x24\x53\x85\x09\x03\xc8\x54\x11\x20", want: []string{"1 a", "2 b"}},
		{name: "text that starts like bzip2", file: "a.txt", content: "BZh9\n", want: []string{"1 BZh9"}},
		{name: "gzip cut short", file: "a.gz", content: strings.TrimSuffix(gzipped(t, "a\nb"), "\x00"), want: []string{"1 a"}, failure: "cut short"},
		{name: "zstd cut short", file: "a.zst", content: inZstd(t, "a\nb")[:10], failure: "cut short"},
		{name: "gzip damaged", file: "a.gz", content: strings.TrimSuffix(gzipped(t, "a\nb"), "\x00") + "x", want: []string{"1 a"}, failure: "damaged"},
		{name: "xz", file: "a.xz", content: "\xfd7zXZ\x00\x00\x04", failure: "compressed with xz"},
		{name: "tar", file: "a.tgz", content: gzipped(t, "a.txt"+strings.Repeat("\x00", 252)+"ustar"), failure: "tar archive"},

		{name: "JSON stream", file: "a.json", content: "{\"a\":\"}\\\"\"}{\n\"b\": [1]\n}\r\n\"s\" [2] 1e400", want: []string{`1 {"a":"}\""}`, "2 {\n\"b\": [1]\n}", `3 "s"`, "4 [2]", "5 1e400"}},
		{name: "JSON array", file: "a.JSON", content: le("\ufeff[\r\n {\"a\":1},\r\n null,[]]\r\n"), want: []string{`1 {"a":1}`, "2 null", "3 []"}},
		{name: "empty JSON array", file: "a.json", content: "[ ]"},
		{name: "invalid JSON value", file: "a.json", content: "1\n\n{a:1}\n2\n", want: []string{"1 1", "3 2", "2! {a:1}"}, reason: "a.json, line 3: the value is not JSON"},
		{name: "JSON array cut short", file: "a.json", content: "[1,\n2,", want: []string{"1 1", "2 2"}, failure: "line 2: the input ends before its array is closed"},
		{name: "JSON number cut short", file: "a.json", content: "[1,23", want: []string{"1 1"}, failure: "ends inside the value"},
		{name: "JSON object cut short", file: "a.json", content: "{}\n{\"a\":\n1", want: []string{"1 {}"}, failure: "line 2: the input ends inside"},
		{name: "JSON string not closed", file: "a.json", content: "{\"a}\n{}\n", failure: "line 1: a string"},
		{name: "JSON comma missing", file: "a.json", content: "[1 2]", want: []string{"1 1"}, failure: "where a comma"},
		{name: "an array a line", file: "a.json", content: "[1]\n[2]\n", want: []string{"1 1"}, failure: "set format: lines"},

		{name: "CSV", file: "a.csv", content: "id,name\n007,Zoë 🙂\n2,\n", want: people},
		{name: "CSV from Excel", file: "a.csv", content: "\ufeffid;name;\r\n007;\"Zoë 🙂\";\r\n2;;\r\n;;\r\n", want: people, warning: "nothing but delimiters"},
		{name: "CSV in UTF-16", file: "a.txt", config: "format: csv", content: le("\ufeffid\tname\r\n007\tZoë 🙂\r\n2\t"), want: people},
		{name: "CSV ended by CR", file: "a.csv", content: "id|name\r007|Zoë 🙂\r2|\r", want: people},
		{name: "delimiter key", file: "a.csv", config: "delimiter: ':'", content: "id:name\n007:Zoë 🙂\n2:\n", want: people},
		{name: "sep line", file: "a.csv", content: "sep=;\n\na,b;c\n1,5;2\n", want: []string{`4 {"a,b":"1,5","c":"2"}`}},
		{name: "decimal commas", file: "a.csv", content: "a;b\n1,5;2,5\n3,5;4,5\n", want: []string{`2 {"a":"1,5","b":"2,5"}`, `3 {"a":"3,5","b":"4,5"}`}},
		{name: "TSV with commas", file: "a.tsv", content: "a,b,c\td\n1,2,3\t5\" disk\n", want: []string{`2 {"a,b,c":"1,2,3","d":"5\" disk"}`}},
		{name: "one column", file: "a.csv", content: "a\n1\n\n\"\"\n\"x,y\"\n", want: []string{`2 {"a":"1"}`, `4 {"a":""}`, `5 {"a":"x,y"}`}},
		{name: "quotes", file: "a.csv", content: "a,b\n\"x\r\n\"\"y\"\"\",\",\"\n1,2\n", want: []string{`2 {"a":"x\r\n\"y\"","b":","}`, `4 {"a":"1","b":"2"}`}},
		{name: "spaces", file: "a.csv", content: "a , b\n1 , 2\n", want: []string{`2 {"a":"1 ","b":" 2"}`}, warning: "part of the values"},
		{name: "totals are rows too", file: "a.csv", content: "a,b\nx,1\nTotal,\n", want: []string{`2 {"a":"x","b":"1"}`, `3 {"a":"Total","b":""}`}},
		{name: "header alone", file: "a.csv", content: "a,b"},
		{name: "short row", file: "a.csv", content: "a,b\n1\n2,3\n", want: []string{`3 {"a":"2","b":"3"}`, "2! 1"}, reason: "a.csv, line 2: the row has 1 field, but the header has 2"},
		{name: "long row", file: "a.csv", content: "a,b\n1,2,3\n", want: []string{"2! 1,2,3"}, reason: "has 3 fields"},
		{name: "stray quote", file: "a.csv", content: "a,b\n\"1\"x,2\n", want: []string{`2! "1"x,2`}, reason: "closing quote"},
		{name: "Windows-1252", file: "a.csv", content: "a,b\ncaf\xe9,2\n", want: []string{"2! caf\xe9,2"}, reason: "not UTF-8"},
		{name: "value with no name", file: "a.csv", content: ",a\n0,x\n", want: []string{"2! 0,x"}, reason: "column 1 has a value but no name"},
		{name: "open quote", file: "a.csv", content: "a,b\n1,2\n\"3,4\n5,6\n", want: []string{`2 {"a":"1","b":"2"}`}, failure: "line 3: a quote"},
		{name: "title", file: "a.csv", content: "Sales\nMarch\n\na,b\n1,2\n", failure: "title"},
		{name: "title with a comma", file: "a.csv", content: "Sales, March\na;b;c\n1,5;2;3\n", failure: "title"},
		{name: "padded title", file: "a.csv", content: "Sales,,\na,b,c\n1,2,3\n", failure: "title"},
		{name: "repeated name", file: "a.csv", content: "a,b,a\n1,2,3\n", failure: `columns 1 and 3 are both named "a"`},
		{name: "two delimiters", file: "a.csv", content: "a;b,c\n1;2,3\n", failure: "set delimiter"},
		{name: "files joined", file: "a.csv", content: "id,name\n007,Zoë 🙂\n\ufeff\"ID\", name\nid,id\n", want: []string{people[0], `4 {"id":"id","name":"id"}`}},
		{name: "joined in another order", file: "a.csv", content: "id,name\n007,Zoë 🙂\nname,id\nAl,2\n", want: people[:1], failure: "line 3: this row is a header with the columns in another order"},
		{name: "the one column's name again", file: "a.csv", content: "a\nb\na\n", want: []string{`2 {"a":"b"}`, "3! a"}, reason: "repeated header"},
		{name: "stray quotes in TSV", file: "a.tsv", content: strayQuotes, failure: "line 2: a quote here would join"},
		{name: "quotes as text", file: "a.tsv", config: "quoting: none", content: strayQuotes, want: []string{`2 {"a":"1","b":"\"x"}`, `3 {"a":"2","b":"5\""}`}},
		{name: "quotes as quotes", file: "a.tsv", config: "quoting: standard", content: strayQuotes, want: []string{`2 {"a":"1","b":"x\n2\t5"}`}},
		{name: "a line break in TSV", file: "a.tsv", content: "a\tb\n1\t\"x\ny\"\n", want: []string{`2 {"a":"1","b":"x\ny"}`}},
		{name: "no header", file: "a.csv", content: "1,Al,2.5\n2,Bo,3\n", failure: "name the fields with columns"},
		{name: "no header, but dates", file: "a.csv", content: "Al;01.02.2030\nBo;03.04.2030\n", failure: "looks like data"},
		{name: "no header, but addresses", file: "a.csv", content: "Al,al@example.com\nBo,bo@example.com\n", failure: "looks like data"},
		{name: "no header and one row", file: "a.csv", content: "1,Al", failure: "looks like data"},
		{name: "years as names", file: "a.csv", content: "land,2029,2030\nNO,5,6\n", want: []string{`2 {"land":"NO","2029":"5","2030":"6"}`}},
		{name: "dates as names", file: "a.csv", content: "land,2030-01-01\nNO,5\n", want: []string{`2 {"land":"NO","2030-01-01":"5"}`}},
		{name: "counts as names", file: "a.csv", content: "0,1,2\n7,8,9\n", want: []string{`2 {"0":"7","1":"8","2":"9"}`}},
		{name: "a number among the names", file: "a.csv", content: "id,50\n1,2\n", want: []string{`2 {"id":"1","50":"2"}`}},
		{name: "columns", file: "a.csv", config: "columns: [a, b]", content: "\n1,5,0;x\n2;y\n3\n", want: []string{`2 {"a":"1,5,0","b":"x"}`, `3 {"a":"2","b":"y"}`, "4! 3"}, reason: "but columns has 2"},
		{name: "columns and one row", file: "a.csv", config: "columns: [a, b]", content: "1,2", want: []string{`1 {"a":"1","b":"2"}`}},
		{name: "columns and their header", file: "a.csv", config: "columns: [id, name]", content: "ID,Name\n007,Zoë 🙂\n2,\n", want: people},
		{name: "huge header", file: "a.csv", content: strings.Repeat("a", maxHeaderSize+1), failure: "header is larger than the limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newSourceJob(t, "paths: "+c.file+"\n"+c.config)
			put(t, c.file, c.content)
			out, err := j.run()
			if c.failure != "" {
				wantError(t, err, c.failure)
			} else {
				must(t, err)
			}
			wantList(t, describe(t, out), c.want...)
			j.wantWarning(c.warning)
			for _, reject := range out.Rejected {
				wantError(t, reject.Reason, c.reason)
			}
		})
	}
}

// filler is an endless run of one letter that counts how much was read.
type filler struct{ read int }

func (f *filler) Read(p []byte) (int, error) {
	n := copy(p, strings.Repeat("x", len(p)))
	f.read += n
	return n, nil
}

func TestOversizedRecordIsRefusedWithoutReadingOn(t *testing.T) {
	j := newSourceJob(t, "paths: '-'")
	var endless filler
	j.task.Stdin = io.MultiReader(strings.NewReader("a\n"), &endless)
	_, err := j.run()
	wantError(t, err, "standard input: line 2: the record that starts here is larger than the limit of 64 MiB")
	if endless.read > engine.MaxRecordSize+chunkSize {
		t.Errorf("read %d bytes before refusing", endless.read)
	}
}

func TestRecordOfTheLargestSizePasses(t *testing.T) {
	j := newSourceJob(t, "paths: '-'")
	j.task.Stdin = io.MultiReader(io.LimitReader(new(filler), engine.MaxRecordSize), strings.NewReader("\r"), strings.NewReader("\n"))
	out, err := j.run()
	must(t, err)
	if len(out.Records) != 1 || len(out.Records[0].Value.Payload()) != engine.MaxRecordSize {
		t.Errorf("got %d records, want one of 64 MiB", len(out.Records))
	}
}
