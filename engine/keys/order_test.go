package keys_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/engine/keys"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

// ranked is a value with what it should sort by: its class, then its number or text.
type ranked struct {
	value  value.Value
	class  int
	number *big.Rat
	text   string
}

func (a ranked) compare(b ranked) int {
	if a.class == b.class && a.number != nil {
		return a.number.Cmp(b.number)
	}
	return cmp.Or(cmp.Compare(a.class, b.class), strings.Compare(a.text, b.text))
}

var someRanked = rapid.Custom(func(t *rapid.T) ranked {
	const null, nan, lowest, number, highest, text, instant = 0, 1, 2, 3, 4, 5, 6
	n := rapid.OneOf(rapid.Int64Range(-12, 12), rapid.Int64()).Draw(t, "n")
	small := n % 100_000
	double := func(f float64) ranked { return ranked{value.Double(f), number, new(big.Rat).SetFloat64(f), ""} }
	switch rapid.IntRange(0, 11).Draw(t, "kind") {
	case 0:
		return rapid.SampledFrom([]ranked{
			{value: value.Null(), class: null}, {class: null}, {value: value.Double(math.NaN()), class: nan},
			{value: value.Double(math.Inf(-1)), class: lowest}, {value: value.Double(math.Inf(1)), class: highest}, double(math.Copysign(0, -1)),
		}).Draw(t, "special")
	case 1:
		return ranked{value.Int32(int32(n)), number, big.NewRat(int64(int32(n)), 1), ""}
	case 2:
		return ranked{value.Int64(n), number, big.NewRat(n, 1), ""}
	case 3:
		return double(float64(n) / 4)
	case 4:
		return double(rapid.Float64().Draw(t, "double"))
	case 5, 6:
		digits := fmt.Sprintf("%de%d", n, rapid.OneOf(rapid.IntRange(-2, 2), rapid.IntRange(-140, 140)).Draw(t, "exponent"))
		exact, _ := new(big.Rat).SetString(digits)
		if n%2 == 0 {
			return ranked{valuetest.Extended(`{"$numberDecimal":"` + digits + `"}`), number, exact, ""}
		}
		return ranked{value.Number(digits), number, exact, ""}
	case 7, 8:
		s := rapid.StringOfN(rapid.SampledFrom([]rune("\x00\x01aé")), 0, 3, -1).Draw(t, "text")
		return ranked{value: value.String(s), class: text, text: s}
	case 9:
		return ranked{value.DateTime(small * 500), instant, big.NewRat(small, 2), ""}
	case 10:
		return ranked{value.Date(int32(small)), instant, big.NewRat(small*86400, 1), ""}
	default:
		return ranked{value.Instant(time.Unix(0, small*250_000_000)), instant, big.NewRat(small, 4), ""}
	}
})

func form(t rapid.TB, descending []bool, values ...value.Value) (form []byte) {
	for i, v := range values {
		appendForm := keys.AppendAscending
		if descending[i] {
			appendForm = keys.AppendDescending
		}
		var err error
		if form, err = appendForm(form, v); err != nil {
			t.Fatal(err)
		}
	}
	return form
}

func TestOrderedFormsSortAsTheirValues(t *testing.T) {
	testkit.Check(t, func(t *rapid.T) {
		descending := rapid.SliceOfN(rapid.Bool(), 2, 2).Draw(t, "descending")
		rows := rapid.SliceOfN(rapid.SliceOfN(someRanked, 2, 2), 40, 40).Draw(t, "rows")
		forms := make([][]byte, len(rows))
		for i, row := range rows {
			forms[i] = form(t, descending, row[0].value, row[1].value)
			for j, other := range rows[:i] {
				var orders [2]int
				for column := range orders {
					if orders[column] = row[column].compare(other[column]); descending[column] {
						orders[column] *= -1
					}
				}
				if got, want := bytes.Compare(forms[i], forms[j]), cmp.Or(orders[:]...); got != want {
					t.Fatalf("%v and %v compare as %d, want %d", row, other, got, want)
				}
			}
		}
	})
}

// Sub-keys are stored, so these forms must never change.
func TestOrderedFormsAreFixed(t *testing.T) {
	var last []byte
	for _, c := range [][2]string{
		{`{"$minKey":1}`, "01"}, {`null`, "02"}, {`-12.5`, "057ddc9f"}, {`0`, "06"}, {`1200`, "07842300"},
		{`{"$numberDecimal":"1e200"}`, "07ff80000000000000c920"}, {`"a"`, "09610000"}, {`{"a":0}`, "0a096100000600"},
		{`[]`, "0b00"}, {`[0]`, "0b0600"}, {`[0,null]`, "0b060200"}, {`{"$binary":{"base64":"AA==","subType":"00"}}`, "0c00ff000000"},
		{`{"$oid":"000000000000000000000001"}`, "0d000000000000000000000001"}, {`false`, "0e00"}, {`true`, "0e01"},
		{`{"$date":"1970-01-01T00:00:01Z"}`, "0f800000000000000100000000"}, {`{"$timestamp":{"t":1,"i":2}}`, "110000000100000002"},
		{`{"$maxKey":1}`, "13"},
	} {
		got := form(t, []bool{false}, valuetest.Extended(`{"v":`+c[0]+`}`).Get("v"))
		if hex.EncodeToString(got) != c[1] || bytes.Compare(last, got) >= 0 {
			t.Errorf("%s is %x, want %s, above %x", c[0], got, c[1], last)
		}
		last = got
	}
	if _, err := keys.AppendAscending(nil, value.Number("1e99999999999")); err == nil {
		t.Error("a number beyond all limits has a place")
	}
}

func TestParsedKeysEqualTheGivenOnes(t *testing.T) {
	check := func(t rapid.TB, key value.Value) {
		canonical := keys.Append(nil, key)
		parsed, err := keys.Parse(string(canonical))
		if err != nil || !bytes.Equal(keys.Append(nil, parsed), canonical) {
			t.Fatalf("%q came back as %q, with %v", key, parsed, err)
		}
	}
	for _, text := range []string{`{}`, `{"a":1}`, `{"a":{"b":[1,{"c":2.5}],"":null}}`, `{"a":"x","b":[]}`, `[1,2]`} {
		check(t, valuetest.JSON(text))
	}
	check(t, value.Raw("raw"))
	testkit.Check(t, func(t *rapid.T) { check(t, someRanked.Draw(t, "key").value) })
}

func FuzzParse(f *testing.F) {
	f.Add(string(keys.Append(nil, valuetest.JSON(`{"a":{"b":[1,"x",2.5]},"c":true}`))))
	f.Fuzz(func(t *testing.T, canonical string) {
		if key, err := keys.Parse(canonical); err != nil && !key.Missing() {
			t.Errorf("got %q with %v", key, err)
		}
	})
}
