package connectjson

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

func distinctNames(n int) value.Value {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"f%d":%[1]d}`, i)
	}
	return valuetest.JSON("[" + strings.Join(items, ",") + "]")
}

func TestObjectsWithDistinctNamesAreWrittenInStepWithTheirSize(t *testing.T) {
	const n = 100_000
	text, err := new(Writer).AppendEnvelope(nil, distinctNames(n), nil)
	if testkit.Must(t, err); len(text) > 400*n || !strings.HasSuffix(string(text), `{"f99999":99999}]}`) {
		t.Errorf("%d items took %d bytes, and end in %s", n, len(text), text[len(text)-40:])
	}
}

func TestFieldsThatAreLeftOutReadAsNulls(t *testing.T) {
	const n = 500
	text, err := new(Writer).AppendEnvelope(nil, distinctNames(n), nil)
	testkit.Must(t, err)
	var r Reader
	payload, s, err := r.Split(string(text))
	testkit.Must(t, err)
	back, err := r.Typed(payload, s)
	testkit.Must(t, err)
	if last := back.Get("499"); !payload.Get("499").Get("f0").Missing() || last.Get("f0") != value.Null() || last.Get("f499").Int() != 499 {
		t.Errorf("the last item is read as %s", valuetest.Text(last))
	}
}

func TestFieldsThatASchemaAddsHaveALimit(t *testing.T) {
	field := schema.Field{Name: strings.Repeat("n", 1<<20), Schema: &schema.Schema{Type: schema.String, Optional: true, Default: value.String("")}}
	s := &schema.Schema{Type: schema.Array, Items: &schema.Schema{Type: schema.Struct, Fields: []schema.Field{field}}}
	empties := valuetest.JSON("[" + strings.Repeat("{},", 200) + "{}]")
	_, err := new(Reader).Typed(empties, s)
	testkit.WantError(t, err, "limit of 128 MiB")
	_, err = new(Writer).AppendPayload(nil, empties, s)
	testkit.WantError(t, err, "limit of 128 MiB")
}
