package elasticsearch

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

func vectors[T any](t *testing.T, name string) (all []T) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil || len(data) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for line := range bytes.Lines(data) {
		var vector T
		if err := json.Unmarshal(line, &vector); err != nil {
			t.Fatal(err)
		}
		all = append(all, vector)
	}
	return all
}

func TestIDsNeverChange(t *testing.T) {
	for _, v := range vectors[struct {
		Key          json.RawMessage
		Raw          []byte
		Plain, Typed string
	}](t, "ids.jsonl") {
		key := value.Raw(string(v.Raw))
		if v.Key != nil {
			key = parse(t, string(v.Key))
		}
		for format, want := range map[idFormat]string{"plain": v.Plain, "typed": v.Typed} {
			if got, _, err := format.id(key); got != want || err != nil {
				t.Errorf("%s id of %s%s = %s, %v; want %s", format, v.Key, v.Raw, got, err, want)
			}
		}
	}
}

func TestGeneratedIDsNeverChange(t *testing.T) {
	for _, v := range vectors[struct {
		Origin engine.Origin
		Value  json.RawMessage
		ID     string
	}](t, "generated-ids.jsonl") {
		if got := generatedID(&engine.Record{Origin: v.Origin, Value: parse(t, string(v.Value))}); got != v.ID {
			t.Errorf("id of %s from %v = %s, want %s", v.Value, v.Origin, got, v.ID)
		}
	}
}

// Two keys share a typed id exactly if the engine takes them for the same key.
func FuzzTypedIDs(f *testing.F) {
	f.Add(`1.50`, `15e-1`, 1.5)
	f.Add(`{"a":1,"b":"2"}`, `{"k":[1,"2"]}`, 0.1)
	f.Add(`{"k":{"a":-0.002}}`, `"{\"a\":-0.002}"`, math.Inf(1))
	f.Add(`1e-9223372036854775808`, `0.1`, 0.1)
	f.Fuzz(func(t *testing.T, first, second string, double float64) {
		var parser jsonvalue.Parser
		a, errA := parser.Parse(first)
		b, errB := parser.Parse(second)
		if errA != nil || errB != nil {
			return
		}
		for _, other := range []value.Value{b, value.Double(double)} {
			idA, _, errA := idTyped.id(a)
			idB, _, errB := idTyped.id(other)
			if errA != nil || errB != nil || (strings.HasPrefix(idB, "double:") && idA != idB) {
				continue
			}
			if same := bytes.Equal(keys.Append(nil, a), keys.Append(nil, other)); same != (idA == idB) {
				t.Errorf("ids %s and %s, but same key: %t", idA, idB, same)
			}
		}
	})
}
