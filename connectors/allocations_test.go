// Package connectors_test pins the allocations of the sources and sinks that need no server.
package connectors_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"streamctl/checkpoint/stores"
	"streamctl/connectors/file"
	"streamctl/connectors/generate"
	"streamctl/connectors/hudi"
	"streamctl/connectors/stdout"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

const (
	records = 5000
	row     = `{"id":7007,"name":"lamp","paid":true}`
	// slack allows for what is allocated per batch and per start.
	slack = 0.1
)

var must = testkit.Must

func wantAllocations(t *testing.T, what string, most float64, work func()) {
	t.Helper()
	if got := testing.AllocsPerRun(2, work) / records; got > most+slack {
		t.Errorf("%s allocates %.2f times per record, want at most %v", what, got, most)
	}
}

func TestSourceAllocationsPerRecord(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"rows.txt":  strings.Repeat(row+"\n", records),
		"rows.json": "[" + strings.Repeat(row+",", records-1) + row + "]",
		"rows.csv":  "id,name,paid\n" + strings.Repeat("7,lamp,true\n", records),
	} {
		must(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for _, c := range []struct {
		source engine.Type[engine.Source]
		keys   string
		most   float64
	}{
		{generate.Source, fmt.Sprint("count: ", records), 0},
		{file.Source, "paths: rows.txt", 1},
		{file.Source, "paths: rows.json", 1.5}, // It is 1, but the race detector drops a quarter of what encoding/json pools.
		{file.Source, "paths: rows.csv", 1},
	} {
		source, task := configtest.Node(t, c.source, c.keys), enginetest.Task(t)
		var out engine.Output
		wantAllocations(t, c.source.Name+" with "+c.keys, c.most, func() {
			reader, err := enginetest.OpenReader(t, source, task, nil)
			must(t, err)
			for out.Records = out.Records[:0]; err == nil; {
				err = reader.Poll(t.Context(), &out)
			}
			if must(t, reader.Close()); !errors.Is(err, io.EOF) || len(out.Records) != records {
				t.Fatalf("%s gives %d records and %v", c.keys, len(out.Records), err)
			}
		})
	}
}

func TestSinkAllocationsPerRecord(t *testing.T) {
	t.Chdir(t.TempDir())
	batch, key, v := make([]engine.Record, records), valuetest.JSON(`{"id":7007}`), valuetest.JSON(row)
	for i := range batch {
		batch[i] = engine.Record{Op: engine.OpInsert, Key: key, Value: v}
	}
	lease, err := stores.NewFolder(vfs.NewMemory(), "store", 1).Acquire(t.Context(), "main")
	must(t, err)
	for _, c := range []struct {
		sink engine.Type[engine.Sink]
		keys string
		most float64
	}{
		{stdout.Sink, "format: record", 0},
		{stdout.Sink, "format: value", 0},
		{file.Sink, "path: out.jsonl", 0},
		{hudi.Sink, "path: items", 2}, // It is 1, the key's text, but under the race detector appending a make allocates too.
	} {
		task := enginetest.Task(t)
		task.Stdout = io.Discard
		writer, err := configtest.Node(t, c.sink, c.keys).Open(t.Context(), task, engine.Restored{Blobs: lease.Blobs()})
		must(t, err)
		wantAllocations(t, c.sink.Name+" with "+c.keys, c.most, func() {
			var rejects engine.Rejects
			if must(t, writer.Write(t.Context(), batch, &rejects)); len(rejects.Rejected) > 0 {
				t.Fatal(rejects.Rejected[0].Reason)
			}
		})
		must(t, writer.Close())
	}
}
