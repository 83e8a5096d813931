package keyedstate

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

// keyFilter is a Bloom filter of the keys that were ever stored. It spares the database
// the search for a new key, which that would carry down to a block on disk. It is of
// a fixed size, so it helps less and less beyond about one key per byte. It is safe for concurrent use.
type keyFilter []atomic.Uint64

// place returns a key's word, and four bits in it.
func (f keyFilter) place(key []byte) (word *atomic.Uint64, bits uint64) {
	h := xxhash.Sum64(key)
	return &f[(h>>32)*uint64(len(f))>>32], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f keyFilter) add(key []byte) {
	word, bits := f.place(key)
	word.Or(bits)
}

func (f keyFilter) mayHave(key []byte) bool {
	word, bits := f.place(key)
	return word.Load()&bits == bits
}
