package checkpoint

import (
	"slices"
	"testing"
)

// model is the world around a coordinator with two subtasks and two readers. It checks each action against what has happened.
type model struct {
	c                             Coordinator
	ticks, readers, staging, acks int
	mayDrain                      bool
	inFlight, storing, finished   bool
	holdsStaged                   bool
	requests                      int
	requested, hurried            bool
	lastID                        uint64
}

func (m *model) react(t *testing.T, next Action, trail []string) {
	stopAsked := !m.mayDrain || m.readers == 0
	ok := true
	switch next {
	case DoTrigger:
		ok = !m.inFlight && m.c.barrier.ID == m.lastID+1 && m.c.barrier.Final == stopAsked
		ok = ok && m.c.MustStore() == (m.requested || stopAsked) && m.c.barrier.Early == (m.hurried && !m.c.MustStore())
		m.inFlight, m.acks, m.holdsStaged, m.lastID, m.requested = true, 0, false, m.c.barrier.ID, false
	case DoStore:
		ok = m.acks == 2 && !m.storing
		m.storing = true
	case DoFinish:
		ok = m.c.barrier.Final && !m.holdsStaged && !m.inFlight
		m.finished = true
	case DoNothing:
		ok = m.inFlight || !stopAsked && !m.requested && !m.hurried
	}
	m.hurried = false
	if !ok {
		t.Fatalf("action %d is wrong after %v", next, trail)
	}
}

func TestCoordinatorInEveryOrder(t *testing.T) {
	events := map[string]func(m *model) (Action, bool){
		"tick": func(m *model) (Action, bool) {
			m.ticks--
			return m.c.Due(false), m.ticks >= 0
		},
		"early tick": func(m *model) (Action, bool) {
			m.ticks, m.hurried = m.ticks-1, true
			return m.c.Due(true), m.ticks >= 0
		},
		"request": func(m *model) (Action, bool) {
			m.requests, m.requested = m.requests-1, true
			return m.c.Request(), m.requests >= 0
		},
		"drain": func(m *model) (Action, bool) {
			possible := m.mayDrain
			m.mayDrain = false
			return m.c.Drain(), possible
		},
		"reader ends": func(m *model) (Action, bool) {
			m.readers--
			return m.c.ReaderEnded(), m.readers >= 0
		},
		"ack": func(m *model) (Action, bool) {
			m.acks++
			return m.c.Acknowledged(false), m.inFlight && m.acks <= 2
		},
		"ack with staged work": func(m *model) (Action, bool) {
			m.acks, m.staging, m.holdsStaged = m.acks+1, m.staging-1, true
			return m.c.Acknowledged(true), m.inFlight && m.acks <= 2 && m.staging >= 0
		},
		"stored": func(m *model) (Action, bool) {
			possible := m.storing
			m.inFlight, m.storing = false, false
			return m.c.Stored(), possible
		},
	}
	seen := map[model]bool{}
	var explore func(m model, trail []string)
	explore = func(m model, trail []string) {
		if m.finished || seen[m] {
			return
		}
		seen[m] = true
		stuck := true
		for name, event := range events {
			after := m
			if next, possible := event(&after); possible {
				stuck = false
				trail := append(slices.Clone(trail), name)
				after.react(t, next, trail)
				explore(after, trail)
			}
		}
		if stuck {
			t.Fatalf("the job never finishes after %v", trail)
		}
	}
	explore(model{c: *NewCoordinator(7, 2, 2), lastID: 7, ticks: 3, requests: 3, readers: 2, staging: 3, mayDrain: true}, nil)
	t.Logf("%d states", len(seen))
}
