// Package engine defines records and the contracts that sources, operators
// and sinks fulfil. A sink that stages its output also needs package checkpoint.
package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// MaxRecordSize is the size in bytes above which a source refuses a record.
const MaxRecordSize = 64 << 20

// Op says what a record does to its table. The numbers are stored in checkpoints.
type Op uint8

// The operations.
const (
	// OpAppend is a plain event.
	OpAppend Op = iota
	// OpRead is a row from a first copy.
	OpRead
	// OpInsert is a new row.
	OpInsert
	// OpUpdate carries the whole row after a change.
	OpUpdate
	// OpPatch carries the steps that turn the previous row into the next.
	OpPatch
	// OpDelete removes the row with the record's key.
	OpDelete
	// OpTruncate removes every row of the table.
	OpTruncate
	// OpDDL changes the table's definition.
	OpDDL
)

var opNames = [...]string{"append", "read", "insert", "update", "patch", "delete", "truncate", "ddl"}

func (op Op) String() string {
	if int(op) >= len(opNames) {
		return fmt.Sprintf("op(%d)", uint8(op))
	}
	return opNames[op]
}

// UnmarshalText reads the name that String gives.
func (op *Op) UnmarshalText(text []byte) error {
	i := slices.Index(opNames[:], string(text))
	if i < 0 {
		return fmt.Errorf("unknown operation %q; use one of %s", text, strings.Join(opNames[:], ", "))
	}
	*op = Op(i)
	return nil
}

// IsFence reports whether op concerns a whole table. Such a record passes
// after everything earlier in its split and before everything later, reaches
// every keyed subtask, and reaches a sink once.
func (op Op) IsFence() bool { return op == OpTruncate || op == OpDDL }

// Table names the table or collection that a record belongs to. Any part may be empty.
type Table struct {
	DB, Schema, Name string
}

// String joins the parts that are set with dots.
func (t Table) String() string {
	return strings.Join(slices.DeleteFunc([]string{t.DB, t.Schema, t.Name}, func(s string) bool { return s == "" }), ".")
}

// Origin says where a record was read. It is the same when the record is read again.
type Origin struct {
	// Source is the id of the source node. The engine fills it in.
	Source string
	// Split is the shard, partition or file.
	Split string
	// Topic names the stream that the split is part of, for records that have no table.
	Topic string
	// Position is the place in the split: a line number, an offset or a cluster time.
	Position uint64
	// Index tells apart records that share a position.
	Index uint32
}

func (o Origin) String() string {
	s := fmt.Sprintf("source %s, %s, position %d", o.Source, o.Split, o.Position)
	if o.Index > 0 {
		s += fmt.Sprintf(", index %d", o.Index)
	}
	return s
}

// Header is one piece of metadata. Names may repeat, and a missing value differs from an empty one.
type Header struct {
	Name  string
	Value value.Value
}

// Record is one event or change. Copies share their contents, which nobody may modify.
type Record struct {
	Op    Op
	Table Table
	// Key identifies the row. It is missing if the record has no key.
	Key value.Value
	// Value is missing for a delete, a truncate and a tombstone.
	Value value.Value
	// Before is the row before the change, or as much of it as the source knows.
	Before value.Value
	// Schema describes the row, and KeySchema the key, if their format came with one. Whatever
	// changes the shape of a row or key must replace its schema or set it to nil.
	Schema, KeySchema *schema.Schema
	// Time is when the change happened, or zero.
	Time time.Time
	// Version never falls from one change of a key to the next. Zero means that there is none.
	Version uint64
	Headers []Header
	Origin  Origin
}

// Size returns roughly how many bytes of memory the record holds.
func (r *Record) Size() int {
	const fixedPart = 272
	size := fixedPart + len(r.Key.Payload()) + len(r.Value.Payload()) + len(r.Before.Payload())
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value.Payload())
	}
	return size
}
