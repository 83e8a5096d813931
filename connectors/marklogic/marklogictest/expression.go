package marklogictest

import (
	"math"
	"slices"
	"strings"
)

// columnFunctions name a column by one, two and three parts.
var columnFunctions = []string{"op.col", "op.view-col", "op.schema-col"}

// comparisons says, for each operator, whether it holds for a result of compare.
var comparisons = map[string]func(order int) bool{
	"op.eq": func(order int) bool { return order == 0 },
	"op.ne": func(order int) bool { return order != 0 },
	"op.lt": func(order int) bool { return order < 0 },
	"op.le": func(order int) bool { return order <= 0 },
	"op.gt": func(order int) bool { return order > 0 },
	"op.ge": func(order int) bool { return order >= 0 },
}

// A column describes one cell of each row of a relation.
type column struct {
	schema, view, name string
	// declared is the type that a view gave it. A computed column has none.
	declared *dataType
	// ascends says that the rows come in this column's order.
	ascends bool
}

func (c column) fullName() string {
	return strings.Join(slices.DeleteFunc([]string{c.schema, c.view, c.name}, func(part string) bool { return part == "" }), ".")
}

// An expression gives a value for each row.
type expression struct {
	eval func(row []value) (value, error)
	// constant is set if the value is the same for all rows.
	constant *value
	// declared is set if the expression is a view's column.
	declared *dataType
}

func constant(v value) expression {
	return expression{eval: func([]value) (value, error) { return v, nil }, constant: &v}
}

// A scope is what the names in an expression can mean.
type scope struct {
	columns  []column
	bindings map[string]value
}

// resolve returns the position of the column that n names, with a call or a bare string.
func (s scope) resolve(n node) (int, error) {
	if _, bare := n.text(); bare {
		n = call("op.col", n)
	}
	parts := make([]string, slices.Index(columnFunctions, n.name)+1)
	if len(parts) == 0 {
		return 0, unimplemented(n, "a column")
	}
	if err := n.checkArgCount(len(parts), len(parts)); err != nil {
		return 0, err
	}
	for i := range parts {
		var err error
		if parts[i], err = n.stringArg(i); err != nil {
			return 0, err
		}
	}
	matches := func(c column) bool { return slices.Equal([]string{c.schema, c.view, c.name}[3-len(parts):], parts) }
	found := slices.IndexFunc(s.columns, matches)
	if found < 0 {
		return 0, queryError("SQL-NOCOLUMN", "Column not found: %s", strings.Join(parts, "."))
	}
	if slices.ContainsFunc(s.columns[found+1:], matches) {
		return 0, queryError("SQL-AMBCOLUMN", "Ambiguous column reference: %s", strings.Join(parts, "."))
	}
	return found, nil
}

// unimplemented refuses n, which stands where role should.
func unimplemented(n node, role string) error {
	switch {
	case n.shape != callShape:
		return invalidPlan("expected %s", role)
	case n.name == chainName && len(n.items) > 0:
		n = n.items[len(n.items)-1]
	}
	return invalidPlan("the stand-in does not implement %s as %s", n.name, role)
}

func (s scope) columnAt(i int) expression {
	return expression{eval: func(row []value) (value, error) { return row[i], nil }, declared: s.columns[i].declared}
}

func (s scope) compile(n node) (expression, error) {
	if n.shape == literalShape {
		return constant(n.literal), nil
	}
	if slices.Contains(columnFunctions, n.name) {
		i, err := s.resolve(n)
		if err != nil {
			return expression{}, err
		}
		return s.columnAt(i), nil
	}
	if holds, ok := comparisons[n.name]; ok {
		return s.comparison(n, holds)
	}
	if name, isCast := strings.CutPrefix(n.name, "xs."); isCast && dataTypes[name].parse != nil {
		return s.unary(n, func(v value) (value, error) {
			if v.kind == nullKind {
				return v, nil
			}
			return dataTypes[name].cast(v.text)
		})
	}
	switch n.name {
	case "op.param":
		return s.parameter(n)
	case "op.and", "op.or":
		return s.connective(n)
	case "op.not":
		return s.unary(n, func(v value) (value, error) {
			if v.kind != booleanKind {
				return value{}, checkCondition(v)
			}
			return booleanValue(!v.isTrue()), nil
		})
	case "op.is-defined":
		return s.unary(n, func(v value) (value, error) { return booleanValue(v.kind != nullKind), nil })
	case "op.sql-condition":
		return s.sqlCondition(n)
	default:
		return expression{}, unimplemented(n, "an expression")
	}
}

func (s scope) operands(n node, least, most int) ([]expression, error) {
	if err := n.checkArgCount(least, most); err != nil {
		return nil, err
	}
	operands := make([]expression, len(n.items))
	for i, item := range n.items {
		var err error
		if operands[i], err = s.compile(item); err != nil {
			return nil, err
		}
	}
	return operands, nil
}

func (s scope) parameter(n node) (expression, error) {
	name, err := n.stringArg(0)
	if err != nil {
		return expression{}, err
	}
	bound, ok := s.bindings[name]
	if !ok {
		return expression{}, invalidPlan("no binding for the parameter %s", name)
	}
	return constant(bound), n.checkArgCount(1, 1)
}

func (s scope) sqlCondition(n node) (expression, error) {
	sql, err := n.stringArg(0)
	if err != nil {
		return expression{}, err
	}
	condition, err := translateCondition(sql)
	if err != nil {
		return expression{}, err
	}
	return s.compile(condition)
}

func (s scope) unary(n node, apply func(value) (value, error)) (expression, error) {
	operands, err := s.operands(n, 1, 1)
	if err != nil {
		return expression{}, err
	}
	if operands[0].constant != nil {
		v, err := apply(*operands[0].constant)
		return constant(v), err
	}
	return expression{eval: func(row []value) (value, error) {
		v, err := operands[0].eval(row)
		if err != nil {
			return value{}, err
		}
		return apply(v)
	}}, nil
}

// comparison gives null if either side is null.
func (s scope) comparison(n node, holds func(order int) bool) (expression, error) {
	sides, err := s.operands(n, 2, 2)
	if err != nil {
		return expression{}, err
	}
	// A constant string takes the type of a view's column. Nothing else is coerced.
	for i, side := range sides {
		if declared := sides[1-i].declared; declared != nil && side.constant != nil && side.constant.kind == stringKind {
			coerced, err := declared.cast(side.constant.text)
			if err != nil {
				return expression{}, err
			}
			sides[i] = constant(coerced)
		}
	}
	return expression{eval: func(row []value) (value, error) {
		left, err := sides[0].eval(row)
		if err != nil {
			return value{}, err
		}
		right, err := sides[1].eval(row)
		if err != nil || left.kind == nullKind || right.kind == nullKind {
			return value{}, err
		}
		if err := checkComparable(left, right); err != nil {
			return value{}, err
		}
		if math.IsNaN(left.float) || math.IsNaN(right.float) {
			return booleanValue(n.name == "op.ne"), nil
		}
		return booleanValue(holds(compare(left, right))), nil
	}}, nil
}

// connective is "and" or "or" in SQL's logic, where null means unknown.
func (s scope) connective(n node) (expression, error) {
	operands, err := s.operands(n, 2, math.MaxInt)
	if err != nil {
		return expression{}, err
	}
	decisive := n.name == "op.or"
	return expression{eval: func(row []value) (value, error) {
		result := booleanValue(!decisive)
		for _, operand := range operands {
			v, err := operand.eval(row)
			switch {
			case err != nil:
				return value{}, err
			case v.kind == nullKind:
				result = v
			case v.kind != booleanKind || v.isTrue() == decisive:
				return v, checkCondition(v)
			}
		}
		return result, nil
	}}, nil
}

func checkCondition(v value) error {
	if v.kind != booleanKind && v.kind != nullKind {
		return invalidPlan("a condition must be boolean, not %s", v.wireType)
	}
	return nil
}
