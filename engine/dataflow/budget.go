package dataflow

import (
	"fmt"
	"sync"
	"time"
)

const (
	// fewestJudged is the least that a percentage is taken of, so that one early reject is not 100%.
	fewestJudged = 1000
	// budgetSlices is how many steps the window moves in.
	budgetSlices = 60
)

// ErrorBudget limits what each node may reject within a window. A limit of zero is none.
type ErrorBudget struct {
	Records int64
	Percent float64
	Window  time.Duration
}

// budgetMeter holds one node to an ErrorBudget. A nil one allows anything.
type budgetMeter struct {
	limit ErrorBudget

	mu     sync.Mutex
	slices []budgetSlice // oldest first
}

type budgetSlice struct {
	start             time.Time
	handled, rejected int64
}

func newBudgetMeter(limit ErrorBudget) *budgetMeter {
	if limit.Records == 0 && limit.Percent == 0 {
		return nil
	}
	return &budgetMeter{limit: limit}
}

// current drops what has left the window, and returns the slice to count in.
func (m *budgetMeter) current() *budgetSlice {
	now := time.Now()
	for len(m.slices) > 0 && now.Sub(m.slices[0].start) > m.limit.Window {
		m.slices = m.slices[1:]
	}
	if len(m.slices) == 0 || now.Sub(m.slices[len(m.slices)-1].start) > m.limit.Window/budgetSlices {
		m.slices = append(m.slices, budgetSlice{start: now})
	}
	return &m.slices[len(m.slices)-1]
}

func (m *budgetMeter) handled(records int) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current().handled += int64(records)
}

// spend counts rejected records, and fails if they are too many.
func (m *budgetMeter) spend(records int) error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current().rejected += int64(records)
	var handled, rejected int64
	for _, slice := range m.slices {
		handled, rejected = handled+slice.handled, rejected+slice.rejected
	}
	switch limit := m.limit; {
	case limit.Records > 0 && rejected > limit.Records:
		return fmt.Errorf("rejected %d records within %s, but error_budget.records is %d", rejected, limit.Window, limit.Records)
	case limit.Percent > 0 && 100*float64(rejected) > limit.Percent*float64(max(handled, fewestJudged)):
		// A sink can reject what it was given before the window began.
		return fmt.Errorf("rejected %d of %d records within %s, but error_budget.percent is %g", rejected, max(handled, rejected), limit.Window, limit.Percent)
	default:
		return nil
	}
}

// reset keeps a restart, which reads records again, from counting their rejection twice.
func (m *budgetMeter) reset() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slices = nil
}
