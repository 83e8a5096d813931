package shuffle

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"streamctl/checkpoint/versioned"
	"streamctl/engine/internal/align"
	"streamctl/engine/kit/recordcodec"
)

const oldestPosition, positionVersion = 1, 2

// lane is the records that one task of a source has read, whose order a fence among them keeps.
type lane struct {
	Source string `json:"source"`
	Slot   int    `json:"source_slot"`
}

// channel is the records of one lane that come through one sender.
type channel struct {
	Sender
	lane
}

// delay is a channel that is behind the rest of the partition.
type delay struct {
	channel
	// The channel goes on at the entry with this index, in the batch whose messages lie from First to Last.
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	Index int   `json:"index"`
	// Copy, if set, is the fence that the channel waits at. Format 1 has that fence's record in Fence.
	Copy  *fenceCopy `json:"copy,omitempty"`
	Fence []byte     `json:"fence,omitempty"`
}

// opening is a batch whose first message has been read, but not its last.
type opening struct {
	Sender
	First int64 `json:"first"`
}

// owed is a copy that has yet to come, of a fence that has passed already.
type owed struct {
	Sender
	ID align.FenceID `json:"id"`
}

type heard struct {
	Sender
	report
}

// position is what a checkpoint holds of a partition.
type position struct {
	Version int `json:"version"`
	// Next is the offset before which everything has been emitted, other than what Delays and Openings say.
	Next     int64     `json:"next"`
	Delays   []*delay  `json:"delays,omitempty"`
	Openings []opening `json:"openings,omitempty"`
	Owed     []owed    `json:"owed,omitempty"`
	Heard    []heard   `json:"heard,omitempty"`
}

// newSequencer goes on from a stored position, which may be nil.
func newSequencer(upstream Upstream, stored []byte) (*sequencer, error) {
	var p position
	if stored != nil {
		if err := versioned.DecodeRange("position in a shuffle", stored, oldestPosition, positionVersion, &p); err != nil {
			return nil, err
		}
	}
	q := &sequencer{
		Upstream: upstream, next: p.Next, owed: p.Owed, unannounced: true,
		delays: map[channel]*delay{}, openings: map[Sender]int64{}, heard: map[Sender]report{}, pieces: map[Sender]*pieces{},
	}
	for _, from := range upstream.Senders {
		q.aligner.AddChannel(from.Stage, upstream.Origins[from])
	}
	for _, o := range p.Openings {
		q.openings[o.Sender] = o.First
	}
	for _, h := range p.Heard {
		q.heard[h.Sender] = h.report
	}
	for _, d := range p.Delays {
		if err := q.restore(d); err != nil {
			return nil, err
		}
	}
	return q, nil
}

func (q *sequencer) restore(d *delay) error {
	q.delays[d.channel] = d
	if d.Fence != nil {
		r, err := new(recordcodec.Decoder).Decode(string(d.Fence))
		if err != nil {
			return err
		}
		d.Copy, d.Fence = copyOfFormat1(&r), nil
	}
	if d.Copy == nil {
		return nil
	}
	records, err := d.Copy.decode()
	q.aligner.Fence(d.Copy.ID, records)
	return err
}

// position gives the same bytes for the same place, by which the job sees that it is idle.
func (q *sequencer) position() ([]byte, error) {
	p := position{Version: positionVersion, Next: q.next, Owed: q.owed}
	p.Delays = slices.SortedFunc(maps.Values(q.delays), func(a, b *delay) int {
		return cmp.Or(cmp.Compare(a.Last, b.Last), cmp.Compare(a.Index, b.Index))
	})
	for _, from := range q.Senders {
		if first, open := q.openings[from]; open {
			p.Openings = append(p.Openings, opening{from, first})
		}
		if r, has := q.heard[from]; has {
			p.Heard = append(p.Heard, heard{from, r})
		}
	}
	return json.Marshal(p)
}
