package connectjson

import (
	"fmt"
	"slices"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

var errPadded = fmt.Errorf("with all the fields of its schema in each object, it would be %w", value.ErrTooLarge)

// padding bounds what is written for the fields that objects lack. Items with different names share one
// struct, so their nulls grow with the square of their number. Connect reads an absent field as it does a null.
type padding struct {
	// left is in bytes. Below zero, absent fields are left out.
	left   int
	places map[*schema.Schema]map[string]int
}

func paddingFor(v value.Value) padding { return padding{left: 256<<10 + 8*len(v.Payload())} }

// placesOf returns nil for a struct that has a field which cannot be left out.
func (p *padding) placesOf(s *schema.Schema) map[string]int {
	places, known := p.places[s]
	if known {
		return places
	}
	if !slices.ContainsFunc(s.Fields, func(f schema.Field) bool { return !f.Schema.Optional || !f.Schema.Default.IsNull() }) {
		places = placesOf(s)
	}
	if p.places == nil {
		p.places = map[*schema.Schema]map[string]int{}
	}
	p.places[s] = places
	return places
}

// appendPresent writes a struct with only the fields that v has.
func (w *Writer) appendPresent(dst []byte, v value.Value, s *schema.Schema, places map[string]int) (_ []byte, err error) {
	dst = append(dst, '{')
	written := map[string]bool{}
	for name, member := range v.Fields() {
		at, known := places[name]
		switch {
		case !known:
			return dst, errNoField(name)
		case written[name]:
			return dst, errTwice(name)
		case len(written) > 0:
			dst = append(dst, ',')
		}
		written[name] = true
		if dst, err = w.appendMember(dst, name, member, s.Fields[at].Schema); err != nil {
			return dst, within(value.KindObject, name, err)
		}
	}
	return append(dst, '}'), nil
}
