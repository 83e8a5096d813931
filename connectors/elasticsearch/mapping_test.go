package elasticsearch

import (
	"encoding/json"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/internal/testkit"
)

func mappingOf(t testing.TB, text string) *mapping {
	t.Helper()
	m, err := parseMapping(json.RawMessage(text))
	testkit.Must(t, err)
	return m
}

func TestNewFieldsGetTypesThatHoldTheirValues(t *testing.T) {
	const decimal = `{"$numberDecimal":"9.50"}`
	short := strings.NewReplacer(`{"type":"double","meta":{"mapped_by":"streamctl"}}`, "double", `{"type":"long","coerce":false}`, "long", `"properties":`, "", `"`, "")
	for name, c := range map[string]struct{ mapping, document, next, want string }{
		"numbers":          {`{}`, `{"_id":1,"a":10,"b":0.1,"c":` + decimal + `,"d":"text","e":[null,1]}`, `{}`, `{{a:double,b:double,c:double,e:double}}`},
		"large integers":   {`{}`, `{"a":9007199254740993,"b":1}`, `{"b":-9007199254740993}`, `{{a:long,b:long}}`},
		"declared integer": {`{}`, `{"counts":[1]}`, `{}`, `{{counts:long}}`},
		"far date":         {`{}`, `{"a":{"$date":{"$numberLong":"253402300800000"}},"b":{"$date":{"$numberLong":"0"}}}`, `{}`, `{{a:{type:date}}}`},
		"dots":             {`{}`, `{"a.b":1,"a":{"c":1}}`, `{}`, `{{a:{{b:double,c:double}}}}`},
		"nested":           {`{"properties":{"a":{"type":"nested"}}}`, `{"a":[{"b":1}]}`, `{}`, `{{a:{type:nested,{b:double}}}}`},
		"vector":           {`{}`, `{"a":[` + strings.Repeat("0.5,", 127) + `0.5]}`, `{}`, `{}`},
		"declared fields":  {`{"properties":{"a":{"type":"keyword"},"b":{"type":"geo_point"}}}`, `{"a":1,"b":{"lat":1.5}}`, `{}`, `{}`},
		"closed objects": {`{"dynamic":"strict","properties":{"a":{"type":"object"},"b":{"dynamic":"true"},"c":{"dynamic":true,"enabled":false}}}`,
			`{"n":1,"a":{"n":1},"b":{"n":1},"c":{"n":1}}`, `{}`, `{{b:{{n:double}}}}`},
		"a rule for strings":  {`{"dynamic_templates":[{"r":{"match_mapping_type":"string"}}]}`, `{"a":` + decimal + `}`, `{}`, `{{a:double}}`},
		"a rule for integers": {`{"dynamic_templates":[{"r":{"match_mapping_type":["long"]}}]}`, `{"a":1}`, `{}`, `{}`},
		"rules by name": {`{"dynamic_templates":[{"r":{"match":"*_at"}},{"s":{"path_match":"a.*"}}]}`,
			`{"a":{"b":1},"seen_at":{"lat":1},"n":1}`, `{}`, `{{n:double}}`},
	} {
		t.Run(name, func(t *testing.T) {
			row := &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "counts", Schema: &schema.Schema{Type: schema.Array, Items: schema.Of(schema.LogicalInt32)}}}}
			m, document := mappingOf(t, c.mapping), parse(t, c.document)
			added, err := json.Marshal(m.extend([]engine.Record{{Value: document, Schema: row}, {Value: parse(t, c.next)}}))
			if got := short.Replace(string(added)); err != nil || got != c.want {
				t.Errorf("added %s, %v, want %s", got, err, c.want)
			}
			if unmapped, rejection := newFitter().fit(m, document); unmapped || rejection != nil {
				t.Errorf("afterwards: unmapped %t, rejection %v", unmapped, rejection)
			}
		})
	}
}

func TestOnlyTheSinksOwnDoublesRefuseALargeInteger(t *testing.T) {
	m := mappingOf(t, `{"properties":{"theirs":{"type":"double"},"ours":{"type":"double","meta":{"mapped_by":"streamctl"}}}}`)
	_, rejection := newFitter().fit(m, parse(t, `{"theirs":9007199254740993,"ours":9007199254740991}`))
	testkit.Must(t, rejection)
	_, rejection = newFitter().fit(m, parse(t, `{"ours":[9007199254740993]}`))
	wantError(t, rejection, `field "ours"`, "as long")
}

func TestFittingTakesNoAllocation(t *testing.T) {
	m, f, document := mappingOf(t, `{}`), newFitter(), parse(t, `{"total":19.99,"name":"a","lines":[{"count":2}]}`)
	m.extend([]engine.Record{{Value: document}})
	got := testing.AllocsPerRun(10, func() {
		if unmapped, rejection := f.fit(m, document); unmapped || rejection != nil {
			t.Fatal(unmapped, rejection)
		}
	})
	if got > 0 {
		t.Errorf("%v allocations", got)
	}
}

func TestMisreadings(t *testing.T) {
	m := mappingOf(t, `{"properties":{"guessed":{"type":"text","fields":{"keyword":{"type":"keyword"}}},"declared":{"type":"keyword"},
		"whole":{"type":"long"},"cut":{"type":"long","coerce":true}}}`)
	testkit.Must(t, m.misreadingOf(parse(t, `{"guessed":"a","declared":{"$numberDecimal":"9.50"},"whole":[1,2.0,{"$numberDecimal":"3.00"}],"cut":1.5,"new":1}`)))
	wantError(t, m.misreadingOf(parse(t, `{"guessed":{"$numberDecimal":"9.50"}}`)), "mapped as text")
	wantError(t, m.misreadingOf(parse(t, `{"whole":10.5}`)), "without the fraction")
}
