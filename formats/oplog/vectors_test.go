package oplog_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/value"
	"streamctl/engine/value/extjson"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/oplog"
)

// The vectors were recorded from MongoDB 8.0.23, and those named v1- or v4.2- from 4.2.15.
func vectors(t testing.TB, name string) []value.Value {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var all []value.Value
	for line := range strings.Lines(string(data)) {
		all = append(all, valuetest.Extended(line))
	}
	return all
}

func everything(engine.Table) bool { return true }

func decode(d *oplog.Decoder, doc value.Value) ([]oplog.Change, error) {
	entry, err := oplog.ParseEntry(doc)
	if err != nil {
		return nil, err
	}
	return d.Decode(nil, &entry)
}

func TestUpdatesByteForByte(t *testing.T) {
	for _, vector := range vectors(t, "oplog-updates.jsonl") {
		t.Run(vector.Get("name").Text(), func(t *testing.T) {
			changes, err := decode(oplog.NewDecoder(everything, 0), vector.Get("entry"))
			if err != nil || len(changes) != 1 {
				t.Fatalf("got %d changes, %v", len(changes), err)
			}
			r, err := changes[0].Record()
			got := r.Value
			if r.Op == engine.OpPatch && err == nil {
				var steps []patch.Step
				if steps, err = patch.AppendSteps(nil, r.Value); err == nil {
					got, err = patch.Apply(vector.Get("before"), patch.Compact(steps))
				}
			}
			if want := vector.Get("after"); err != nil || got != want || r.Key != oplog.Key(want.Get("_id")) {
				t.Errorf("got %s under %s, %v; want %s", valuetest.Text(got), valuetest.Text(r.Key), err, valuetest.Text(want))
			}
		})
	}
}

// The expected file lists, per vector, each change: its shard, effective time, liveness, table and record.
func TestShapes(t *testing.T) {
	var got strings.Builder
	for _, vector := range vectors(t, "oplog-shapes.jsonl") {
		fmt.Fprintf(&got, "# %s\n", vector.Get("name").Text())
		decoders := map[string]*oplog.Decoder{}
		for index, doc := range vector.Get("entries").Fields() {
			shard := vector.Get("shards").Get(index).Text()
			if decoders[shard] == nil {
				decoders[shard] = oplog.NewDecoder(everything, 0)
			}
			changes, err := decode(decoders[shard], doc)
			if err != nil {
				fmt.Fprintf(&got, "%s error: %v\n", shard, err)
			}
			for _, c := range changes {
				r, err := c.Record()
				if err != nil {
					t.Fatal(err)
				}
				if c.Kind != oplog.Command {
					fmt.Fprintf(&got, "%s %d,%d live=%d %s %s\n", shard, c.Time>>32%1000, uint32(c.Time), r.Version&1, c.Table, valuetest.Line(&r))
				}
			}
		}
		for shard, decoder := range decoders {
			if held := decoder.Held(); len(held) > 0 {
				t.Errorf("%s leaves %d entries open on shard %s", vector.Get("name").Text(), len(held), shard)
			}
		}
	}
	if want, err := os.ReadFile("testdata/oplog-shapes.want"); err != nil || got.String() != string(want) {
		t.Errorf("the changes differ from testdata/oplog-shapes.want (%v):\n%s", err, got.String())
	}
}

func TestExtendedJSONKeepsEveryVector(t *testing.T) {
	for _, vector := range append(vectors(t, "oplog-updates.jsonl"), vectors(t, "oplog-shapes.jsonl")...) {
		if text, err := extjson.Format(vector); err != nil || valuetest.Extended(text) != vector {
			t.Errorf("%s came back as %s, %v", vector.Get("name").Text(), text, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, vector := range vectors(f, "oplog-shapes.jsonl") {
		f.Add([]byte(vector.Get("entries").Payload()))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries := value.FromPayload(value.KindArray, string(data))
		if entries.Validate() != nil {
			return
		}
		decoder := oplog.NewDecoder(everything, 0)
		for _, doc := range entries.Fields() {
			changes, err := decode(decoder, doc)
			if err != nil && len(changes) > 0 {
				t.Fatalf("there are changes beside the error %v", err)
			}
			for _, c := range changes {
				if r, err := c.Record(); err == nil && r.Key.Missing() != r.Op.IsFence() {
					t.Fatalf("got %s", valuetest.Line(&r))
				}
			}
		}
	})
}
