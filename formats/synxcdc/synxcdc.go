// Package synxcdc reads and writes the change messages that SynxDB's Kafka
// connector calls zyzxjson, csgjson and ttjson.
//
// This package is not a stable API.
package synxcdc

import (
	_ "embed" // for the reference page

	"streamctl/engine"
	"streamctl/engine/value"
)

// Doc is the format's section of convert's reference page.
//
//go:embed doc.md
var Doc string

// The members of a message. The sequence number travels on in a header of the same name.
const (
	schemaMember   = "_source_schema"
	tableMember    = "_source_table"
	timeMember     = "_committime"
	opMember       = "_optype"
	sequenceMember = "_seqno"
	recordMember   = "record"
	keyMember      = "key"
)

// statementField is where the value of a ddl record has its SQL text.
const statementField = "ddl"

const timeLayout = "2006-01-02 15:04:05.999999999"

// each passes the records of a batch to convert, which emits nothing if it fails.
func each(batch []engine.Record, out *engine.Output, convert func(*engine.Record, *engine.Output) error) error {
	for i := range batch {
		if err := convert(&batch[i], out); err != nil {
			out.Reject(&batch[i], err)
		}
	}
	return nil
}

func isObject(v value.Value) bool { return v.Kind() == value.KindObject }

// overlay returns the fields of base with the values that top has for them, and then the rest of top.
func overlay(b *value.Builder, base, top value.Value) value.Value {
	b.BeginObject("")
	for name, field := range base.Fields() {
		if over := top.Get(name); !over.Missing() {
			field = over
		}
		b.Add(name, field)
	}
	for name, field := range top.Fields() {
		if base.Get(name).Missing() {
			b.Add(name, field)
		}
	}
	return b.Finish()
}
