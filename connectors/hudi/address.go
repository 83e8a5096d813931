package hudi

import (
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/connectors/hudi/internal/table"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/plaintext"
)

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
}

// goesByOwnKey reports whether a table tells rows apart by the key of r, whatever the fields of its row hold.
func (a *addresser) goesByOwnKey(d *table.Definition, r *engine.Record) bool {
	if slices.Contains(d.Key, rows.RecordKeyColumn) {
		return true
	}
	members := 0
	for name := range r.Key.Fields() {
		members++
		if !slices.Contains(d.Key, name) {
			return false
		}
	}
	return a.ownKeys && members == len(d.Key)
}

// find returns the address of row, which is the value of r or its value before.
func (a *addresser) find(s *spellings, r *engine.Record, row value.Value, withPartition bool) (at address, err error) {
	d, sources := s.definition, [2]value.Value{row, r.Key}
	switch {
	case r.Marks.Has(engine.KeyApart):
		sources[1] = value.Value{}
	case r.Value.Missing():
		sources = [2]value.Value{r.Key, row}
	}
	if len(d.Key) > 0 {
		keySources := sources
		if a.ownKeys && !r.Marks.Has(engine.KeyApart) || a.goesByOwnKey(d, r) {
			keySources = [2]value.Value{r.Key, row}
		}
		if err := a.collect("key", d.Key, r.Key, keySources); err != nil {
			return at, err
		}
		if at.key, at.bucket, err = s.keyOf(a.parts); err != nil {
			return at, err
		}
	}
	if !withPartition || len(d.PartitionBy) == 0 {
		return at, nil
	}
	if err := a.collect("partition", d.PartitionBy, r.Key, sources); err != nil {
		return at, err
	}
	at.partition, err = s.folderOf(a.parts)
	return at, err
}

// collect takes each field from the first of the sources that has it.
func (a *addresser) collect(role string, fields []string, ownKey value.Value, sources [2]value.Value) error {
	a.parts = a.parts[:0]
	for _, field := range fields {
		v := ownKey
		if field != rows.RecordKeyColumn {
			if v = sources[0].Path(field); v.Missing() {
				v = sources[1].Path(field)
			}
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

// partOf refuses fractions, since one number has many spellings, and Java's differ from Go's.
func partOf(v value.Value) (_ table.Part, usable bool) {
	switch v.Kind() {
	case value.KindMissing, value.KindNull:
		return table.Part{Null: true}, true
	case value.KindInt32, value.KindInt64, value.KindDouble, value.KindNumber, value.KindDecimal128:
		n, whole := v.ExactInt()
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
