package synxdb

import (
	"slices"
	"unique"

	"streamctl/engine"
)

// move is a change of key that comes as a delete and a row. Its keys are as they are staged.
type move struct {
	from, to string
	// matters says that the row must move, because a delete and an insert would lose something or be noticed.
	matters bool
}

// readMove marks a change as one half of a move, if that changes the table's key.
func (c *compiler) readMove(tr *trail, ch *change) (err error) {
	t, r := ch.table, &ch.record
	if r.Move == nil || keyFields(r).Missing() {
		return nil
	}
	m := move{matters: t.reacts() || t.frozen || t.looseKey || tr.unwritten > 0 || r.Marks.Has(engine.Partial)}
	if c.before.readKey(t, r.Move.From) {
		m.from, err = c.keyOf(ch, &c.before)
	}
	if err == nil && c.before.readKey(t, r.Move.To) {
		m.to, err = c.keyOf(ch, &c.before)
	}
	if m.from != "" && m.to != "" && m.from != m.to && (ch.key == m.to || ch.key == m.from && ch.verb == verbDelete) {
		ch.move, c.hasMoves = &m, true
	}
	return err
}

// rowID names a row by its table and its staged key.
type rowID struct {
	table unique.Handle[name]
	key   string
}

// rowSet holds the rows that have a change which waits. Their later changes must wait behind it.
type rowSet map[rowID]bool

func (s rowSet) has(ch *change) bool {
	return len(s) > 0 && (s[rowID{ch.table.id, ch.key}] || ch.oldKey != "" && s[rowID{ch.table.id, ch.oldKey}])
}

// hold makes a change wait.
func (s rowSet) hold(ch *change) {
	for _, key := range []string{ch.key, ch.oldKey} {
		if key != "" {
			s[rowID{ch.table.id, key}] = true
		}
	}
	ch.wait()
}

func (ch *change) wait() {
	ch.waits = true
	for _, half := range ch.halves {
		half.waits = true
	}
}

// partners finds the halves that belong together, and returns each under the other.
// apart holds one half of each pair that is better off as two changes.
func partners(changes []*change) (partner map[*change]*change, apart map[*change]bool) {
	type side struct {
		table    name
		from, to string
		leaving  bool
	}
	partner, apart = map[*change]*change{}, map[*change]bool{}
	single, vacated := map[side][]*change{}, map[rowID]*change{}
	for _, ch := range changes {
		if ch.move == nil && len(vacated) == 0 {
			continue
		}
		// The rows that refer to a key may already mean the row that takes it next. A move would carry those off.
		if id := (rowID{ch.table.id, ch.key}); vacated[id] != nil && ch.verb != verbDelete {
			apart[vacated[id]] = true
		}
		if ch.move == nil {
			continue
		}
		own := side{ch.table.name, ch.move.from, ch.move.to, ch.key == ch.move.from}
		if own.leaving && ch.overtaken {
			vacated[rowID{ch.table.id, ch.key}] = ch
		}
		other := own
		other.leaving = !own.leaving
		if len(single[other]) == 0 {
			single[own] = append(single[own], ch)
			continue
		}
		first := single[other][0]
		single[other], partner[first], partner[ch] = single[other][1:], ch, first
		// A filter has kept the row out under its new key.
		apart[ch] = apart[ch] || ch.verb == verbDelete && first.verb == verbDelete
	}
	return partner, apart
}

// schedule returns the changes that can be loaded now, with the halves of each move joined into one change.
// The others wait: those of blocked rows, a half whose partner is still to come, and what follows them in
// their rows. The halves come from two partitions, so each must let the other's earlier changes go first.
func schedule(changes []*change, blocked rowSet, expects func(lone *change) bool) (ready []*change) {
	partner, apart := partners(changes)
	ready = make([]*change, 0, len(changes))
	for len(changes) > 0 {
		held, open, before := rowSet{}, map[*change]bool{}, len(ready)
		// ahead holds the rows whose only waiting change is an open half.
		ahead := rowSet{}
		for _, ch := range changes {
			other := partner[ch]
			ch.waits = false
			switch {
			case blocked.has(ch) || held.has(ch) || ahead.has(ch):
				held.hold(ch)
			case ch.move == nil, apart[ch], apart[other], other == nil && (!ch.move.matters || !expects(ch)):
				ready = append(ready, ch)
			case open[other]:
				delete(ahead, rowID{other.table.id, other.key})
				other.waits, ready = false, append(ready, join(other, ch))
			default:
				open[ch] = true
				ahead.hold(ch)
			}
		}
		if len(ready) == before || len(partner) == 0 {
			break
		}
		changes = waiting(changes)
	}
	return joinReturns(ready)
}

// joinReturns makes one change of an overtaken delete and the row that takes its key next.
// The children may be those of the new row already, so the delete must never reach the table by itself.
func joinReturns(changes []*change) []*change {
	deletes := map[rowID]int{}
	for i, ch := range changes {
		id := rowID{ch.table.id, ch.key}
		switch at, found := deletes[id]; {
		case ch.verb == verbDelete && ch.overtaken && !found:
			deletes[id] = i
		case found && ch.verb != verbDelete:
			delete(deletes, id)
			if ch.verb == verbPut && ch.oldKey == "" {
				changes[i], changes[at] = join(changes[at], ch), nil
			}
		}
	}
	return slices.DeleteFunc(changes, func(ch *change) bool { return ch == nil })
}

func waiting(changes []*change) []*change {
	return slices.DeleteFunc(slices.Clone(changes), func(ch *change) bool { return !ch.waits })
}

func join(leaving, arriving *change) *change {
	if arriving.verb == verbDelete {
		leaving, arriving = arriving, leaving
	}
	both := *arriving
	if both.anew = leaving.key == arriving.key; !both.anew {
		both.oldKey = leaving.key
	}
	both.halves, both.waits = []*change{leaving, arriving}, false
	both.inexact = both.inexact || leaving.inexact
	both.overtaken, both.waited = leaving.overtaken, min(leaving.waited, arriving.waited)
	return &both
}
