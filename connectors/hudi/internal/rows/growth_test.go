package rows

import (
	"encoding/json"
	"strings"
	"testing"

	"streamctl/engine/value/valuetest"
)

// Each row is stored under the schema of its time, which is read back from its text, and then upgraded to the last.
func TestValuesThatShowNoTypeAreKept(t *testing.T) {
	for values, want := range map[string]string{
		`[] ["a"]`:                     "",
		`[] [1] [1.5]`:                 "",
		`[null] [[]] [[true]]`:         "",
		`null [] [{"a":1}]`:            "",
		`{} {}`:                        "",
		`{} {"a":1}`:                   `{"a":null} {"a":1}`,
		`{"a":null} {"a":[]}`:          "",
		`{} {"a":null} {"a":2}`:        `{"a":null} {"a":null} {"a":2}`,
		`{"a":[],"b":1} {"a":[2]}`:     `{"a":[],"b":1} {"a":[2],"b":null}`,
		`[1] [9007199254740992,0.5,1]`: "",
	} {
		var growth Growth
		var schemas []*Type
		var stored [][]byte
		last := Empty("t")
		for v := range strings.FieldsSeq(values) {
			row := valuetest.JSON(`{"v":` + v + `}`)
			grown, err := growth.Cover(last, row)
			must(t, err)
			text, err := grown.Avro()
			must(t, err)
			last, err = Parse(text)
			must(t, err)
			datum, err := new(Encoder).Encode(last, row)
			must(t, err)
			schemas, stored = append(schemas, last), append(stored, datum)
		}
		var got []string
		for i, datum := range stored {
			must(t, last.Extends(schemas[i]))
			upgraded, err := last.Upgrade(nil, schemas[i], datum)
			must(t, err)
			text, err := json.Marshal(decode(t, last, upgraded)["v"])
			must(t, err)
			got = append(got, string(text))
		}
		if want == "" {
			want = values
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s is stored as %s", values, got)
		}
	}
}
