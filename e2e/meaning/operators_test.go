//go:build e2e

package meaning

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// shape is what is known of the rows at some point of a chain.
type shape struct {
	form *form
	keys *keyKind
	// id and note are the present names of those fields.
	id, note string
	// key lists the fields that hold the key.
	key []string
	// keyless says that the records have no key, and rawKey that theirs names no fields.
	keyless, rawKey bool
	// rekeyed says that a key_by has replaced the source's key.
	rekeyed bool
	// idChanged says that a map has given id another value.
	idChanged bool
	// reordered says that changes of different rows may have passed each other.
	reordered bool
	// untyped says that the values have been through plain JSON.
	untyped bool
	// nullsAsText says that a format has had to give each null a type, and may have guessed text.
	nullsAsText bool
}

func (sc *scenario) firstShape() shape {
	f := sc.form
	s := shape{form: f, keys: sc.keys, id: f.id(), note: "note", key: []string{f.id()}, keyless: f.keyless, rawKey: f.rawKeys, reordered: f.reorders}
	if _, line := sc.keys.fields(0, 0); line != nil {
		s.key = append(s.key, "line")
	}
	return s
}

// An operator is a link of a chain. To test a new one, add it to operators.
type operator struct {
	weight int
	fits   func(s shape) bool
	// build returns what the operator is in a pipeline and what it means, and updates the shape.
	build func(s *shape) link
}

type link struct {
	// nodes holds the keys of each node, but for its inputs.
	nodes []string
	// apply, if set, changes a row, and reports whether it is kept.
	apply func(r *result) bool
}

func hasKey(s shape) bool { return !s.keyless }

// hasChanges is false for plain keyed events, which stand for rows only at a sink.
func hasChanges(s shape) bool { return hasKey(s) && !s.form.events }

func hasNumbers(s shape) bool { return hasKey(s) && !s.form.allText }

func hasIntegerIDs(s shape) bool { return hasNumbers(s) && s.keys.integers }

var operators = []operator{
	{4, hasKey, func(*shape) link {
		return filter(`value.zone == "north"`, func(r *result) bool { return r.row["zone"] == "north" })
	}},
	{2, hasKey, func(s *shape) link {
		note := s.note
		return filter("value."+note+" != nil", func(r *result) bool { return r.row[note] != nil })
	}},
	{1, func(s shape) bool { return hasKey(s) && !s.form.tableless }, func(*shape) link {
		return filter(`table != "parts" && value.zone != "north"`, func(r *result) bool {
			return sourceTables[r.table].name != "parts" && r.row["zone"] != "north"
		})
	}},
	{1, hasIntegerIDs, func(s *shape) link {
		id := s.id
		return filter("value."+id+" % 2 == 0", func(r *result) bool { return integer(r.row[id])%2 == 0 })
	}},

	{1, func(s shape) bool { return s.form.documents }, func(*shape) link {
		return mapping("remove: [address.floor]", func(r row) {
			if address, has := r["address"].(row); has {
				r["address"] = address.only([]string{"city"})
			}
		})
	}},
	{1, hasNumbers, func(*shape) link { return mapping(`cast: {price: "decimal(30,4)"}`, func(row) {}) }},
	{1, hasKey, func(*shape) link {
		return mapping("cast: {qty: string}", func(r row) { r["qty"] = kindText.adopt(r["qty"]) })
	}},
	{2, hasKey, func(*shape) link { return mapping("remove: [secret]", func(r row) { delete(r, "secret") }) }},
	{1, func(s shape) bool { return hasKey(s) && s.note == "note" }, func(s *shape) link {
		s.note = "memo"
		return rename("note", "memo")
	}},
	{2, func(s shape) bool { return hasKey(s) && s.id != "code" }, func(s *shape) link {
		old := s.id
		s.id, s.key = "code", slices.Clone(s.key)
		if i := slices.Index(s.key, old); i >= 0 {
			s.key[i] = s.id
		}
		return rename(old, s.id)
	}},
	{1, hasKey, func(*shape) link {
		return mapping(`set: {label: 'value.zone + "/" + value.sku'}`, func(r row) { r["label"] = text(r["zone"]) + "/" + text(r["sku"]) })
	}},
	{1, hasKey, func(*shape) link {
		return mapping(`set: {sku: upper(value.sku)}`, func(r row) { r["sku"] = strings.ToUpper(text(r["sku"])) })
	}},
	{1, hasNumbers, func(*shape) link {
		return mapping(`set: {total: 'value.price == nil ? nil : value.price * 3'}`, func(r row) {
			if r["total"] = nil; r["price"] != nil {
				price := exact(r["price"])
				r["total"] = decimal(price.Mul(price, big.NewRat(3, 1)).FloatString(4))
			}
		})
	}},
	// Each row takes the id that its neighbour has at the source.
	{3, func(s shape) bool { return hasIntegerIDs(s) && s.id != "_id" }, func(s *shape) link {
		id := s.id
		s.idChanged = true
		return mapping(fmt.Sprintf("set: {%s: value.%[1]s + 1}", id), func(r row) { r[id] = integer(r[id]) + 1 })
	}},

	{1, hasKey, func(*shape) link { return link{nodes: []string{"type: key_by"}} }},
	{4, hasChanges, func(s *shape) link { return keyBy(s, "sku") }},
	{1, hasChanges, func(s *shape) link { return keyBy(s, "sku", "zone") }},
	{3, hasChanges, func(s *shape) link { return keyBy(s, s.id) }},

	{3, hasKey, func(s *shape) link { return merge(s, "") }},
	{1, hasChanges, func(s *shape) link { return merge(s, ", materialize: true") }},
	{1, hasChanges, func(s *shape) link { return merge(s, ", split_updates: true, max_records: 5") }},

	{2, hasKey, func(s *shape) link {
		s.untyped = true
		return thereAndBack("json")
	}},
	{1, func(s shape) bool { return s.form.mongoDB && !s.untyped }, func(*shape) link { return thereAndBack("extended_json") }},
	{1, hasKey, func(s *shape) link {
		s.nullsAsText = true
		return thereAndBack("connect_json")
	}},
	// A reader of Debezium's events takes the key in the message for that of the row.
	{2, func(s shape) bool { return hasChanges(s) && !s.form.tableless && !s.rekeyed && !s.idChanged }, func(s *shape) link {
		s.nullsAsText = true
		return thereAndBack("debezium")
	}},
}

func filter(where string, keeps func(*result) bool) link {
	return link{[]string{"type: filter, where: '" + where + "'"}, keeps}
}

func mapping(keys string, edit func(row)) link {
	return link{[]string{"type: map, " + keys}, func(r *result) bool {
		edit(r.row)
		return true
	}}
}

func rename(from, to string) link {
	return mapping(fmt.Sprintf("rename: {%s: %s}", from, to), func(r row) {
		r[to] = r[from]
		delete(r, from)
	})
}

func keyBy(s *shape, fields ...string) link {
	l := regroup(s, fields...)
	s.rawKey = false
	l.nodes = []string{"type: key_by, fields: " + list(fields)}
	return l
}

// regroup means that rows are told apart by fields from here on.
func regroup(s *shape, fields ...string) link {
	s.key, s.rekeyed = fields, true
	return link{apply: func(r *result) bool {
		r.key = r.row.only(fields).mapped(func(_ string, v any) any { return fmt.Sprintf("%T %[1]v", v) }).String()
		return true
	}}
}

func merge(s *shape, keys string) link {
	s.reordered = true
	return link{nodes: []string{"type: cdc_merge" + keys}}
}

func thereAndBack(format string) link {
	return link{nodes: []string{"type: convert, to: " + format, "type: convert, from: " + format}}
}

func list(items []string) string { return "[" + strings.Join(items, ", ") + "]" }
