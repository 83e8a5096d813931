package marklogictest

import (
	"regexp"
	"strings"
)

var (
	sqlSelect    = regexp.MustCompile(`(?is)^\s*select\s+(\*|[\w.]+(?:\s*,\s*[\w.]+)*)\s+from\s+(\w+)\.(\w+)(?:\s+where\s+(.+?))?\s*$`)
	sqlTest      = regexp.MustCompile(`(?i)^\s*([\w.]+)(?:\s*(<=|>=|<>|!=|=|<|>)\s*(?:'((?:[^']|'')*)'|(-?\d+(?:\.\d+)?))|\s+is\s+(not\s+)?null)(\s+and\s|\s*$)`)
	sqlOperators = map[string]string{"=": "op.eq", "<>": "op.ne", "!=": "op.ne", "<": "op.lt", "<=": "op.le", ">": "op.gt", ">=": "op.ge"}
)

// translateSelect turns "SELECT columns FROM schema.view [WHERE condition]" into steps.
func translateSelect(sql string) ([]node, error) {
	match := sqlSelect.FindStringSubmatch(sql)
	if match == nil {
		return nil, invalidPlan("the stand-in implements only SELECT columns FROM schema.view [WHERE condition], not %q", sql)
	}
	columns, schema, view, condition := match[1], match[2], match[3], match[4]
	steps := []node{call("op.from-view", literal(stringValue(schema)), literal(stringValue(view)))}
	if condition != "" {
		steps = append(steps, call("op.where", call("op.sql-condition", literal(stringValue(condition)))))
	}
	if columns != "*" {
		selected := node{shape: listShape}
		for name := range strings.SplitSeq(columns, ",") {
			selected.items = append(selected.items, sqlColumn(strings.TrimSpace(name)))
		}
		steps = append(steps, call("op.select", selected))
	}
	return steps, nil
}

// translateCondition turns tests of columns against constants, joined by AND, into an expression.
func translateCondition(sql string) (node, error) {
	all := call("op.and", literal(booleanValue(true)))
	for rest := sql; ; {
		match := sqlTest.FindStringSubmatch(rest)
		if match == nil {
			return node{}, invalidPlan("the stand-in implements only comparisons with constants and IS [NOT] NULL, joined by AND, not %q", sql)
		}
		column, operator, text, number, not, and := sqlColumn(match[1]), match[2], match[3], match[4], match[5], match[6]
		constant := literal(stringValue(strings.ReplaceAll(text, "''", "'")))
		if number != "" {
			constant = call("xs.decimal", literal(stringValue(number)))
		}
		switch {
		case operator != "":
			all.items = append(all.items, call(sqlOperators[operator], column, constant))
		case not != "":
			all.items = append(all.items, call("op.is-defined", column))
		default:
			all.items = append(all.items, call("op.not", call("op.is-defined", column)))
		}
		if strings.TrimSpace(and) == "" {
			return all, nil
		}
		rest = rest[len(match[0]):]
	}
}

func sqlColumn(name string) node {
	var parts []node
	for _, part := range strings.SplitN(name, ".", len(columnFunctions)) {
		parts = append(parts, literal(stringValue(part)))
	}
	return call(columnFunctions[len(parts)-1], parts...)
}
