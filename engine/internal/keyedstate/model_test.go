package keyedstate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/testkit"
)

type entryID struct {
	name string
	key  int
	sub  string
}

type modelEntry struct {
	value  value.Value
	domain engine.TimeDomain
	// expiry is in seconds, or zero for none.
	expiry int
}

type modelTimer struct {
	domain  engine.TimeDomain
	at, key int
	tag     string
}

func (m modelTimer) timer() engine.Timer {
	return engine.Timer{Domain: m.domain, At: second(m.at), Key: value.Int64(int64(m.key)), Tag: m.tag}
}

func second(n int) time.Time { return time.Unix(int64(n), 0).UTC() }

// model is what named entries and timers should be, in plain maps.
type model struct {
	entries map[entryID]modelEntry
	timers  map[modelTimer]bool
	now     [domains]int
}

func (m *model) clone() model { return model{maps.Clone(m.entries), maps.Clone(m.timers), m.now} }

func (m *model) get(id entryID) value.Value {
	if e := m.entries[id]; e.expiry == 0 || m.now[e.domain] < e.expiry {
		return e.value
	}
	return value.Value{}
}

// subs returns the live sub-keys in a range, in order.
func (m *model) subs(name string, key int, from, to []byte) (subs []string) {
	for id := range m.entries {
		if id.name == name && id.key == key && id.sub >= string(from) && (to == nil || id.sub < string(to)) && !m.get(id).Missing() {
			subs = append(subs, id.sub)
		}
	}
	slices.Sort(subs)
	return subs
}

// machine does each step to the state and to the model. Its methods are rapid's actions.
type machine struct {
	model
	o      *operator
	saved  model
	folder string
	memory int
	serial int
}

const modelKeys, modelSubs = 4, 40

var (
	modelNames = []string{"a", ""}
	someDomain = rapid.SampledFrom([]engine.TimeDomain{engine.EventTime, engine.ClockTime})
)

// subOf gives sub-keys of several lengths, some of which begin others.
func subOf(n int) string {
	return strings.Repeat("\xff", n/20) + strings.Repeat(string(rune(n%20/3)), n%20%3)
}

func drawID(t *rapid.T) entryID {
	return entryID{rapid.SampledFrom(modelNames).Draw(t, "name"), rapid.IntRange(0, modelKeys-1).Draw(t, "key"), subOf(rapid.IntRange(0, modelSubs).Draw(t, "sub"))}
}

func drawBound(t *rapid.T) []byte {
	if rapid.Bool().Draw(t, "open") {
		return nil
	}
	return append([]byte{}, subOf(rapid.IntRange(0, modelSubs).Draw(t, "bound"))...)
}

func (m *machine) named(id entryID) (engine.Entries, value.Value) {
	state, key := m.o.owner(id.key)
	return state.Named(id.name), key
}

// change puts, puts with an expiry or deletes, in turn.
func (m *machine) change(t *rapid.T, id entryID) {
	entries, key := m.named(id)
	m.serial++
	e := modelEntry{value: text(m.serial, 1500), domain: engine.TimeDomain(m.serial % domains)}
	switch m.serial % 7 {
	case 0, 1:
		e.value = value.Value{}
		must(t, entries.Delete(key, []byte(id.sub)))
	case 2, 3:
		e.expiry = max(1, m.now[e.domain]+m.serial%5)
		must(t, entries.PutUntil(key, []byte(id.sub), e.value, e.domain, second(e.expiry)))
	default:
		must(t, entries.Put(key, []byte(id.sub), e.value))
	}
	m.entries[id] = e
}

func (m *machine) Change(t *rapid.T) {
	id := drawID(t)
	for n := range rapid.SampledFrom([]int{1, 5, modelSubs}).Draw(t, "rows") {
		m.change(t, id)
		id.sub = subOf((m.serial + 3*n) % modelSubs)
	}
}

func (m *machine) DeleteRange(t *rapid.T) {
	id, from, to := drawID(t), drawBound(t), drawBound(t)
	entries, key := m.named(id)
	must(t, entries.DeleteRange(key, from, to))
	for _, sub := range m.subs(id.name, id.key, from, to) {
		delete(m.entries, entryID{id.name, id.key, sub})
	}
}

func (m *machine) Clear(t *rapid.T) {
	name := rapid.SampledFrom(modelNames).Draw(t, "name")
	for _, state := range m.o.states {
		must(t, state.Clear(engine.Table{Name: "a"})) // A table of that name is another thing.
		must(t, state.Named(name).Clear())
	}
	maps.DeleteFunc(m.entries, func(id entryID, _ modelEntry) bool { return id.name == name })
}

// Range changes the state from within the range, and wants each step to go on from what is there by then.
func (m *machine) Range(t *rapid.T) {
	id, from, to, reverse := drawID(t), drawBound(t), drawBound(t), rapid.Bool().Draw(t, "reverse")
	entries, key := m.named(id)
	scan, stopped := entries.Range, false
	if reverse {
		scan = entries.Reverse
	}
	must(t, scan(key, from, to, func(sub []byte, v value.Value) (bool, error) {
		want := m.subs(id.name, id.key, from, to)
		if reverse {
			slices.Reverse(want)
			to = append([]byte{}, sub...)
		} else {
			from = append(slices.Clone(sub), 0)
		}
		if len(want) == 0 || want[0] != string(sub) || v != m.get(entryID{id.name, id.key, want[0]}) {
			t.Fatalf("visited %q with %.8q, want the first of %q", sub, v.Payload(), want)
		}
		switch action := rapid.IntRange(0, 30).Draw(t, "action"); {
		case action == 30:
			stopped = true
		case action == 29:
			m.Clear(t)
		case action == 28:
			m.Checkpoint(t)
		case action == 27:
			m.Advance(t)
		case action > 15:
			for n := range action % 3 * 10 {
				m.change(t, entryID{id.name, id.key, subOf((action + 7*n) % modelSubs)})
			}
		}
		return !stopped, nil
	}))
	if left := m.subs(id.name, id.key, from, to); !stopped && len(left) > 0 {
		t.Fatalf("%q were not visited", left)
	}
}

func (m *machine) Advance(t *rapid.T) {
	m.now[someDomain.Draw(t, "domain")] += rapid.IntRange(0, 3).Draw(t, "seconds")
	m.tellTime()
}

func (m *machine) tellTime() {
	for _, state := range m.o.states {
		for domain, now := range m.now {
			state.Advance(engine.TimeDomain(domain), second(now))
			state.Advance(engine.TimeDomain(domain), second(now-2))
		}
	}
}

// ChangeTimers goes well past the number of timers that a group keeps at hand.
func (m *machine) ChangeTimers(t *rapid.T) {
	first, set := rapid.IntRange(-50, 100).Draw(t, "first"), rapid.IntRange(0, 2).Draw(t, "set") > 0
	timer := modelTimer{domain: someDomain.Draw(t, "domain"), key: rapid.IntRange(0, modelKeys-1).Draw(t, "key")}
	for n := range rapid.SampledFrom([]int{1, 10, 4 * timersPerRead}).Draw(t, "timers") {
		timer.at, timer.tag = first+n*37%100, strings.Repeat("t", n%3)
		if state, _ := m.o.owner(timer.key); set {
			must(t, state.SetTimer(timer.timer()))
			m.timers[timer] = true
		} else {
			must(t, state.DeleteTimer(timer.timer()))
			delete(m.timers, timer)
		}
	}
}

func (m *machine) timersOf(state *State, domain engine.TimeDomain) (timers []modelTimer) {
	for timer := range m.timers {
		if owner, _ := m.o.owner(timer.key); owner == state && timer.domain == domain {
			timers = append(timers, timer)
		}
	}
	slices.SortFunc(timers, func(a, b modelTimer) int { return cmp.Or(a.at-b.at, a.key-b.key, strings.Compare(a.tag, b.tag)) })
	return timers
}

func (m *machine) PopTimers(t *rapid.T) {
	domain, most := someDomain.Draw(t, "domain"), rapid.SampledFrom([]int{1, 50, 1000}).Draw(t, "most")
	for _, state := range m.o.states {
		timers := m.timersOf(state, domain)
		for _, want := range timers[:min(most, len(timers))] {
			if got, err := state.PopTimer(domain); err != nil || got != want.timer() {
				t.Fatalf("popped %v with %v, want %v", got, err, want.timer())
			}
			delete(m.timers, want)
		}
	}
}

// Checkpoint goes on working while the state is written.
func (m *machine) Checkpoint(t *rapid.T) {
	savings := m.o.snapshot()
	m.saved = m.clone()
	if rapid.Bool().Draw(t, "meanwhile") {
		m.Change(t)
		m.Check(t)
	}
	m.o.store(savings)
}

func (m *machine) Restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "checkpoint") {
		m.Checkpoint(t)
	}
	if rapid.IntRange(0, 3).Draw(t, "extract") == 3 {
		var copies []checkpoint.KeyedState
		for slot := range 2 {
			parts, err := Extract(m.o.t.Context(), m.o.blobs, m.o.blobs, m.o.stored, Share(slot, 2))
			must(t, err)
			copies = append(copies, parts...)
		}
		m.o.stored = copies
		m.o.commit()
	}
	m.o.start(m.folder, rapid.SampledFrom([]int{len(m.o.states), 1, 2, 3}).Draw(t, "subtasks"), m.memory)
	m.model = m.saved.clone()
	m.tellTime()
}

func (m *machine) Check(t *rapid.T) {
	for id := range m.entries {
		entries, key := m.named(id)
		if got, err := entries.Get(key, []byte(id.sub)); err != nil || got != m.get(id) {
			t.Fatalf("%+v is %.8q with %v, want %.8q", id, got.Payload(), err, m.get(id).Payload())
		}
	}
	for _, name := range modelNames {
		for key := range modelKeys {
			var got []string
			entries, k := m.named(entryID{name: name, key: key})
			must(t, entries.Range(k, nil, nil, func(sub []byte, _ value.Value) (bool, error) {
				got = append(got, string(sub))
				return true, nil
			}))
			if want := m.subs(name, key, nil, nil); !slices.Equal(got, want) {
				t.Fatalf("%q/%d has %q, want %q", name, key, got, want)
			}
		}
	}
	for _, state := range m.o.states {
		for domain := range engine.TimeDomain(domains) {
			want := m.timersOf(state, domain)
			if at, set := state.NextTimer(domain); set != (len(want) > 0) || set && !at.Equal(second(want[0].at)) {
				t.Fatalf("the next timer is at %v (%v), want the first of %v", at, set, want)
			}
		}
	}
}

func (m *machine) Keys(t *rapid.T) {
	var got, want []int
	name := rapid.SampledFrom(modelNames).Draw(t, "name")
	for _, state := range m.o.states {
		must(t, state.Named(name).Keys(func(key value.Value) (bool, error) {
			got = append(got, int(key.Int()))
			return true, nil
		}))
	}
	for key := range modelKeys {
		if len(m.subs(name, key, nil, nil)) > 0 {
			want = append(want, key)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the keys are %v, want %v", got, want)
	}
}

func TestEntriesAndTimersEqualAModel(t *testing.T) {
	for _, memory := range []int{1 << 30, 20 << 10} {
		t.Run(fmt.Sprint(memory, " bytes of memory"), func(t *testing.T) {
			folder := t.TempDir()
			testkit.Check(t, func(rt *rapid.T) {
				m := &machine{o: newOperator(t), folder: folder, memory: memory}
				m.model = model{entries: map[entryID]modelEntry{}, timers: map[modelTimer]bool{}}
				m.saved = m.clone()
				m.o.start(folder, 1, memory)
				defer m.o.stop()
				actions := rapid.StateMachineActions(m)
				actions["change more"], actions["change still more"] = m.Change, m.Change
				rt.Repeat(actions)
			})
		})
	}
}
