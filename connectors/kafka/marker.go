package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

const markerVersion = 1

var errProgressMismatch = errors.New("the progress topic and the checkpoint disagree")

// marker is a sink's message in the progress topic, under its transactional id.
// All earlier segments, and so many messages of Segment, are published.
type marker struct {
	Version  int    `json:"version"`
	Lineage  string `json:"lineage"`
	Segment  int64  `json:"segment"`
	Messages int64  `json:"messages"`
}

func (p *publisher) progressMessage(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: p.topics.config.ProgressTopic, Key: []byte(key), Value: value}
}

func (p *publisher) markerMessage(m marker) (*kgo.Record, error) {
	value, err := json.Marshal(m)
	return p.progressMessage(p.id, value), err
}

// claim sets p.marker. It commits a message of its own and reads up to that,
// since another producer's open transaction hides all that follows it from a
// reader that stops at the end, committed markers included.
func (p *publisher) claim(ctx context.Context) error {
	claim := p.progressMessage(p.id+"/claim", fmt.Append(nil, p.task.Owner))
	if err := p.transact(ctx, func(context.Context) (*kgo.Record, error) { return claim, nil }); err != nil {
		return err
	}
	found, err := p.readMarker(ctx, p.producer.lastOffset.Load())
	if err != nil {
		return err
	}
	known := marker{markerVersion, p.lineage, p.published + 1, 0}
	var mismatch string
	switch ours := found != nil && found.Lineage == p.lineage; {
	case ours && (found.Segment > p.sealed+1 || found.Segment == p.sealed+1 && found.Messages > 0):
		mismatch = "more was published than the checkpoint knows of, so an older checkpoint was restored, or a copy of this job runs elsewhere"
	case ours && found.Segment >= known.Segment:
		p.marker = found
		return nil
	case p.sealed == 0:
		return p.setMarker(ctx, known)
	case found == nil:
		mismatch = "it holds no marker, so the topic was deleted, or brokers or the transactional id have changed"
	case ours:
		mismatch = "its marker is behind the checkpoint, so Kafka has lost acknowledged messages"
	default:
		mismatch = "its marker is another job's, so two jobs share the id; give each its own transactional_id"
	}
	if !p.topics.config.AcceptDuplicates {
		return fmt.Errorf("%w for %s in %s: %s. To go on from the checkpoint, which may repeat messages, run once with accept_duplicates: true",
			errProgressMismatch, p.id, p.topics.config.ProgressTopic, mismatch)
	}
	p.task.Log.Warn("going on from the checkpoint, as asked, although the progress topic disagrees: " + mismatch)
	return p.setMarker(ctx, known)
}

// setMarker writes a marker ahead of any segment. From then on a missing one
// always means trouble, and an old one cannot vouch for new segments.
func (p *publisher) setMarker(ctx context.Context, m marker) error {
	p.marker = &m
	return p.transact(ctx, func(context.Context) (*kgo.Record, error) { return p.markerMessage(m) })
}

// readMarker returns the sink's last marker before an offset, or nil.
func (p *publisher) readMarker(ctx context.Context, before int64) (*marker, error) {
	config := p.topics.config
	consumer, err := config.dial(p.task.Log, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(fetchWait),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{config.ProgressTopic: {0: kgo.NewOffset().AtStart()}}))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	var last []byte
	for reached := false; !reached; {
		err := consumer.ask(ctx, "reading "+config.ProgressTopic+", where another job's open transaction can hold the read up", func(ctx context.Context) error {
			fetches := consumer.PollFetches(ctx)
			for m := range fetches.RecordsAll() {
				if reached = reached || m.Offset >= before; !reached && string(m.Key) == p.id {
					last = m.Value
				}
			}
			return fetches.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	if last == nil {
		return nil, nil
	}
	found := new(marker)
	return found, decodeVersioned("marker", last, markerVersion, found)
}
