package marklogic

import (
	"context"
	"fmt"
	"time"
)

// The names of the parameters that carry bounds.
const (
	parameterPrefix  = "streamctl_"
	valueParameter   = parameterPrefix + "value"
	tieParameter     = parameterPrefix + "tie"
	floorParameter   = parameterPrefix + "floor"
	ceilingParameter = parameterPrefix + "ceiling"
)

// page moves the position over the rows of one response.
//
// Without a tiebreak, the request includes the rows at the bound, and those that
// the position remembers are skipped. With one, it starts behind the last row,
// which would lose that row's twin if the tiebreak were not unique. So a row
// is then emitted only once the next one, or the end of the data, has been seen.
type page struct {
	*poller
	// skip counts, by digest, the emitted rows that the response has yet to repeat.
	skip     map[digest]int
	held     *placedRow
	received int
}

// placedRow is a row with its place in the order. tie is nil without a tiebreak.
type placedRow struct {
	row
	value, tie *bound
}

// readConstrained emits the late rows, a page, and at the end the rows without a value. It reports whether the limit cut any short.
func (p *poller) readConstrained(ctx context.Context) (more bool, err error) {
	valued := true
	if p.needsTypes() {
		if valued, err = p.learnTypes(ctx); err != nil {
			return false, err
		}
	}
	if valued && p.looksBack() {
		if more, err = p.lateRows.run(ctx, p.config.PollInterval, p.readLateRows); more || err != nil {
			return more, err
		}
	}
	if valued {
		more, err = p.readPage(ctx)
		if p.caughtUp = !more && err == nil; !p.caughtUp {
			return more, err
		}
	}
	return p.unvaluedRows.run(ctx, p.config.PollInterval, p.readUnvalued)
}

// readPage emits the next rows behind the position, and reports whether the limit cut them short.
func (p *poller) readPage(ctx context.Context) (more bool, err error) {
	r, limit := p.pageRequest()
	g := page{poller: p, skip: p.at.Emitted.counts()}
	if err := p.fetch(ctx, r, func(next row) error { return g.receive(ctx, next) }); err != nil {
		return false, err
	}
	if limit > 0 && g.received >= limit {
		return true, nil
	}
	if g.held != nil {
		if err := g.take(ctx, g.held); err != nil {
			return false, err
		}
	}
	p.at.complete()
	return false, nil
}

// pageRequest returns the request for the next page, and its limit or zero.
func (p *poller) pageRequest() (r request, limit int) {
	c := &p.config.Constraint
	col, unique := column(c.Column), sameColumn(c.Column, c.Tiebreak)
	r.then("where", op("isDefined", col))
	switch at := &p.at; {
	case at.Bound == nil:
	case at.Exclusive, at.Tie != nil && unique:
		r.then("where", op("gt", col, r.bind(valueParameter, at.Bound)))
	case at.Tie != nil:
		// A row without a tiebreak value is asked for too, so that it stops the job and is not passed over.
		v, tiebreak := r.bind(valueParameter, at.Bound), column(c.Tiebreak)
		r.then("where", op("ge", col, v))
		r.then("where", op("or", op("gt", col, v), op("gt", tiebreak, r.bind(tieParameter, at.Tie)), op("not", op("isDefined", tiebreak))))
	default:
		r.then("where", op("ge", col, r.bind(valueParameter, at.Bound)))
	}
	if ceiling := p.ceiling(); ceiling != nil {
		r.then("where", op("le", col, r.bind(ceilingParameter, ceiling)))
	}
	if c.Tiebreak == "" || unique {
		r.then("orderBy", op("asc", col))
	} else {
		r.then("orderBy", list{op("asc", col), op("asc", column(c.Tiebreak))})
	}
	if p.config.RowLimit > 0 {
		limit = p.config.RowLimit + p.at.Emitted.len()
		if c.Tiebreak != "" {
			limit++ // for the row that is held back
		}
		r.then("limit", number(limit))
	}
	return r, limit
}

// ceiling returns the highest value to read now, or nil.
func (p *poller) ceiling() *bound {
	if delay := p.config.Constraint.SettleDelay; delay > 0 && p.last == nil {
		return timeBound(time.Now().Add(-delay))
	}
	return p.last
}

// place finds a row's place in the order.
func (p *poller) place(r row) (_ *placedRow, err error) {
	c := &p.config.Constraint
	next := &placedRow{row: r}
	if p.config.OutputFormat == formatCSV {
		p.types.apply(&next.row)
	}
	if next.value, err = newBound(next.cells[constraintRole]); err != nil {
		return nil, fmt.Errorf("constraint.column %s %w", c.Column, err)
	}
	if c.Tiebreak == "" {
		return next, nil
	}
	if next.tie, err = newBound(next.cells[tiebreakRole]); err != nil {
		return nil, fmt.Errorf("constraint.tiebreak %s, where %s is %s, %w", c.Tiebreak, c.Column, next.value, err)
	}
	return next, nil
}

func (g *page) receive(ctx context.Context, r row) error {
	g.received++
	c := &g.config.Constraint
	next, err := g.place(r)
	if err != nil {
		return err
	}
	if c.Tiebreak == "" {
		return g.take(ctx, next)
	}
	held := g.held
	g.held = next
	switch {
	case held == nil:
		return nil
	case held.value.compare(next.value) == same && held.tie.compare(next.tie) == same:
		return fmt.Errorf("constraint.tiebreak %s is not unique: two rows have %s where %s is %s, and a page that ended between them would lose one; choose a unique column",
			c.Tiebreak, next.tie, c.Column, next.value)
	default:
		return g.take(ctx, held)
	}
}

// take emits a row unless it has been emitted before.
func (g *page) take(ctx context.Context, r *placedRow) error {
	at := &g.at
	d := digestOf(r.text)
	if g.skip[d] > 0 {
		g.skip[d]--
		return nil
	}
	// Remembering a row that has fallen behind the bound does no harm, so in doubt all are kept.
	moves := at.Bound == nil || at.Exclusive || at.Bound.compare(r.value) == different
	if !moves && r.tie == nil && at.Emitted.len() >= mostTies {
		return fmt.Errorf("more than %d rows have the value %s in %s, too many to remember; set constraint.tiebreak to a column that is unique among them",
			mostTies, at.Bound, at.Column)
	}
	if err := g.remember(r); err != nil {
		return err
	}
	if moves {
		at.complete()
		at.Emitted = nil
	}
	if r.tie == nil {
		at.Emitted = at.Emitted.with(d)
	}
	at.Bound, at.Tie, at.Exclusive = r.value, r.tie, false
	return g.emit(ctx, r.row)
}
