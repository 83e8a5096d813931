package oplog_test

import (
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/oplog"
)

func TestWhatCannotBeReadIsAnError(t *testing.T) {
	const session = `"lsid":{"id":1},"txnNumber":1,"prevOpTime":{"ts":{"$timestamp":{"t":1,"i":1}}}`
	for fields, want := range map[string]string{
		`"op":"x","ns":"shop.a","o":{"_id":1}`:                                      `unknown op "x"`,
		`"op":"x","ns":"other.a","o":{"_id":1}`:                                     ``,
		`"op":"i","ns":"shop.a","o":{}`:                                             `names no _id`,
		`"op":"c","ns":"shop.$cmd","o":{"truncateRange":"a"}`:                       `unknown command "truncateRange"`,
		`"op":"c","ns":"shop.$cmd","o":{"truncateRange":"shop.a"}`:                  `unknown command "truncateRange"`,
		`"op":"u","ns":"shop.a","o2":{"_id":1},"o":{"$v":3,"diff":{}}`:              `$v 3`,
		`"op":"u","ns":"shop.a","o2":{"_id":1},"o":{"$v":2,"diff":{"b":{}}}`:        `diff section "b"`,
		`"op":"u","ns":"shop.a","o2":{"_id":1},"o":{"$v":1,"$inc":{"a":1}}`:         `modifier "$inc"`,
		`"op":"c","ns":"admin.$cmd","o":{"commitTransaction":1},` + session:         `began before the first entry`,
		`"op":"c","ns":"admin.$cmd","o":{"applyOps":[],"count":5},` + session:       `began before the first entry`,
		`"op":"c","ns":"admin.$cmd","o":{"applyOps":[]},"multiOpType":1,` + session: ``,
		`"ns":"shop.a"`: `no oplog entry`,
	} {
		selected := func(t engine.Table) bool { return t.String() == "shop.a" }
		changes, err := decode(oplog.NewDecoder(selected, 0), valuetest.Extended(`{"ts":{"$timestamp":{"t":2,"i":1}},`+fields+`}`))
		if len(changes) > 0 {
			_, err = changes[0].Record()
		}
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gives %v, want %q", fields, err, want)
		}
	}
}

func TestVersion(t *testing.T) {
	const at = oplog.Time(1798169591<<32 | 5)
	if got, want := at.Version(true), uint64(1798169591<<32|5<<1|1); got != want || at.Version(false) != want-1 {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestMarkedInsertsCountWhereNothingMigrates(t *testing.T) {
	const insert = `"op":"i","ns":"shop.recent","o":{"_id":1},"fromMigrate":true`
	for fields, want := range map[string]int{
		insert: 1,
		`"op":"c","ns":"admin.$cmd","fromMigrate":true,"o":{"applyOps":[{` + insert + `}]}`: 1,
		`"op":"c","ns":"shop.$cmd","fromMigrate":true,"o":{"drop":"recent"}`:                0,
	} {
		for unsharded, want := range map[bool]int{true: want, false: 0} {
			decoder := oplog.NewDecoder(everything, 0)
			decoder.Unsharded = unsharded
			changes, err := decode(decoder, valuetest.Extended(`{"ts":{"$timestamp":{"t":2,"i":1}},`+fields+`}`))
			if err != nil || len(changes) != want || want > 0 && changes[0].Entry().Get("fromMigrate").Bool() {
				t.Errorf("unsharded %t: %s gives %v (%v), want %d unmarked changes", unsharded, fields, changes, err, want)
			}
		}
	}
}
