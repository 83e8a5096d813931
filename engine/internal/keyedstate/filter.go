package keyedstate

import (
	"slices"
	"sync/atomic"
)

// keyFilter is a Bloom filter of the hashes of the keys that were ever stored. It spares the database
// the search for a new key, which that would carry down to a block on disk. It is of
// a fixed size, so it helps less and less beyond about one key per byte. It is safe for concurrent use.
type keyFilter []atomic.Uint64

// place returns a hash's word, and four bits in it.
func (f keyFilter) place(h uint64) (word *atomic.Uint64, bits uint64) {
	return &f[(h>>32)*uint64(len(f))>>32], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

// add overwrites hashes. It reads all their words first, since reads wait for the memory together, and atomic writes one by one.
func (f keyFilter) add(hashes []uint64) {
	for _, h := range slices.DeleteFunc(hashes, f.mayHave) {
		word, bits := f.place(h)
		word.Or(bits)
	}
}

func (f keyFilter) mayHave(h uint64) bool {
	word, bits := f.place(h)
	return word.Load()&bits == bits
}
