package engine

import "streamctl/engine/value"

// IsEmptyCell reports whether v, a field of a row that is marked as Cells, may stand for no value.
func IsEmptyCell(v value.Value) bool { return v.Kind() == value.KindString && v.Text() == "" }

// NullEmptyCells returns an object of Cells with null in each empty field for which isNull says so.
func NullEmptyCells(row value.Value, isNull func(field string) bool) value.Value {
	needed := false
	for name, v := range row.Fields() {
		needed = needed || IsEmptyCell(v) && isNull(name)
	}
	if !needed || row.Kind() != value.KindObject {
		return row
	}
	var b value.Builder
	b.BeginObject("")
	for name, v := range row.Fields() {
		if IsEmptyCell(v) && isNull(name) {
			v = value.Null()
		}
		b.Add(name, v)
	}
	return b.Finish()
}
