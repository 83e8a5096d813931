package config

import (
	"iter"
	"maps"
	"slices"
)

// Ordered is text that, as an item of a map, remembers its place in the file.
type Ordered struct {
	text  string
	place int
}

// UnmarshalText takes any text.
func (o *Ordered) UnmarshalText(text []byte) error {
	o.text = string(text)
	return nil
}

// InOrder yields the keys and texts of a map in the file's order.
func InOrder(m map[string]Ordered) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range slices.SortedFunc(maps.Keys(m), func(a, b string) int { return m[a].place - m[b].place }) {
			if !yield(key, m[key].text) {
				return
			}
		}
	}
}
