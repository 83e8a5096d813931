package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// placeholder is what a connector sends for a large column that an update left alone.
// Its form follows the column's type.
type placeholder struct {
	text, bytes, base64, uuid, hstore string
}

func newPlaceholder(setting string) (*placeholder, error) {
	bytes := []byte(setting)
	if digits, isHex := strings.CutPrefix(setting, "hex:"); isHex {
		var err error
		if bytes, err = hex.DecodeString(digits); err != nil {
			return nil, errors.New("hex: must be followed by pairs of hex digits")
		}
	}
	if len(bytes) == 0 {
		return nil, errors.New("an empty placeholder cannot be told from an empty column; use the connector's unavailable.value.placeholder")
	}
	id := md5.Sum(bytes) // A version 3 UUID is defined by it.
	id[6], id[8] = id[6]&0x0f|0x30, id[8]&0x3f|0x80
	return &placeholder{
		text:   strings.ToValidUTF8(string(bytes), "\uFFFD"),
		bytes:  string(bytes),
		base64: base64.StdEncoding.EncodeToString(bytes),
		uuid:   fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		hstore: fmt.Sprintf("{%q:%q}", bytes, bytes),
	}, nil
}

// find returns the name of the first column that holds the placeholder.
func (p *placeholder) find(row value.Value) (column string, found bool) {
	for name, field := range row.Fields() {
		if p.matches(field) {
			return name, true
		}
	}
	return "", false
}

// matches takes a column as plain JSON or as typed by its schema.
func (p *placeholder) matches(column value.Value) bool {
	switch column.Kind() {
	case value.KindString:
		return p.matchesScalar(column) || column.Text() == p.hstore
	case value.KindObject:
		return column.Get(p.text).Text() == p.text && column.Len() == 1
	case value.KindArray:
		return p.matchesArray(column)
	default:
		return p.matchesScalar(column)
	}
}

func (p *placeholder) matchesScalar(v value.Value) bool {
	_, bytes := v.Binary()
	return bytes == p.bytes || (isText(v) && (v.Text() == p.text || v.Text() == p.base64))
}

// matchesArray knows two forms: the placeholder as the only item, and one number per byte.
func (p *placeholder) matchesArray(array value.Value) bool {
	n := 0
	for _, item := range array.Fields() {
		if n == 0 && (p.matchesScalar(item) || item.Text() == p.uuid) {
			return array.Len() == 1
		}
		whole := item.IsInteger() || item.Kind() == value.KindDate
		if !whole || n == len(p.bytes) || item.Int() != int64(int8(p.bytes[n])) {
			return false
		}
		n++
	}
	return n == len(p.bytes)
}

// of returns the placeholder for a column, or the missing value if its type has no room for one.
func (p *placeholder) of(column *schema.Schema) value.Value {
	switch column.Logical() {
	case schema.LogicalString, schema.LogicalJSON, schema.LogicalXML, schema.LogicalLabelPath, schema.LogicalSearchVector:
		return value.String(p.text)
	case schema.LogicalBytes:
		return value.Binary(p.bytes)
	case schema.LogicalArray:
		return p.ofArray(column.Items)
	default:
		return value.Value{}
	}
}

func (p *placeholder) ofArray(items *schema.Schema) value.Value {
	var b value.Builder
	b.BeginArray("")
	switch logical := items.Logical(); {
	case logical == schema.LogicalUUID:
		b.AddString("", p.uuid)
	case logical == schema.LogicalInt32, logical == schema.LogicalInt64, logical == schema.LogicalDate && items.Type == schema.Int32:
		for _, c := range []byte(p.bytes) {
			b.AddInt64("", int64(int8(c)))
		}
	case items.Type == schema.Array || p.of(items).Missing():
		return value.Value{}
	default:
		b.Add("", p.of(items))
	}
	return b.Finish()
}
