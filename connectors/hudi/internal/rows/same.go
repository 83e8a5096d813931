package rows

import "bytes"

// Same reports whether two rows of the type have the same values. Avro can cut one list into blocks in many ways.
func (t *Type) Same(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	x, y := Cursor{Rest: a}, Cursor{Rest: b}
	return t.same(&x, &y) && x.end() == nil && y.end() == nil
}

func (t *Type) same(x, y *Cursor) bool {
	switch nullX, nullY := x.null(t), y.null(t); {
	case nullX || nullY:
		return nullX == nullY
	case t.kind == Record:
		for _, f := range t.fields {
			if !f.same(x, y) {
				return false
			}
		}
		return true
	case t.items != nil:
		return t.sameItems(x, y)
	default:
		return bytes.Equal(x.scalar(t), y.scalar(t))
	}
}

func (t *Type) sameItems(x, y *Cursor) bool {
	for leftX, leftY := int64(0), int64(0); ; leftX, leftY = leftX-1, leftY-1 {
		if leftX == 0 {
			leftX = x.Block()
		}
		if leftY == 0 {
			leftY = y.Block()
		}
		if leftX == 0 || leftY == 0 {
			return leftX == leftY
		}
		if t.kind == Map && !bytes.Equal(x.Text(), y.Text()) || !t.items.same(x, y) {
			return false
		}
	}
}
