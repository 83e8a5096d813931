package synxdb

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/connectors/synxdb/internal/ddl"
	"streamctl/engine"
	"streamctl/engine/kit/nametemplate"
)

// tableColumn names a column across changes of its table.
type tableColumn struct {
	table  name
	column string
}

// compileWidening compiles a batch, and widens the sink's own columns until they hold all of it that they can.
// That is done apart from any batch, like creating them.
func (p *planner) compileWidening(ctx context.Context, b *batch) error {
	refusals := map[tableColumn]error{}
	for {
		if err := p.compile(ctx, b); err != nil {
			return err
		}
		tables, needs := p.outgrownColumns(b, refusals)
		if len(tables) == 0 {
			return nil
		}
		for _, t := range tables {
			// One at a time, since a refusal concerns one column. Any other comes up again in the next round.
			refusal, err := p.widen(ctx, t, needs[t])
			if err != nil {
				return t.blame(fmt.Errorf("widening column %q: %w", needs[t].Column, err))
			}
			p.forget(t)
			if refusal != nil {
				refusals[tableColumn{t.name, needs[t].Column}] = refusal
			}
		}
	}
}

// outgrownColumns returns the first column of each table that is yet to be tried. It adds the refusals to the reasons of the other misfits.
func (p *planner) outgrownColumns(b *batch, refusals map[tableColumn]error) (tables []*table, needs map[*table]*coltype.Outgrown) {
	needs = map[*table]*coltype.Outgrown{}
	for i := range b.misfits {
		misfit := &b.misfits[i]
		outgrown, ok := errors.AsType[*coltype.Outgrown](misfit.Reason)
		t := p.routes[nametemplate.PartsOf(&misfit.Record)].table
		if !ok || t == nil {
			continue
		}
		if refusal := refusals[tableColumn{t.name, outgrown.Column}]; refusal != nil {
			misfit.Reason = fmt.Errorf("%w, but %w", misfit.Reason, refusal)
		} else if needs[t] == nil {
			tables, needs[t] = append(tables, t), outgrown
		}
	}
	return tables, needs
}

// longestRewrite bounds the wait for a server that has gone silent while it rewrites a table.
const longestRewrite = 24 * time.Hour

func (p *planner) widen(ctx context.Context, t *table, need *coltype.Outgrown) (refusal, err error) {
	if t.distributedBy(need.Column) {
		return ddl.ErrDistributes, nil
	}
	s, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	table, column := t.name.quoted(), quote(need.Column)
	text := fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s TYPE %s USING %s", table, column, need.To, need.Using(column))
	// Another writer may have widened the column further, and then this cast would round its values.
	results, err := s.run(ctx, sql("BEGIN"), sql("LOCK TABLE "+table+" IN ACCESS EXCLUSIVE MODE"), s.fingerprintOf(t.name))
	if err == nil {
		err = t.verify(results[2])
	}
	if err == nil {
		patient := *s
		patient.patience = longestRewrite // A large table would never be done within the timeout.
		_, err = patient.run(ctx, sql("SET LOCAL statement_timeout = 0"), sql("SET LOCAL extra_float_digits = 3"), sql(text),
			sql(t.columns[t.index[need.Column]].Maker.Comment(table, column, need.To)), sql("COMMIT"))
	}
	if err == nil {
		p.task.Log.Info("widened a column to suit its records", "statement", text)
		return nil, nil
	}
	p.disconnect()
	switch {
	case isOutdated(err) && !hasCode(err, "42804"):
		return nil, nil
	case engine.IsPassing(err), ctx.Err() != nil:
		return nil, err
	}
	return fmt.Errorf("the database refuses the change (%s); remove the obstacle, or change the column's type by hand", err.Error()), nil
}

// distributionName matches the names in a clause such as DISTRIBUTED BY (a, "B" opclass).
var distributionName = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()]+`)

// distributedBy reports whether a column decides which segment holds a row.
func (t *table) distributedBy(column string) bool {
	list, found := strings.CutPrefix(t.distribution, "DISTRIBUTED BY")
	return found && slices.ContainsFunc(distributionName.FindAllString(list, -1), func(n string) bool { return n == column || n == quote(column) })
}
