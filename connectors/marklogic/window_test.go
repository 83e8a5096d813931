package marklogic

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine"
	"streamctl/engine/enginetest"
)

var nine = time.Date(2024, 3, 1, 9, 0, 0, 0, time.UTC)

// addAt inserts a row for each number of seconds after nine o'clock.
func (s *shop) addAt(layout string, seconds ...int) {
	for _, second := range seconds {
		s.add(nine.Add(time.Duration(second) * time.Second).Format(layout))
	}
}

func (r *run) position() position {
	at, err := decodePosition(r.snapshot()[0].Position)
	must(r.t, err)
	return at
}

func TestARowThatCommitsLateIsReadOnce(t *testing.T) {
	for _, f := range formats {
		for _, tiebreak := range []string{"", "id"} {
			t.Run(fmt.Sprint(f, tiebreak), func(t *testing.T) {
				t.Parallel()
				s := newShop(t, "dateTime", fake.Options{})
				s.addAt(time.RFC3339, -7200, -3600, 0, 10, 10)
				source := s.source("output_format: %s, row_limit: 1, constraint: {column: at, tiebreak: %q}", f, tiebreak)
				r := follow(t, source, nil)
				r.await(5)
				s.addAt(time.RFC3339, 5, 0, -500)
				s.orders.Insert(fake.Row{"0", "2024-03-01T10:00:10+01:00"})
				r.await(9)
				r.idle()
				wantKeys(t, r.records, numbers(0, 8)...)
				if remembered := r.position().Window.Emitted.len(); remembered != 7 {
					t.Errorf("%d rows are remembered, want those of the last ten minutes", remembered)
				}
				r.close()
				s.addAt(time.RFC3339, 7, 3600)
				later := once(t, source, r.snapshot())
				wantKeys(t, later.records, "9", "10")
				wantKeys(t, once(t, source, later.snapshot()).records)
			})
		}
	}
}

// A crash forgets the records behind the last checkpoint, as an exactly-once sink does.
func TestRandomSlowTransactionsCutsAndCrashes(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, faults := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			s := newShop(t, "dateTime", fake.Options{Seed: seed})
			s.InjectFunc(func(fake.Request) fake.Fault {
				if faults.IntN(10) > 0 {
					return fake.Fault{}
				}
				return fake.Fault{Kind: fake.CutAtRow, AfterRows: faults.IntN(6)}
			})
			source := s.source("output_format: %s, row_limit: %d, constraint: {column: at, look_back: 5s, tiebreak: %q}", formats[seed%3], random.IntN(4), []string{"", "id"}[seed%2])
			layout := []string{time.RFC3339, timeLayouts[dateTimeType]}[seed/6]
			var committed []engine.Record
			var from []engine.Split
			clock := 0
			for range 8 {
				r, kept := follow(t, source, from), 0
				for range 1 + random.IntN(6) {
					for range random.IntN(6) {
						clock += random.IntN(3)
						s.addAt(layout, clock-random.IntN(2)*random.IntN(6))
					}
					if random.IntN(8) == 0 {
						s.add(fake.Null)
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

func TestNoLookBackGoesBelowAnInheritedPosition(t *testing.T) {
	const last = "2024-03-01T09:00:10Z"
	for name, inherit := range map[string]func(*shop, engine.Source) []engine.Split{
		"the connector's document": func(s *shop, _ engine.Source) []engine.Split {
			s.putConnectorState("at", last)
			return nil
		},
		"a checkpoint without a window": func(s *shop, _ engine.Source) []engine.Split {
			return once(s.t, s.source("constraint: {column: at, look_back: 0s}"), nil).snapshot()
		},
		"another format's checkpoint": func(s *shop, _ engine.Source) []engine.Split {
			r := once(s.t, s.source("output_format: xml, constraint: {column: at}"), nil)
			at := r.position()
			at.Exclusive, at.Emitted = true, nil
			stored, err := at.encode()
			must(s.t, err)
			return []engine.Split{{ID: splitID, Position: stored}}
		},
		"checkpoint set": func(s *shop, source engine.Source) []engine.Split {
			c, _ := source.(*config)
			splits, err := c.Seek(s.t.Context(), enginetest.Task(s.t), []engine.Split{{ID: splitID}}, engine.Latest)
			must(s.t, err)
			return splits
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, "dateTime", fake.Options{})
			s.addAt(time.RFC3339, 0, 10)
			source := s.source(withState)
			from := inherit(s, source)
			s.addAt(time.RFC3339, 30)
			r := once(t, source, from)
			wantKeys(t, r.records, "3")
			s.addAt(time.RFC3339, 20)
			wantKeys(t, once(t, source, r.snapshot()).records, "4")
		})
	}
}

func TestTheWindowOfAnIdleTableCloses(t *testing.T) {
	s := newShop(t, "dateTime", fake.Options{})
	s.addAt(time.RFC3339, 0, 0, 0)
	r := follow(t, s.source("constraint: {column: at, tiebreak: id, look_back: 20ms}"), nil)
	r.await(3)
	r.until("an empty window", func() bool { return r.position().Window.Exclusive && r.position().Window.Emitted == nil })
	wantKeys(t, r.records, "1", "2", "3")
}

func TestARowFromTheFutureHidesNoOther(t *testing.T) {
	s := newShop(t, "dateTime", fake.Options{})
	s.add("2999-01-01T00:00:00Z")
	source := s.source("constraint: {column: at}")
	r := once(t, source, nil)
	s.add(time.Now().Format(time.RFC3339))
	wantKeys(t, once(t, source, r.snapshot()).records, "2")
}

func TestAFullWindowHoldsRowsBackUntilItsOwnHaveSettled(t *testing.T) {
	s := newShop(t, "dateTime", fake.Options{})
	s.addAt(time.RFC3339, 0)
	c, _ := s.source("constraint: {column: at, tiebreak: id}").(*config)
	p, err := newPoller(c, enginetest.Task(t))
	must(t, err)
	t.Cleanup(p.client.close)
	p.batches = make(chan batch, 10)
	_, err = p.poll(t.Context())
	must(t, err)
	p.at.Window.Emitted = append(p.at.Window.Emitted, make(digests, mostRemembered*digestSize)...)
	p.lateRows.next = time.Now().Add(time.Hour)
	s.addAt(time.RFC3339, 1)
	_, err = p.poll(t.Context())
	if wantError(t, err, "look_back"); !engine.IsPassing(err) || p.at.Rows != 1 {
		t.Errorf("%d rows are emitted, and the job goes on: %t", p.at.Rows, engine.IsPassing(err))
	}
	if _, err = p.poll(t.Context()); err != nil || p.at.Rows != 2 || p.at.Window.Emitted != nil {
		t.Errorf("%d rows are emitted and %d remembered (%v), though the clock shows them to be old", p.at.Rows, p.at.Window.Emitted.len(), err)
	}
}

func TestRowsWithoutAValueAreReadOnce(t *testing.T) {
	for _, f := range formats {
		for _, typ := range []string{"int", "string"} {
			s := newShop(t, typ, fake.Options{OmitNullCells: typ == "int"})
			source := s.source("output_format: %s, row_limit: 1, constraint: {column: at}", f)
			s.add(fake.Null, fake.Null, fake.Null)
			r := once(t, source, nil)
			wantKeys(t, r.records, "1", "2", "3")
			s.add("1", fake.Null, "2")
			r = once(t, source, r.snapshot())
			wantKeys(t, r.records, "4", "5", "6")
			wantKeys(t, once(t, source, r.snapshot()).records)
		}
	}
}

func TestStoredPositionWithAWindow(t *testing.T) {
	s := newShop(t, "dateTime", fake.Options{})
	s.addAt(time.RFC3339, 0, 10)
	s.add(fake.Null)
	source := s.source("constraint: {column: at}")
	stored, err := os.ReadFile("testdata/position-v1-window.json")
	must(t, err)
	s.addAt(time.RFC3339, 5)
	r := once(t, source, []engine.Split{{ID: splitID, Position: stored}})
	if wantKeys(t, r.records, "4"); strings.Contains(r.log.String(), "WARN") {
		t.Errorf("the log has a warning:\n%s", r.log)
	}
}
