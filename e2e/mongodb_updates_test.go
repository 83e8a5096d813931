//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomUpdate returns an update or an update pipeline. The server refuses some of them.
func randomUpdate(random *rand.Rand) any {
	path := func() string {
		parts := []string{pick(random, "a", "b", "list", "u", "s0", "x/y", "~0")}
		for random.IntN(2) == 0 {
			parts = append(parts, pick(random, "a", "b", "0", "2", "d", "l"))
		}
		return strings.Join(parts, ".")
	}
	val := pick(random, `1`, `2.0`, `"text"`, `null`, `{}`, `{"a": 1, "b": {"d": 2}}`, `[]`, `[1, {"a": 1}, [2, 3], "a long enough item to make a diff pay"]`,
		`{"$numberLong": "9007199254740993"}`, `{"$numberDecimal": "1.10"}`, `{"$date": "2026-01-02T03:04:05.678Z"}`)
	switch random.IntN(12) {
	case 0:
		return ejson(`{"$unset": {%q: 1}}`, path())
	case 1:
		return ejson(`{"$push": {%q: %s}}`, path(), val)
	case 2:
		return ejson(`{"$pop": {%q: %d}}`, path(), pick(random, 1, -1))
	case 3:
		return ejson(`{"$rename": {%q: %q}}`, path(), path())
	case 4:
		return ejson(`{"$inc": {%q: 3}, "$set": {%q: %s}}`, path(), path(), val)
	case 5:
		return mongo.Pipeline{ejson(`{"$set": {"list": {"$slice": ["$list", %d]}}}`, 1+random.IntN(3))}
	case 6: // moves a field to the end
		return mongo.Pipeline{ejson(`{"$set": {"t": "$a"}}`), ejson(`{"$unset": "a"}`), ejson(`{"$set": {"a": "$t"}}`), ejson(`{"$unset": "t"}`)}
	case 7:
		return mongo.Pipeline{ejson(`{"$replaceWith": {"$setField": {"field": "dotted.name", "input": "$$ROOT", "value": {"$literal": %s}}}}`, val)}
	default:
		return ejson(`{"$set": {%q: %s}}`, path(), val)
	}
}

// randomUpdates applies the patches of random updates to kept rows, and compares each version with the server's.
func randomUpdates(t *testing.T, d deployment, mode string) {
	const documents, updates = 10, 600
	ns := "random." + mode
	j := newJob(t, `
parallelism: 1
sources:
  shop: {type: mongodb, uri: %q, include: %s, mode: %s, emit: patches}
operators:
  whole: {type: cdc_merge, inputs: [shop], materialize: true, max_records: 1}
  text: {type: convert, inputs: [whole], to: extended_json}
sinks:
  console: {type: print, inputs: [text]}
`, d.URI, ns, mode)
	d.fill(ns, 0, documents, 300) // The padding makes the server log diffs, not replacements.
	j.once()

	random, items := rand.New(rand.NewPCG(1, 2)), d.collection(ns)
	var want []string
	for len(want) < updates {
		filter := ejson(`{"_id": %d}`, random.IntN(documents))
		result, err := items.UpdateOne(t.Context(), filter, randomUpdate(random))
		if err != nil || result.ModifiedCount == 0 {
			must(t, t.Context().Err())
			continue
		}
		raw, err := items.FindOne(t.Context(), filter).Raw()
		must(t, err)
		text, err := bson.MarshalExtJSON(raw, true, false)
		must(t, err)
		want = append(want, string(text))
	}

	records := j.once()
	if len(records) != len(want) {
		t.Fatalf("got %d versions, want %d", len(records), len(want))
	}
	for i, r := range records {
		var got string
		must(t, json.Unmarshal(r.Value, &got))
		// A change stream does not tell the order of fields.
		if got != want[i] && (mode == "oplog" || sameJSON([]byte(got), []byte(want[i])) != nil) {
			t.Fatalf("version %d is\n%s, want\n%s", i, got, want[i])
		}
	}
}

func sameJSON(got, want []byte) error {
	var a, b any
	if json.Unmarshal(got, &a) != nil || json.Unmarshal(want, &b) != nil || !reflect.DeepEqual(a, b) {
		return fmt.Errorf("it is %s, want %s", got, want)
	}
	return nil
}
