package shuffle

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// interleave merges sequences at random, keeping the order of each.
func interleave[T any](t *rapid.T, sequences [][]T) (merged []T) {
	for {
		if sequences = slices.DeleteFunc(sequences, func(s []T) bool { return len(s) == 0 }); len(sequences) == 0 {
			return merged
		}
		i := rapid.IntRange(0, len(sequences)-1).Draw(t, "next")
		merged, sequences[i] = append(merged, sequences[i][0]), sequences[i][1:]
	}
}

var large = value.Raw(strings.Repeat("x", pieceBytes+1000))

// drawPartition returns the messages that several senders write for some lanes. A record's
// position is its place in its lane, its index its sender, and its version the number of fences before it.
func drawPartition(t *rapid.T) (log [][]byte, records int) {
	senders, lanes := rapid.IntRange(2, 3).Draw(t, "senders"), rapid.IntRange(1, 3).Draw(t, "lanes")
	through := make([][][]engine.Record, senders)
	for i := range through {
		through[i] = make([][]engine.Record, lanes)
	}
	for lane := range lanes {
		var fences uint64
		for position, via := range rapid.SliceOfN(rapid.IntRange(-1, senders-1), 5, 25).Draw(t, "routes") {
			r := engine.Record{Version: fences, Origin: engine.Origin{Source: fmt.Sprint(lane), Position: uint64(position)}}
			if records++; via >= 0 {
				if r.Origin.Index = uint32(via); rapid.IntRange(0, 30).Draw(t, "size") == 17 {
					r.Value = large
				}
				through[via][lane] = append(through[via][lane], r)
				continue
			}
			r.Op, fences = engine.OpTruncate, fences+1
			for i := range through {
				through[i][lane] = append(through[i][lane], r)
			}
		}
	}
	messages := make([][][]byte, senders)
	for slot := range senders {
		w := newRouter(sender{1, slot}, senders, 1, func(_ context.Context, _ int, value []byte) error {
			messages[slot] = append(messages[slot], slices.Clone(value))
			return nil
		})
		for _, r := range interleave(t, through[slot]) {
			must(t, w.add(t.Context(), 0, &r, r.Op.IsFence()))
			if rapid.IntRange(0, 3).Draw(t, "flush") == 0 {
				must(t, w.flush(t.Context()))
				messages[slot] = append(messages[slot], nil) // The marker of a commit.
			}
		}
		must(t, w.flush(t.Context()))
	}
	return interleave(t, messages), records
}

func TestFencesPassOnceAndInOrder(t *testing.T) {
	testkit.Check(t, func(t *rapid.T) {
		log, want := drawPartition(t)
		var out engine.Output
		var saved []byte
		var savedRecords int
		var trimmed int64
		a, err := newAligner(nil, nil)
		must(t, err)
		for cursor, crashes := a.resume(), 0; cursor < int64(len(log)); {
			if cursor < trimmed {
				t.Fatalf("offset %d is needed, but was trimmed", cursor)
			}
			must(t, a.take(cursor, log[cursor], &out))
			if cursor++; a.behind {
				cursor = a.resume()
			}
			switch event := rapid.IntRange(0, 9).Draw(t, "event"); {
			case event < 3:
				saved, err = a.position()
				savedRecords, trimmed = len(out.Records), a.oldest(true)
			case event == 3 && crashes < 10:
				a, err = newAligner(saved, nil)
				cursor, crashes, out.Records = a.resume(), crashes+1, out.Records[:savedRecords]
			}
			must(t, err)
		}
		if len(out.Records) != want || len(a.delays)+len(a.openings) > 0 {
			t.Fatalf("got %d records, want %d; %d channels are delayed", len(out.Records), want, len(a.delays))
		}
		fences, next := map[string]uint64{}, map[string]uint64{}
		for _, r := range out.Records {
			channel := fmt.Sprint(r.Origin.Source, r.Op, r.Origin.Index)
			if r.Version != fences[r.Origin.Source] || r.Origin.Position < next[channel] || !r.Value.Missing() && r.Value != large {
				t.Fatalf("the %s from %s is out of order or changed", r.Op, r.Origin)
			}
			if next[channel] = r.Origin.Position + 1; r.Op.IsFence() {
				fences[r.Origin.Source]++
			}
		}
	})
}

func TestEqualSchemasShareAnAddress(t *testing.T) {
	a, err := newAligner(nil, nil)
	must(t, err)
	var out engine.Output
	w := newRouter(sender{}, 1, 1, func(_ context.Context, _ int, value []byte) error { return a.take(a.next, slices.Clone(value), &out) })
	for _, name := range []string{"a", "b", "a"} {
		must(t, w.Write(t.Context(), []engine.Record{{Schema: &schema.Schema{Type: schema.Struct, Name: name}}}, nil))
		must(t, w.flush(t.Context()))
	}
	if r := out.Records; r[0].Schema != r[2].Schema || r[0].Schema.Name != "a" || r[1].Schema.Name != "b" {
		t.Errorf("got %+v", r)
	}
}

// The samples must never be rewritten. The position waits for slot 1's copy of a
// truncate, and the message holds an insert, that copy, and a delete.
func TestFormat1(t *testing.T) {
	position, err := os.ReadFile("testdata/position-v1.json")
	must(t, err)
	message, err := os.ReadFile("testdata/message-v1.bin")
	must(t, err)
	a, err := newAligner(position, nil)
	must(t, err)
	var out engine.Output
	must(t, a.take(a.resume(), message, &out))
	var ops []engine.Op
	for _, r := range out.Records {
		ops = append(ops, r.Op)
	}
	if want := []engine.Op{engine.OpInsert, engine.OpTruncate, engine.OpDelete}; !reflect.DeepEqual(ops, want) || a.resume() != 7 {
		t.Errorf("got %v and a resume at %d, want %v and 7", ops, a.resume(), want)
	}
}

func FuzzMessage(f *testing.F) {
	message, err := os.ReadFile("testdata/message-v1.bin")
	must(f, err)
	f.Add(message)
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := newAligner(nil, nil)
		must(t, err)
		if a.take(0, data, new(engine.Output)) == nil && a.next != 1 {
			t.Error("a message was taken without moving past it")
		}
	})
}

func TestRecordsOfOnePositionShareABatch(t *testing.T) {
	messages := 0
	w := newRouter(sender{1, 0}, 1, 1, func(context.Context, int, []byte) error { messages++; return nil })
	full := engine.Record{Value: value.Raw(strings.Repeat("x", batchBytes))}
	next := full
	next.Origin.Position++
	if must(t, w.Write(t.Context(), []engine.Record{full, full, full, next}, nil)); messages != 2 {
		t.Errorf("two positions travel in %d messages", messages)
	}
}
