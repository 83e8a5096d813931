package debezium

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// sampleLines reads messages that other projects recorded, and that are therefore kept outside this one.
func sampleLines(t *testing.T, name string) []string {
	t.Helper()
	dir := os.Getenv("STREAMCTL_VECTORS")
	if dir == "" {
		t.Skip("set STREAMCTL_VECTORS to the folder that holds debezium/ with the third-party samples")
	}
	text, err := os.ReadFile(filepath.Join(dir, "debezium", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func TestProductSamples(t *testing.T) {
	for _, name := range []string{"mysql-products-bare", "mysql-products-schema", "postgres-products-bare", "postgres-products-schema", "postgres-products-no-before"} {
		t.Run(name, func(t *testing.T) {
			var messages []engine.Record
			for _, line := range sampleLines(t, name+".jsonl") {
				messages = append(messages, message("", line))
			}
			out := read(t, messages...)
			rows := map[int64]bool{}
			for _, r := range out.Records {
				if r.Table.Name != "products" || r.Time.Year() != 2020 {
					t.Errorf("got a record of %v at %v", r.Table, r.Time)
				}
				if r.Op == engine.OpDelete {
					delete(rows, r.Before.Get("id").Int())
				} else {
					rows[r.Value.Get("id").Int()] = true
				}
			}
			want, wantRejects := []int64{101, 102, 103, 104, 105, 106, 107, 108, 109, 110}, 0
			if strings.HasSuffix(name, "no-before") {
				want, wantRejects = append(want, 111), 1
			}
			if got := slices.Sorted(maps.Keys(rows)); !slices.Equal(got, want) || len(out.Rejected) != wantRejects || len(out.Records) != 16-wantRejects {
				t.Errorf("%d records left the rows %v, and the rejects are %v", len(out.Records), got, out.Rejected)
			}
		})
	}
}

func TestAllTypesSample(t *testing.T) {
	r := only(t, read(t, message("", sampleLines(t, "mysql-all-types-schema.jsonl")[0])))
	for column, want := range map[string]string{
		"_fixed":     "123456789876543212345678987654321.110",
		"_date":      `"2023-03-23"`,
		"_datetime6": `"2023-03-23T14:30:05.123456"`,
		"_time":      `"10:13:23"`,
	} {
		if got := valuetest.Text(r.Value.Get(column)); got != want {
			t.Errorf("%s is %s, want %s", column, got, want)
		}
	}
	if again := only(t, read(t, only(t, write(t, defaults(), true, r)))); again.Value != r.Value {
		t.Errorf("the row came back as %s", valuetest.Text(again.Value))
	}
}

func TestMongoDBSamples(t *testing.T) {
	var messages []engine.Record
	for pair := range slices.Chunk(sampleLines(t, "mongodb-key-value-pairs.jsonl"), 2) {
		messages = append(messages, message(pair[0], pair[1]))
	}
	out := read(t, messages...)
	var ops []string
	for i, r := range out.Records {
		ops = append(ops, r.Op.String())
		wantID := value.KindObjectID
		if i == 4 {
			wantID = value.KindString
		}
		if r.Key.Get("_id").Kind() != wantID || (r.Op != engine.OpDelete && r.Value.Get("updated_at").Kind() != value.KindDateTime) {
			t.Errorf("got %s", valuetest.Line(&r))
		}
	}
	if got := strings.Join(ops, " "); got != "insert update update delete delete delete" {
		t.Errorf("got %s and the rejects %v", got, out.Rejected)
	}
}
