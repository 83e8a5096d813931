package expression

import "streamctl/engine/value"

// The types here serve one place in an expression each. When a loop brings the same large
// object, list or text there again and again, they index it, so that each further use is quick.

const (
	// leastIndexed is the size in bytes, or the number of items, below which a search is cheap.
	leastIndexed = 128
	// usesBeforeIndex is about what an index costs, in searches.
	usesBeforeIndex = 8
)

// repeats counts how often in a row one subject has come.
type repeats[T comparable] struct {
	last  T
	count int
}

// note returns whether subject should be indexed now, and whether it then has an index.
func (r *repeats[T]) note(subject T) (build, indexed bool) {
	if subject != r.last {
		r.count = 0
	}
	r.last, r.count = subject, r.count+1
	return r.count == usesBeforeIndex, r.count >= usesBeforeIndex
}

type fieldIndex struct {
	uses   repeats[value.Value]
	fields map[string]value.Value
}

// get is object.Get.
func (x *fieldIndex) get(object value.Value, name string) value.Value {
	if x == nil || len(object.Payload()) < leastIndexed {
		return object.Get(name)
	}
	build, indexed := x.uses.note(object)
	if !indexed {
		return object.Get(name)
	}
	if build {
		x.fields = map[string]value.Value{}
		for name, field := range object.Fields() {
			if _, repeated := x.fields[name]; !repeated {
				x.fields[name] = field
			}
		}
	}
	return x.fields[name]
}

// listID is the same only for the same items, since no list is changed once it is made.
type listID struct {
	first *any
	size  int
}

type itemIndex struct {
	uses repeats[listID]
	// items is nil unless they are all texts or all integers, for which Go's equality is the expression's.
	items map[any]bool
	kind  string
}

// has reports whether list holds needle, if the index can tell.
func (x *itemIndex) has(list []any, needle any) (found, known bool) {
	if len(list) < leastIndexed {
		return false, false
	}
	build, indexed := x.uses.note(listID{&list[0], len(list)})
	if build {
		x.build(list)
	}
	if !indexed || x.items == nil || describe(needle) != x.kind {
		return false, false
	}
	return x.items[needle], true
}

func (x *itemIndex) build(list []any) {
	x.items, x.kind = nil, describe(load(list[0]))
	if x.kind != describe("") && x.kind != describe(0) {
		return
	}
	items := make(map[any]bool, len(list))
	for _, item := range list {
		if item = load(item); describe(item) != x.kind {
			return
		}
		items[item] = true
	}
	x.items = items
}

// runeIndex keeps the characters of the last text.
type runeIndex struct {
	text  string
	runes []rune
}
