package rows

import (
	"reflect"
	"time"

	"github.com/parquet-go/parquet-go"
)

// orderedGroup keeps its fields in order, where a parquet.Group sorts them by name.
type orderedGroup struct {
	// Node gives the group's annotation.
	parquet.Node
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

type namedNode struct {
	parquet.Node
	name string
}

func (n namedNode) Name() string { return n.name }

// Value is never called, because no row is made from a Go value.
func (namedNode) Value(reflect.Value) reflect.Value { return reflect.Value{} }

// parquetNode gives the layout that Hudi's own writer does.
func (t *Type) parquetNode() parquet.Node {
	node := t.requiredNode()
	if t.nullable {
		return parquet.Optional(node)
	}
	return node
}

func (t *Type) requiredNode() parquet.Node {
	switch t.kind {
	case Record:
		group := orderedGroup{Node: parquet.Group{}}
		for _, f := range t.fields {
			node := f.parquetNode()
			if f.name == CommitTimeColumn || f.name == metaColumns[3] || f.name == metaColumns[4] {
				node = parquet.Encoded(node, &parquet.RLEDictionary)
			}
			group.fields = append(group.fields, namedNode{node, f.name})
		}
		return group
	case Array:
		list := parquet.List(t.items.parquetNode())
		if t.items.nullable {
			return list
		}
		// The older form, which Hudi writes, has no place for a null item.
		return orderedGroup{list, []parquet.Field{namedNode{parquet.Repeated(t.items.requiredNode()), "array"}}}
	case Map:
		return parquet.Map(parquet.String(), t.items.parquetNode())
	case String:
		return parquet.String()
	case Enum:
		return parquet.Enum()
	default:
		return t.annotated(t.physical())
	}
}

func (t *Type) physical() parquet.Type {
	switch t.kind {
	case Boolean:
		return parquet.BooleanType
	case Int:
		return parquet.Int32Type
	case Long:
		return parquet.Int64Type
	case Float:
		return parquet.FloatType
	case Double:
		return parquet.DoubleType
	case Fixed:
		return parquet.FixedLenByteArrayType(t.size)
	default:
		return parquet.ByteArrayType
	}
}

func (t *Type) annotated(physical parquet.Type) parquet.Node {
	c, isClock := clocks[t.logical]
	unit := parquet.Microsecond
	if c.unit == time.Millisecond {
		unit = parquet.Millisecond
	}
	switch {
	case t.logical == logicalDecimal:
		return parquet.Decimal(t.scale, t.precision, physical)
	case t.logical == logicalDate:
		return parquet.Date()
	case c.ofDay:
		return parquet.Time(unit)
	case isClock:
		return parquet.TimestampAdjusted(unit, !c.local)
	default:
		return parquet.Leaf(physical)
	}
}

// perColumn shares memory out among a type's columns.
func (t *Type) perColumn(total, most int) int { return min(total/max(t.columns(), 1), most) }
