package synxdb

import (
	"slices"
	"time"

	"streamctl/engine"
)

// patience says for how long a change has waited.
type patience uint8

const (
	justParked patience = iota
	// pastGrace is long enough for a delete that a foreign key passes on, which the database would take at once.
	pastGrace
	pastTimeout
)

// grace is the time for pastGrace, and the least from one retry to the next while no records arrive.
const grace = 5 * time.Second

// pausePerRecord puts the next retry off by several times what one more record adds to its cost.
const pausePerRecord = 50 * time.Microsecond

// waitingRoom holds the changes that have come before one that they depend on, as a child before its
// parent from another topic. They commit with their batch, in the rejects table, and are tried again
// together: often enough to follow the stream, and seldom enough that the cost stays in step with it.
type waitingRoom struct {
	timeout time.Duration
	parcels []*parcel
	size    int
	// blocked holds their rows, and tables their tables. Both are unknown after a start, until the first retry.
	blocked rowSet
	tables  map[name]bool
	// loaded counts the records that have gone in since the last retry, and retryAt is when the next is due without them.
	loaded  int
	retryAt time.Time
}

// retrial is the changes of a waiting room, as one transaction tries them.
type retrial struct {
	changes []change
	// homes says where each is kept.
	homes   []home
	fitting []*change
	misfits []engine.Reject
	began   time.Time
}

type home struct {
	parcel *parcel
	place  int
}

// turnover is what a transaction does to a waiting room.
type turnover struct {
	// retried is nil unless the transaction has tried the room's changes.
	retried *retrial
	// waiting are the changes that it has tried in vain, and parked is those of them that are new.
	waiting []*change
	parked  *parcel
	// leavers holds the places of the records that leave each parcel.
	leavers map[*parcel][]int
	// helped is the first parcel with a record that has got what it waited for.
	helped *parcel
}

func (w *waitingRoom) overdue() bool { return w.size > 0 && !time.Now().Before(w.retryAt) }

// dueAt counts a batch as loaded unless it may well have to wait too.
func (w *waitingRoom) dueAt(b *batch) bool {
	const few = 200
	loaded := w.loaded
	if !w.concerns(b.fitting) {
		loaded += b.records
	}
	return w.size <= max(few, loaded) || b.fence != nil || b.last || w.overdue()
}

func (w *waitingRoom) concerns(changes []*change) bool {
	return w.size > 0 && slices.ContainsFunc(changes, func(ch *change) bool { return w.tables[ch.table.name] })
}

// notice stops the clock for the changes that a batch shows to be ahead: it is part of a first copy, or older than they are.
func (w *waitingRoom) notice(b *batch) {
	if w.size == 0 {
		return
	}
	oldest, copying := time.Now(), false
	for _, ch := range b.fitting {
		if at := ch.record.Time; !at.IsZero() && at.Before(oldest) {
			oldest = at
		}
		copying = copying || ch.record.Op == engine.OpRead
	}
	for _, p := range w.parcels {
		if copying || oldest.Before(p.newest) {
			p.since = time.Now()
		}
	}
}

func (w *waitingRoom) unpack() (*retrial, error) {
	r := &retrial{changes: make([]change, 0, w.size), homes: make([]home, 0, w.size), began: time.Now()}
	for _, p := range w.parcels {
		err := p.each(func(place int, record *engine.Record) {
			if !p.gone[place] {
				r.changes, r.homes = append(r.changes, change{record: *record}), append(r.homes, home{p, place})
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// take tells the changes, once they are encoded, how long they have waited, and learns their rows if need be.
// After the last record, that is long enough.
func (w *waitingRoom) take(r *retrial, last bool) {
	if w.blocked == nil {
		w.blocked, w.tables = rowSet{}, map[name]bool{}
		w.block(r.fitting)
	}
	for i := range r.changes {
		switch waited := r.began.Sub(r.homes[i].parcel.since); {
		case last || waited >= w.timeout:
			r.changes[i].waited = pastTimeout
		case waited >= grace:
			r.changes[i].waited = pastGrace
		}
	}
}

// newTurnover takes the changes of a batch and of a retry, which may be nil, after they have been tried.
func newTurnover(seq int64, fresh []*change, retried *retrial) *turnover {
	t := &turnover{retried: retried, waiting: waiting(fresh), leavers: map[*parcel][]int{}}
	if len(t.waiting) > 0 {
		t.parked = newParcel(seq, t.waiting)
	}
	if retried == nil {
		return t
	}
	for i, at := range retried.homes {
		ch := &retried.changes[i]
		if ch.waits {
			t.waiting = append(t.waiting, ch)
			continue
		}
		t.leavers[at.parcel] = append(t.leavers[at.parcel], at.place)
		if t.helped == nil && !ch.outwaited {
			t.helped = at.parcel
		}
	}
	return t
}

// settle follows a transaction that has been committed.
func (w *waitingRoom) settle(t *turnover, records int) error {
	w.loaded += records
	if t.retried != nil {
		w.blocked, w.tables, w.loaded = rowSet{}, map[name]bool{}, 0
		w.retryAt = time.Now().Add(max(min(grace, w.timeout), 10*time.Since(t.retried.began)))
	}
	w.block(t.waiting)
	progress := false
	for _, p := range w.parcels {
		// As long as changes are let in that have waited as long, the missing ones are still coming.
		if progress = progress || p == t.helped; progress {
			p.since = time.Now()
		}
		if err := p.release(t.leavers[p]); err != nil {
			return err
		}
	}
	if t.parked != nil {
		w.parcels, w.loaded = append(w.parcels, t.parked), max(w.loaded-t.parked.left, 0)
		w.retryAt = w.retryAt.Add(time.Duration(t.parked.left) * pausePerRecord)
	}
	w.count()
	return nil
}

func (w *waitingRoom) block(changes []*change) {
	for i, ch := range changes {
		w.blocked.hold(ch)
		if i == 0 || ch.table != changes[i-1].table {
			w.tables[ch.table.name] = true
		}
	}
}

func (w *waitingRoom) count() {
	w.parcels, w.size = slices.DeleteFunc(w.parcels, func(p *parcel) bool { return p.left == 0 }), 0
	for _, p := range w.parcels {
		w.size += p.left
	}
}
