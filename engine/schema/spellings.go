package schema

import "time"

// spelling is one way in which Connect or Debezium writes a logical type.
type spelling struct {
	name    string
	base    Type
	logical Logical
	unit    time.Duration
}

const (
	debeziumTime         = "io.debezium.time."
	debeziumData         = "io.debezium.data."
	variableScaleDecimal = debeziumData + "VariableScaleDecimal"
)

// spellings lists first, for each logical type and each of its units, the one that Of gives.
var spellings = []spelling{
	{variableScaleDecimal, Struct, LogicalDecimal, 0},
	{Decimal, Bytes, LogicalDecimal, 0},

	{Date, Int32, LogicalDate, 0},
	{debeziumTime + "Date", Int32, LogicalDate, 0},
	{debeziumTime + "IsoDate", String, LogicalDate, 0},
	{debeziumTime + "StructuredDate", Struct, LogicalDate, 0},

	{debeziumTime + "MicroTime", Int64, LogicalTime, time.Microsecond},
	{debeziumTime + "NanoTime", Int64, LogicalTime, time.Nanosecond},
	{Time, Int32, LogicalTime, time.Millisecond},
	{debeziumTime + "Time", Int32, LogicalTime, time.Millisecond},
	{debeziumTime + "IsoTime", String, LogicalTime, time.Nanosecond},
	{debeziumTime + "StructuredTime", Struct, LogicalTime, time.Nanosecond},

	{debeziumTime + "ZonedTime", String, LogicalZonedTime, time.Nanosecond},
	{debeziumTime + "StructuredZonedTime", Struct, LogicalZonedTime, time.Nanosecond},

	{debeziumTime + "MicroTimestamp", Int64, LogicalLocalTimestamp, time.Microsecond},
	{debeziumTime + "NanoTimestamp", Int64, LogicalLocalTimestamp, time.Nanosecond},
	{debeziumTime + "Timestamp", Int64, LogicalLocalTimestamp, time.Millisecond},
	{debeziumTime + "IsoTimestamp", String, LogicalLocalTimestamp, time.Nanosecond},
	{debeziumTime + "StructuredTimestamp", Struct, LogicalLocalTimestamp, time.Nanosecond},

	{debeziumTime + "ZonedTimestamp", String, LogicalInstant, time.Nanosecond},
	{Timestamp, Int64, LogicalInstant, time.Millisecond},
	{debeziumTime + "StructuredZonedTimestamp", Struct, LogicalInstant, time.Nanosecond},

	{debeziumTime + "MicroDuration", Int64, LogicalDuration, time.Microsecond},
	{debeziumTime + "NanoDuration", Int64, LogicalDuration, time.Nanosecond},
	{debeziumTime + "Interval", String, LogicalInterval, time.Nanosecond},
	{debeziumTime + "StructuredDuration", Struct, LogicalInterval, time.Nanosecond},
	{debeziumTime + "Year", Int32, LogicalYear, 0},

	{debeziumData + "Uuid", String, LogicalUUID, 0},
	{debeziumData + "Json", String, LogicalJSON, 0},
	{debeziumData + "Xml", String, LogicalXML, 0},
	{debeziumData + "Enum", String, LogicalEnum, 0},
	{debeziumData + "EnumSet", String, LogicalEnumSet, 0},
	{debeziumData + "Ltree", String, LogicalLabelPath, 0},
	{debeziumData + "Tsvector", String, LogicalSearchVector, 0},
	{debeziumData + "Bits", Bytes, LogicalBits, 0},
	{debeziumData + "geometry.Geometry", Struct, LogicalGeometry, 0},
	{debeziumData + "geometry.Geography", Struct, LogicalGeography, 0},
	{debeziumData + "geometry.Point", Struct, LogicalPoint, 0},
	{debeziumData + "geometry.Circle", Struct, LogicalCircle, 0},
	{debeziumData + "geometry.Line", Struct, LogicalLine, 0},
	{debeziumData + "DoubleVector", Array, LogicalVector, 0},
	{debeziumData + "FloatVector", Array, LogicalVector, 0},
	{debeziumData + "SparseDoubleVector", Struct, LogicalSparseVector, 0},

	// No format writes these. They are stored in checkpoints and dead letters.
	{"streamctl.Unknown", String, LogicalUnknown, 0},
	{"streamctl.Number", Double, LogicalNumber, 0},
	{"streamctl.ClusterTime", String, LogicalClusterTime, 0},
	{"streamctl.Mixed", String, LogicalMixed, 0},
}

var spellingsByName = func() map[string]*spelling {
	byName := make(map[string]*spelling, len(spellings))
	for i := range spellings {
		byName[spellings[i].name] = &spellings[i]
	}
	return byName
}()

// spelling returns nil if s is just its base type.
func (s *Schema) spelling() *spelling {
	if s.Name == "" {
		return nil
	}
	if spelled := spellingsByName[s.Name]; spelled != nil && spelled.base == s.Type {
		return spelled
	}
	return nil
}
