package synxdb

import (
	"testing"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func TestSoleSpelling(t *testing.T) {
	integer := coltype.New("int4", -1, false)
	for field, want := range map[string]bool{"0": true, "10": true, "-7": true, "-0": false, "07": false, "+7": false, " 7": false, "1_0": false, "-07": false} { //nolint:gocritic // The space is meant.
		if got := soleSpelling(&integer, []byte(field)); got != want {
			t.Errorf("%q: got %t", field, got)
		}
	}
}

func TestKeysThatAColumnWouldChange(t *testing.T) {
	for _, c := range []struct{ sqlType, kept, changed string }{
		{"numeric(5,2)", "1.500", "1.501"},
		{"numeric(5,0)", "12e1", "12e-1"},
		{"numeric(5,-2)", "1200", "1210"},
		{"real", "0.1", "16777217"},
		{"double precision", "0.1", "9007199254740993"},
		{"timestamp(0) without time zone", "2026-05-04 09:30:12.000", "2026-05-04 09:30:12.4"},
		{"timestamp with time zone", "2026-05-04 09:30:12.123456+00", "2026-05-04 09:30:12.1234567+00"},
		{"time(3) without time zone", "09:30:12.123", "09:30:12.1234"},
		{"character(3)", `é\t `, "a "},
	} {
		if keeps := keyCheckFor(c.sqlType); !keeps(c.kept) || keeps(c.changed) {
			t.Errorf("%s must keep %q and change %q", c.sqlType, c.kept, c.changed)
		}
	}
}

func TestAKeyApartGivesNoColumnItsValue(t *testing.T) {
	c, records := newConfig(t, ""), valuetest.Records(`
		delete {"id":1}
		update {"id":1} {"name":"a"}`)
	records[0].Marks, records[1].Marks = engine.KeyApart, engine.KeyApart
	if steps, misfits := newCompiler(c, new(history)).compile(changesOf(items(c), records)); len(steps) > 0 || len(misfits) != 2 {
		t.Errorf("got %d steps and the misfits %v", len(steps), misfits)
	}
}

func TestFieldArray(t *testing.T) {
	var array fieldArray
	for _, field := range []string{"", `a"b`, `\\N`, `a\tb`} {
		array.add([]byte(field))
	}
	if got, want := array.literal(), `{"","a\"b","\\N","a`+"\t"+`b"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
