package avro

import (
	"fmt"
	"time"

	"streamctl/engine/schema"
)

// nullType stands for Avro's null, the type of what has had no value yet. A later schema can make a union of it.
const nullType schema.Type = ""

// portable gives an Avro type to each logical type that only inference gives.
func portable(s *schema.Schema) (*schema.Schema, error) {
	switch s.Logical() {
	case schema.LogicalUnknown:
		return &schema.Schema{Type: nullType, Optional: true}, nil
	case schema.LogicalNumber:
		return schema.Of(schema.LogicalDouble), nil
	case schema.LogicalClusterTime:
		return schema.Of(schema.LogicalString), nil
	case schema.LogicalMixed:
		return nil, fmt.Errorf("it mixes %s; set avro_schema to a schema with a union", s.Doc)
	default:
		return s, nil
	}
}

// steady is portable for a schema that was inferred. A registry refuses a decimal whose scale
// has changed or a time whose unit has, so it picks types that later values are likely to fit.
func steady(s *schema.Schema) (*schema.Schema, error) {
	logicalType := ""
	switch s.Logical() {
	case schema.LogicalDecimal, schema.LogicalUUID:
		return schema.Of(schema.LogicalString), nil
	case schema.LogicalMixed:
		return s, nil // The record's own schema may have a type for it.
	case schema.LogicalDate:
		logicalType = "date"
	case schema.LogicalTime, schema.LogicalDuration:
		logicalType = "time-micros"
	case schema.LogicalLocalTimestamp:
		logicalType = "local-timestamp-micros"
	case schema.LogicalInstant:
		logicalType = "timestamp-micros"
		if s.Unit() == time.Millisecond {
			logicalType = "timestamp-millis"
		}
	default:
		return portable(s)
	}
	return &schema.Schema{Type: schema.Int64, Optional: true, Parameters: []schema.Parameter{{Name: logicalTypeParameter, Value: logicalType}}}, nil
}
