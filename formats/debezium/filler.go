package debezium

import (
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// addsNothing reports whether the row before a delete tells no more than its key does.
// Without REPLICA IDENTITY FULL, the PostgreSQL connector invents the other columns
// (filled), and a key or a sum made from them would be wrong.
func addsNothing(before, key value.Value, row *schema.Schema, filled bool) bool {
	for name, column := range before.Fields() {
		if key.Get(name).Missing() && (!filled || !isFiller(column, row.Field(name))) {
			return false
		}
	}
	return true
}

// isFiller reports whether a column is null, its default or its type's zero. s may be nil.
func isFiller(column value.Value, s *schema.Schema) bool {
	if s != nil && column == s.Default {
		return true
	}
	switch column.Kind() {
	case value.KindString:
		// Zero as text: empty, a decimal (also in Base64), midnight, the epoch, or an empty map.
		text := column.Text()
		return text == "AA==" || text == "{}" || strings.Trim(strings.TrimPrefix(text, "1970-01-01"), "T0:.Z") == ""
	case value.KindNumber:
		digits, _, _ := strings.Cut(strings.ToLower(column.Text()), "e")
		return strings.Trim(digits, "0.") == ""
	case value.KindBinary:
		_, bytes := column.Binary()
		return strings.Trim(bytes, "\x00") == ""
	case value.KindObject, value.KindArray:
		for name, field := range column.Fields() {
			if column.Kind() == value.KindArray || !isFiller(field, s.Field(name)) {
				return false
			}
		}
		return true
	default:
		// Null, and zero of every kind that has a fixed size.
		return strings.Trim(column.Payload(), "\x00") == ""
	}
}
