package keys_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"streamctl/engine/keys"
	"streamctl/engine/value"
	"streamctl/engine/value/valuetest"
)

// Stored state depends on these, so the file must never be rewritten.
func TestVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/vectors.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		key, want, _ := strings.Cut(strings.TrimSpace(line), "\t")
		canonical := keys.Append(nil, valuetest.Extended(key))
		if got := fmt.Sprintf("%s\t%d", hex.EncodeToString(canonical), keys.Group(canonical)); got != want {
			t.Errorf("%s\t%s\nwant %s", key, got, want)
		}
	}
}

func TestEquality(t *testing.T) {
	plain, extended := valuetest.JSON, valuetest.Extended
	classes := [][]value.Value{
		{plain(`{"id":100}`), plain(`{"other":1e2}`), plain(`100.00`), extended(`{"_id":100}`), extended(`100.0`), extended(`{"$numberDecimal":"1.000E+2"}`)},
		{plain(`0`), plain(`-0`), extended(`-0.0`), plain(`0e99`)},
		{plain(`0.5`), extended(`0.5`), plain(`5e-1`)},
		{plain(`0.1`), extended(`{"$numberDecimal":"0.10"}`)},
		{extended(`0.1`)},
		{plain(`9007199254740993`)},
		{plain(`9007199254740992`), extended(`9007199254740992.0`)},
		{plain(`9223372036854775808`), extended(`9223372036854775808.0`)},
		{plain(`-9223372036854775808`), extended(`-9223372036854775808.0`)},
		{plain(`1e19`), plain(`10000000000000000000`), extended(`1e19`)},
		{extended(`{"$numberDouble":"NaN"}`), extended(`{"$numberDecimal":"NaN"}`)},
		{plain(`"100"`)},
		{value.Raw("100")},
		{plain(`null`)},
		{plain(`{"a":"x","b":"y"}`)},
		{plain(`{"a":"xy","b":""}`)},
		{plain(`{"_id":{"a":1}}`), plain(`{"id":{"a":1.0}}`)},
		{plain(`{"_id":{"b":1}}`)},
		{plain(`{"_id":[1]}`)},
	}
	seen := map[string]int{}
	for class, members := range classes {
		for _, key := range members {
			canonical := string(keys.Append(nil, key))
			if other, taken := seen[canonical]; taken != (key != members[0]) || (taken && other != class) {
				t.Errorf("%s is not in the class of %s alone", valuetest.Text(key), valuetest.Text(members[0]))
			}
			seen[canonical] = class
		}
	}
}
