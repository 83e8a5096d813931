package marklogictest

import (
	"iter"
	"math"
	"math/rand/v2"
	"slices"
)

// A relation is the result of a step. Its rows are made as they are read, may be kept and must not
// be changed. An error is the last thing that they yield.
type relation struct {
	columns []column
	rows    iter.Seq2[[]value, error]
}

// A query holds what the steps of one request need.
type query struct {
	readView func(viewName) (relation, error)
	bindings map[string]value
	random   *rand.Rand
}

func (q query) scope(in relation) scope { return scope{in.columns, q.bindings} }

// run checks every step and returns the result, of which no row has been made yet.
func (q query) run(steps []node) (relation, error) {
	if len(steps) == 0 {
		return relation{}, invalidPlan("the plan has no steps")
	}
	result, err := q.access(steps[0])
	for i := 1; i < len(steps) && err == nil; i++ {
		if steps[i-1].name == "op.prepare" {
			return relation{}, invalidPlan("%s cannot follow op.prepare", steps[i].name)
		}
		result, err = q.modify(result, steps[i])
	}
	return result, err
}

func (q query) access(step node) (relation, error) {
	var from func(node) (relation, error)
	qualifierAt := 1
	switch step.name {
	case "op.from-view":
		from, qualifierAt = q.fromView, 2
	case "op.from-literals":
		from = q.fromLiterals
	case "op.from-sql":
		from = q.fromSQL
	default:
		return relation{}, unimplemented(step, "the first step")
	}
	if err := step.checkArgCount(qualifierAt, qualifierAt+1); err != nil {
		return relation{}, err
	}
	result, err := from(step)
	if err != nil {
		return relation{}, err
	}
	return qualify(result, step, qualifierAt)
}

func (q query) modify(in relation, step node) (relation, error) {
	modifiers := map[string]struct {
		apply       func(relation, node) (relation, error)
		least, most int
	}{
		"op.where":        {q.where, 1, 1},
		"op.select":       {q.project, 1, 2},
		"op.order-by":     {q.orderBy, 1, 1},
		"op.group-by":     {q.groupBy, 1, 2},
		"op.limit":        {q.slice, 1, 1},
		"op.offset":       {q.slice, 1, 1},
		"op.offset-limit": {q.slice, 2, 2},
		"op.prepare":      {func(in relation, _ node) (relation, error) { return in, nil }, 1, 1},
	}
	modifier, ok := modifiers[step.name]
	if !ok {
		return relation{}, unimplemented(step, "a step")
	}
	if err := step.checkArgCount(modifier.least, modifier.most); err != nil {
		return relation{}, err
	}
	return modifier.apply(in, step)
}

// qualify puts the step's argument i, unless it is null, in place of each column's schema and view.
func qualify(r relation, step node, i int) (relation, error) {
	if step.arg(i).isNull() {
		return r, nil
	}
	qualifier, err := step.stringArg(i)
	r.columns = slices.Clone(r.columns)
	for c := range r.columns {
		r.columns[c].schema, r.columns[c].view = "", qualifier
	}
	return r, err
}

func (q query) fromView(step node) (relation, error) {
	schema, err := step.stringArg(0)
	if err != nil {
		return relation{}, err
	}
	view, err := step.stringArg(1)
	if err != nil {
		return relation{}, err
	}
	return q.readView(viewName{schema, view})
}

func (q query) fromSQL(step node) (relation, error) {
	sql, err := step.stringArg(0)
	if err != nil {
		return relation{}, err
	}
	steps, err := translateSelect(sql)
	if err != nil {
		return relation{}, err
	}
	return q.run(steps)
}

func (q query) fromLiterals(step node) (relation, error) {
	objects := step.arg(0).asList()
	var columns []column
	for _, object := range objects {
		if object.shape != objectShape {
			return relation{}, invalidPlan("op.from-literals takes objects")
		}
		for _, key := range object.keys {
			if c := (column{name: key}); !slices.Contains(columns, c) {
				columns = append(columns, c)
			}
		}
	}
	rows := make([][]value, len(objects))
	for i, object := range objects {
		for _, c := range columns {
			cell, err := q.evalConstant(object.field(c.name))
			if err != nil {
				return relation{}, err
			}
			rows[i] = append(rows[i], cell)
		}
	}
	return relation{columns, func(yield func([]value, error) bool) { yieldAll(rows, yield) }}, nil
}

func yieldAll(rows [][]value, yield func([]value, error) bool) (more bool) {
	for _, row := range rows {
		if !yield(row, nil) {
			return false
		}
	}
	return true
}

func (q query) evalConstant(n node) (value, error) {
	e, err := q.scope(relation{}).compile(n)
	if err != nil {
		return value{}, err
	}
	return e.eval(nil)
}

// mapRows passes each row through convert, and leaves out those for which it returns nil.
func mapRows(in relation, convert func([]value) ([]value, error)) iter.Seq2[[]value, error] {
	return func(yield func([]value, error) bool) {
		for row, err := range in.rows {
			if err == nil {
				row, err = convert(row)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if row != nil && !yield(row, nil) {
				return
			}
		}
	}
}

func (q query) where(in relation, step node) (relation, error) {
	condition, err := q.scope(in).compile(step.arg(0))
	return relation{in.columns, mapRows(in, func(row []value) ([]value, error) {
		v, err := condition.eval(row)
		if err != nil {
			return nil, err
		}
		if !v.isTrue() {
			return nil, checkCondition(v)
		}
		return row, nil
	})}, err
}

func (q query) project(in relation, step node) (relation, error) {
	if step.arg(0).isNull() {
		return qualify(in, step, 1)
	}
	var columns []column
	var cells []expression
	for _, item := range step.arg(0).asList() {
		c, cell, err := q.scope(in).selection(item)
		if err != nil {
			return relation{}, err
		}
		columns, cells = append(columns, c), append(cells, cell)
	}
	return qualify(relation{columns, mapRows(in, func(row []value) (projected []value, err error) {
		projected = make([]value, len(cells))
		for i := 0; i < len(cells) && err == nil; i++ {
			projected[i], err = cells[i].eval(row)
		}
		return projected, err
	})}, step, 1)
}

// selection reads an item of select: a column, or op.as.
func (s scope) selection(item node) (column, expression, error) {
	if item.name != "op.as" {
		i, err := s.resolve(item)
		if err != nil {
			return column{}, expression{}, err
		}
		return s.columns[i], s.columnAt(i), nil
	}
	if err := item.checkArgCount(2, 2); err != nil {
		return column{}, expression{}, err
	}
	name, err := newColumnName(item)
	if err != nil {
		return column{}, expression{}, err
	}
	cell, err := s.compile(item.arg(1))
	return column{name: name, declared: cell.declared}, cell, err
}

// newColumnName reads the first argument of op.as or of an aggregate.
func newColumnName(n node) (string, error) {
	if n.arg(0).name == "op.col" {
		n = n.arg(0)
	}
	return n.stringArg(0)
}

// slice is limit, offset and offset-limit.
func (q query) slice(in relation, step node) (_ relation, err error) {
	offset, limit := int64(0), int64(math.MaxInt64)
	if step.name != "op.limit" {
		offset, err = q.count(step.arg(0), "offset", 0)
	}
	if step.name != "op.offset" && err == nil {
		limit, err = q.count(step.arg(len(step.items)-1), "limit", 1)
	}
	return relation{in.columns, func(yield func([]value, error) bool) {
		var seen int64
		for row, err := range in.rows {
			seen++
			if (err != nil || seen > offset) && !yield(row, err) || seen-offset == limit {
				return
			}
		}
	}}, err
}

func (q query) count(n node, what string, least int64) (int64, error) {
	given, err := q.evalConstant(n)
	if err != nil {
		return 0, err
	}
	count, ok := dataTypes["long"].parse(given.text)
	if !ok || given.kind != numberKind || count.whole < least {
		return 0, invalidPlan("%s must be a whole number of at least %d, not %s %q", what, least, given.typeName(), given.text)
	}
	return count.whole, nil
}
