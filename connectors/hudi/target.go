package hudi

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/avroformat"
	"streamctl/internal/formats/plaintext"
)

var errNoKey = errors.New("it has no key to upsert by; set key, or operation: append")

// target is a table as the writer knows it, which is ahead of what is committed.
type target struct {
	folder string
	shape
	offsets offsetTracker
	// described holds the records' schemas whose fields the table has.
	described map[*schema.Schema]bool
	// number is the table's place in the open batch, or -1.
	number int
	// spooled is the schema that the open blob last gave for the table.
	spooled *rows.Type
	warned  map[string]bool
}

// shape is what a record may change of its table. Both are nil until the table's first row.
type shape struct {
	definition *table.Definition
	schema     *rows.Type
}

func (t *target) warnOnce(log *slog.Logger, message string, details ...slog.Attr) {
	if !t.warned[message] {
		t.warned[message] = true
		log.Warn(message, "table", t.definition.Name, slog.GroupAttrs("", details...))
	}
}

// define returns the definition of a new table whose first row is r.
func (c *config) define(name string, r *engine.Record) (*table.Definition, error) {
	d := &table.Definition{Name: name, CopyOnWrite: c.TableType == copyOnWrite, Key: c.Key, PartitionBy: c.PartitionBy}
	hasKey := !r.Key.Missing() && r.Key.Kind() != value.KindNull
	if !c.wantsUpserts() && (c.Operation == operationAppend || r.Op == engine.OpAppend || !hasKey) {
		return d, nil
	}
	d.Buckets = cmp.Or(c.Buckets, defaultBuckets)
	switch {
	case len(d.Key) > 0:
	case r.Key.Kind() == value.KindObject:
		for field := range r.Key.Fields() {
			if err := checkField(field); err != nil {
				return nil, fmt.Errorf("its key field %q: %w", field, err)
			}
			d.Key = append(d.Key, field)
		}
	case hasKey:
		d.Key = []string{rows.RecordKeyColumn} // The key has no name, and this column is where it shows.
	}
	if len(d.Key) == 0 {
		return nil, errNoKey
	}
	return d, nil
}

// address is where a row lies.
type address struct {
	key, partition string
	bucket         int
}

// addresser finds the addresses of records.
type addresser struct {
	// ownKeys says that the config names no key. A record's own then counts before
	// its row, which an operator may have changed, and which a delete lacks.
	ownKeys bool
	parts   []table.Part
	// The last partition that was worked out, since records often share one.
	lastDefinition *table.Definition
	lastParts      []table.Part
	lastPartition  string
}

// find takes each field from the first of the sources that has it. ownKey is the record's key.
func (a *addresser) find(d *table.Definition, ownKey value.Value, withPartition bool, sources ...value.Value) (at address, err error) {
	if len(d.Key) > 0 {
		if err := a.collect("key", d.Key, ownKey, sources); err != nil {
			return at, err
		}
		if at.key, err = d.RecordKey(a.parts); err != nil {
			return at, err
		}
		if d.Upserts() {
			at.bucket = d.Bucket(a.parts)
		}
	}
	if !withPartition || len(d.PartitionBy) == 0 {
		return at, nil
	}
	if err := a.collect("partition", d.PartitionBy, ownKey, sources); err != nil {
		return at, err
	}
	if d != a.lastDefinition || !slices.Equal(a.parts, a.lastParts) {
		partition, err := d.Partition(a.parts)
		if err != nil {
			return at, err
		}
		a.lastDefinition, a.lastParts, a.lastPartition = d, append(a.lastParts[:0], a.parts...), partition
	}
	at.partition = a.lastPartition
	return at, nil
}

func (a *addresser) collect(role string, fields []string, ownKey value.Value, sources []value.Value) error {
	a.parts = a.parts[:0]
	for _, field := range fields {
		var v value.Value
		for _, source := range sources {
			// Some sources fill the row before a delete with nulls, apart from its primary key.
			if found := lookUp(source, field); !found.Missing() {
				if v = found; v.Kind() != value.KindNull {
					break
				}
			}
		}
		if field == rows.RecordKeyColumn {
			v = ownKey
		} else if a.ownKeys && role == "key" {
			v = cmp.Or(lookUp(ownKey, field), v)
		}
		switch part, usable := partOf(v); {
		case v.Missing() && field == rows.RecordKeyColumn:
			return errNoKey
		case v.Missing() && role == "key":
			return fmt.Errorf("it lacks the key field %q", field)
		case !usable:
			return fmt.Errorf("its %s field %q is a fraction, a container or bytes that are not text; make it a string with map", role, field)
		default:
			a.parts = append(a.parts, part)
		}
	}
	return nil
}

// lookUp prefers a field whose own name has dots in it, as key_by makes them, to a nested one.
func lookUp(row value.Value, name string) value.Value {
	found := row.Get(name)
	if outer, inner, dotted := strings.Cut(name, "."); dotted && found.Missing() {
		return lookUp(row.Get(outer), inner)
	}
	return found
}

// partOf refuses fractions, since one number has many spellings, and Java's differ from Go's.
func partOf(v value.Value) (_ table.Part, usable bool) {
	switch v.Kind() {
	case value.KindMissing, value.KindNull:
		return table.Part{Null: true}, true
	case value.KindInt32, value.KindInt64, value.KindDouble, value.KindNumber, value.KindDecimal128:
		n, whole := avroformat.Long(v)
		return table.Part{Text: strconv.FormatInt(n, 10)}, whole
	case value.KindRaw:
		return table.Part{Text: v.Payload()}, utf8.ValidString(v.Payload())
	case value.KindObject, value.KindArray:
		return table.Part{}, false
	default:
		text, err := plaintext.Of(v)
		return table.Part{Text: text}, err == nil
	}
}
