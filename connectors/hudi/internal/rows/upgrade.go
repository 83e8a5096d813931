package rows

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// Widening is a new type for a column.
type Widening struct {
	// path has a dot before each field's name. The items of an array or a map share its path.
	path, label string
}

// LossError reports a value that a column's new type does not hold.
type LossError struct{ Widening }

func (e *LossError) Error() string {
	return fmt.Sprintf("column %q has a value that %s cannot hold", e.path[1:], e.label)
}

// Upgrade adds to dst a row of an older type, as a row of t, which Extends or Resolves that type. It fails with a LossError rather than change a value.
func (t *Type) Upgrade(dst []byte, older *Type, row []byte) ([]byte, error) {
	c := Cursor{Rest: row}
	dst, loss := t.upgrade(dst, older, &c)
	if loss != nil && !c.failed {
		return nil, loss
	}
	return dst, c.end()
}

func (t *Type) upgrade(dst []byte, older *Type, c *Cursor) (_ []byte, loss *LossError) {
	null := c.null(older)
	dst = appendBranch(dst, t, null)
	fits := true
	switch {
	case null:
	case t.kind == Record && (older.kind == Record || older.isEmptyObject() && c.Block() == 0):
		return t.upgradeFields(dst, older, c)
	case t.kind == String && older.isInteger():
		dst = AppendText(dst, strconv.FormatInt(c.Long(), 10))
	case !t.storedAs(older):
		dst, fits = appendScalar(dst, t, c.value(older))
	case t.items != nil:
		return t.upgradeItems(dst, older, c)
	default:
		dst = append(dst, c.scalar(t)...)
	}
	if !fits {
		return nil, &LossError{Widening{label: t.label()}}
	}
	return dst, nil
}

func (t *Type) upgradeFields(dst []byte, older *Type, c *Cursor) (_ []byte, loss *LossError) {
	same := 0
	for ; same < min(len(t.fields), len(older.fields)) && t.fields[same].name == older.fields[same].name; same++ {
		if dst, loss = t.fields[same].upgradeField(dst, older.fields[same].Type, c); loss != nil {
			return nil, loss
		}
	}
	// Only another writer moves or drops fields.
	moved := make([]Cursor, len(older.fields)-same)
	for i := range moved {
		moved[i] = *c
		c.skip(older.fields[same+i].Type)
	}
	for _, f := range t.fields[same:] {
		switch i, found := older.place[f.name]; {
		case found:
			dst, loss = f.upgradeField(dst, older.fields[i].Type, &moved[i-same])
		case f.fallback != nil:
			dst, loss = f.upgradeField(dst, f.fallback.of, &Cursor{Rest: f.fallback.datum})
		default:
			dst = appendBranch(dst, f.Type, true)
		}
		if loss != nil {
			return nil, loss
		}
	}
	return dst, nil
}

func (f field) upgradeField(dst []byte, older *Type, c *Cursor) ([]byte, *LossError) {
	dst, loss := f.upgrade(dst, older, c)
	if loss != nil {
		loss.path = "." + f.name + loss.path
	}
	return dst, loss
}

func (t *Type) upgradeItems(dst []byte, older *Type, c *Cursor) (_ []byte, loss *LossError) {
	for count := c.Block(); count > 0; count = c.Block() {
		dst = binary.AppendVarint(dst, count)
		for range count {
			if t.kind == Map {
				dst = AppendText(dst, c.Text())
			}
			if dst, loss = t.items.upgrade(dst, older.items, c); loss != nil {
				return nil, loss
			}
		}
	}
	return append(dst, 0), nil
}
