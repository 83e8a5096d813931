// Package filter is the filter operator.
package filter

import (
	"context"
	_ "embed" // for the reference page
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/expression"
)

//go:embed doc.md
var doc string

// Operator is the filter operator.
var Operator = engine.Type[engine.Operator]{Name: "filter", Doc: doc, New: func() engine.Operator { return new(config) }}

type config struct {
	Where   string `yaml:"where" required:"true" doc:"An expression that is true for the records to keep."`
	Upserts bool   `yaml:"upserts" doc:"Says that an insert or a read may replace a row, so that one which does not match becomes a delete, as an update does."`
}

const row = expression.Value | expression.Before

func (c *config) Validate() []engine.Problem {
	if _, err := expression.CompileCondition(c.Where); err != nil {
		return []engine.Problem{{Key: "where", Message: err.Error()}}
	}
	return nil
}

func (c *config) Traits() engine.OperatorTraits {
	var traits engine.OperatorTraits
	if where, err := expression.CompileCondition(c.Where); err == nil {
		if traits.Pointwise = !where.Reads(expression.Clock); where.Reads(row) {
			traits.Needs = engine.Structured
		}
	}
	return traits
}

func (c *config) Open(_ context.Context, task engine.Task, _ engine.State) (engine.Processor, error) {
	where, err := expression.CompileCondition(c.Where)
	if err != nil {
		return nil, fmt.Errorf("where: %w", err)
	}
	anyRow, rowErr := where.Without(row)
	anyKey, keyErr := where.Without(row | expression.Key)
	return &processor{where: where, anyRow: anyRow, anyKey: anyKey, upserts: c.Upserts, monitor: task.Monitor}, errors.Join(rowErr, keyErr)
}

type processor struct {
	where *expression.Expression
	// anyRow is false if where is false whatever the row holds, and anyKey if that is so for every key too.
	anyRow, anyKey *expression.Expression
	upserts        bool
	monitor        engine.Monitor
}

type verdict uint8

const (
	drop verdict = iota
	pass
	turnIntoDelete
)

func (*processor) Flush(*engine.Output) error { return nil }

func (p *processor) Process(batch []engine.Record, out *engine.Output) error {
	var dropped, deleted int64
	for i := range batch {
		r := &batch[i]
		switch verdict, err := p.judge(r); {
		case err != nil:
			out.Reject(r, err)
		case verdict == pass:
			out.Emit(r)
		case verdict == turnIntoDelete:
			removal := out.Emit(r)
			removal.Op, removal.Value = engine.OpDelete, value.Value{}
			deleted++
		default:
			dropped++
		}
	}
	if dropped > 0 {
		p.monitor.Count("filtered_out", dropped)
	}
	if deleted > 0 {
		p.monitor.Count("turned_into_deletes", deleted)
	}
	return nil
}

func (p *processor) judge(r *engine.Record) (verdict, error) {
	onValue := p.where.Reads(expression.Value)
	switch {
	case r.Op.IsFence() && p.where.Reads(row|expression.Key):
		return passIf(mayMatch(p.anyKey, r)), nil
	case onValue && (r.Op == engine.OpDelete || r.Value.Missing()):
		return passIf(mayMatch(p.anyRow, r)), nil
	case onValue && r.Op == engine.OpPatch:
		if !mayMatch(p.anyRow, r) {
			return drop, nil
		}
		return drop, errors.New("a patch holds only part of a row, so where cannot test its value; put a cdc_merge with materialize: true in front")
	}
	matches, err := p.where.Matches(r)
	switch {
	case err != nil:
		return drop, fmt.Errorf("where: %w", err)
	case matches || !onValue || !p.mayReplaceAMatch(r):
		return passIf(matches), nil
	case r.Key.Missing() && r.Before.Missing():
		return drop, errors.New("the row does not match and must be deleted, but has neither a key nor a row before to delete it by; put a key_by in front")
	default:
		return turnIntoDelete, nil
	}
}

// mayReplaceAMatch reports whether r, which does not match, may change a row that was let through.
func (p *processor) mayReplaceAMatch(r *engine.Record) bool {
	if r.Op == engine.OpAppend || r.Op != engine.OpUpdate && r.Before.Missing() && !p.upserts {
		return false
	}
	other := *r
	other.Op = engine.OpDelete
	if !mayMatch(p.anyRow, r) || !mayMatch(p.anyRow, &other) {
		return false
	}
	// The row before may be incomplete, so it is trusted only if the expression itself does that.
	// Otherwise value.a != before.a would delete each row in which something else changed.
	if !p.where.Reads(expression.Before) || r.Before.Missing() {
		return true
	}
	other.Op, other.Value = r.Op, r.Before
	return mayMatch(p.where, &other)
}

// mayMatch takes a failure for a match: nothing is dropped on a doubt.
func mayMatch(condition *expression.Expression, r *engine.Record) bool {
	matches, err := condition.Matches(r)
	return matches || err != nil
}

func passIf(matches bool) verdict {
	if matches {
		return pass
	}
	return drop
}
