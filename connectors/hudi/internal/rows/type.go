// Package rows holds the schema of a table, and moves rows between values, Avro and Parquet.
//
// A row travels in Avro's binary encoding, which is what log files hold. It
// is turned straight into Parquet's columns and back, with no tree in between.
package rows

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Kind is one of Avro's types, under Avro's name for it.
type Kind uint8

// The kinds.
const (
	Boolean Kind = iota
	Int
	Long
	Float
	Double
	String
	Bytes
	Fixed
	Enum
	Record
	Array
	Map
)

var kindNames = []string{"boolean", "int", "long", "float", "double", "string", "bytes", "fixed", "enum", "record", "array", "map"}

const (
	logicalDecimal   = "decimal"
	logicalDate      = "date"
	logicalTimestamp = "timestamp-micros"

	// maxPrecision is the widest decimal that Spark and Arrow read.
	maxPrecision = 38
	// maxColumns bounds the memory that a Parquet file takes to write.
	maxColumns = 2000
	// maxDepth stops a recursive schema.
	maxDepth = 32
)

// clock is a logical type that counts units since 1970, or since midnight.
type clock struct {
	kind         Kind
	unit         time.Duration
	ofDay, local bool
}

var clocks = map[string]clock{
	"timestamp-millis":       {kind: Long, unit: time.Millisecond},
	logicalTimestamp:         {kind: Long, unit: time.Microsecond},
	"local-timestamp-millis": {kind: Long, unit: time.Millisecond, local: true},
	"local-timestamp-micros": {kind: Long, unit: time.Microsecond, local: true},
	"time-millis":            {kind: Int, unit: time.Millisecond, ofDay: true},
	"time-micros":            {kind: Long, unit: time.Microsecond, ofDay: true},
}

// Type is the type of a row or of a part of one. It is immutable.
type Type struct {
	kind     Kind
	nullable bool
	// nullLast says that null is the second branch of the union, as older versions of Spark write it.
	nullLast bool
	// name is the full name of a record, a fixed or an enum. Without one, it is named after its place.
	name    string
	logical string
	// untyped marks a string that stands in for a type which no value has shown yet. It has held nothing but null.
	untyped bool
	// declared says that the pipeline gave the type, and so vouches for its unit. It is not stored.
	declared bool

	precision, scale, size int
	symbols                []string
	fields                 []field
	place                  map[string]int
	// items is the type in an array or a map.
	items *Type
}

type field struct {
	name string
	*Type
	// fallback is nil unless another writer has given a default other than null.
	fallback *fallback
}

// fallback is the value of a field in the files that lack it.
type fallback struct {
	// given is the value as the schema has it, and datum its encoding under of.
	given any
	datum []byte
	of    *Type
}

// Empty returns the type of a row with no columns, for a table whose name is valid in Avro.
func Empty(table string) *Type {
	return &Type{kind: Record, name: "hoodie." + table + "." + table + "_record"}
}

func (t *Type) withFields(fields []field) *Type {
	changed := *t
	changed.fields, changed.place = fields, make(map[string]int, len(fields))
	for i, f := range fields {
		changed.place[f.name] = i
	}
	return &changed
}

func (t *Type) withItems(items *Type) *Type {
	if items == t.items {
		return t
	}
	changed := *t
	changed.items = items
	return &changed
}

// Has reports whether a row has a column.
func (t *Type) Has(column string) bool {
	_, found := t.place[column]
	return found
}

// Column returns the type at a dotted path, or nil. t may be nil.
func (t *Type) Column(path string) *Type {
	for name := range strings.SplitSeq(path, ".") {
		if t == nil {
			break
		}
		t = t.member(name)
	}
	return t
}

func (t *Type) member(name string) *Type {
	if i, found := t.place[name]; found {
		return t.fields[i].Type
	}
	return nil
}

// IsRecord reports whether t has fields. t may be nil.
func (t *Type) IsRecord() bool { return t != nil && t.kind == Record }

// WithColumns returns t with an untyped column for each of the names that it lacks, other than dotted paths.
func (t *Type) WithColumns(names []string) *Type { return t.withColumns(names, untyped) }

func (t *Type) withColumns(names []string, of *Type) *Type {
	for _, name := range names {
		if !t.Has(name) && !strings.Contains(name, ".") {
			t = t.withFields(append(slices.Clone(t.fields), field{name: name, Type: of}))
		}
	}
	return t
}

// The columns that Hudi puts before a table's own.
const (
	CommitTimeColumn = "_hoodie_commit_time"
	RecordKeyColumn  = "_hoodie_record_key"
)

var metaColumns = []string{CommitTimeColumn, "_hoodie_commit_seqno", RecordKeyColumn, "_hoodie_partition_path", "_hoodie_file_name"}

// WithMeta returns the type of a row as files hold it.
func (t *Type) WithMeta() *Type {
	return t.withFields(slices.Concat(new(Type).withColumns(metaColumns, nullable(String, "")).fields, t.fields))
}

// WithoutMeta is the inverse of WithMeta.
func (t *Type) WithoutMeta() *Type {
	return t.withFields(slices.DeleteFunc(slices.Clone(t.fields), func(f field) bool { return slices.Contains(metaColumns, f.name) }))
}

// columns counts Parquet's leaves.
func (t *Type) columns() int {
	switch t.kind {
	case Record:
		n := 0
		for _, f := range t.fields {
			n += f.columns()
		}
		return n
	case Array:
		return t.items.columns()
	case Map:
		return 1 + t.items.columns()
	default:
		return 1
	}
}

// label names the type in messages.
func (t *Type) label() string {
	switch {
	case t.untyped:
		return "untyped"
	case t.logical == logicalDecimal:
		return fmt.Sprintf("decimal(%d,%d)", t.precision, t.scale)
	case t.logical != "":
		return t.logical
	case t.kind == Fixed:
		return fmt.Sprintf("fixed(%d)", t.size)
	default:
		return kindNames[t.kind]
	}
}

func nullable(kind Kind, logical string) *Type {
	return &Type{kind: kind, logical: logical, nullable: true}
}

var untyped = &Type{kind: String, nullable: true, untyped: true}

// isEmptyObject reports whether t stands in for an object that has had no field yet. Parquet has no empty struct, so it is a map.
func (t *Type) isEmptyObject() bool { return t.kind == Map && t.items.untyped }

// isTime reports whether t is a date, a timestamp or a time of day.
func (t *Type) isTime() bool { return t.logical != "" && t.logical != logicalDecimal }

// decimal returns the smallest fixed that holds a precision.
func decimal(precision, scale int) (*Type, error) {
	if scale < 0 || scale > precision || precision > maxPrecision {
		return nil, fmt.Errorf("decimal(%d,%d) is beyond the %d digits that readers support; cast the field to a string with map", precision, scale, maxPrecision)
	}
	t := nullable(Fixed, logicalDecimal)
	t.precision, t.scale, t.size = precision, scale, int(math.Ceil((float64(precision)*math.Log2(10)+1)/8))
	return t, nil
}

// fieldError is a fault at a dotted path.
type fieldError struct {
	path string
	err  error
}

func (e *fieldError) Error() string { return fmt.Sprintf("field %q: %v", e.path, e.err) }
func (e *fieldError) Unwrap() error { return e.err }

func inField(name string, err error) error {
	if inner, nested := err.(*fieldError); nested { //nolint:errorlint // Only a path that nothing wraps can be extended.
		return &fieldError{name + "." + inner.path, inner.err}
	}
	return &fieldError{name, err}
}
