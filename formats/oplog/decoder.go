package oplog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
)

// Decoder turns the entries of one replica set, in order, into changes. It
// unwraps applyOps, holds transactions until they commit, and drops no-ops and
// the traffic of chunk migrations.
type Decoder struct {
	// Unsharded says that the set is no shard, so that nothing migrates to it. Inserts
	// that are marked as a migration then count: cloneCollectionAsCapped logs its own so.
	Unsharded bool

	selects func(engine.Table) bool
	after   Time
	open    map[txnID]*transaction
}

type txnID struct {
	session value.Value
	number  int64
}

type transaction struct {
	entries  []Entry
	prepared Time
}

// NewDecoder returns a decoder of the changes that take effect after a time,
// on the selected collections. Internal collections are never selected.
func NewDecoder(selects func(engine.Table) bool, after Time) *Decoder {
	return &Decoder{selects: selects, after: after, open: map[txnID]*transaction{}}
}

// IncompleteError reports a committed transaction whose first entries the decoder was not given.
type IncompleteError struct {
	Time Time
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("the transaction that took effect at %s began before the first entry that was read, so its changes are unknown; start earlier", e.Time)
}

// Decode appends the changes that e completes. After an error it appends none.
func (d *Decoder) Decode(changes []Change, e *Entry) ([]Change, error) {
	if e.op != "c" || d.migrates(e) {
		return d.release(changes, e, e.Time, []Entry{*e})
	}
	id := txnID{e.session, e.txnNumber.Int()}
	applies := !e.o.Get("applyOps").Missing()
	switch {
	case applies && (e.o.Get("partialTxn").Bool() || e.o.Get("prepare").Bool()):
		txn := d.open[id]
		if txn == nil {
			txn = new(transaction)
			d.open[id] = txn
		}
		txn.entries = append(txn.entries, *e)
		if e.o.Get("prepare").Bool() {
			txn.prepared = e.Time
		}
		return changes, nil
	case !e.o.Get("abortTransaction").Missing():
		delete(d.open, id)
		return changes, nil
	case !e.o.Get("commitTransaction").Missing():
		return d.commit(changes, e, cmp.Or(TimeOf(e.o.Get("commitTimestamp")), e.Time), d.take(id))
	case applies && !e.batch && !e.session.Missing():
		return d.commit(changes, e, e.Time, append(d.take(id), *e))
	case applies && !e.batch:
		// A batch that is too large for one entry is chained like a transaction, with no session.
		return d.release(changes, e, e.Time, append(d.take(id), *e))
	default:
		return d.release(changes, e, e.Time, []Entry{*e})
	}
}

func (d *Decoder) migrates(e *Entry) bool {
	return e.fromMigrate && (!d.Unsharded || e.op != "i" && e.o.Get("applyOps").Missing())
}

func (d *Decoder) take(id txnID) []Entry {
	txn := d.open[id]
	if txn == nil {
		return nil
	}
	delete(d.open, id)
	return txn.entries
}

func (d *Decoder) commit(changes []Change, last *Entry, at Time, entries []Entry) ([]Change, error) {
	if at > d.after && (len(entries) == 0 || entries[0].follows) {
		return changes, &IncompleteError{at}
	}
	return d.release(changes, last, at, entries)
}

func (d *Decoder) release(changes []Change, last *Entry, at Time, entries []Entry) (_ []Change, err error) {
	if at <= d.after {
		return changes, nil
	}
	start := len(changes)
	for i := range entries {
		if changes, err = d.unwrap(changes, &entries[i]); err != nil {
			return changes[:start], fmt.Errorf("oplog entry at %s: %w", entries[i].Time, err)
		}
	}
	released, wall := changes[start:], last.Wall()
	for i := range released {
		c := &released[i]
		c.Time, c.Wall, c.Index, c.Live = at, wall, uint32(i), c.Kind != Delete
	}
	shareLiveness(released)
	return changes, nil
}

func (d *Decoder) unwrap(changes []Change, e *Entry) (_ []Change, err error) {
	if e.op != "c" || d.migrates(e) || e.o.Get("applyOps").Missing() {
		return d.appendOperation(changes, e)
	}
	for _, doc := range e.o.Get("applyOps").Fields() {
		// A copy, so that a record which is kept does not hold on to the whole batch.
		inner := parseOperation(doc.Clone())
		if changes, err = d.unwrap(changes, &inner); err != nil {
			break
		}
	}
	return changes, err
}

// Document identifies a document across collections. It is comparable.
type Document struct {
	Table engine.Table
	ID    string
}

// Document returns the identity of the changed document.
func (c *Change) Document() Document { return Document{c.Table, CanonicalID(c.ID)} }

// CanonicalID returns a form in which ids that MongoDB takes for equal are equal.
func CanonicalID(id value.Value) string {
	if id.Kind() == value.KindObject {
		id = Key(id) // The names inside an _id count, and those of a key do not.
	}
	return string(keys.Append(make([]byte, 0, 32), id))
}

// shareLiveness gives all changes to a document at one time the liveness of the
// last, so that their versions are equal and never fall.
func shareLiveness(changes []Change) {
	if len(changes) < 2 || !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == Delete }) {
		return
	}
	live := map[Document]bool{}
	for i := range slices.Backward(changes) {
		c, doc := &changes[i], changes[i].Document()
		if _, seen := live[doc]; !seen {
			live[doc] = c.Live
		}
		c.Live = live[doc]
	}
}

// Undecided returns the time of the oldest prepared transaction that has neither committed nor aborted.
func (d *Decoder) Undecided() (oldest Time, found bool) {
	for _, txn := range d.open {
		if txn.prepared != 0 && (!found || txn.prepared < oldest) {
			oldest, found = txn.prepared, true
		}
	}
	return oldest, found
}

// OldestHeld returns the first entry of the oldest open transaction.
func (d *Decoder) OldestHeld() (oldest OpTime, found bool) {
	for _, txn := range d.open {
		if first := txn.entries[0].OpTime; !found || first.Time < oldest.Time {
			oldest, found = first, true
		}
	}
	return oldest, found
}

// Held returns the entries of all open transactions. Decoding them brings a new decoder to the same state.
func (d *Decoder) Held() []Entry {
	var held []Entry
	byAge := func(a, b *transaction) int { return cmp.Compare(a.entries[0].Time, b.entries[0].Time) }
	for _, txn := range slices.SortedFunc(maps.Values(d.open), byAge) {
		held = append(held, txn.entries...)
	}
	return held
}
