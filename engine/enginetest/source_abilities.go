package enginetest

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
)

// sourceCheck holds a source's abilities to what one whole read has shown.
type sourceCheck struct {
	source engine.Source
	traits engine.SourceTraits
	whole  reading
}

func checkSourceAbilities(t *testing.T, source engine.Source, whole reading) {
	c := &sourceCheck{source, source.Traits(), whole}
	for _, ability := range []struct {
		name     string
		declared bool
		check    func(*testing.T)
	}{
		{"Checker", c.traits.Checker != nil, func(t *testing.T) { must(t, "checking", c.traits.Checker.Check(t.Context(), Task(t))) }},
		{"Seeker", c.traits.Seeker != nil, c.seeker},
		{"Log", c.traits.Log != nil, c.log},
		{"Rows", c.traits.Rows != nil, c.rows},
		{"History", c.traits.History != nil, c.history},
		{"Partition", c.traits.Partition != nil, c.partition},
		{"Covers", c.traits.Covers != nil, c.covers},
		{"Screen", c.traits.Screen != nil, c.screen},
		{"Selector", c.traits.Selector != nil, c.selector},
	} {
		if ability.declared {
			t.Run(ability.name, ability.check)
		}
	}
}

func (c *sourceCheck) end() []engine.Split { return c.whole.stops[len(c.whole.stops)-1].splits }

func (c *sourceCheck) seeker(t *testing.T) {
	seeker := c.traits.Seeker
	for _, split := range c.end() {
		shown, err := seeker.Describe(split)
		must(t, "describing a position", err)
		distance, err := seeker.Compare(split, split)
		must(t, "comparing positions", err)
		if shown.Text == "" || distance.Direction != engine.Stays {
			t.Errorf("split %s ends at %q, and the way from there to there is a %s", split.ID, shown.Text, distance.Direction)
		}
	}
	if _, err := seeker.Seek(t.Context(), Task(t), c.end(), "no position at all"); err == nil {
		t.Error("Seek takes a goal that means nothing")
	}

	earliest, err := seeker.Seek(t.Context(), Task(t), c.end(), engine.Earliest)
	must(t, "seeking the earliest position", err)
	again := readToEnd(t, c.source, earliest, engine.AsConfigured, false)
	// The whole read of a source with rows may be a copy, which tells the same in other records than its log does.
	if c.traits.Rows == nil {
		wantSameRecords(t, "from the earliest position", withoutPositions(again.records), withoutPositions(c.whole.records))
	}
	for i, split := range c.end() {
		distance, err := seeker.Compare(split, earliest[i])
		must(t, "comparing positions", err)
		repeats := slices.ContainsFunc(again.records, func(r engine.Record) bool { return r.Origin.Split == split.ID })
		if distance.Direction == engine.Skips || repeats && distance.Direction == engine.Stays {
			t.Errorf("the way from the end of split %s to its earliest position is a %s", split.ID, distance.Direction)
		}
	}

	latest, err := seeker.Seek(t.Context(), Task(t), earliest, engine.Latest)
	must(t, "seeking the latest position", err)
	wantSameRecords(t, "from the latest position", readToEnd(t, c.source, latest, engine.AsConfigured, false).records, nil)
}

func (c *sourceCheck) log(t *testing.T) {
	var splits []engine.Split
	var rest []engine.Record
	for id, records := range bySplit(c.whole.records) {
		if !slices.IsSortedFunc(records, func(a, b engine.Record) int { return cmp.Compare(a.Origin.Position, b.Origin.Position) }) {
			t.Fatalf("the positions in split %s do not rise", id)
		}
		first, err := c.traits.Log.Generation(t.Context(), Task(t), id)
		must(t, "asking for a generation", err)
		second, err := c.traits.Log.Generation(t.Context(), Task(t), id)
		must(t, "asking for a generation", err)
		if first != second {
			t.Errorf("the generation of split %s is %q, and then %q", id, first, second)
		}
		next := records[len(records)/2].Origin.Position
		split := engine.Split{ID: id}
		split.Position, err = c.traits.Log.PositionAt(next)
		must(t, "making a position", err)
		if c.traits.Seeker != nil {
			shown, err := c.traits.Seeker.Describe(split)
			must(t, "describing a position", err)
			if shown.Next != next {
				t.Errorf("Describe gives Next %d for the position at %d", shown.Next, next)
			}
		}
		splits = append(splits, split)
		rest = append(rest, slices.DeleteFunc(records, func(r engine.Record) bool { return r.Origin.Position < next })...)
	}
	wantSameRecords(t, "from what PositionAt gave", readToEnd(t, c.source, splits, engine.AsConfigured, false).records, rest)
}

func (c *sourceCheck) rows(t *testing.T) {
	contents, err := c.traits.Rows.OpenContents(t.Context(), Task(t), nil)
	must(t, "opening the contents", err)
	defer contents.Close()
	tables, err := contents.Tables(t.Context())
	must(t, "listing tables", err)
	var all []engine.Record
	for _, table := range tables {
		var scanned []engine.Record
		must(t, "scanning", contents.Scan(t.Context(), table, func(batch []engine.Record) error {
			scanned = append(scanned, batch...)
			return nil
		}))
		var keys []value.Value
		for i := range scanned {
			if !c.traits.Rows.Includes(table) || !c.traits.Rows.CanFetch(&scanned[i]) {
				t.Fatalf("Includes or CanFetch disowns a row that Scan gave for %s", table)
			}
			keys = append(keys, scanned[i].Key)
		}
		fetched, err := contents.Fetch(t.Context(), table, keys)
		must(t, "fetching", err)
		wantSameRecords(t, "by Fetch", fetched, scanned)
		all = append(all, scanned...)
	}
	wantSameRecords(t, "when asked for everything", readToEnd(t, c.source, nil, engine.Everything, false).records, all)
}

func (c *sourceCheck) history(t *testing.T) {
	if c.traits.Log == nil {
		t.Fatal("a source with History must declare Log too")
	}
	positions := map[string][]byte{}
	for _, split := range c.end() {
		positions[split.ID] = split.Position
	}
	lack, err := c.traits.History.Lacks(t.Context(), Task(t), positions)
	must(t, "asking what is lacking", err)
	if lack == "" {
		wantSameRecords(t, "when asked for everything", readToEnd(t, c.source, nil, engine.Everything, false).records, c.whole.records)
	}
}

func (c *sourceCheck) partition(t *testing.T) {
	type partition struct {
		topic  string
		number int
	}
	splitOf := map[partition]string{}
	for id, records := range bySplit(c.whole.records) {
		topic, number, known := c.traits.Partition(id)
		if other, taken := splitOf[partition{topic, number}]; taken {
			t.Errorf("the splits %s and %s are both partition %d of %s", id, other, number, topic)
		}
		splitOf[partition{topic, number}] = id
		if !known || topic != records[0].Origin.Topic {
			t.Errorf("split %s is said to be of topic %q, but its records are of %q", id, topic, records[0].Origin.Topic)
		}
	}
}

func (c *sourceCheck) covers(t *testing.T) {
	half := c.whole.stops[len(c.whole.stops)/2]
	for _, split := range half.splits {
		covered, err := c.traits.Covers(engine.Split{ID: split.ID}, split)
		must(t, "making a bound", err)
		for i := 0; i < len(c.whole.records) && covered != nil; i++ {
			r := &c.whole.records[i]
			if emitted := i < half.records; r.Origin.Split == split.ID && covered(r) != emitted {
				t.Fatalf("the bound after %d records gives %t for record %d, of %v", half.records, !emitted, i+1, r.Origin)
			}
		}
	}
}

func (c *sourceCheck) screen(t *testing.T) {
	for i := range c.whole.records {
		must(t, "screening a record that the source has emitted", c.traits.Screen(&c.whole.records[i]))
	}
}

func (c *sourceCheck) selector(t *testing.T) {
	selection := c.traits.Selector.Selection()
	for _, r := range c.whole.records {
		if name := cmp.Or(r.Table.String(), r.Origin.Topic); !c.traits.Selector.Selects(selection, name) {
			t.Fatalf("the source reads %s, which its selection is said to lack", name)
		}
	}
}

// withoutPositions allows for a source that goes on counting when it is moved back.
func withoutPositions(records []engine.Record) []engine.Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Origin.Position, records[i].Origin.Index = 0, 0
	}
	return records
}

func bySplit(records []engine.Record) map[string][]engine.Record {
	splits := map[string][]engine.Record{}
	for _, r := range records {
		splits[r.Origin.Split] = append(splits[r.Origin.Split], r)
	}
	return splits
}

// wantSameRecords leaves free the order of records that have different keys.
func wantSameRecords(t *testing.T, how string, gotRecords, wantRecords []engine.Record) {
	t.Helper()
	got, want := sequences(gotRecords), sequences(wantRecords)
	for _, lane := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if !slices.Equal(got[lane], want[lane]) {
			t.Fatalf("%s has %d records %s, which differ from the %d that are expected", lane, len(got[lane]), how, len(want[lane]))
		}
	}
}
