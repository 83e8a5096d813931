package kafka

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

const (
	// mergeBytes is what the fetches of all the partitions in a merge may take together, and peekBytes the least for one.
	mergeBytes, peekBytes = 2 << 20, 16 << 10
	noHorizon             = math.MaxInt64
)

// merge reads the partitions of a grown topic in the order of their messages' timestamps. That keeps the
// order of a key which has moved to another partition. It stores nothing: a new one goes on from any checkpoint.
type merge struct {
	topic kadm.TopicDetail
	// heads has the partitions in order. So at equal times the older partition goes first.
	heads []*head
	// horizon is the time, in milliseconds, of the first message in the newest partition. The topic had
	// its present size by then, so later messages need no merge. While there is none, all that exist do.
	horizon int64
	// inDoubt says that the topic may also never have grown, which few keys can leave open.
	inDoubt bool
}

// head is the next messages of a partition, which have not been emitted.
type head struct {
	partition *partition
	messages  []*kgo.Record
	// fetched is the position behind messages, and end the offset at which the log was seen to end.
	fetched position
	end     int64
}

// older returns the heads but for that of the newest partition.
func (m *merge) older() []*head {
	return slices.DeleteFunc(slices.Clone(m.heads), func(h *head) bool { return int(h.partition.number) == len(m.topic.Partitions)-1 })
}

// fill fetches until the head has a message, or the log has none.
func (r *reader) fill(ctx context.Context, topic kadm.TopicDetail, h *head, bytes int32) error {
	for len(h.messages) == 0 && h.fetched.Next < h.end {
		messages, next, err := r.fetch(ctx, topic, h.partition, h.fetched, bytes)
		if errors.Is(err, kerr.OffsetOutOfRange) || err == nil && next <= h.fetched.Next {
			h.end = h.fetched.Next // The client reports any gap, once it reads on from here.
			return nil
		}
		if err != nil {
			return err
		}
		// An epoch counts only with the offset right behind its message.
		h.fetched.Next, h.fetched.Epoch = next, noEpoch
		h.messages = slices.DeleteFunc(messages, func(m *kgo.Record) bool { return m.Offset >= h.end })
	}
	return nil
}

// timeOf lets a transaction's marker pass at once.
func timeOf(m *kgo.Record) int64 {
	if !isData(m) {
		return math.MinInt64
	}
	return m.Timestamp.UnixMilli()
}

// earliest returns the head whose message is next, or nil at the end of the merge. All must be filled.
func (m *merge) earliest() (first *head) {
	for _, h := range m.heads {
		if len(h.messages) > 0 && timeOf(h.messages[0]) <= m.horizon && (first == nil || timeOf(h.messages[0]) < timeOf(first.messages[0])) {
			first = h
		}
	}
	return first
}

// advanceMerge emits a batch from one of the merges, which take turns.
func (r *reader) advanceMerge(ctx context.Context, out *engine.Output) error {
	m := r.merges[0]
	for _, h := range m.heads {
		if err := r.fill(ctx, m.topic, h, int32(max(mergeBytes/len(m.heads), peekBytes))); err != nil {
			return err
		}
	}
	r.merges, r.heardAt = r.merges[1:], time.Now()
	for range pollRecords {
		h := m.earliest()
		if h == nil {
			// The topic is examined again, because messages may have come while it had no horizon.
			for _, h := range m.heads {
				r.waiting = append(r.waiting, h.partition)
			}
			return nil
		}
		if err := r.checkHoles(ctx, h.partition, h.messages[:1]); err != nil {
			return err
		}
		r.emit(h.partition, h.messages[:1], h.end, out)
		if h.messages = h.messages[1:]; len(h.messages) == 0 {
			break
		}
	}
	r.merges = append(r.merges, m)
	return nil
}
