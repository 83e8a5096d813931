package shuffle

import (
	"encoding/json"
	"maps"
	"slices"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/dataflow"
	"streamctl/engine/kit/kafkaclient"
	"streamctl/engine/kit/recordcodec"
)

const positionVersion = 1

// lane is the records that one task of a source has read, whose order a fence among them keeps.
type lane struct {
	Source string `json:"source"`
	Slot   int    `json:"source_slot"`
}

// channel is the records of one lane that come through one sender.
type channel struct {
	sender
	lane
}

// delay is a channel that is behind the rest of the partition.
type delay struct {
	channel
	// The channel goes on at the record with this index, in the batch whose messages lie from First to Last.
	First int64 `json:"first"`
	Last  int64 `json:"last"`
	Index int   `json:"index"`
	// Fence, if set, is the fence that the channel waits at.
	Fence []byte `json:"fence,omitempty"`
}

// opening is a batch whose first message has been read, but not its last.
type opening struct {
	sender
	First int64 `json:"first"`
}

// position is what a checkpoint holds of a partition.
type position struct {
	Version int `json:"version"`
	// Next is the offset before which everything has been emitted, other than what the two lists say.
	Next     int64     `json:"next"`
	Delays   []*delay  `json:"delays,omitempty"`
	Openings []opening `json:"openings,omitempty"`
}

// aligner turns the messages of a partition back into records.
//
// A fence reaches every slot of a stage, so the stage after that gets a copy from each. It must
// pass once: after all that came before any copy, and before all that follows any. Holding up a
// whole sender could wait for ever, since two lanes' fences reach the senders in different orders.
// So only the fence's lane waits. Its records are passed over, and read again once the last copy has come.
type aligner struct {
	next     int64
	delays   map[channel]*delay
	openings map[sender]int64
	// sourceSlots has the number of slots of each source.
	sourceSlots map[string]int

	pieces  map[sender]*pieces
	batches batchReader
	// behind says that a fence has passed, so that reading must go on from resume.
	behind bool
}

type pieces struct {
	first int64
	data  []byte
}

func newAligner(stored []byte, sourceSlots map[string]int) (*aligner, error) {
	a := &aligner{delays: map[channel]*delay{}, openings: map[sender]int64{}, pieces: map[sender]*pieces{}, sourceSlots: sourceSlots}
	if stored == nil {
		return a, nil
	}
	var p position
	err := versioned.Decode("position in a shuffle", stored, positionVersion, &p)
	a.next = p.Next
	for _, d := range p.Delays {
		a.delays[d.channel] = d
	}
	for _, o := range p.Openings {
		a.openings[o.sender] = o.First
	}
	return a, err
}

func (a *aligner) position() ([]byte, error) {
	p := position{Version: positionVersion, Next: a.next, Delays: slices.Collect(maps.Values(a.delays))}
	for from, first := range a.openings {
		p.Openings = append(p.Openings, opening{from, first})
	}
	return json.Marshal(p)
}

// oldest returns the first offset that is still needed: now, or with waiting also once the fences have passed.
func (a *aligner) oldest(waiting bool) int64 {
	oldest := a.next
	for _, first := range a.openings {
		oldest = min(oldest, first)
	}
	for _, d := range a.delays {
		if waiting || d.Fence == nil {
			oldest = min(oldest, d.First)
		}
	}
	return oldest
}

// resume returns the offset from which take must be given the messages.
func (a *aligner) resume() int64 {
	clear(a.pieces)
	a.behind = false
	return a.oldest(false)
}

// take emits what is due of a message. A nil value only moves past its offset. After each call, look at behind.
func (a *aligner) take(offset int64, value []byte, out *engine.Output) error {
	if value != nil {
		if err := a.assemble(offset, value, out); err != nil {
			return err
		}
	}
	if a.next = max(a.next, offset+1); a.next == offset+1 && !a.behind {
		maps.DeleteFunc(a.delays, func(_ channel, d *delay) bool { return d.Fence == nil })
	}
	return nil
}

func (a *aligner) assemble(offset int64, value []byte, out *engine.Output) error {
	h, piece, err := parseMessage(value)
	if err != nil {
		return err
	}
	fresh, batch := offset >= a.next, a.pieces[h.sender]
	switch {
	case h.piece == 0:
		batch = &pieces{offset, slices.Clip(piece)}
	case batch != nil:
		batch.data = append(batch.data, piece...)
	case fresh:
		return errMalformed
	default:
		return nil // Reading has resumed within a batch that is not needed.
	}
	if h.toFollow > 0 {
		if a.pieces[h.sender] = batch; fresh {
			a.openings[h.sender] = batch.first
		}
		return nil
	}
	if delete(a.pieces, h.sender); fresh {
		delete(a.openings, h.sender)
	}
	return a.batches.each(kafkaclient.RawOf(batch.data).Payload(), func(index int, r *engine.Record, shared bool) error {
		if len(a.delays) == 0 && !shared {
			if fresh {
				out.Emit(r)
			}
			return nil
		}
		return a.align(delay{channel: channel{h.sender, a.laneOf(r)}, First: batch.first, Last: offset, Index: index + 1}, h.slots, r, shared, out)
	})
}

func (a *aligner) laneOf(r *engine.Record) lane {
	return lane{r.Origin.Source, dataflow.SlotOf(r.Origin.Split, max(a.sourceSlots[r.Origin.Source], 1))}
}

// align deals with one record. after is where its channel would go on behind it.
func (a *aligner) align(after delay, copies int, r *engine.Record, shared bool, out *engine.Output) error {
	d := a.delays[after.channel]
	switch {
	case d == nil && after.Last < a.next:
		return nil
	case d != nil && (d.Fence != nil || after.Last < d.Last || after.Last == d.Last && after.Index <= d.Index):
		return nil
	case !shared:
		if out.Emit(r); d != nil {
			*d = after
		}
		return nil
	}
	waiting := after
	waiting.Fence = []byte(encodeAlone(r))
	a.delays[after.channel] = &waiting

	arrived := make([]*delay, 0, copies)
	for slot := range copies {
		d := a.delays[channel{sender{after.Stage, slot}, after.lane}]
		if d == nil || d.Fence == nil {
			return nil
		}
		arrived = append(arrived, d)
	}
	fence, err := new(recordcodec.Decoder).Decode(string(arrived[0].Fence))
	out.Emit(&fence)
	for _, d := range arrived {
		d.Fence = nil
	}
	a.behind = true
	return err
}
