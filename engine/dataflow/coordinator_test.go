package dataflow

import (
	"slices"
	"testing"
)

// model is the world around a coordinator with two stages and two readers. It checks each action against what has happened.
type model struct {
	c                             coordinator
	ticks, readers, staging, acks int
	mayDrain                      bool
	inFlight, storing, finished   bool
	holdsStaged                   bool
	lastID                        uint64
}

func (m *model) react(t *testing.T, next action, trail []string) {
	stopAsked := !m.mayDrain || m.readers == 0
	ok := true
	switch next {
	case doTrigger:
		ok = !m.inFlight && m.c.barrier.ID == m.lastID+1 && m.c.barrier.Final == stopAsked
		m.inFlight, m.acks, m.holdsStaged, m.lastID = true, 0, false, m.c.barrier.ID
	case doStore:
		ok = m.acks == 2 && !m.storing
		m.storing = true
	case doFinish:
		ok = m.c.barrier.Final && !m.holdsStaged && !m.inFlight
		m.finished = true
	case doNothing:
		ok = m.inFlight || !stopAsked
	}
	if !ok {
		t.Fatalf("action %d is wrong after %v", next, trail)
	}
}

func TestCoordinatorInEveryOrder(t *testing.T) {
	events := map[string]func(m *model) (action, bool){
		"tick": func(m *model) (action, bool) {
			m.ticks--
			return m.c.tick(), m.ticks >= 0
		},
		"drain": func(m *model) (action, bool) {
			possible := m.mayDrain
			m.mayDrain = false
			return m.c.drain(), possible
		},
		"reader ends": func(m *model) (action, bool) {
			m.readers--
			return m.c.readerEnded(), m.readers >= 0
		},
		"ack": func(m *model) (action, bool) {
			m.acks++
			return m.c.acknowledged(false), m.inFlight && m.acks <= 2
		},
		"ack with staged work": func(m *model) (action, bool) {
			m.acks, m.staging, m.holdsStaged = m.acks+1, m.staging-1, true
			return m.c.acknowledged(true), m.inFlight && m.acks <= 2 && m.staging >= 0
		},
		"stored": func(m *model) (action, bool) {
			possible := m.storing
			m.inFlight, m.storing = false, false
			return m.c.stored(), possible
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
	explore(model{c: *newCoordinator(7, 2, 2), lastID: 7, ticks: 3, readers: 2, staging: 3, mayDrain: true}, nil)
	t.Logf("%d states", len(seen))
}
