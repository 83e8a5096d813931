package oplog

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/value"
)

// Kind is what a change does.
type Kind uint8

// The kinds of change.
const (
	Insert Kind = iota
	// Replace carries the whole document.
	Replace
	// Modify carries a diff, or a patch if it did not come from the oplog.
	Modify
	Delete
	// Drop ends a collection, or its life under that name.
	Drop
	// RenamedOnto gives a name to a collection whose documents were not logged under it.
	RenamedOnto
	// Command changes no document. It creates a collection or an index, say.
	Command
)

// Change is one operation on a watched collection.
type Change struct {
	Kind  Kind
	Table engine.Table
	// ID is the document's _id.
	ID value.Value
	// DocumentKey holds the _id and the shard key of an inserted document, if the server logs them.
	DocumentKey value.Value
	// Body is the document, the diff, the key of a deleted document, or the command.
	Body value.Value
	// Time is when the change took effect. For a prepared transaction that is before its commit entry.
	Time Time
	// Index is the change's place in its entry or transaction.
	Index uint32
	// Live is false if the last change to this document at this time, on this shard, deletes it.
	Live bool
	Wall time.Time
	// Operation is the entry, or the part of an applyOps, that logged the change.
	Operation value.Value
}

var keyBuilders = sync.Pool{New: func() any { return new(value.Builder) }}

// Key returns a record's key for an _id.
func Key(id value.Value) value.Value {
	b, _ := keyBuilders.Get().(*value.Builder)
	defer keyBuilders.Put(b)
	b.BeginObject("")
	b.Add("_id", id)
	return b.Finish()
}

// Record returns the change as it was logged, with a diff as a patch. The caller fills in the origin.
// A rename's target and a command become ddl records, whose value is the command.
func (c *Change) Record() (engine.Record, error) {
	r := engine.Record{Table: c.Table, Value: c.Body, Time: c.Wall, Version: c.Time.Version(c.Live)}
	if !c.ID.Missing() {
		r.Key = Key(c.ID)
	}
	switch c.Kind {
	case Insert:
		r.Op = engine.OpInsert
	case Replace:
		r.Op = engine.OpUpdate
	case Modify:
		r.Op = engine.OpPatch
		if c.Body.Kind() == value.KindArray {
			break
		}
		steps, err := diffSteps(c.Body)
		if err != nil {
			return r, fmt.Errorf("update of %s at %s: %w", c.Table, c.Time, err)
		}
		r.Value = patch.Encode(steps)
	case Delete:
		r.Op, r.Value = engine.OpDelete, value.Value{}
		if c.Body != r.Key {
			r.Before = c.Body // It holds the shard key too.
		}
	case Drop:
		r.Op, r.Value = engine.OpTruncate, value.Value{}
	case RenamedOnto, Command:
		r.Op = engine.OpDDL
	}
	if !r.Op.IsFence() {
		r.Marks = engine.Document
	}
	return r, nil
}

// Entry returns the operation as an oplog entry that stands alone. One that
// came out of an applyOps gets the fields ts and wall of the time it took effect.
// None is marked as a migration, for which its reader would drop it.
func (c *Change) Entry() value.Value {
	timed := !c.Operation.Get("ts").Missing()
	if timed && !c.Operation.Get("fromMigrate").Bool() {
		return c.Operation
	}
	var b value.Builder
	b.BeginObject("")
	for name, field := range c.Operation.Fields() {
		if name != "fromMigrate" || !field.Bool() {
			b.Add(name, field)
		}
	}
	if !timed {
		b.Add("ts", value.Timestamp(uint64(c.Time)))
		b.Add("wall", value.DateTime(c.Wall.UnixMilli()))
	}
	return b.Finish()
}

// appendOperation appends the changes of one operation that is no applyOps.
func (d *Decoder) appendOperation(changes []Change, e *Entry) ([]Change, error) {
	if d.migrates(e) || e.op == "n" {
		return changes, nil
	}
	c := Change{Table: TableOf(e.ns), Body: e.o, Operation: e.Doc}
	if e.op == "c" {
		return d.appendCommand(changes, c)
	}
	if !d.watches(c.Table) {
		return changes, d.checkTimeSeries(c.Table)
	}
	switch c.ID = e.o.Get("_id"); {
	case e.op == "i":
		c.Kind, c.DocumentKey = Insert, e.o2
	case e.op == "d":
		c.Kind = Delete
	case e.op == "u" && !c.ID.Missing():
		c.Kind = Replace
	case e.op == "u":
		c.Kind, c.ID = Modify, e.o2.Get("_id")
	default:
		return changes, fmt.Errorf("unknown op %q on %s: %w", e.op, c.Table, ErrUnknownFormat)
	}
	if c.ID.Missing() {
		return changes, fmt.Errorf("op %q on %s names no _id", e.op, c.Table)
	}
	return append(changes, c), nil
}

// ErrUnknownFormat reports an entry that might change watched data in a way that this release does not know.
var ErrUnknownFormat = errors.New("this release of streamctl does not know that oplog format; upgrade it, or use mode: change_stream")

func (d *Decoder) appendCommand(changes []Change, c Change) ([]Change, error) {
	var command string
	for name, argument := range c.Body.Fields() {
		command, c.Table.Name = name, argument.Text()
		break
	}
	switch command {
	case "renameCollection":
		return d.appendRename(changes, c, TableOf(c.Table.Name), TableOf(c.Body.Get("to").Text())), nil
	case "drop", "emptycapped":
		c.Kind = Drop
	case "create", "createIndexes", "startIndexBuild", "commitIndexBuild", "abortIndexBuild", "dropIndexes", "deleteIndexes",
		"collMod", "dbCheck", "modifyCollectionShardedIndexCatalog", "setMultikeyMetadata":
		c.Kind = Command
	default:
		// Commands on a whole database name no collection. dropDatabase follows a drop of each.
		c.Table.Name = strings.TrimPrefix(c.Table.Name, c.Table.DB+".")
		if c.Table.Name != "" && d.watches(c.Table) && !strings.HasSuffix(command, "DatabaseMetadata") {
			return changes, fmt.Errorf("unknown command %q on %s: %w", command, c.Table, ErrUnknownFormat)
		}
		return changes, nil
	}
	switch {
	case !d.watches(c.Table):
		return changes, nil
	case !c.Body.Get("timeseries").Missing():
		return changes, TimeSeriesError(c.Table)
	default:
		return append(changes, c), nil
	}
}

func (d *Decoder) appendRename(changes []Change, c Change, from, to engine.Table) []Change {
	add := func(kind Kind, table engine.Table) {
		c.Kind, c.Table = kind, table
		if d.watches(table) {
			changes = append(changes, c)
		}
	}
	add(Drop, from)
	if replaced := c.Body.Get("dropTarget"); replaced.Kind() == value.KindBinary || replaced.Bool() {
		add(Drop, to)
	}
	add(RenamedOnto, to)
	return changes
}

func (d *Decoder) watches(t engine.Table) bool { return !Internal(t) && d.selects(t) }

func (d *Decoder) checkTimeSeries(t engine.Table) error {
	name, isBuckets := strings.CutPrefix(t.Name, "system.buckets.")
	t.Name = name
	if isBuckets && d.watches(t) {
		return TimeSeriesError(t)
	}
	return nil
}

// TimeSeriesError refuses a time-series collection.
func TimeSeriesError(t engine.Table) error {
	return fmt.Errorf("%s is a time-series collection, which MongoDB logs only as compressed buckets; leave it out with exclude", t)
}
