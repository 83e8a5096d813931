package elasticsearch

import (
	"encoding/binary"
	"strings"

	"streamctl/engine/value"
	"streamctl/internal/words"
)

// stencilRoom bounds the bytes that one mapping's stencil takes, since some documents have data for names.
const stencilRoom = 256 << 10

// stencil tells cheaply that a document fits a mapping. Documents repeat their fields, mostly in one
// order, so it expects the field that came next the last time, and knows what the mapping makes of it.
type stencil struct {
	root slot
	used int
}

// slot is a field of one name and kind, at one place in the documents.
type slot struct {
	// head is the kind and the name, as a payload spells them. start is the first bytes of that, and mask covers those.
	head        string
	start, mask words.Word
	// The payload takes size bytes, and as many more as it begins by saying if it is prefixed. size is negative if that does not tell.
	size     int
	prefixed bool
	// harmless says that any value of the kind fits.
	harmless bool
	// field is nil if the server would guess it.
	field *field
	// next followed this slot the last time. first and members are those of the objects in it.
	next, first *slot
	members     map[string]*slot
}

// fits reports whether a fitter would find nothing in v, which stands in a slot. In doubt it says no.
func (s *stencil) fits(at *slot, v value.Value) bool {
	switch v.Kind() {
	case value.KindObject:
		return s.membersFit(at, v.Payload())
	case value.KindArray:
		for _, item := range v.Fields() {
			if !s.fits(at, item) {
				return at.field == nil && couldBeVector(v)
			}
		}
		return true
	default:
		if at.field == nil {
			return !canMislead(v)
		}
		return !at.field.blurs(v)
	}
}

func (s *stencil) membersFit(parent *slot, payload string) bool {
	expected := &parent.first
	for rest := payload[4:]; len(rest) > 1; {
		at := *expected
		if at == nil || words.Head(rest)&at.mask != at.start || len(at.head) > words.Size && !strings.HasPrefix(rest, at.head) {
			if at = s.slotFor(parent, payload, rest); at == nil {
				return false
			}
			*expected = at
		}
		end := len(at.head) + at.size
		if at.prefixed {
			end += int(binary.LittleEndian.Uint32([]byte(rest[len(at.head):][:4])))
		} else if at.size < 0 {
			_, v := firstField(payload, rest)
			end = len(at.head) + len(v.Payload())
		}
		if !at.harmless && !s.fits(at, value.FromPayload(value.Kind(rest[0]), rest[len(at.head):end])) {
			return false
		}
		rest, expected = rest[end:], &at.next
	}
	return true
}

// firstField returns the field that starts rest, which is the end of an object's payload.
func firstField(payload, rest string) (name string, v value.Value) {
	// Fields steps over the four bytes of a length without reading them.
	for name, v = range value.FromPayload(value.KindObject, payload[len(payload)-len(rest)-4:]).Fields() {
		break
	}
	return name, v
}

// slotFor finds or makes the slot of the field that starts rest. It returns nil if there is no room.
func (s *stencil) slotFor(parent *slot, payload, rest string) *slot {
	head := rest[:strings.IndexByte(rest, 0)+1]
	if at := parent.members[head]; at != nil {
		return at
	}
	const slotBytes = 128
	if s.used+slotBytes+len(head) > stencilRoom {
		return nil
	}
	s.used += slotBytes + len(head)
	at := &slot{head: strings.Clone(head), start: words.Head(head), mask: words.Head(strings.Repeat("\xff", min(len(head), words.Size)))}
	name, v := firstField(payload, rest)
	var mapped bool
	at.field, _, mapped = parent.field.descend(nil, name)
	at.harmless = !mapped || parent == &s.root && name == idField || at.field.takesAny(v.Kind())
	switch v.Kind() {
	case value.KindString, value.KindNumber:
		at.size, at.prefixed = 4, true
	case value.KindObject, value.KindArray:
		at.prefixed = true
	case value.KindInt32, value.KindInt64, value.KindDouble, value.KindBool, value.KindNull, value.KindDateTime, value.KindObjectID:
		at.size = len(v.Payload())
	default:
		at.size = -1
	}
	if parent.members == nil {
		parent.members = map[string]*slot{}
	}
	parent.members[at.head] = at
	return at
}

// takesAny reports whether all values of a kind surely fit f, which may be nil.
func (f *field) takesAny(kind value.Kind) bool {
	switch {
	case kind == value.KindString, kind == value.KindBool, kind == value.KindNull, kind == value.KindObjectID:
		return true
	case f == nil:
		return false
	case kind == value.KindObject, kind == value.KindArray, kind == value.KindInt64:
		return !f.isObject() && !f.isOwnDouble()
	default:
		return true
	}
}
