package mongodb

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/formats/oplog"
	"streamctl/internal/testkit"
)

// simulation writes the logs of two shards, and knows in which order their changes took effect.
type simulation struct {
	t       *rapid.T
	clock   oplog.Time
	logs    [2][]oplog.Entry
	effects []effect
	// undecided holds the commit or abort entries that are yet to be logged.
	undecided []func()
}

type effect struct {
	at oplog.Time
	id int64
}

func (s *simulation) log(shard int, format string, args ...any) oplog.Time {
	s.clock++
	entry, err := oplog.ParseEntry(valuetest.Extended(fmt.Sprintf(`{"ts":%s,"t":1,%s}`, stamp(s.clock), fmt.Sprintf(format, args...))))
	if err != nil {
		s.t.Fatal(err)
	}
	s.logs[shard] = append(s.logs[shard], entry)
	return s.clock
}

func stamp(t oplog.Time) string { return fmt.Sprintf(`{"$timestamp":{"t":0,"i":%d}}`, t) }

func insertion(id oplog.Time) string { return fmt.Sprintf(`"op":"i","ns":"a.b","o":{"_id":%d}`, id) }

func (s *simulation) step() {
	shard := rapid.IntRange(0, 1).Draw(s.t, "shard")
	switch kind := rapid.IntRange(0, 4).Draw(s.t, "kind"); {
	case kind == 0:
		s.log(shard, `"op":"n"`)
	case kind == 1:
		s.prepare(rapid.Bool().Draw(s.t, "commits"))
	case kind == 2 && len(s.undecided) > 0:
		i := rapid.IntRange(0, len(s.undecided)-1).Draw(s.t, "decided")
		s.undecided[i]()
		s.undecided = slices.Delete(s.undecided, i, i+1)
	default:
		at := s.log(shard, "%s", insertion(s.clock+1))
		s.effects = append(s.effects, effect{at, int64(at)})
	}
}

// prepare logs a transaction of two entries on each shard.
func (s *simulation) prepare(commits bool) {
	session := fmt.Sprintf(`"op":"c","ns":"admin.$cmd","lsid":{"id":%d},"txnNumber":1`, s.clock)
	follows := session + `,"prevOpTime":{"ts":` + stamp(1) + `}`
	var ids []oplog.Time
	for shard := range s.logs {
		ids = append(ids, s.log(shard, `%s,"o":{"partialTxn":true,"applyOps":[{%s}]}`, session, insertion(s.clock+1)))
		ids = append(ids, s.log(shard, `%s,"o":{"prepare":true,"applyOps":[{%s}]}`, follows, insertion(s.clock+1)))
	}
	decision := `"abortTransaction":1`
	if commits {
		decision = `"commitTransaction":1,"commitTimestamp":` + stamp(s.clock)
		for _, id := range ids {
			s.effects = append(s.effects, effect{s.clock, int64(id)})
		}
	}
	for shard := range s.logs {
		s.undecided = append(s.undecided, func() { s.log(shard, `%s,"o":{%s}`, follows, decision) })
	}
}

// simulate returns logs in which every transaction is decided, and a time that both have passed.
func simulate(t *rapid.T) (*simulation, oplog.Time) {
	s := &simulation{t: t}
	s.log(0, `"op":"n"`)
	s.log(1, `"op":"n"`)
	for range 40 {
		s.step()
	}
	for _, decide := range s.undecided {
		decide()
	}
	end := s.log(0, `"op":"n"`)
	s.log(1, `"op":"n"`)
	return s, end
}

// However the shards' entries arrive, and wherever the job restarts, each change comes once, in the order of effect.
func TestMergeAcrossRestarts(t *testing.T) {
	testkit.Check(t, func(t *rapid.T) {
		s, end := simulate(t)
		var got []effect
		resume := [2]oplog.OpTime{s.logs[0][0].OpTime, s.logs[1][0].OpTime}
		for frontier := oplog.Time(0); frontier < end; {
			var m merger
			var unread [2][]oplog.Entry
			for i, log := range s.logs {
				m.addLane(fmt.Sprint(i), resume[i], frontier, func(engine.Table) bool { return true })
				unread[i] = log[slices.IndexFunc(log, func(e oplog.Entry) bool { return e.OpTime == resume[i] }):]
			}
			for takes := rapid.IntRange(1, 3).Draw(t, "takes before a restart"); takes > 0 && frontier < end; {
				i := rapid.IntRange(0, 1).Draw(t, "reading")
				if len(unread[i]) == 0 {
					i = 1 - i
				}
				n := min(rapid.IntRange(1, 4).Draw(t, "entries"), len(unread[i]))
				if err := m.add(m.lanes[i], unread[i][:n]); err != nil {
					t.Fatal(err)
				}
				if unread[i] = unread[i][n:]; m.watermark() <= frontier {
					continue
				}
				var changes []change
				changes, frontier = m.take(m.watermark())
				for _, c := range changes {
					got = append(got, effect{c.Time, c.ID.Int()})
				}
				resume, takes = [2]oplog.OpTime{m.lanes[0].resumeAt(frontier), m.lanes[1].resumeAt(frontier)}, takes-1
			}
		}
		if !slices.Equal(got, s.effects) {
			t.Fatalf("got %v, want %v", got, s.effects)
		}
	})
}

func TestPiecesEndBetweenTimes(t *testing.T) {
	// A digit is a change at that time, and a letter a drop at the time of the digit before.
	for _, c := range []struct {
		changes    string
		most, want int
	}{{"1223", 9, 4}, {"1223", 2, 1}, {"1112", 1, 3}, {"12d3", 9, 1}, {"2d3", 9, 2}} {
		var changes []change
		var at oplog.Time
		for _, symbol := range c.changes {
			kind := oplog.Drop
			if digit := strings.IndexRune("0123", symbol); digit >= 0 {
				kind, at = oplog.Insert, oplog.Time(digit)
			}
			changes = append(changes, change{Change: oplog.Change{Kind: kind, Time: at}})
		}
		if got := pieceLength(changes, c.most); got != c.want {
			t.Errorf("%s, at most %d: got %d, want %d", c.changes, c.most, got, c.want)
		}
	}
}

func TestAllocationsPerChange(t *testing.T) {
	const inserts, most = 1000, 1
	entries := make([]oplog.Entry, inserts)
	for i := range entries {
		var err error
		if entries[i], err = oplog.ParseEntry(valuetest.Extended(fmt.Sprintf(`{"ts":%s,"t":1,%s}`, stamp(oplog.Time(i+1)), insertion(oplog.Time(i))))); err != nil {
			t.Fatal(err)
		}
	}
	got := testing.AllocsPerRun(5, func() {
		var m merger
		err := m.add(m.addLane("a", oplog.OpTime{}, 0, func(engine.Table) bool { return true }), entries)
		if changes, _ := m.take(m.watermark()); err != nil || len(changes) != inserts {
			t.Fatal(len(changes), err)
		}
	})
	if got > most*inserts+50 {
		t.Errorf("%.2f allocations a change", got/inserts)
	}
}
