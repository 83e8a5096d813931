package marklogictest

import (
	"iter"
	"slices"
)

type sortKey struct {
	column     int
	descending bool
}

// compareRows puts nulls last in both directions.
func compareRows(keys []sortKey, a, b []value) int {
	for _, key := range keys {
		x, y := a[key.column], b[key.column]
		order := 0
		switch {
		case x.kind == nullKind && y.kind == nullKind:
		case x.kind == nullKind:
			order = 1
		case y.kind == nullKind:
			order = -1
		case key.descending:
			order = compare(y, x)
		default:
			order = compare(x, y)
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

// checkSortable refuses a column whose values cannot all be compared.
func checkSortable(rows [][]value, column int) error {
	var first *value
	for _, row := range rows {
		if row[column].kind == nullKind {
			continue
		}
		if first == nil {
			first = &row[column]
		}
		if err := checkComparable(*first, row[column]); err != nil {
			return err
		}
	}
	return nil
}

func (s scope) sortKeys(list node) ([]sortKey, error) {
	var keys []sortKey
	for _, item := range list.asList() {
		descending := item.name == "op.desc"
		if descending || item.name == "op.asc" {
			if err := item.checkArgCount(1, 1); err != nil {
				return nil, err
			}
			item = item.arg(0)
		}
		column, err := s.resolve(item)
		if err != nil {
			return nil, err
		}
		keys = append(keys, sortKey{column, descending})
	}
	return keys, nil
}

func (q query) orderBy(in relation, step node) (relation, error) {
	keys, err := q.scope(in).sortKeys(step.arg(0))
	if err != nil {
		return relation{}, err
	}
	if len(keys) == 0 {
		return relation{}, invalidPlan("op.order-by needs a key")
	}
	return q.sorted(in, keys), nil
}

// sorted orders rows by keys, and ties at random. If the rows already ascend in the first key it
// holds only those that tie in it.
func (q query) sorted(in relation, keys []sortKey) relation {
	var presorted []sortKey
	if len(keys) > 0 && in.columns[keys[0].column].ascends && !keys[0].descending {
		presorted = keys[:1]
	}
	columns := slices.Clone(in.columns)
	for i := range columns {
		columns[i].ascends = columns[i].ascends && presorted != nil
	}
	return relation{columns, func(yield func([]value, error) bool) {
		for run, err := range runs(in, presorted) {
			for i := 0; i < len(keys) && err == nil; i++ {
				err = checkSortable(run, keys[i].column)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			q.random.Shuffle(len(run), func(i, j int) { run[i], run[j] = run[j], run[i] })
			slices.SortFunc(run, func(a, b []value) int { return compareRows(keys, a, b) })
			if !yieldAll(run, yield) {
				return
			}
		}
	}}
}

// runs groups rows that come in the order of keys into those that tie. With no keys all rows tie.
func runs(in relation, keys []sortKey) iter.Seq2[[][]value, error] {
	return func(yield func([][]value, error) bool) {
		var run [][]value
		for row, err := range in.rows {
			order := 0
			if err == nil && len(run) > 0 {
				order = compareRows(keys, run[0], row)
			}
			if order > 0 {
				err = queryError("XDMP-INTERNAL", "generated rows must ascend in their first column")
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if order < 0 {
				if !yield(run, nil) {
					return
				}
				run = nil
			}
			run = append(run, row)
		}
		// Without keys there is one run even if there are no rows, as an aggregate needs.
		if len(run) > 0 || len(keys) == 0 {
			yield(run, nil)
		}
	}
}

// An aggregate sums up the rows of a group.
type aggregate func(group [][]value) (value, error)

func (q query) groupBy(in relation, step node) (relation, error) {
	var columns []column
	var keys []sortKey
	var cells []aggregate
	for _, item := range step.arg(0).asList() {
		i, err := q.scope(in).resolve(item)
		if err != nil {
			return relation{}, err
		}
		c := in.columns[i]
		c.ascends = false
		columns, keys = append(columns, c), append(keys, sortKey{column: i})
		cells = append(cells, func(group [][]value) (value, error) { return group[0][i], nil })
	}
	for _, item := range step.arg(1).asList() {
		cell, err := q.scope(in).aggregate(item)
		if err != nil {
			return relation{}, err
		}
		name, err := newColumnName(item)
		if err != nil {
			return relation{}, err
		}
		columns, cells = append(columns, column{name: name}), append(cells, cell)
	}
	return relation{columns, func(yield func([]value, error) bool) {
		for group, err := range runs(q.sorted(in, keys), keys) {
			row := make([]value, len(cells))
			for i := 0; i < len(cells) && err == nil; i++ {
				row[i], err = cells[i](group)
			}
			if !yield(row, err) || err != nil {
				return
			}
		}
	}}, nil
}

func (s scope) aggregate(n node) (aggregate, error) {
	if !slices.Contains([]string{"op.count", "op.min", "op.max"}, n.name) {
		return nil, unimplemented(n, "an aggregate")
	}
	if err := n.checkArgCount(1, 2); err != nil {
		return nil, err
	}
	if n.name == "op.count" && n.arg(1).isNull() {
		return func(group [][]value) (value, error) { return integerValue(int64(len(group))), nil }, nil
	}
	column, err := s.resolve(n.arg(1))
	keys := []sortKey{{column, n.name == "op.max"}}
	return func(group [][]value) (value, error) {
		defined := slices.DeleteFunc(slices.Clone(group), func(row []value) bool { return row[column].kind == nullKind })
		if n.name == "op.count" {
			return integerValue(int64(len(defined))), nil
		}
		if err := checkSortable(defined, column); err != nil || len(defined) == 0 {
			return value{}, err
		}
		return slices.MinFunc(defined, func(a, b []value) int { return compareRows(keys, a, b) })[column], nil
	}, err
}
