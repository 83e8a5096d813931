//go:build e2e

package hudiread

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

func TestRespell(t *testing.T) {
	got, err := respell([]byte(`{"b":[1.0E7,9223372036854775807,-0.0,1e-07,null,[]],"a":{"\u00e9<":true}}`))
	if want := `{"b":[10000000,9223372036854775807,-0,1e-7,null,[]],"a":{"é<":true}}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRustReadsTablesOfSpark(t *testing.T) {
	testSamples(t, func(ctx context.Context, queries ...Query) ([]Table, error) { return Rust(ctx, nil, queries...) })
}

func TestSparkReadsTablesOfSpark(t *testing.T) {
	if !SparkWanted() {
		t.Skip("set " + SparkVariable + "=1 to read with Spark")
	}
	testSamples(t, func(ctx context.Context, queries ...Query) ([]Table, error) {
		return Spark(ctx, SparkReleases[0], queries...)
	})
}

// sample unpacks a table that Hudi itself wrote, and returns its folder and its first instant.
func sample(t *testing.T, name string) (table, first string) {
	vectors := os.Getenv("STREAMCTL_VECTORS")
	if vectors == "" {
		t.Skip("STREAMCTL_VECTORS is not set")
	}
	archive, err := zip.OpenReader(filepath.Join(vectors, "hudi", name+".zip"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, archive), archive.Close()); err != nil {
		t.Fatal(err)
	}
	instants, err := filepath.Glob(filepath.Join(dir, "*", ".hoodie", "2*commit"))
	if err != nil || len(instants) == 0 {
		t.Fatalf("%s has no commits: %v", name, err)
	}
	first, _, _ = strings.Cut(filepath.Base(instants[0]), ".")
	return filepath.Dir(filepath.Dir(instants[0])), first
}

func testSamples(t *testing.T, read func(context.Context, ...Query) ([]Table, error)) {
	updated, beforeUpdate := sample(t, "mor_v6_trips_8i1u")
	deleted, _ := sample(t, "mor_v6_trips_8i3d")
	nested, _ := sample(t, "cow_v6_simplekeygen_nonhivestyle")
	tables, err := read(t.Context(), Query{Path: updated}, Query{Path: updated, AsOf: beforeUpdate}, Query{Path: updated, ReadOptimized: true},
		Query{Path: deleted}, Query{Path: nested}, Query{Path: t.TempDir()})
	if errors.Is(err, servers.ErrNotInstallable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []struct {
		rows           int
		column, value  string
		members, match string
	}{
		{8, "rider", `"rider-D"`, "fare", "25"},
		{8, "rider", `"rider-D"`, "fare", "33.9"},
		{8, "rider", `"rider-D"`, "fare", "33.9"},
		{5, "rider", `"rider-E"`, "rider", `"rider-E"`},
		{4, "id", "1", "isActive longField decimalField dateField timestampField binaryField structField",
			`false 1234567890 "12345.67890" "2023-04-01" "2023-04-01T17:01:00.000000Z" "YmluYXJ5IGRhdGE=" ` +
				`{"field1":"Alice","field2":30,"child_struct":{"child_field1":123.456,"child_field2":true}}`},
	} {
		rows := tables[i].Rows
		at := slices.IndexFunc(rows, func(r Row) bool { return string(r[want.column]) == want.value })
		if tables[i].Err != nil || len(rows) != want.rows || at < 0 || tables[i].Columns[0].Name != "_hoodie_commit_time" {
			t.Fatalf("query %d: %d rows with the columns %v: %v", i, len(rows), tables[i].Columns, tables[i].Err)
		}
		var values []json.RawMessage
		for name := range strings.FieldsSeq(want.members) {
			values = append(values, rows[at][name])
		}
		if got := fmt.Sprintf("%s", values); got != "["+want.match+"]" {
			t.Errorf("query %d: got %s, want [%s]", i, got, want.match)
		}
	}
	if tables[5].Err == nil {
		t.Error("an empty folder passes for a table")
	}
}
