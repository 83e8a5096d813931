package synxdb

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"streamctl/connectors/synxdb/internal/copybinary"
	"streamctl/engine/value"
	"streamctl/internal/words"
)

func (c *compiler) addAppend(d *draft, ch *change) error {
	if err := c.closeWindow(d); err != nil {
		return err
	}
	t := d.table
	leftOut := func(at int) bool { return c.row.cells[at].Missing() && t.columns[at].defaulted }
	c.scratch = c.scratch[:0]
	for at := range t.columns {
		if leftOut(at) {
			c.scratch = append(c.scratch, byte(at), byte(at>>8))
		}
	}
	s := d.appends[string(c.scratch)]
	if s == nil {
		s = c.newStep(d)
		for at := range t.columns {
			if !leftOut(at) {
				s.columns = append(s.columns, at)
			}
		}
		d.appends[string(c.scratch)] = s
		if len(c.scratch) == 0 && len(s.columns) > 0 && !slices.ContainsFunc(t.columns, func(c column) bool { return c.class == classBytes }) {
			d.textRows = s
		}
	}
	if len(s.columns) == 0 {
		return errors.New("the row has a value for none of the columns")
	}
	rows, err := c.appendCells(s.rows, &c.row, s.columns)
	if err != nil {
		return err
	}
	s.addRow(rows, ch)
	return nil
}

// addRow takes the step's rows with one more, which ends with a tab.
func (s *step) addRow(rows []byte, from *change) {
	rows[len(rows)-1] = '\n'
	s.rows, s.count, s.changes = rows, s.count+1, append(s.changes, from)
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

func (d *draft) closeAppends() {
	clear(d.appends)
	d.textRows = nil
}

// addTextRow reports whether it could add the change by appendTextRow.
func (d *draft) addTextRow(ch *change) bool {
	if d.textRows == nil || ch.record.Value.Kind() != value.KindArray {
		return false
	}
	rows, ok := appendTextRow(d.textRows.rows, ch.record.Value, len(d.table.columns))
	if ok {
		d.textRows.addRow(rows, ch)
	}
	return ok
}

// appendTextRow is a short cut for the rows of delimited text. It appends an array of so many strings,
// each followed by a tab, straight from its payload. It declines, and appends nothing, unless all are ASCII with nothing to escape.
func appendTextRow(dst []byte, array value.Value, columns int) (_ []byte, ok bool) {
	// An item is its kind, its index and a zero, its length, and the text with a zero behind it.
	const lengthSize = 4
	payload, out, at := array.Payload(), dst, lengthSize
	for range columns {
		if value.Kind(payload[at]) != value.KindString {
			return dst, false
		}
		for payload[at] != 0 {
			at++
		}
		start := at + 1 + lengthSize
		at = start + int(binary.LittleEndian.Uint32([]byte(payload[start-lengthSize:start])))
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
	if suspects != columns {
		return dst, false
	}
	return out[:end], true
}
