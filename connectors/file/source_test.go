package file

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestSourceAcceptance(t *testing.T) {
	const perFile = 3000
	rows := func(pattern string) string {
		var b strings.Builder
		for i := range perFile {
			fmt.Fprintf(&b, pattern, i)
		}
		return b.String()
	}
	for name, c := range map[string]struct{ config, content string }{
		"lines":  {"", strings.TrimSpace(rows(strings.Repeat("long ", 30) + "%d\n"))},
		"follow": {"follow: true", rows("line %d\r\n")},
		"json":   {"format: json", "[" + strings.TrimSuffix(rows("\n{\"n\":%d},"), ",") + "]"},
		"gzip":   {"", gzipped(t, rows(strings.Repeat("long ", 30)+"%d\n"))},
		"csv":    {"format: csv", inUTF16(binary.LittleEndian, "\ufeffn;text\r\n"+rows("%d;\"two 🙂\nlines\"\r\n"))},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			put(t, "a", c.content)
			put(t, "b", c.content)
			enginetest.Source(t, configtest.Node(t, Source, "paths: '*'\n"+c.config), 2*perFile)
		})
	}
}

func TestConfigProblems(t *testing.T) {
	for config, want := range map[string]string{
		"paths: []":                      "paths",
		"paths: [a.csv, b.json]":         "either rows or bytes",
		"paths: 'a[.txt'":                "not a valid pattern",
		"paths: a.txt\ndelimiter: ';'":   "only CSV",
		"paths: a.txt\ncolumns: [a]":     "only CSV",
		"paths: a.csv\ncolumns: [a, a]":  "a name of its own",
		"paths: a.csv\ndelimiter: '<->'": "one ASCII character",
	} {
		if got := configtest.Problems(Source, config); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: problems = %q, want one with %q", config, got, want)
		}
	}
}

func TestFilesAreReadOnceInTheOrderOfPaths(t *testing.T) {
	j := newSourceJob(t, "paths: [./z.txt, 'in/**/*.txt', in/b.txt, 'r[1].json', '*.none']")
	for _, name := range []string{"in/b.txt", "in/a/c.txt", "in/.hidden.txt", "z.txt", "r[1].json"} {
		put(t, name, "1\n")
	}
	out, err := j.run()
	must(t, err)
	var got []string
	for _, r := range out.Records {
		got = append(got, r.Origin.Split+" "+r.Origin.Topic)
	}
	wantList(t, got, "z.txt z", "in/a/c.txt c", "in/b.txt b", "r[1].json r[1]")
	j.wantWarning("*.none")
}

func TestPipelineFolderMayLookLikeAPattern(t *testing.T) {
	j := newJob(t)
	put(t, "jobs[1]/in/a.txt", "a\n")
	source := &sourceConfig{Paths: []engine.Path{{Given: "in/*.txt", Resolved: "jobs[1]/in/*.txt"}}}
	ids, err := source.Discover(t.Context(), j.task)
	must(t, err)
	wantList(t, ids, "in/a.txt")
	must(t, source.Check(t.Context(), j.task))
}

func TestMissingInputFailsRunAndCheck(t *testing.T) {
	for config, want := range map[string]string{
		"paths: [in/a.csv, b.csv]":   "b.csv: file does not exist",
		"paths: b.txt\nfollow: true": "b.txt: file does not exist",
		"paths: 'none/*.txt'":        "no file matches",
		"paths: in":                  "is a folder",
		"paths: 'in/*'":              "set format",
	} {
		t.Run(want, func(t *testing.T) {
			j := newSourceJob(t, config)
			put(t, "in/a.csv", "a\n")
			_, err := j.run()
			wantError(t, err, want)
			checker := configtest.Node(t, Source, config).Traits().Checker
			if checker == nil {
				t.Fatal("the source is no Checker")
			}
			wantError(t, checker.Check(t.Context(), j.task), want)
		})
	}
}

func TestGrownFileIsReadOn(t *testing.T) {
	for _, c := range []struct {
		name, file, first, more string
		want                    []string
		warning                 string
	}{
		{"after a line break", "a.txt", "a\nb\n", "c\n", []string{"3 c"}, ""},
		{"after no line break", "a.txt", "a\nb", "\r\nc", []string{"3 c"}, ""},
		{"in the middle of CRLF", "a.txt", "a\r\nb\r", "\nc", []string{"3 c"}, ""},
		{"in the middle of a line", "a.txt", "a\nb", "c\nd\n", []string{"2 bc", "3 d"}, "has grown"},
		{"in the middle of a number", "a.json", "1 2", "3 4", []string{"2 23", "3 4"}, "has grown"},
		{"in the middle of a row", "a.csv", "a,b\n2,12", "345\n", []string{`2 {"a":"2","b":"12345"}`}, "has grown"},
		{"after a row", "a.csv", "a;b\n1;2", "\n3,5;4", []string{`3 {"a":"3,5","b":"4"}`}, ""},
		{"in the middle of the header", "a.csv", "a,b", "c\n1,2\n", []string{`2 {"a":"1","bc":"2"}`}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newSourceJob(t, "paths: "+c.file)
			put(t, c.file, c.first)
			_, err := j.run()
			must(t, err)
			j.wantRun()
			appendTo(t, c.file, c.more)
			if c.warning != "" {
				for range 2 {
					out, err := j.run()
					wantError(t, err, "only a part of it was delivered")
					wantList(t, describe(t, out))
				}
				j.task.AcceptsGap = true
			}
			j.wantRun(c.want...)
			j.wantRun()
			j.wantWarning(c.warning)
		})
	}
}

func TestChangedFileIsNotResumed(t *testing.T) {
	for name, content := range map[string]string{"edited": "x\nb\nc", "last line edited": "a\nb\nx\n", "shortened": "a\n", "replaced": "one\ntwo\nthree\n"} {
		t.Run(name, func(t *testing.T) {
			j := newSourceJob(t, "paths: a.txt")
			put(t, "a.txt", "a\nb\nc")
			j.wantRun("1 a", "2 b", "3 c")
			put(t, "a.txt", content)
			out, err := j.run()
			wantError(t, err, "a.txt: the file was edited, shortened or replaced after 3 records")
			wantList(t, describe(t, out))
		})
	}
}

func TestEditInTheMiddleIsNoticed(t *testing.T) {
	content := strings.Repeat(strings.Repeat("x", 999)+"\n", 400)
	edited := content[:100_000] + "y" + content[100_001:]
	for name, change := range map[string]func(t *testing.T){
		"replaced": func(t *testing.T) {
			put(t, "new", edited)
			must(t, os.Rename("new", "a.txt"))
		},
		"edited and grown": func(t *testing.T) { put(t, "a.txt", edited+"more\n") },
	} {
		t.Run(name, func(t *testing.T) {
			j := newSourceJob(t, "paths: a.txt")
			put(t, "a.txt", content)
			_, err := j.run()
			must(t, err)
			put(t, "new", content)
			must(t, os.Rename("new", "a.txt"))
			j.wantRun()
			change(t)
			_, err = j.run()
			wantError(t, err, "edited, shortened or replaced")
		})
	}
}

func TestFileIsKnownUnderAnotherName(t *testing.T) {
	for name, change := range map[string]func(t *testing.T) (paths string){
		"absolute": func(*testing.T) string { return realPath("in/a.txt") },
		"twice":    func(*testing.T) string { return "[in/a.txt, " + realPath("in/a.txt") + "]" },
		"renamed": func(t *testing.T) string {
			must(t, os.Rename("in/a.txt", "in/b.txt"))
			return "in/b.txt"
		},
		"renamed within the pattern": func(t *testing.T) string {
			must(t, os.Rename("in/a.txt", "in/b.txt"))
			return "in/*"
		},
		"compressed": func(t *testing.T) string {
			put(t, "in/a.txt.gz", gzipped(t, "a\nb\n"))
			must(t, os.Remove("in/a.txt"))
			return "in/*"
		},
		"absolute in a copy of the folder": func(t *testing.T) string {
			t.Chdir(t.TempDir())
			put(t, "in/a.txt", "a\nb\n")
			return realPath("in/a.txt")
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newSourceJob(t, "paths: in/a.txt")
			put(t, "in/a.txt", "a\n")
			j.wantRun("1 a")
			appendTo(t, "in/a.txt", "b\n")
			j.config = "paths: " + change(t)
			j.wantRun("2 b")
			j.wantRun()
			j.wantWarning("")
		})
	}
}

func TestCompressedInputIsReadOn(t *testing.T) {
	j := newSourceJob(t, "paths: ['-', a.gz]")
	j.task.Stdin = strings.NewReader(inZstd(t, "typed"))
	put(t, "a.gz", gzipped(t, "a\n"))
	j.wantRun("1 typed", "1 a")
	appendTo(t, "a.gz", gzipped(t, "b\n"))
	j.wantRun("2 b")
	j.wantRun()
}

func TestCoversGoesByTheFile(t *testing.T) {
	j := newSourceJob(t, "paths: a.txt")
	put(t, "a.txt", "a\nb\n")
	j.wantRun("1 a", "2 b")
	covers, err := new(sourceConfig).Covers(engine.Split{ID: "a.txt"}, j.stored[0])
	must(t, err)
	if !covers(&engine.Record{Origin: engine.Origin{Position: 2}}) || covers(&engine.Record{Origin: engine.Origin{Position: 3}}) {
		t.Error("it does not cover just two lines")
	}
	rotated := engine.Split{ID: "a.txt", Position: []byte(`{"version":1,"generation":1}`)}
	if covers, err := new(sourceConfig).Covers(engine.Split{ID: "a.txt"}, rotated); covers != nil || err != nil {
		t.Errorf("it answers for another file: %v", err)
	}
}

func TestFileRewrittenWhileItIsReadStopsTheJob(t *testing.T) {
	j := newSourceJob(t, "paths: a.txt")
	put(t, "a.txt", strings.Repeat("old\n", chunkSize))
	must(t, j.open())
	defer j.stop()
	var out engine.Output
	err := j.reader.Poll(t.Context(), &out)
	put(t, "a.txt", strings.Repeat("new\n", chunkSize))
	for err == nil {
		err = j.reader.Poll(t.Context(), &out)
	}
	wantError(t, err, "edited, shortened or replaced")
	if last := out.Records[len(out.Records)-1].Value.Payload(); last != "old" {
		t.Errorf("read on into %q", last)
	}
}

func TestCorrectedFileIsReadOn(t *testing.T) {
	j := newSourceJob(t, "paths: a.csv")
	put(t, "a.csv", "\ufeffTitle\na,b\n1,2\n")
	_, err := j.run()
	wantError(t, err, "title")
	put(t, "a.csv", "a,b\n1,2\n\"3,4\n")
	_, err = j.run()
	wantError(t, err, "never closed")
	put(t, "a.csv", "a,b\n1,2\n3,4\n")
	j.wantRun(`3 {"a":"3","b":"4"}`)
}

func TestEditedConfig(t *testing.T) {
	j := newSourceJob(t, "paths: '*.csv'")
	put(t, "a.csv", "x,y\n1,2\n")
	put(t, "b.csv", "x,y\n")
	j.wantRun(`2 {"x":"1","y":"2"}`)

	j.config = "paths: a.csv\nformat: lines"
	wantError(t, j.open(), "read as csv")
	j.config = "paths: a.csv\ndelimiter: tab"
	wantError(t, j.open(), "set delimiter back")

	appendTo(t, "a.csv", "3,4\n")
	j.config = "paths: b.csv"
	j.wantRun()
	j.config = "paths: '*.csv'"
	j.wantRun(`3 {"x":"3","y":"4"}`)
}

func TestRemovedFileIsReportedUnlessItWasFinished(t *testing.T) {
	j := newSourceJob(t, "paths: '*.txt'")
	put(t, "a.txt", "a\n")
	j.wantRun("1 a")
	put(t, "b.txt", "b\n")
	must(t, os.Remove("a.txt"))
	j.wantRun("1 b")
	j.wantWarning("")

	put(t, "c.txt", "c\n")
	must(t, j.open())
	j.stop()
	must(t, os.Remove("c.txt"))
	j.wantRun()
	j.wantWarning("disappeared before it was read")
}

func TestStoredPositionsStillOpen(t *testing.T) {
	csv, array := contentOf(t, "testdata/position-v1-csv.json"), contentOf(t, "testdata/position-v1-array.json")
	followed := contentOf(t, "testdata/position-v2.json")

	j := newSourceJob(t, "paths: a.csv")
	put(t, "a.csv", inUTF16(binary.LittleEndian, "\ufeffa;b\n"+strings.Repeat("1;2\n", 30000)+"3;4\n5;6\n"))
	j.stored = []engine.Split{{ID: "a.csv", Position: []byte(csv)}}
	j.wantRun(`30003 {"a":"5","b":"6"}`)

	j = newSourceJob(t, "paths: app.log\nfollow: true")
	j.task.Once = true
	put(t, "app.log.3", "old\n")
	put(t, "app.log.2.gz", gzipped(t, "a\nb\n"))
	put(t, "app.log.1", "c\n")
	put(t, "app.log", "d\n")
	j.stored = []engine.Split{{ID: "app.log", Position: []byte(followed)}}
	j.wantRun("2 b", "1/1 c", "1/2 d")

	j = newSourceJob(t, "paths: a.json")
	put(t, "a.json", "[{},2]")
	j.stored = []engine.Split{{ID: "a.json", Position: []byte(array)}}
	j.wantRun("2/3 2")

	j.stored = []engine.Split{{ID: "a.json", Position: []byte(`{"version":3}`)}}
	wantError(t, j.open(), "has format 3")
}

func TestStandardInputNeverHoldsUpTheEngine(t *testing.T) {
	j := newSourceJob(t, "paths: '-'")
	synctest.Test(t, func(t *testing.T) {
		stdin, typed := io.Pipe()
		j.t, j.task.Stdin = t, stdin
		must(t, j.open())
		go func() {
			if _, err := io.WriteString(typed, "a\nhalf"); err != nil {
				t.Error(err)
			}
		}()
		j.await("1 a")

		ctx, cancel := context.WithCancel(t.Context())
		go func() { synctest.Wait(); cancel() }()
		if err := j.reader.Poll(ctx, new(engine.Output)); !errors.Is(err, context.Canceled) {
			t.Errorf("a blocked poll returned %v", err)
		}
		j.stop()
		j.wantWarning("bytes=4")
		must(t, typed.Close())
	})
}

func TestEachRunOnStandardInputHasOriginsOfItsOwn(t *testing.T) {
	j := newSourceJob(t, "paths: ['-', a.txt]")
	if !configtest.Node(t, Source, j.config).Traits().Ephemeral {
		t.Error("standard input is not ephemeral")
	}
	put(t, "a.txt", "file\n")
	j.task.Stdin = strings.NewReader("a\nb")
	j.wantRun("1 a", "2 b", "1 file")
	j.task.Stdin = strings.NewReader("c")
	j.wantRun("1/1 c")
	j.wantWarning("")
}
