package kafkaclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
)

const (
	markerVersion = 1
	claimSuffix   = "/claim"
)

var errProgressMismatch = errors.New("the progress topic and the checkpoint disagree")

// marker is a sink's message in the progress topic, under its transactional id.
// All earlier segments, and so many messages of Segment, are published.
type marker struct {
	Version  int    `json:"version"`
	Lineage  string `json:"lineage"`
	Segment  int64  `json:"segment"`
	Messages int64  `json:"messages"`
	// Signature is zero for a relay, and from releases that wrote none.
	Signature Signature `json:"signature,omitzero"`
}

func (p *publisher) progressMessage(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: p.topics.config.ProgressTopic, Key: []byte(key), Value: value}
}

func (p *publisher) markerMessage(m marker) (*kgo.Record, error) {
	m.Signature = p.sign()
	value, err := json.Marshal(m)
	return p.progressMessage(p.key(), value), err
}

// key returns that of the sink's marker.
func (p *publisher) key() string {
	if p.apart {
		return p.id + "/" + p.lineage
	}
	return p.id
}

// claim sets p.marker.
func (p *publisher) claim(ctx context.Context) error {
	markers, err := p.readMarkers(ctx)
	if err == nil && p.first {
		err = p.meetPredecessors(ctx, markers)
	}
	if err != nil {
		return err
	}
	var found *marker
	if text := markers[p.key()]; text != nil {
		found = new(marker)
		if err := versioned.Decode("marker", text, markerVersion, found); err != nil {
			return err
		}
	}
	known := marker{Version: markerVersion, Lineage: p.lineage, Segment: p.published + 1}
	var mismatch string
	fault := engine.Lost
	switch ours := found != nil && found.Lineage == p.lineage; {
	case ours && (found.Segment > p.sealed+1 || found.Segment == p.sealed+1 && found.Messages > 0):
		mismatch, fault = "more was published than the checkpoint knows of, so an older checkpoint was restored, or a copy of this job runs elsewhere", engine.Taken
	case ours && found.Segment >= known.Segment:
		p.marker = found
		if found.Signature != p.sign() {
			return p.setMarker(ctx, *found)
		}
		return nil
	case p.sealed == 0:
		return p.setMarker(ctx, known)
	case found == nil:
		mismatch = "it holds no marker, so the topic was deleted, or brokers or the transactional id have changed"
	case ours:
		mismatch = "its marker is behind the checkpoint, so Kafka has lost acknowledged messages"
	default:
		mismatch, fault = "its marker is another job's, so two jobs share the transactional id", engine.Taken
	}
	if !p.accepts {
		return fault(fmt.Errorf("%w for %s in %s: %s; going on may repeat messages", errProgressMismatch, p.id, p.topics.config.ProgressTopic, mismatch))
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

// readMarkers returns the sink's last marker by its key. On a first start it returns those of all sinks.
// It reads up to a claim, since another producer's open transaction hides all that follows it from a reader that stops at the end.
func (p *publisher) readMarkers(ctx context.Context) (map[string][]byte, error) {
	claim := p.progressMessage(p.id+claimSuffix, fmt.Append(nil, p.task.Owner))
	offset, err := p.producer.Transact(ctx, func(context.Context) (*kgo.Record, error) { return claim, nil })
	if err != nil {
		return nil, err
	}
	own := p.key()
	if !p.first {
		marker, err := p.topics.config.LastValue(ctx, p.task.Log, claim.Topic, claim.Partition, own, offset)
		return map[string][]byte{own: marker}, err
	}
	return p.topics.config.lastValues(ctx, p.task.Log, claim.Topic, claim.Partition, func(key []byte) bool {
		return string(key) == own || !bytes.HasSuffix(key, []byte(claimSuffix))
	}, 0, offset)
}
