package elasticsearch

import (
	"context"
	"encoding/binary"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"streamctl/engine"
	"streamctl/engine/value"
)

// A request that got no answer may still be applied later, and so may one that a former process had in hand. The
// server forgets the version of a deleted document within a minute, and most sources give no versions at all. So
// for a while the sink repeats the later changes to such documents, which undoes a late write or keeps it out.

const (
	// lateLimit is how long that goes on. TCP gives up on its data in about this time.
	lateLimit = 15 * time.Minute
	// inheritedActions is how many actions after a crash are taken to be in the former process's requests too.
	inheritedActions = 20_000
	// mostRepeatedBytes bounds the documents that are kept to be written again. Deletes are not bounded.
	mostRepeatedBytes = 16 << 20
)

// lateWrites knows the documents that a late write may hit. It is safe for concurrent use.
type lateWrites struct {
	// possible is false while there is nothing to do.
	possible atomic.Bool

	mu sync.Mutex
	// suspects has, by the hash of an id, the time until which such a write is expected.
	suspects map[uint32]time.Time
	// inherited counts down the actions after a crash, until inheritedEnd.
	inherited    int
	inheritedEnd time.Time
	// repeats has, by id, the last change to each suspect, unless a version protects that.
	repeats       map[string][]repeat
	repeatedBytes int
}

// repeat is a change that is made again. It is a delete unless it has a value.
type repeat struct {
	// Name is the one that the sink writes to, and Index where the change ended.
	Name    string `json:"name"`
	Index   string `json:"index"`
	Routing string `json:"routing,omitempty"`
	Version uint64 `json:"version,omitempty"`

	key, value value.Value
}

func (r *repeat) action(id string) action {
	a := action{address: address{r.Name, id}, verb: verbDelete, version: r.Version, routing: r.Routing}
	if !r.value.Missing() {
		a.verb, a.record = verbIndex, engine.Record{Key: r.key, Value: r.value}
	}
	return a
}

// storedLateWrites is lateWrites in the sink's state. It keeps no documents.
type storedLateWrites struct {
	Until time.Time `json:"until"`
	// Slots is that of the task. With another number, the later changes to a document may go to another slot.
	Slots    int                 `json:"slots"`
	Suspects []byte              `json:"suspects"`
	Deletes  map[string][]repeat `json:"deletes,omitempty"`
}

func newLateWrites(stored *storedLateWrites, slots int, crashed bool) *lateWrites {
	l := &lateWrites{suspects: map[uint32]time.Time{}, repeats: map[string][]repeat{}}
	if crashed {
		l.inherited, l.inheritedEnd = inheritedActions, time.Now().Add(lateLimit)
	}
	if stored != nil && stored.Slots == slots {
		for rest := stored.Suspects; len(rest) >= 4; rest = rest[4:] {
			l.suspects[binary.BigEndian.Uint32(rest)] = stored.Until
		}
		maps.Copy(l.repeats, stored.Deletes)
	}
	l.possible.Store(crashed || len(l.suspects) > 0)
	return l
}

func (l *lateWrites) stored(slots int) *storedLateWrites {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.suspects) == 0 {
		return nil
	}
	s := &storedLateWrites{Slots: slots, Deletes: map[string][]repeat{}}
	for hash, until := range l.suspects {
		s.Suspects = binary.BigEndian.AppendUint32(s.Suspects, hash)
		if until.After(s.Until) {
			s.Until = until.UTC()
		}
	}
	for id, repeats := range l.repeats {
		for _, r := range repeats {
			if r.value.Missing() {
				s.Deletes[id] = append(s.Deletes[id], r)
			}
		}
	}
	return s
}

func suspectHash(id string) uint32 { return uint32(xxhash.Sum64String(id) >> 32) }

// expect notes actions whose outcome is unknown.
func (l *lateWrites) expect(actions ...*action) {
	l.mu.Lock()
	defer l.mu.Unlock()
	until := time.Now().Add(lateLimit)
	for _, a := range actions {
		if !a.generatedID {
			l.suspect(a, until)
			l.possible.Store(true)
		}
	}
}

func (l *lateWrites) suspect(a *action, until time.Time) {
	hash := suspectHash(a.id)
	if _, known := l.suspects[hash]; !known {
		a.firstSuspect = true
	}
	l.suspects[hash] = until
}

// note takes in changes that the server has applied.
func (l *lateWrites) note(changes []applied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	until := time.Now().Add(lateLimit)
	for _, a := range changes {
		inherited := l.inherited > 0
		if inherited {
			l.inherited--
		}
		if a.held == nil || a.generatedID {
			continue
		}
		if inherited {
			l.suspect(a.action, until)
			a.firstSuspect = a.firstSuspect && a.replaced == nil
		}
		// Two of the sink's names may lead to one index.
		l.drop(a.id, func(r repeat) bool { return r.Name == a.held.name || r.Index == a.index })
		if _, suspect := l.suspects[suspectHash(a.id)]; !suspect {
			continue
		}
		r := repeat{Name: a.held.name, Index: a.index, Routing: a.routing, Version: a.record.Version}
		if a.verb != verbDelete {
			if a.version != 0 || a.firstSuspect || l.repeatedBytes+len(a.record.Value.Payload()) > mostRepeatedBytes {
				continue
			}
			r.key, r.value = a.record.Key.Clone(), a.record.Value.Clone()
		}
		id := strings.Clone(a.id)
		l.repeats[id] = append(l.repeats[id], r)
		l.repeatedBytes += len(r.value.Payload())
	}
}

func (l *lateWrites) drop(id string, matches func(repeat) bool) {
	kept := slices.DeleteFunc(l.repeats[id], func(r repeat) bool {
		if !matches(r) {
			return false
		}
		l.repeatedBytes -= len(r.value.Payload())
		return true
	})
	if len(kept) == 0 {
		delete(l.repeats, id)
	} else {
		l.repeats[id] = kept
	}
}

// due returns the changes to repeat, by the names that they go to, and forgets those for which this is the last time.
func (l *lateWrites) due(now time.Time) map[string][]action {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.suspects, func(_ uint32, until time.Time) bool { return now.After(until) })
	byName := map[string][]action{}
	for id, repeats := range l.repeats {
		for _, r := range repeats {
			byName[r.Name] = append(byName[r.Name], r.action(id))
		}
		if _, suspect := l.suspects[suspectHash(id)]; !suspect {
			l.drop(id, func(repeat) bool { return true })
		}
	}
	if now.After(l.inheritedEnd) {
		l.inherited = 0
	}
	l.possible.Store(l.inherited > 0 || len(l.suspects) > 0)
	return byName
}

// undoLateWrites repeats changes if that is due, and at a stop. It needs drained lanes.
func (w *writer) undoLateWrites(ctx context.Context, final bool) error {
	if !w.own.late.possible.Load() || !final && !w.repeats.due() {
		return nil
	}
	defer w.repeats.doneSince(time.Now())
	for name, actions := range w.own.late.due(time.Now()) {
		if w.catalog.Indices[name] == nil {
			continue // It is gone, and a write would create it.
		}
		switch err := w.sendAgain(ctx, name, actions); {
		case isLastingRefusal(err):
			w.task.Log.Debug("an index takes no writes, and so no late ones", "index", name, "error", err)
		case err != nil:
			return err
		}
	}
	return nil
}

func (w *writer) sendAgain(ctx context.Context, name string, actions []action) error {
	d, err := w.destinationOf(ctx, name)
	if err != nil || d.layout.Load().missing {
		return err
	}
	for i := range actions {
		actions[i].to = d
	}
	for some := range slices.Chunk(actions, w.config.MaxRecords) {
		if err := w.own.deliver(ctx, some); err != nil {
			return err
		}
	}
	for i := range actions {
		if a := &actions[i]; a.verb == verbDelete && a.status == http.StatusOK {
			w.own.tallies.undone(a)
		}
	}
	return nil
}
