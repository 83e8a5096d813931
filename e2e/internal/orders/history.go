// Package orders makes up the changes that the benchmarks feed to each contender, and checks what comes out.
package orders

import "math/rand/v2"

// Kind is what a change does.
type Kind uint8

// The kinds of change.
const (
	Insert Kind = iota
	Update
	Delete
)

// A Change is one write to an order. Orders are numbered from zero.
type Change struct {
	Kind Kind
	ID   int
	// Revision counts the changes to the order, this one included.
	Revision int
}

// Block is the length of the stretches of a history within which no order changes twice,
// so that their changes may be written in any order.
const Block = 1000

// History returns existing inserts, and then mixed changes: 30% updates, 10% deletes and 60% inserts.
// Updates and deletes choose evenly among the orders that exist. Both counts must be multiples of Block,
// and existing at least one. Every ten changes end with six inserts of consecutive ids.
func History(existing, mixed int) []Change {
	random := rand.New(rand.NewPCG(1, 1))
	changes := make([]Change, 0, existing+mixed)
	// Both hold the last change of each order that exists: from earlier blocks, and from this one.
	var settled, touched []Change
	for n, nextID := 0, 0; n < existing+mixed; n++ {
		if n%Block == 0 {
			settled, touched = append(settled, touched...), touched[:0]
		}
		c := Change{Insert, nextID, 1}
		if place := n % 10; n < existing || place >= 4 {
			nextID++
		} else {
			pick, last := random.IntN(len(settled)), len(settled)-1
			c = Change{Update, settled[pick].ID, settled[pick].Revision + 1}
			settled[pick], settled = settled[last], settled[:last]
			if place == 3 {
				c.Kind = Delete
			}
		}
		if changes = append(changes, c); c.Kind != Delete {
			touched = append(touched, c)
		}
	}
	return changes
}
