package rows

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/connectjson"
)

// looseScale is the scale of a decimal whose values each have their own.
const looseScale = 18

// decimal returns the smallest fixed that holds a precision.
func decimal(precision, scale int) (*Type, error) {
	if scale < 0 || scale > precision || precision > maxPrecision {
		return nil, fmt.Errorf("decimal(%d,%d) is beyond the %d digits that readers support; give the column another type in schema", precision, scale, maxPrecision)
	}
	t := nullable(Fixed, logicalDecimal)
	t.precision, t.scale, t.size = precision, scale, int(math.Ceil((float64(precision)*math.Log2(10)+1)/8))
	return t, nil
}

// Declared reads a schema that the user gave, and puts it in the forms that all readers know.
func Declared(text string) (*Type, error) {
	t, err := Parse(text)
	if err == nil {
		t, err = t.WithoutMeta().common()
	}
	if err != nil {
		return nil, err
	}
	if len(t.fields) == 0 {
		return nil, errors.New("it has no fields")
	}
	_, err = Empty("t").Adopt(t)
	return t, err
}

func (t *Type) common() (_ *Type, err error) {
	c := *t
	c.name, c.nullLast = "", false
	switch {
	case t.logical == logicalDecimal:
		fixed, err := decimal(t.precision, t.scale)
		if err != nil {
			return nil, err
		}
		c.kind, c.size = Fixed, fixed.size
	case t.kind == Enum:
		c.kind, c.symbols = String, nil
	case t.items != nil:
		c.items, err = t.items.common()
	case t.kind == Record:
		c.fields = make([]field, len(t.fields))
		for i, f := range t.fields {
			c.fields[i].name = f.name
			if c.fields[i].Type, err = f.common(); err != nil {
				return nil, inField(f.name, err)
			}
		}
	}
	return &c, err
}

var connectKinds = map[schema.Type]Kind{
	schema.Boolean: Boolean, schema.Int8: Int, schema.Int16: Int, schema.Int32: Int, schema.Int64: Long,
	schema.Float: Float, schema.Double: Double, schema.String: String, schema.Bytes: Bytes,
}

// fromConnect returns nil for a struct with no fields, which Parquet cannot hold. Every
// field is nullable, so that the source may add or drop one whatever its own rules are.
func fromConnect(s *schema.Schema, depth int) (*Type, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch s.Name {
	case schema.Decimal:
		return connectDecimal(s)
	case connectjson.VariableScaleDecimal:
		return decimal(maxPrecision, looseScale)
	case schema.Date, connectjson.DebeziumDate:
		return nullable(Int, logicalDate), nil
	case schema.Time, connectjson.DebeziumTime, connectjson.MicroTime, connectjson.NanoTime:
		return nullable(String, ""), nil // Spark has no time of day.
	case schema.Timestamp, connectjson.DebeziumTimestamp, connectjson.MicroTimestamp, connectjson.NanoTimestamp, connectjson.ZonedTimestamp:
		return nullable(Long, logicalTimestamp), nil
	}
	switch {
	case s.Type == schema.Struct:
		return connectStruct(s.Fields, depth)
	case s.Type == schema.Array:
		return connectCollection(Array, s.Items, depth)
	case s.Type == schema.Map && s.Keys.Type == schema.String:
		return connectCollection(Map, s.Values, depth)
	case s.Type == schema.Map:
		entry := &schema.Schema{Type: schema.Struct, Fields: []schema.Field{{Name: "key", Schema: s.Keys}, {Name: "value", Schema: s.Values}}}
		return connectCollection(Array, entry, depth)
	default:
		return nullable(connectKinds[s.Type], ""), nil
	}
}

// connectDecimal narrows a precision that readers lack: only a value that needs it is then rejected.
func connectDecimal(s *schema.Schema) (*Type, error) {
	scale, err := strconv.Atoi(s.Parameter("scale"))
	if err != nil {
		return nil, errors.New("the decimal has no scale")
	}
	precision, err := strconv.Atoi(s.Parameter("connect.decimal.precision"))
	if err != nil || precision > maxPrecision || precision < max(scale, 1) || scale < 0 {
		precision = maxPrecision
	}
	return decimal(precision, max(scale, 0))
}

func connectStruct(members []schema.Field, depth int) (*Type, error) {
	var fields []field
	for _, m := range members {
		t, err := fromConnect(m.Schema, depth+1)
		if err != nil {
			return nil, inField(m.Name, err)
		}
		if t != nil {
			fields = append(fields, field{name: m.Name, Type: t})
		}
	}
	if fields == nil {
		return nil, nil
	}
	return nullable(Record, "").withFields(fields), nil
}

func connectCollection(kind Kind, of *schema.Schema, depth int) (*Type, error) {
	items, err := fromConnect(of, depth+1)
	if items == nil {
		return nil, err
	}
	return nullable(kind, "").withItems(items), nil
}

// inferScalar gives integers 64 bits whatever the first one needs.
func inferScalar(v value.Value) (*Type, error) {
	switch v.Kind() {
	case value.KindBool:
		return nullable(Boolean, ""), nil
	case value.KindInt32, value.KindInt64:
		return nullable(Long, ""), nil
	case value.KindDouble, value.KindNumber:
		return nullable(Double, ""), nil
	case value.KindDecimal128:
		return decimal(maxPrecision, looseScale)
	case value.KindDate:
		return nullable(Int, logicalDate), nil
	case value.KindDateTime, value.KindInstant, value.KindLocalTime:
		return nullable(Long, logicalTimestamp), nil
	case value.KindBinary:
		if subtype, _ := v.Binary(); subtype != bson.TypeBinaryUUID {
			return nullable(Bytes, ""), nil
		}
	default:
	}
	return nullable(String, ""), nil
}
