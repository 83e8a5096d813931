package marklogic

import (
	"context"
	"errors"
	"fmt"
)

// columnTypes are the types of the constraint and tiebreak columns in one row.
type columnTypes struct{ constraint, tiebreak string }

// apply gives a CSV row the types that it lacks.
func (t *columnTypes) apply(r *row) {
	r.cells[constraintRole].typ, r.cells[tiebreakRole].typ = t.constraint, t.tiebreak
	if t.constraint == stringType {
		// CSV writes null and the empty string alike, and the request leaves out the nulls.
		r.cells[constraintRole].defined = true
	}
}

var errEnough = errors.New("no further row is needed")

// probe returns the first row, with its types, of the query followed by steps.
func (p *poller) probe(ctx context.Context, steps ...call) (first row, found bool, err error) {
	r := request{steps: steps}
	if !p.query.prepared() {
		r.then("limit", number(1))
	}
	typed := layout{format: formatJSON, typed: true, columns: p.config.layout().columns}
	err = p.send(ctx, r, typed, func(next row) error {
		if found {
			return errEnough
		}
		first, found = next, true
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return row{}, false, err
	}
	return first, found, nil
}

// needsTypes reports whether the next page cannot be asked for, or read, without a probe.
func (p *poller) needsTypes() bool {
	c := &p.config.Constraint
	return p.types == nil && (p.config.OutputFormat == formatCSV || c.SettleDelay > 0 || p.at.untyped() || c.LookBack > 0 && p.at.Bound == nil)
}

// learnTypes reports whether it has succeeded, which takes a row that has a constraint value.
func (p *poller) learnTypes(ctx context.Context) (bool, error) {
	c := &p.config.Constraint
	first, found, err := p.probe(ctx, op("where", op("isDefined", column(c.Column))))
	if !found {
		return false, err
	}
	sample, err := newBound(first.cells[constraintRole])
	if err != nil {
		return false, fmt.Errorf("constraint.column %s %w", c.Column, err)
	}
	if c.SettleDelay > 0 && sample.Type != dateTimeType {
		return false, fmt.Errorf("constraint.settle_delay needs a column of type %s, and %s has type %s; remove it or choose another column", dateTimeType, c.Column, sample.Type)
	}
	if c.Tiebreak != "" {
		if _, err := newBound(first.cells[tiebreakRole]); err != nil {
			return false, fmt.Errorf("constraint.tiebreak %s %w", c.Tiebreak, err)
		}
	}
	if p.at.untyped() {
		typed, err := parseBound(sample.Type, p.at.Bound.Value)
		if err != nil {
			return false, fmt.Errorf("cannot start behind the stored last value of %s: %w; choose a value with streamctl checkpoint set", c.Column, err)
		}
		p.at.Bound = typed
	}
	p.types = &columnTypes{sample.Type, first.cells[tiebreakRole].typ}
	return true, nil
}

// findLast fixes the end of a run with Once, which could otherwise chase new rows for ever.
func (p *poller) findLast(ctx context.Context) (err error) {
	if p.last = p.ceiling(); p.last == nil {
		p.last, err = p.highest(ctx)
	}
	return err
}

// highest returns nil if no row has a value in the constraint column.
func (p *poller) highest(ctx context.Context) (*bound, error) {
	name := p.config.Constraint.Column
	first, found, err := p.probe(ctx, op("where", op("isDefined", column(name))), op("orderBy", op("desc", column(name))))
	if !found {
		return nil, err
	}
	b, err := newBound(first.cells[constraintRole])
	if err != nil {
		return nil, fmt.Errorf("constraint.column %s %w", name, err)
	}
	return b, nil
}
