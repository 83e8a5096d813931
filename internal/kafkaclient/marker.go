package kafkaclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/internal/versioned"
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

// claim sets p.marker.
func (p *publisher) claim(ctx context.Context) error {
	found, err := p.readMarker(ctx)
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
	_, err := p.producer.Transact(ctx, func(context.Context) (*kgo.Record, error) { return p.markerMessage(m) })
	return err
}

// readMarker returns the sink's last marker, or nil.
func (p *publisher) readMarker(ctx context.Context) (*marker, error) {
	_, last, err := p.producer.Claim(ctx, p.progressMessage(p.id+"/claim", fmt.Append(nil, p.task.Owner)), p.id)
	if last == nil || err != nil {
		return nil, err
	}
	found := new(marker)
	return found, versioned.Decode("marker", last, markerVersion, found)
}
