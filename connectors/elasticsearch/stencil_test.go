package elasticsearch

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
)

func randomObject(random *rand.Rand, depth int) string {
	names := []string{"_id", "a", "b", "a.b", "own", "closed", "point", "a_long_name_1", "a_long_name_2"}
	var members []string
	for range random.IntN(4) {
		members = append(members, fmt.Sprintf("%q:%s", names[random.IntN(len(names))], randomValue(random, depth)))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func randomValue(random *rand.Rand, depth int) string {
	scalars := []string{
		`1`, `1.5`, `5000000000`, `9007199254740993`, `"text"`, `null`, `true`, `{"$numberDecimal":"9.50"}`, `{"$date":{"$numberLong":"0"}}`,
		`{"$date":{"$numberLong":"253402300800000"}}`, `{"$binary":{"base64":"AAE=","subType":"00"}}`, `{"$oid":"65f1c0ffee0123456789abcd"}`,
	}
	switch n := random.IntN(6); {
	case depth == 0 || n > 1:
		return scalars[random.IntN(len(scalars))]
	case n == 0:
		return randomObject(random, depth-1)
	default:
		return "[" + randomValue(random, depth-1) + "," + randomValue(random, depth-1) + "]"
	}
}

func TestTheStencilPassesOnlyWhatFits(t *testing.T) {
	m := mappingOf(t, `{"properties":{"a":{"properties":{"b":{"type":"long"}}},"own":{"type":"double","meta":{"mapped_by":"streamctl"}},
		"closed":{"dynamic":false},"point":{"type":"geo_point"},"a_long_name_1":{"type":"long"}}}`)
	random := rand.New(rand.NewPCG(1, 2))
	fitting, passed := 0, 0
	for range 5000 {
		text := randomObject(random, 2)
		document, fits := parse(t, text), true
		walk(&m.field, nil, document, func(f *field, _ []string, v value.Value) { fits = fits && f != nil && !f.blurs(v) })
		passes := m.stencil.fits(&m.stencil.root, document)
		if passes && !fits {
			t.Fatalf("%s passes", text)
		}
		if fits {
			fitting++
		}
		if passes {
			passed++
		}
	}
	if passed < fitting*9/10 {
		t.Errorf("%d of %d documents that fit pass", passed, fitting)
	}
}

func TestAFullStencilLeavesNewFieldsToTheWalk(t *testing.T) {
	m, f := mappingOf(t, `{}`), newFitter()
	for n := range 5000 {
		if unmapped, _ := f.fit(m, parse(t, fmt.Sprintf(`{"name%d":"text"}`, n))); unmapped {
			t.Fatal("text is left to the server")
		}
	}
	if unmapped, _ := f.fit(m, parse(t, `{"n":1}`)); !unmapped || len(m.stencil.root.members) > 2500 {
		t.Errorf("unmapped %t, %d slots", unmapped, len(m.stencil.root.members))
	}
}

func BenchmarkFit(b *testing.B) {
	const item = `{"sku":"A-1","title":"A teapot of white china","price":9.5}`
	document := parse(b, `{"_id":{"$oid":"65f1c0ffee0123456789abcd"},"id":7,"stamp":"~7~1~","status":"placed","quantity":2,"customer":"Ada Lovelace",
		"total":19.99,"paid":true,"note":"leave the parcel with a neighbour","address":{"street":"1 High Street","city":"Bath","postcode":"BA1"},
		"items":[`+item+`,`+item+`,`+item+`]}`)
	m, f := mappingOf(b, `{}`), newFitter()
	m.extend([]engine.Record{{Value: document}})
	b.Run("stencil", func(b *testing.B) {
		for b.Loop() {
			if unmapped, rejection := f.fit(m, document); unmapped || rejection != nil {
				b.Fatal(unmapped, rejection)
			}
		}
	})
	b.Run("walk", func(b *testing.B) {
		for b.Loop() {
			walk(&m.field, f.path, document, f.visit)
		}
	})
}
