package marklogic

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
)

// Describe implements engine.Seeker.
func (c *config) Describe(split engine.Split) (engine.ShownPosition, error) {
	at, err := decodePosition(split.Position)
	details := struct {
		Column    string `json:"column,omitempty"`
		Bound     *bound `json:"bound,omitempty"`
		Exclusive bool   `json:"exclusive"`
		Tie       *bound `json:"tiebreak,omitempty"`
		Rows      uint64 `json:"rows"`
	}{at.Column, at.Bound, at.Exclusive, at.Tie, at.Rows}
	text := at.String()
	if c.Constraint.Column == "" {
		text = "none, since each poll reads every row"
	}
	return engine.ShownPosition{Text: text, Details: details}, err
}

// Compare implements engine.Seeker.
func (*config) Compare(from, to engine.Split) (engine.Distance, error) {
	before, beforeErr := decodePosition(from.Position)
	after, afterErr := decodePosition(to.Position)
	return engine.Distance{Direction: directionOf(&before, &after)}, errors.Join(beforeErr, afterErr)
}

func directionOf(from, to *position) engine.Direction {
	switch {
	case from.String() == to.String():
		return engine.Stays
	case from.Bound == nil:
		return engine.Skips
	case to.Bound == nil:
		return engine.Rewinds
	case !sameColumn(from.Column, to.Column):
		return engine.Jumps
	}
	switch direction := from.Bound.directionTo(to.Bound); {
	case direction != engine.Stays:
		return direction
	case from.Exclusive && to.Exclusive:
		return engine.Stays
	case to.Exclusive:
		return engine.Skips
	case to.Tie == nil && len(to.Emitted) == 0:
		return engine.Rewinds
	default:
		return engine.Jumps
	}
}

// directionTo leaves the order of text open, which is up to the server's collation.
func (b *bound) directionTo(other *bound) engine.Direction {
	switch family := families[other.Type]; {
	case b.Value == other.Value:
		return engine.Stays
	case family == temporal:
		x, xZoned, xValid := b.clock()
		y, yZoned, yValid := other.clock()
		if xValid && yValid && xZoned == yZoned {
			return engine.DirectionOf(0, y.Compare(x))
		}
	case family != textual:
		x, xErr := value.ParseDecimal(b.Value)
		y, yErr := value.ParseDecimal(other.Value)
		if xErr == nil && yErr == nil {
			return engine.DirectionOf(0, y.Compare(x))
		}
	}
	return engine.Jumps
}

// Seek implements engine.Seeker. It takes a value of the constraint column, after ">=" or ">".
func (c *config) Seek(ctx context.Context, task engine.Task, splits []engine.Split, to engine.Goal) (_ []engine.Split, err error) {
	if c.Constraint.Column == "" {
		return nil, errors.New("without constraint.column it has no position: each poll reads every row")
	}
	var old position
	if stored := splits[0].Position; stored != nil {
		if old, err = decodePosition(stored); err != nil {
			return nil, err
		}
	}
	at := position{Column: c.Constraint.Column, Tiebreak: c.Constraint.Tiebreak, Query: old.Query, Rows: old.Rows}
	if to != engine.Earliest {
		at.Unvalued = old.Unvalued
		if at.Bound, at.Exclusive, err = c.boundAt(ctx, task, to); err != nil {
			return nil, err
		}
	}
	if at.Exclusive {
		at.complete()
	}
	stored, err := at.encode()
	return []engine.Split{{ID: splitID, Position: stored}}, err
}

// boundAt asks the server for the column's type, so that a value which does not fit it is never stored.
func (c *config) boundAt(ctx context.Context, task engine.Task, to engine.Goal) (b *bound, exclusive bool, err error) {
	p, err := newPoller(c, task)
	if err != nil {
		return nil, false, err
	}
	defer p.client.close()
	if err := p.client.ping(ctx); err != nil {
		return nil, false, err
	}
	name := c.Constraint.Column
	if b, err = p.highest(ctx); err != nil {
		return nil, false, err
	}
	if b == nil {
		return nil, false, fmt.Errorf("the query has no row with a value in %s, so its type is unknown; only earliest is possible", name)
	}
	if to == engine.Latest {
		return b, true, nil
	}
	text, inclusive := strings.CutPrefix(string(to), ">=")
	if !inclusive {
		text, exclusive = strings.CutPrefix(text, ">")
	}
	if b, err = parseBound(b.Type, text); err != nil {
		return nil, false, fmt.Errorf("column %s: %w; write earliest, latest, a value to read from, or >VALUE to read behind it", name, err)
	}
	return b, exclusive, nil
}

// Restart implements engine.SourceTraits.Restart. A stored position takes precedence over the state document.
func (c *config) Restart(ctx context.Context, task engine.Task, _ bool) (*engine.Beginning, error) {
	if c.Constraint.StateURI == "" {
		return nil, nil
	}
	splits, err := c.Seek(ctx, task, []engine.Split{{ID: splitID}}, engine.Earliest)
	return &engine.Beginning{Splits: splits}, err
}
