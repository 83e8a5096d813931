package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestJournalPassesTheSuite(t *testing.T) {
	const perFile = 450
	folder := t.TempDir()
	for _, file := range []string{"a", "b"} {
		var lines []byte
		for n := range perFile {
			lines = fmt.Appendf(lines, `{"id":"%s%d","n":%d}`+"\n", file, n%20, n)
		}
		must(t, os.WriteFile(filepath.Join(folder, file+".jsonl"), lines, 0o666))
	}
	enginetest.Source(t, configtest.Node(t, journalType, "folder: "+folder), 2*perFile)
}

func TestShelfPassesTheSuite(t *testing.T) {
	enginetest.Sink(t, func(t *testing.T) enginetest.SinkCase {
		path := filepath.Join(t.TempDir(), "shelf.json")
		return enginetest.SinkCase{
			Sink: configtest.Node(t, shelfType, "path: "+path),
			Seqs: func() (seqs []int64) {
				data, err := os.ReadFile(path)
				must(t, err)
				var file struct {
					Rows map[string]struct{ Seq int64 }
				}
				must(t, json.Unmarshal(data, &file))
				for _, row := range file.Rows {
					seqs = append(seqs, row.Seq)
				}
				return seqs
			},
		}
	})
}
