package marklogic

import (
	"context"
	"fmt"
	"time"

	"streamctl/engine"
)

// mostRemembered is how many rows a position remembers behind its bound, and how many that have no value.
const mostRemembered = 2_000_000

// Without a zone, a value may be so far behind or ahead of UTC.
const westmost, eastmost = 12 * time.Hour, 14 * time.Hour

// window is the stretch of a dateTime column in which a slow transaction may still commit a row.
// Its lower edge never falls, and starts at the position that the job has inherited.
type window struct {
	// From is nil until the window is opened. Rows below it, or at it if Exclusive, are settled.
	From      *bound `json:"from"`
	Exclusive bool   `json:"exclusive,omitempty"`
	// Emitted has the identity of each emitted row that is not settled.
	Emitted digests `json:"emitted,omitempty"`
}

// covers reports whether a row with that value may be unsettled. To remember one too many does no harm.
func (w *window) covers(value *bound) bool {
	if w.From == nil {
		return false
	}
	from, fromZoned, fromValid := w.From.clock()
	at, zoned, valid := value.clock()
	if zoned != fromZoned {
		at = at.Add(eastmost + time.Second)
	}
	return !fromValid || !valid || at.After(from) || at.Equal(from) && !w.Exclusive
}

// raised returns an empty window from t on, and whether it would settle anything that w does not.
func (w *window) raised(t time.Time, zoned, exclusive bool) (_ window, rises bool) {
	layout := timeLayouts[dateTimeType] + ".999999999"
	if zoned {
		layout += "Z"
	}
	next := window{From: &bound{dateTimeType, t.UTC().Format(layout)}, Exclusive: exclusive}
	if t.UTC().Year() < 1 {
		next.From.Value = time.Time{}.Format(layout)
	}
	return next, w.From == nil || !next.covers(w.From)
}

// identity tells an emitted row from a late one. With a tiebreak, the row's other cells may change.
func identity(r *row) digest {
	if tie := r.cells[tiebreakRole]; tie.defined {
		return digestOf(r.cells[constraintRole].text + " " + tie.text)
	}
	return digestOf(r.text)
}

// remember adds a row that is about to be emitted to the window. While that is full, rows wait until earlier ones have settled.
func (p *poller) remember(r *placedRow) error {
	w := &p.at.Window
	if !w.covers(r.value) {
		return nil
	}
	if w.Emitted.len() >= mostRemembered {
		p.lateRows = pace{}
		return engine.Passing(fmt.Errorf("%d rows lie within constraint.look_back, which is the limit, so the next wait until those are older; lower it", mostRemembered))
	}
	w.Emitted = w.Emitted.with(identity(&r.row))
	return nil
}

// sighting is a value that the column was seen to have, and when.
type sighting struct {
	value *bound
	at    time.Time
}

func (p *poller) looksBack() bool {
	timed := p.types != nil && p.types.constraint == dateTimeType || p.at.Bound != nil && p.at.Bound.Type == dateTimeType
	return timed && p.config.Constraint.LookBack > 0
}

// openWindow puts the window's edge at a position that came without one.
func (p *poller) openWindow() {
	at := &p.at
	if at.Window.From != nil || at.Bound == nil {
		return
	}
	// Nothing tells the identities of the rows that were emitted at the bound of a tiebreak.
	at.Window = window{From: at.Bound, Exclusive: at.Exclusive || at.Tie != nil || at.Tiebreak != "" && len(at.Emitted) > 0}
	if !at.Window.Exclusive {
		at.Window.Emitted = append(digests(nil), at.Emitted...)
	}
}

// nextWindow returns the window that is left once every row that exists from now on has been
// looked at. Whatever is look_back below a value that exists has committed by then.
func (p *poller) nextWindow(ctx context.Context) (next window, rises bool, err error) {
	highest := p.at.Bound
	if !p.caughtUp {
		// So that a backlog is not remembered.
		if highest, err = p.highest(ctx); err != nil {
			return next, false, err
		}
	}
	if highest == nil {
		return next, false, nil
	}
	now, span, exclusive := time.Now(), p.config.Constraint.LookBack, false
	edge, zoned, valid := highest.clock()
	if !valid {
		return next, false, nil
	}
	edge = edge.Add(-span)
	if p.seen.value != nil && now.Sub(p.seen.at) >= span {
		// That closes the window of a table that gets no more rows.
		if seen, seenZoned, _ := p.seen.value.clock(); seenZoned == zoned && seen.After(edge) {
			edge, exclusive = seen, true
		}
		p.seen = sighting{}
	}
	if p.seen.value == nil {
		p.seen = sighting{highest, now}
	}
	earliest, latest := now.Add(-span), now.Add(-span)
	if !zoned {
		earliest, latest = earliest.Add(-westmost), latest.Add(eastmost)
	}
	switch remembered := p.at.Window.Emitted.len(); {
	case remembered > mostTies && edge.Before(earliest):
		// The clock is trusted only to bound the memory that a bulk load takes.
		edge, exclusive = earliest, false
	case remembered < mostRemembered && edge.After(latest):
		// One row that is dated in the future must not hide those that follow it.
		edge, exclusive = latest, false
	}
	next, rises = p.at.Window.raised(edge, zoned, exclusive)
	return next, rises, nil
}

// readLateRows emits the rows that have committed behind the bound, and then moves the window on.
func (p *poller) readLateRows(ctx context.Context) (more bool, err error) {
	p.openWindow()
	next, rises, err := p.nextWindow(ctx)
	if err != nil {
		return false, err
	}
	at := &p.at
	if at.Bound != nil {
		more, err = p.sweep(ctx, p.windowRequest(), &at.Window.Emitted, func(r *row) error {
			placed, err := p.place(*r)
			if err == nil && rises && next.covers(placed.value) {
				next.Emitted = next.Emitted.with(identity(r))
			}
			return err
		})
	}
	if err == nil && !more && rises {
		if at.Bound != nil && next.covers(at.Bound) {
			next.Emitted = append(next.Emitted, at.Emitted...) // The request has left the rows at the bound out.
		}
		at.Window = next
	}
	return more, err
}

// windowRequest asks for the rows of the window that pageRequest leaves out.
func (p *poller) windowRequest() (r request) {
	c, at := &p.config.Constraint, &p.at
	col, above := column(c.Column), "ge"
	if at.Window.Exclusive {
		above = "gt"
	}
	r.then("where", op(above, col, r.bind(floorParameter, at.Window.From)))
	switch v := r.bind(valueParameter, at.Bound); {
	case at.Exclusive, at.Tie != nil && sameColumn(c.Column, c.Tiebreak):
		r.then("where", op("le", col, v))
	case at.Tie != nil:
		tiebreak := column(c.Tiebreak)
		r.then("where", op("le", col, v))
		r.then("where", op("or", op("lt", col, v), op("le", tiebreak, r.bind(tieParameter, at.Tie))))
	default:
		r.then("where", op("lt", col, v))
	}
	r.then("orderBy", op("asc", col))
	return r
}
