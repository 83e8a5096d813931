// Package rows follows rows from change to change: it keeps their earlier
// states, completes those that come in part, and gives them new keys.
//
// This package is not a stable API.
package rows

import (
	"bytes"
	"strings"

	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// Overlay returns row with the top-level fields of part set. Fields keep their places, and new ones go last.
func Overlay(b *value.Builder, row, part value.Value) value.Value {
	named := map[string]value.Value{}
	for name, field := range part.Fields() {
		named[name] = field
	}
	b.Reset()
	b.BeginObject("")
	for name, field := range row.Fields() {
		if changed, set := named[name]; set {
			field = changed
			delete(named, name)
		}
		b.Add(name, field)
	}
	for name, field := range part.Fields() {
		if _, left := named[name]; left {
			b.Add(name, field)
		}
	}
	return b.Finish()
}

// Complete makes r, a partial row, into the whole row that follows from earlier.
func Complete(b *value.Builder, r *engine.Record, earlier value.Value) {
	r.Value, r.Marks = Overlay(b, earlier, r.Value), r.Marks&^engine.Partial
	if r.Schema != nil {
		r.Schema = schema.Cover(r.Schema, r.Value)
	}
}

// keyField returns the member of r's key that stands for a field, if there is one.
func keyField(r *engine.Record, name string) value.Value {
	if r.Marks.Has(engine.KeyApart | engine.LooseKey) {
		return value.Value{}
	}
	return r.Key.Path(name)
}

// inKey reports whether r's key gives all the fields, and its row does not contradict that.
func inKey(r *engine.Record, fields []string) bool {
	for _, name := range fields {
		member := keyField(r, name)
		if member.Missing() {
			return false
		}
		if field := r.Value.Path(name); r.Op != engine.OpPatch && !field.Missing() && !sameKey(field, member) {
			return false
		}
	}
	return true
}

func sameKey(a, b value.Value) bool {
	var roomA, roomB [64]byte
	return a == b || bytes.Equal(keys.Append(roomA[:0], a), keys.Append(roomB[:0], b))
}

// tellsBefore reports whether r itself shows what the fields were before it. Some sources
// fill the row before with nulls, apart from its key, so a null shows nothing.
func tellsBefore(r *engine.Record, fields []string) bool {
	for _, name := range fields {
		if !r.Before.Path(name).Present() && keyField(r, name).Missing() {
			return false
		}
	}
	return true
}

// MembersOf returns copies of the names of a key's members. A key that is no object has none.
func MembersOf(key value.Value) (names []string) {
	if key.Kind() == value.KindObject {
		for name := range key.Fields() {
			names = append(names, strings.Clone(name))
		}
	}
	return names
}

// FollowsFrom reports whether the members of r's key are the earlier ones, or have taken their places in its row.
func FollowsFrom(names, earlier []string, r *engine.Record) bool {
	if len(names) != len(earlier) {
		return false
	}
	for i, old := range earlier {
		if names[i] != old && (r.Value.Kind() != value.KindObject || !r.Value.Get(old).Missing()) {
			return false
		}
	}
	return true
}
