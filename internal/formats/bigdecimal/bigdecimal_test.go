package bigdecimal

import (
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"streamctl/internal/proptest"
)

func TestEveryFormIsTheSameNumber(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?(0|[1-9]\d{0,25})(\.\d{1,25})?(e-?\d{1,3})?`).Draw(t, "number")
		want, _ := new(big.Rat).SetString(text)
		n, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := FromBytes(n.Bytes(rapid.IntRange(0, 30).Draw(t, "size")), n.Scale); err != nil || again != n {
			t.Fatalf("its bytes give %v, %v", again, err)
		}
		scale := n.Scale + rapid.IntRange(-3, 3).Draw(t, "more decimals")
		rescaled, err := n.Rescale(scale)
		if holds := want.Sign() == 0 || scale >= n.Shortest().Scale; holds != (err == nil) {
			t.Fatalf("the scale %d gives %v", scale, err)
		}
		for _, form := range []Number{n, n.Shortest(), rescaled} {
			if got, _ := new(big.Rat).SetString(form.String()); got.Cmp(want) != 0 {
				t.Fatalf("got %v", form)
			}
		}
	})
}
