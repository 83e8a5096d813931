package marklogic

import (
	"slices"
	"strings"
	"testing"
)

func TestTheEndOfADSLQuery(t *testing.T) {
	const view = "op.fromView('a', 'b')"
	for text, want := range map[string]string{
		view + ";":                                  view,
		view + " // all; of 'them":                  view,
		view + " /* a */ ;\r\n; // b\n":             view,
		"// it's first\n" + view + "\n":             "// it's first\n" + view,
		view + " // a\n.select('x');":               view + " // a\n.select('x')",
		`op.fromSQL("a // \" ; /*") /* limit(1) */`: `op.fromSQL("a // \" ; /*")`,
		`op.fromView('dir\\', 'b');`:                `op.fromView('dir\\', 'b')`,
	} {
		q, err := parseDSL(text)
		must(t, err)
		if got := q.text([]call{op("limit", number(3))}); got != want+".limit(3)" || q.cuttingStep() != "" {
			t.Errorf("%q gives %q, with the steps %q", text, got, q.steps)
		}
	}
	q, err := parseDSL("op.fromView('a', 'b')\n  .joinInner(op.fromView('c', 'd').limit(1)) . offset (2)")
	must(t, err)
	if !slices.Equal(q.steps, []string{"fromView", "joinInner", "offset"}) || q.cuttingStep() != "offset" {
		t.Errorf("got the steps %q", q.steps)
	}
}

func TestAColumnNameStaysAName(t *testing.T) {
	if got, want := column("a\"), \\x\n").dsl(), `op.col("a\"), \\x\n")`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPlanKeepsItsDigits(t *testing.T) {
	q, err := parsePlan(`{"$optic": {"ns": "op", "fn": "operators", "args": [{"fn": "from-literals", "args": [1234567890.123456789]}]}}`)
	must(t, err)
	want := `{"$optic":{"ns":"op","fn":"operators","args":[{"fn":"from-literals","args":[1234567890.123456789]},` +
		`{"ns":"op","fn":"order-by","args":[[{"ns":"op","fn":"view-col","args":["v","c"]}]]}]}}`
	if got := q.text([]call{op("orderBy", list{column("v.c")})}); got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzParseDSL(f *testing.F) {
	f.Add("op.fromView('a', \"b\\\"\") /* c */ .limit(`1`); // d")
	f.Fuzz(func(t *testing.T, text string) {
		q, err := parseDSL(text)
		if err != nil || strings.HasSuffix(q.head, ".") {
			return
		}
		extended, err := parseDSL(q.text([]call{op("limit", number(1))}))
		if err != nil || !slices.Equal(extended.steps, append(q.steps, "limit")) {
			t.Fatalf("a step added to %q is lost: %v", text, err)
		}
	})
}
