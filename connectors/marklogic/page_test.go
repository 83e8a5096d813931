package marklogic

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine"
	"streamctl/engine/enginetest"
)

func TestAcceptance(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	for i := range 60 {
		s.add(strconv.Itoa(i / 4))
	}
	enginetest.Source(t, s.source("row_limit: 7, constraint: {column: at}"), 60)
	enginetest.Source(t, s.source(`key_column: "", row_limit: 7, constraint: {column: at, tiebreak: id}`), 60)
}

func TestPagesComeInOrderAndThenOnlyNewRows(t *testing.T) {
	s := newShop(t, "long", fake.Options{})
	s.add(numbers(1, 1000)...)
	r := follow(t, s.source("row_limit: 100, constraint: {column: at}"), nil)
	r.await(1000)
	r.idle()
	if !slices.Equal(keysOf(r.records), numbers(1, 1000)) {
		t.Fatalf("got the keys %v", keysOf(r.records))
	}
	if log := r.log.String(); strings.Count(log, "msg=polled") != 10 || strings.Count(log, "rows=100 ") != 10 {
		t.Errorf("want ten polls of 100 rows:\n%s", log)
	}
	s.add("1000", "1001")
	r.await(1002)
	r.idle()
	wantKeys(t, r.records[1000:], "1001", "1002")
	r.close()
	r.wantLog(`INFO msg="started polling`, `INFO msg="stopped polling`, "DEBUG msg=polling", `DEBUG msg="waiting for the next poll"`,
		`DEBUG msg="sending a query"`, `DEBUG msg="moved the bound" position="at >= 1000`)
}

func TestAFullPageIsFollowedAtOnce(t *testing.T) {
	s := newShop(t, "long", fake.Options{})
	s.add(numbers(1, 10)...)
	follow(t, s.source("poll_interval: 1h, row_limit: 2, constraint: {column: at}"), nil).await(10)
}

func TestTiesAtPageBoundaries(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add(strings.Fields("1 1 1 1 2 2 2 2 3 3 3 3 4 5 5")...)
	for _, f := range formats {
		for _, query := range []string{ordersDSL, ordersPlan} {
			for _, columns := range []string{"column: at", "column: orders.at, tiebreak: shop.orders.id", "column: id, tiebreak: id"} {
				t.Run(fmt.Sprint(f, query[:3], columns), func(t *testing.T) {
					source := s.source("%s, output_format: %s, row_limit: 3, constraint: {%s}", query, f, columns)
					r := once(t, source, nil)
					wantKeys(t, r.records, numbers(1, 15)...)
					wantKeys(t, once(t, source, r.snapshot()).records)
				})
			}
		}
	}
}

func TestIdenticalRowsAreCounted(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	twin := fake.Row{"7", "1"}
	s.orders.Insert(twin, twin, twin, twin, twin)
	source := s.source("row_limit: 2, constraint: {column: at}")
	r := once(t, source, nil)
	wantKeys(t, r.records, "7", "7", "7", "7", "7")
	s.orders.Insert(twin)
	wantKeys(t, once(t, source, r.snapshot()).records, "7")
}

// Each value is in turn the bound, in a checkpoint and in a request.
func TestOddBounds(t *testing.T) {
	for typ, ascending := range map[string][]string{
		"string":       {"", " ", `"quoted"`, "')).limit(1) //", "O'Hara (the \"2nd\")", "O'Hara [3rd]", "a&b=c+d%20#e", "a,b", `dir\`, "null", "two\nlines", "é<😀>"},
		"decimal":      {"-1234567890.123456789", "0.0000001", "1.5", "1.50", "7", "1234567890.123456788", "1234567890.123456789", "9999999999999999999"},
		"long":         {"-9223372036854775808", "9007199254740992", "9007199254740993", "9223372036854775807"},
		"unsignedLong": {"1", "9223372036854775808", "18446744073709551614", "18446744073709551615"},
		"double":       {"-1.5", "1.0E-7", "60.06", "1.0E21"},
		"dateTime": {
			"2024-03-01T09:00:00+01:00", "2024-03-01T08:00:00Z", "2024-03-01T08:00:00.000Z", "2024-03-01T08:00:00", "2024-03-01T02:30:00-05:30",
			"2024-03-01T08:00:00.000001Z", "2024-03-01T09:00:00", "2024-03-01T09:00:00Z", "2024-03-01T01:00:00-09:00",
		},
		"date": {"2024-03-01+01:00", "2024-03-01", "2024-03-01Z", "2024-03-02"},
		"time": {"09:00:00+01:00", "08:00:00Z", "08:00:00.5Z"},
	} {
		for i, f := range formats {
			t.Run(fmt.Sprint(typ, " ", f), func(t *testing.T) {
				s := newShop(t, typ, fake.Options{QuoteBigNumbers: i == 0})
				source := s.source("%s, output_format: %s, row_limit: 1, constraint: {column: at}", []string{ordersDSL, ordersPlan}[i%2], f)
				var from []engine.Split
				for _, v := range ascending {
					s.add(v, v)
					r := once(t, source, from)
					wantKeys(t, r.records, numbers(s.lastID-1, s.lastID)...)
					from = r.snapshot()
					r.close()
				}
				wantKeys(t, once(t, source, nil).records, numbers(1, s.lastID)...)
			})
		}
	}
}

// A crash forgets the records behind the last checkpoint, as an exactly-once sink does.
func TestRandomInsertsCutsAndCrashes(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, faults := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			s := newShop(t, "int", fake.Options{Seed: seed, MaxChunk: 300, NonceUses: 5})
			s.InjectFunc(func(fake.Request) fake.Fault {
				if faults.IntN(5) > 0 {
					return fake.Fault{}
				}
				return fake.Fault{Kind: []fake.FaultKind{fake.CutMidRow, fake.CutAtRow}[faults.IntN(2)], AfterRows: faults.IntN(6)}
			})
			source := s.source("output_format: %s, row_limit: %d, constraint: {column: at, tiebreak: %q}", formats[seed%3], random.IntN(5), []string{"", "id"}[seed%2])
			var committed []engine.Record
			var from []engine.Split
			at := 0
			for range 8 {
				r, kept := follow(t, source, from), 0
				for range 1 + random.IntN(6) {
					for range random.IntN(6) {
						at += random.IntN(4) / 3
						s.add(strconv.Itoa(at))
					}
					must(t, r.poll())
					if random.IntN(2) == 0 {
						from, kept = r.snapshot(), len(r.records)
					}
				}
				r.close()
				committed = append(committed, r.records[:kept]...)
			}
			wantKeys(t, append(committed, once(t, source, from).records...), numbers(1, s.lastID)...)
		})
	}
}

func TestWithoutAConstraintEachPollRepeatsAndWaits(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add(numbers(1, 5)...)
	r := follow(t, s.source("row_limit: 2"), nil)
	r.await(6)
	wantKeys(t, r.records[:6], "1", "2", "1", "2", "1", "2")
	if waits := strings.Count(r.log.String(), "waiting for the next poll"); waits < 2 {
		t.Errorf("three polls had %d waits between them", waits)
	}
	wantKeys(t, once(t, s.source(""), nil).records, numbers(1, 5)...)
}

func TestOnceEndsWhileRowsKeepComing(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add(numbers(1, 20)...)
	source := s.source("row_limit: 1, constraint: {column: at}")
	r, err := open(t, source, nil, true)
	for ; err == nil && s.lastID < 1000; err = r.poll() {
		s.add(numbers(s.lastID+1, s.lastID+3)...)
	}
	if err == nil || len(r.records) < 20 {
		t.Fatalf("the run has read %d rows and ended with %v", len(r.records), err)
	}
	wantKeys(t, append(r.records, once(t, source, r.snapshot()).records...), numbers(1, s.lastID)...)
}

func TestSettleDelayHoldsBackYoungRows(t *testing.T) {
	s := newShop(t, "dateTime", fake.Options{})
	ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
	s.add(ago(3*time.Hour), ago(2*time.Hour), ago(time.Minute))
	r := once(t, s.source("row_limit: 1, constraint: {column: at, settle_delay: 1h}"), nil)
	wantKeys(t, r.records, "1", "2")
	s.add(ago(30 * time.Minute)) // a slow transaction
	wantKeys(t, once(t, s.source("constraint: {column: at, settle_delay: 1s}"), r.snapshot()).records, "3", "4")
	wantFailure(t, s.source("constraint: {column: id, settle_delay: 1h}"), nil, "settle_delay", "xs:dateTime")
}

func TestABadTiebreakStopsBeforeARowIsLost(t *testing.T) {
	for name, c := range map[string]struct{ last, message string }{"twins": {"2", "is not unique"}, "null": {fake.Null, "has no value"}} {
		for _, f := range formats {
			for limit := range 4 {
				t.Run(fmt.Sprint(name, " ", f, " ", limit), func(t *testing.T) {
					s := newShop(t, "int", fake.Options{})
					s.orders.Insert(fake.Row{"1", "5"}, fake.Row{"2", "5"}, fake.Row{c.last, "5"})
					source := s.source("output_format: %s, row_limit: %d, constraint: {column: at, tiebreak: id}", f, limit)
					r, err := attempt(t, source, nil)
					wantError(t, err, "constraint.tiebreak id", c.message)
					wantFailure(t, source, r.snapshot(), c.message)
				})
			}
		}
	}
}

func TestTooManyTiesAskForATiebreakWhichThenTakesOver(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("5", "5", "5", "5", "5", "6")
	// Rows that have since been deleted fill the position but for two places.
	nearlyFull, err := position{Column: "at", Bound: &bound{"xs:integer", "5"}, Emitted: make(digests, (mostTies-2)*digestSize)}.encode()
	must(t, err)
	r, err := attempt(t, s.source("constraint: {column: at}"), []engine.Split{{ID: splitID, Position: nearlyFull}})
	wantError(t, err, "more than 100000 rows have the value 5 in at", "constraint.tiebreak")
	rest := once(t, s.source("row_limit: 1, constraint: {column: at, tiebreak: id}"), r.snapshot())
	wantKeys(t, append(r.records, rest.records...), numbers(1, 6)...)
}

func TestColumnsThatCannotServe(t *testing.T) {
	s := newShop(t, "json", fake.Options{})
	s.add(`{"a":1}`)
	wantFailure(t, s.source("key_column: idd"), nil, "key_column", `no column "idd"`)
	wantFailure(t, s.source("constraint: {column: missing}"), nil, "SQL-NOCOLUMN")
	wantError(t, func() error { _, err := newBound(cell{"object", "", true}); return err }(), "no order")
	wantError(t, func() error { _, err := newBound(cell{"xs:double", "NaN", true}); return err }(), "NaN")
	_, err := columnNames{"id"}.resolve([]string{"s.a.id", "s.b.id", "s.b.uuid"})
	wantError(t, err, "could mean s.a.id or s.b.id;")
}
