package synxdb

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"streamctl/connectors/synxdb/internal/copybinary"
	"streamctl/engine/value"
	"streamctl/internal/words"
)

func (c *compiler) encodeAppend(ch *change) (err error) {
	t := ch.table
	if len(t.columns) > 0 && ch.record.Value.Kind() == value.KindArray {
		if fields, ok := appendTextRow(c.fields, ch.record.Value, t.columns); ok {
			ch.fields = c.keepFields(fields)
			return nil
		}
	}
	if err := c.row.read(t, &ch.record); err != nil {
		return err
	}
	c.columns = c.columns[:0]
	ch.uses = c.usesBy(func(at int) byte {
		if c.row.cells[at].Missing() && t.columns[at].defaulted {
			return useDefault
		}
		c.columns = append(c.columns, at)
		return useValue
	}, len(t.columns))
	if len(c.columns) == 0 {
		return errors.New("the row has a value for none of the columns")
	}
	ch.fields, err = c.fieldsOf(c.columns)
	return err
}

func (c *compiler) addAppend(d *draft, ch *change) {
	if len(d.window.slots) > 0 {
		c.cut(d)
	}
	s := d.appends[ch.uses]
	if s == nil {
		s = c.newStep(d, phaseWrite)
		for at := range d.table.columns {
			if ch.uses.of(at) == useValue {
				s.columns = append(s.columns, at)
			}
		}
		d.appends[ch.uses] = s
	}
	s.rows, s.count, s.changes = endLine(append(s.rows, ch.fields...)), s.count+1, append(s.changes, ch)
}

// pack gives appended rows their binary form, if the table and all of their values have one.
func (s *step) pack() {
	if s.staged() || !s.table.copies {
		return
	}
	types := make([]copybinary.Type, len(s.columns))
	for i, at := range s.columns {
		if types[i] = s.table.columns[at].packs; types[i] == nil {
			return
		}
	}
	s.packed, _ = copybinary.Append(s.packed, s.rows, types)
}

// appendTextRow is a short cut for the rows of delimited text. It appends an array with a string for each column,
// each followed by a tab, straight from its payload. It declines, and appends nothing, unless all are ASCII with nothing to escape or to check.
func appendTextRow(dst []byte, array value.Value, columns []column) (_ []byte, ok bool) {
	// An item is its kind, its index and a zero, its length, and the text with a zero behind it.
	const lengthSize = 4
	payload, out, at := array.Payload(), dst, lengthSize
	for i := range columns {
		if value.Kind(payload[at]) != value.KindString {
			return dst, false
		}
		for payload[at] != 0 {
			at++
		}
		start := at + 1 + lengthSize
		at = start + int(binary.LittleEndian.Uint32([]byte(payload[start-lengthSize:start])))
		if start == at-1 && !columns[i].HoldsEmptyText() || !columns[i].TakesAsIs(payload[start:at-1]) {
			return dst, false
		}
		out = append(out, payload[start:at]...)
		out[len(out)-1] = '\t'
	}
	if at != len(payload)-1 {
		return dst, false
	}
	// Letters fill the last word. The tabs must be the only suspects. A search may find too many, but never too few.
	end, suspects := len(out), 0
	out = append(out, "filling."...)
	for at := len(dst); at < end; at += words.Size {
		w := words.Word(binary.LittleEndian.Uint64(out[at : at+words.Size]))
		suspects += bits.OnesCount64(uint64(w.Below(' ') | w.Equal('\\') | w.NotASCII()))
	}
	if suspects != len(columns) {
		return dst, false
	}
	return out[:end], true
}
