package marklogic

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"streamctl/checkpoint/versioned"

	"github.com/cespare/xxhash/v2"
)

const positionVersion = 1

// mostTies is how many rows with one constraint value a position remembers.
const mostTies = 100_000

const startOver = "to start over, use streamctl checkpoint reset"

// position says which rows have been emitted. It is stored as JSON, in checkpoints and
// in the state document. Copies share what their fields point to, which never changes.
//
// To move it to a value, keep Column, Rows and Unvalued, set Bound and Exclusive, and clear the rest.
type position struct {
	Version int `json:"version"`
	// Column and Tiebreak are the constraint's, as they were configured.
	Column   string `json:"column,omitempty"`
	Tiebreak string `json:"tiebreak,omitempty"`
	// Query is a hash of what decides the rows' bytes.
	Query string `json:"query,omitempty"`

	// Bound is nil at the beginning. Every row that was below it has been emitted.
	// If it has no type, it gets the column's before it is first used.
	Bound *bound `json:"bound,omitempty"`
	// Of the rows at the bound, these have been emitted: all if Exclusive, else
	// those whose tiebreak value is at most Tie, and those in Emitted.
	Exclusive bool    `json:"exclusive,omitempty"`
	Tie       *bound  `json:"tie,omitempty"`
	Emitted   digests `json:"emitted,omitempty"`
	// Window is for rows that commit below the bound.
	Window window `json:"window,omitzero"`
	// Unvalued has the identity of each emitted row that has no value in the column.
	Unvalued digests `json:"unvalued,omitempty"`

	// Completed is the last value whose rows were all emitted, for the Kafka connector to resume at.
	Completed string `json:"completed,omitempty"`
	// Rows counts all emitted rows, and PollRows those of the last poll that had any.
	Rows     uint64 `json:"rows"`
	PollRows uint64 `json:"poll_rows,omitempty"`
}

func (p position) encode() ([]byte, error) {
	p.Version = positionVersion
	return json.Marshal(p)
}

func decodePosition(stored []byte) (p position, err error) {
	err = versioned.Decode("position", stored, positionVersion, &p)
	if err == nil && (!p.Emitted.whole() || !p.Window.Emitted.whole() || !p.Unvalued.whole() || p.Bound == nil && (p.Tie != nil || len(p.Emitted) > 0)) {
		err = fmt.Errorf("the stored position is %w: its fields do not fit together", versioned.ErrDamaged)
	}
	if errors.Is(err, versioned.ErrDamaged) {
		err = fmt.Errorf("%w; %s", err, startOver)
	}
	return p, err
}

// under returns the position as it applies to a constraint. An error continues a sentence about where it was stored.
func (p position) under(c *constraint) (position, error) {
	switch {
	case p.Bound != nil && !sameColumn(p.Column, c.Column):
		return p, fmt.Errorf("holds a position in column %q, but constraint.column is %q; change it back or, %s", p.Column, c.Column, startOver)
	case p.Tie != nil && !sameColumn(p.Tiebreak, c.Tiebreak):
		return p, fmt.Errorf("holds a position in the tiebreak column %q, but constraint.tiebreak is %q; change it back or, %s", p.Tiebreak, c.Tiebreak, startOver)
	}
	if !sameColumn(p.Column, c.Column) {
		p.Window, p.Unvalued = window{}, nil
	}
	if c.LookBack == 0 || !sameColumn(p.Tiebreak, c.Tiebreak) {
		p.Window = window{}
	}
	p.Column, p.Tiebreak = c.Column, c.Tiebreak
	return p, nil
}

func (p *position) untyped() bool { return p.Bound != nil && p.Bound.Type == "" }

// complete notes that no row at the bound is left.
func (p *position) complete() {
	if p.Bound != nil {
		p.Completed = p.Bound.Value
	}
}

// String describes the rows that come next.
func (p *position) String() string {
	switch {
	case p.Bound == nil:
		return "the beginning"
	case p.Exclusive:
		return fmt.Sprintf("%s > %s", p.Column, p.Bound)
	case p.Tie != nil:
		return fmt.Sprintf("(%s, %s) > (%s, %s)", p.Column, p.Tiebreak, p.Bound, p.Tie)
	default:
		return fmt.Sprintf("%s >= %s, less %d emitted", p.Column, p.Bound, p.Emitted.len())
	}
}

// digest is the xxHash64 of what identifies a row.
type digest uint64

const digestSize = 8

func digestOf(text string) digest { return digest(xxhash.Sum64String(text)) }

// digests is a multiset, as big-endian numbers one after another.
type digests []byte

func (s digests) whole() bool { return len(s)%digestSize == 0 }

func (s digests) len() int { return len(s) / digestSize }

// with appends, so a copy of s that was made earlier stays as it is.
func (s digests) with(d digest) digests { return binary.BigEndian.AppendUint64(s, uint64(d)) }

func (s digests) counts() map[digest]int {
	counts := make(map[digest]int, s.len())
	for d := range slices.Chunk(s, digestSize) {
		counts[digest(binary.BigEndian.Uint64(d))]++
	}
	return counts
}
