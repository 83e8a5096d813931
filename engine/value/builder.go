package value

import (
	"encoding/binary"
	"strconv"
	"strings"
)

// Builder assembles a value in one buffer. The zero Builder is ready, and
// Finish makes it ready again, so a reused Builder allocates only its results.
//
// Names are ignored for the outermost value and for the items of an array.
type Builder struct {
	buf  []byte
	open []container
	root Kind
}

type container struct {
	start int
	items int64
	kind  Kind
}

// BeginObject opens an object, which takes what is added until the matching End.
func (b *Builder) BeginObject(name string) { b.begin(name, KindObject) }

// BeginArray opens an array, which takes what is added until the matching End.
func (b *Builder) BeginArray(name string) { b.begin(name, KindArray) }

// End closes the innermost open object or array.
func (b *Builder) End() {
	start := b.open[len(b.open)-1].start
	b.open = b.open[:len(b.open)-1]
	b.buf = append(b.buf, 0)
	binary.LittleEndian.PutUint32(b.buf[start:], uint32(len(b.buf)-start))
}

// Add adds v. A missing value adds nothing, and raw bytes become a binary value.
func (b *Builder) Add(name string, v Value) {
	switch v.kind {
	case KindMissing:
		return
	case KindRaw:
		b.header(name, KindBinary)
		b.buf = append(binary.LittleEndian.AppendUint32(b.buf, uint32(len(v.payload))), 0)
	default:
		b.header(name, v.kind)
	}
	b.buf = append(b.buf, v.payload...)
}

// AddString adds text.
func (b *Builder) AddString(name, s string) { b.text(name, KindString, s) }

// AddNumber adds an exact decimal. The text must be a JSON number.
func (b *Builder) AddNumber(name, text string) { b.text(name, KindNumber, text) }

// AddInt64 adds an integer.
func (b *Builder) AddInt64(name string, n int64) {
	b.header(name, KindInt64)
	b.buf = binary.LittleEndian.AppendUint64(b.buf, uint64(n))
}

// Finish closes whatever is open and returns the value.
func (b *Builder) Finish() Value {
	for len(b.open) > 0 {
		b.End()
	}
	v := Value{string(b.buf), b.root}
	b.Reset()
	return v
}

// Reset discards what was added.
func (b *Builder) Reset() { b.buf, b.open, b.root = b.buf[:0], b.open[:0], KindMissing }

func (b *Builder) begin(name string, kind Kind) {
	b.header(name, kind)
	b.open = append(b.open, container{start: len(b.buf), kind: kind})
	b.buf = append(b.buf, 0, 0, 0, 0)
}

func (b *Builder) text(name string, kind Kind, s string) {
	b.header(name, kind)
	b.buf = binary.LittleEndian.AppendUint32(b.buf, uint32(len(s)+1))
	b.buf = append(append(b.buf, s...), 0)
}

func (b *Builder) header(name string, kind Kind) {
	if len(b.open) == 0 {
		b.root = kind
		return
	}
	b.buf = append(b.buf, byte(kind))
	switch parent := &b.open[len(b.open)-1]; {
	case parent.kind == KindArray:
		b.buf = strconv.AppendInt(b.buf, parent.items, 10)
		parent.items++
	case strings.IndexByte(name, 0) >= 0:
		b.buf = append(b.buf, strings.ReplaceAll(name, "\x00", escapedZero)...)
	default:
		b.buf = append(b.buf, name...)
	}
	b.buf = append(b.buf, 0)
}
