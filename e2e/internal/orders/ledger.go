package orders

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// A Ledger follows what a sink holds. It is safe for concurrent use.
//
// Contenders may merge the changes to one order, so it does not count writes. It counts
// the changes that are covered: those for which the same or a later revision has arrived.
type Ledger struct {
	mu       sync.Mutex
	accounts []account
	covered  int
	repeats  int
	fault    error
}

type account struct {
	// last is the final change, and zero if the sink is to get none.
	last Change
	// revision is the highest that has arrived, or else the one before the first expected change.
	revision int
	arrived  time.Time
	version  uint64
	// body is nil while the sink does not hold the order.
	body []byte
}

// NewLedger expects the changes, which are a stretch of a history.
func NewLedger(changes []Change) *Ledger {
	highest := 0
	for _, c := range changes {
		highest = max(highest, c.ID)
	}
	l := &Ledger{accounts: make([]account, highest+1)}
	for _, c := range changes {
		a := &l.accounts[c.ID]
		if a.last.Revision == 0 {
			a.revision = c.Revision - 1
		}
		a.last = c
	}
	return l
}

// Put records a write of body, which holds an order as text, and keeps body.
// It does not replace a write of a higher version.
func (l *Ledger) Put(body []byte, version uint64) {
	const mark = stampMark
	_, rest, _ := bytes.Cut(body, []byte(mark))
	idText, rest, _ := bytes.Cut(rest, []byte(mark))
	revisionText, _, _ := bytes.Cut(rest, []byte(mark))
	id, idErr := strconv.Atoi(string(idText))
	revision, revisionErr := strconv.Atoi(string(revisionText))
	if idErr != nil || revisionErr != nil {
		l.Fail(fmt.Errorf("the sink got a write with no stamp: %.500s", body))
		return
	}
	l.record(id, revision, version, body)
}

// Delete is like Put.
func (l *Ledger) Delete(id int, version uint64) { l.record(id, 0, version, nil) }

func (l *Ledger) record(id, revision int, version uint64, body []byte) {
	if id < 0 || id >= len(l.accounts) {
		l.Fail(fmt.Errorf("the sink got order %d, which does not exist", id))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &l.accounts[id]
	if body == nil && a.last.Kind == Delete {
		revision = a.last.Revision
	}
	if revision > a.revision && a.last.Revision > 0 {
		l.covered += revision - a.revision
		a.revision, a.arrived = revision, time.Now()
	} else {
		l.repeats++
	}
	if version >= a.version {
		a.version, a.body = version, body
	}
}

// Fail makes Covered return err, unless it has an error already.
func (l *Ledger) Fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fault == nil {
		l.fault = err
	}
}

// Covered returns how many of the changes are covered.
func (l *Ledger) Covered() (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.covered, l.fault
}

// CheckNoRepeats fails if a write has arrived that brought its order no further.
func (l *Ledger) CheckNoRepeats() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.repeats > 0 {
		return fmt.Errorf("%d writes were repeated or out of order", l.repeats)
	}
	return nil
}

// Arrived returns when the order's highest revision so far arrived.
func (l *Ledger) Arrived(id int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.accounts[id].arrived
}

// Check compares every order that the sink holds with its final state, by same.
func (l *Ledger) Check(same func(body []byte, last Change) (bool, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, a := range l.accounts {
		if wanted := a.last.Revision > 0 && a.last.Kind != Delete; wanted != (a.body != nil) {
			return fmt.Errorf("for order %d, whose last change is %+v, the sink holds %q", id, a.last, a.body)
		}
		if a.body == nil {
			continue
		}
		if ok, err := same(a.body, a.last); err != nil {
			return fmt.Errorf("order %d: %w", id, err)
		} else if !ok {
			return fmt.Errorf("for order %d, whose last change is %+v, the sink holds %s", id, a.last, a.body)
		}
	}
	return l.fault
}

// SameRow is for Check, if the sink holds Rows as JSON.
func SameRow(body []byte, last Change) (bool, error) { return decodesTo(body, last.Row()) }

// SameDocument is for Check, if the sink holds Documents as JSON.
func SameDocument(body []byte, last Change) (bool, error) { return decodesTo(body, last.Document()) }

// SameEvent is for Check, if the sink holds events of Debezium's MongoDB connector, without schemas.
func SameEvent(body []byte, last Change) (bool, error) {
	var event struct{ After string }
	if err := json.Unmarshal(body, &event); err != nil {
		return false, err
	}
	return SameDocument([]byte(event.After), last)
}

func decodesTo[T Row | Document](body []byte, want T) (bool, error) {
	var got T
	err := json.Unmarshal(body, &got)
	return got == want, err
}
