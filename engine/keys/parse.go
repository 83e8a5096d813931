package keys

import (
	"encoding/binary"
	"errors"
	"strconv"

	"streamctl/engine/value"
)

var errNoKey = errors.New("it is not the canonical form of a key")

// Parse returns a key with the given canonical form. One of several parts is an object whose fields are named by their places.
func Parse(canonical string) (value.Value, error) {
	p := parser{rest: canonical}
	var parts []value.Value
	for p.rest != "" {
		parts = append(parts, p.part(0))
	}
	switch {
	case p.failed:
		return value.Value{}, errNoKey
	case len(parts) == 1 && parts[0].Kind() != value.KindObject:
		return parts[0], nil
	}
	var b value.Builder
	b.BeginObject("")
	for i, part := range parts {
		b.Add(strconv.Itoa(i), part)
	}
	return b.Finish(), nil
}

// parser has nothing left to read once it has failed.
type parser struct {
	rest   string
	failed bool
}

func (p *parser) fail() { p.rest, p.failed = "", true }

func (p *parser) take(n uint64) (taken string) {
	if n > uint64(len(p.rest)) {
		p.fail()
		return ""
	}
	taken, p.rest = p.rest[:n], p.rest[n:]
	return taken
}

func (p *parser) sized() string {
	n, size := binary.Uvarint([]byte(p.rest[:min(len(p.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		p.fail()
		return ""
	}
	p.rest = p.rest[size:]
	return p.take(n)
}

func (p *parser) part(depth int) value.Value {
	switch kind := value.Kind(p.take(1)[0]); kind {
	case value.KindInt64:
		var bits [8]byte
		copy(bits[:], p.take(8))
		return value.Int64(int64(binary.BigEndian.Uint64(bits[:])))
	case value.KindNumber:
		text := p.sized()
		if _, found := notFinite[text]; found {
			f, _ := strconv.ParseFloat(text, 64) // It reads all three.
			return value.Double(f)
		}
		return value.Number(text)
	case value.KindString:
		return value.String(p.sized())
	case value.KindObject, value.KindArray:
		return p.container(kind, depth+1)
	default:
		return value.FromPayload(kind, p.sized())
	}
}

func (p *parser) container(kind value.Kind, depth int) value.Value {
	// A key is not held to value.MaxDepth before it is stored. This only keeps damage from using up the stack.
	if depth > 100*value.MaxDepth {
		p.fail()
	}
	var b value.Builder
	if kind == value.KindObject {
		b.BeginObject("")
	} else {
		b.BeginArray("")
	}
	for p.rest != "" && p.rest[0] != 0 {
		member := p.part(depth)
		b.Add(p.sized(), member)
	}
	p.take(1)
	return b.Finish()
}
