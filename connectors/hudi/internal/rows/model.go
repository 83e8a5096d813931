package rows

import "streamctl/engine/schema"

// This file maps the types of columns to and from those of package schema.

// looseScale is the scale that a decimal starts with if its values each have their own.
const looseScale = 18

var scalarTypes = map[schema.Logical]*Type{
	schema.LogicalBoolean:        nullable(Boolean, ""),
	schema.LogicalInt8:           nullable(Int, ""),
	schema.LogicalInt16:          nullable(Int, ""),
	schema.LogicalInt32:          nullable(Int, ""),
	schema.LogicalInt64:          nullable(Long, ""),
	schema.LogicalFloat:          nullable(Float, ""),
	schema.LogicalDouble:         nullable(Double, ""),
	schema.LogicalNumber:         nullable(Double, ""),
	schema.LogicalString:         nullable(String, ""),
	schema.LogicalBytes:          nullable(Bytes, ""),
	schema.LogicalDate:           nullable(Int, logicalDate),
	schema.LogicalTime:           nullable(String, ""), // Spark has no time of day.
	schema.LogicalLocalTimestamp: nullable(Long, logicalTimestamp),
	schema.LogicalInstant:        nullable(Long, logicalTimestamp),
	schema.LogicalUnknown:        untyped,
	schema.LogicalMixed:          untyped,
}

var numberModels = map[Kind]*schema.Schema{
	Int: schema.Of(schema.LogicalInt32), Long: schema.Of(schema.LogicalInt64), Float: schema.Of(schema.LogicalFloat), Double: schema.Of(schema.LogicalDouble),
}

func (t *Type) isNumber() bool {
	return t.logical == logicalDecimal || t.logical == "" && numberModels[t.kind] != nil
}

func (t *Type) isInteger() bool { return t.logical == "" && (t.kind == Int || t.kind == Long) }

// model returns what a column holds. It is nil for one that neither widens nor is the result of widening.
func (t *Type) model() *schema.Schema {
	switch t.logical {
	case "":
		return numberModels[t.kind]
	case logicalDecimal:
		return schema.DecimalOf(t.precision, t.scale)
	case logicalDate:
		return schema.Of(schema.LogicalDate)
	case logicalTimestamp:
		return schema.Of(schema.LogicalLocalTimestamp)
	default:
		return nil
	}
}

// mapping gives columns to the types of package schema. Every column is
// nullable, so that the source may add or drop one whatever its own rules are.
type mapping struct {
	// inferred says that the types come from values. Numbers then get room for the next ones.
	inferred bool
}

func (m mapping) column(s *schema.Schema, depth int) (*Type, error) {
	logical := s.Logical()
	switch {
	case depth > maxDepth:
		return nil, errTooDeep
	case logical == schema.LogicalDecimal:
		return m.decimal(s)
	case m.inferred && logical == schema.LogicalInt32:
		logical = schema.LogicalInt64
	case m.inferred && logical == schema.LogicalDuration:
		logical = schema.LogicalTime // It is a time of day above 24 hours.
	case scalarTypes[logical] == nil, s.Encoded() && (logical != schema.LogicalInstant || s.Type != schema.String):
		logical = schema.Logical(s.Type) // The value is stored as the record carries it.
	}
	switch {
	case logical == schema.LogicalStruct:
		return m.record(s.Fields, depth)
	case logical == schema.LogicalArray:
		return m.collection(Array, s.Items, depth)
	case logical == schema.LogicalMap && s.Keys.Type == schema.String:
		return m.collection(Map, s.Values, depth)
	case logical == schema.LogicalMap:
		entry := &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Values}}}
		return m.collection(Array, entry, depth)
	default:
		return scalarTypes[logical], nil
	}
}

// decimal narrows a precision that readers lack: only a value that needs it is then rejected.
func (m mapping) decimal(s *schema.Schema) (*Type, error) {
	scale, fixed := s.Scale()
	precision := s.Precision()
	if m.inferred || !fixed {
		return decimal(maxPrecision, looseScale)
	}
	if precision > maxPrecision || precision < max(scale, 1) || scale < 0 {
		precision = maxPrecision
	}
	return decimal(precision, max(scale, 0))
}

// record leaves out the fields that have shown no type, unless it has no others. They read as null all the
// same, whereas a column that stood in for them would have the table rewritten at their first value.
func (m mapping) record(members []schema.Field, depth int) (*Type, error) {
	typed, pending := nullable(Record, ""), nullable(Record, "")
	for _, member := range members {
		column, err := m.column(member.Schema, depth+1)
		switch {
		case err != nil:
		case !column.untyped:
			typed, err = typed.withField(member.Name, column)
		case len(pending.fields) == 0 && CheckName(member.Name) == nil:
			pending, err = pending.withField(member.Name, column)
		}
		if err != nil {
			return nil, inField(member.Name, err)
		}
	}
	switch {
	case len(typed.fields) > 0:
		return typed, nil
	case len(pending.fields) > 0:
		return pending, nil
	default:
		return nullable(Map, "").withItems(untyped), nil
	}
}

func (m mapping) collection(kind Kind, of *schema.Schema, depth int) (*Type, error) {
	items, err := m.column(of, depth+1)
	return nullable(kind, "").withItems(items), err
}
