// Package oplog decodes MongoDB's replication log into changes. The mongodb
// source and the mongodb_oplog format share it.
//
// This package is not a stable API.
package oplog

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
)

// Time is a cluster time: seconds<<32 | increment.
type Time uint64

// TimeOf returns the time in a BSON timestamp, or zero for any other value.
func TimeOf(v value.Value) Time {
	if v.Kind() != value.KindTimestamp {
		return 0
	}
	return Time(v.Int())
}

// TimeAt returns the first cluster time in the second of t.
func TimeAt(t time.Time) Time { return Time(max(t.Unix(), 0)) << 32 }

// Wall returns the second that t lies in.
func (t Time) Wall() time.Time { return time.Unix(int64(t>>32), 0).UTC() }

func (t Time) String() string { return fmt.Sprintf("%s #%d", t.Wall().Format(time.RFC3339), uint32(t)) }

// Version returns the version of a document as of t. A document that exists
// outranks its deletion at the same time, which is how a move between shards is logged.
func (t Time) Version(live bool) uint64 {
	version := uint64(t)>>32<<32 | uint64(uint32(t))<<1
	if live {
		version |= 1
	}
	return version
}

// OpTime identifies an entry within its replica set.
type OpTime struct {
	Time Time  `json:"ts"`
	Term int64 `json:"t"`
}

// OpTimeOf reads the fields ts and t of a document. A set's very first entry
// has no term, which the server reports as -1 in some places.
func OpTimeOf(doc value.Value) OpTime {
	return OpTime{TimeOf(doc.Get("ts")), max(doc.Get("t").Int(), 0)}
}

// Entry is an oplog entry, or one of the operations inside an applyOps.
type Entry struct {
	OpTime
	Doc value.Value

	op, ns             string
	o, o2              value.Value
	wall               value.Value
	session, txnNumber value.Value
	// follows says that the entry links to an earlier one of its session.
	follows     bool
	fromMigrate bool
	// batch marks an applyOps that packs independent writes, and is no transaction.
	batch bool
}

// ParseEntry picks an entry's fields from its document.
func ParseEntry(doc value.Value) (Entry, error) {
	e := parseOperation(doc)
	if e.op == "" || e.Time == 0 {
		return e, errors.New("this is no oplog entry: it needs the string op and the timestamp ts")
	}
	return e, nil
}

func parseOperation(doc value.Value) Entry {
	e := Entry{Doc: doc}
	for name, field := range doc.Fields() {
		switch name {
		case "op":
			e.op = field.Text()
		case "ns":
			e.ns = field.Text()
		case "o":
			e.o = field
		case "o2":
			e.o2 = field
		case "ts":
			e.Time = TimeOf(field)
		case "t":
			e.Term = max(field.Int(), 0)
		case "wall":
			e.wall = field
		case "lsid":
			e.session = field
		case "txnNumber":
			e.txnNumber = field
		case "prevOpTime":
			e.follows = TimeOf(field.Get("ts")) != 0
		case "fromMigrate":
			e.fromMigrate = field.Bool()
		case "multiOpType":
			e.batch = field.Int() == 1
		}
	}
	return e
}

// StartsSet reports whether e is the first entry that its replica set ever wrote.
func (e *Entry) StartsSet() bool { return e.op == "n" && e.o.Get("msg").Text() == "initiating set" }

// Wall returns the primary's clock when it wrote the entry.
func (e *Entry) Wall() time.Time {
	if e.wall.Kind() != value.KindDateTime {
		return e.Time.Wall()
	}
	return time.UnixMilli(e.wall.Int()).UTC()
}

// TableOf splits a namespace at its first dot.
func TableOf(ns string) engine.Table {
	db, collection, _ := strings.Cut(ns, ".")
	return engine.Table{DB: db, Name: collection}
}

// Internal reports whether a collection is the server's own, or one of the
// temporary ones that $out, a rename or convertToCapped fills and then renames.
func Internal(t engine.Table) bool {
	switch {
	case t.DB == "admin", t.DB == "config", t.DB == "local", strings.HasPrefix(t.Name, "system."):
		return true
	case strings.HasPrefix(t.Name, "tmp"):
		const randomEnd = len("tmp") + 5
		suffix := t.Name[min(randomEnd, len(t.Name)):]
		return strings.HasPrefix(t.Name, "tmp.agg_out.") || suffix == ".renameCollection" || strings.HasPrefix(suffix, ".convertToCapped.")
	default:
		return false
	}
}
