package kafkaclient

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/engine"
)

// Signature says who has published the messages that a marker counts, and where.
type Signature struct {
	Writer engine.Stamp `json:"writer"`
	// Target is the sink's topic as its config gives it.
	Target string `json:"target"`
	// Topic is one that has had messages, if any has, and TopicID its id at the time.
	Topic   string `json:"topic,omitempty"`
	TopicID string `json:"topic_id,omitempty"`
}

// TopicIDText is empty for the id of a topic that does not exist, or whose brokers are older than 2.8.
func TopicIDText(id kadm.TopicID) string {
	if id == (kadm.TopicID{}) {
		return ""
	}
	return id.String()
}

// meetPredecessors fails if a job without a checkpoint would repeat what another has published, or mix with a namesake's.
func (p *publisher) meetPredecessors(ctx context.Context, markers map[string][]byte) error {
	ours := p.sign()
	for _, key := range slices.Sorted(maps.Keys(markers)) {
		var m marker
		if json.Unmarshal(markers[key], &m) != nil {
			continue // Only the sink that it belongs to has to understand it.
		}
		theirs := m.Signature
		if theirs == (Signature{}) && key == p.id && (m.Segment > 1 || m.Messages > 0) {
			// Only the transactional id tells whose that is.
			theirs = Signature{Writer: engine.Stamp{Job: ours.Writer.Job, Node: ours.Writer.Node}, Target: ours.Target, Topic: ours.Target}
		}
		if theirs.Target != ours.Target {
			p.apart = p.apart || key == p.id && theirs.Target != ""
			continue
		}
		if err := p.meet(ctx, theirs); err != nil {
			return err
		}
	}
	p.first = false
	return nil
}

// meet judges another signature for the same target.
func (p *publisher) meet(ctx context.Context, theirs Signature) error {
	kinship := p.task.Kinship(theirs.Writer)
	if theirs.Topic == "" || kinship == engine.Own || kinship == engine.Stranger || p.accepts {
		return nil
	}
	if theirs.TopicID != "" {
		topics, err := p.topics.client.DescribeTopics(ctx, theirs.Topic)
		if err != nil || TopicIDText(topics[theirs.Topic].ID) != theirs.TopicID {
			return err // Its messages are gone with their topic.
		}
	}
	what := "the same records, so they could be repeated"
	if kinship == engine.Namesake {
		what = "messages that these may repeat"
	}
	return engine.Taken(fmt.Errorf("topic %s: %s, with other checkpoints, has already published %s", theirs.Topic, theirs.Writer, what))
}
