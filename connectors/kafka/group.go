package kafka

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
)

// groupNote is the metadata of an offset that the source commits to its group. It says what the offset counts for.
type groupNote struct {
	// Version also tells it from the metadata of other programs.
	Version  int    `json:"streamctl"`
	Job      string `json:"job"`
	Audience string `json:"audience"`
	TopicID  string `json:"topic_id,omitempty"`
}

const groupNoteVersion = 1

func (r *reader) groupOffset(p *partition) (kadm.Offset, error) {
	note, err := json.Marshal(groupNote{groupNoteVersion, r.task.Pipeline, r.task.Audience, p.TopicID})
	return kadm.Offset{Topic: p.topic, Partition: p.number, At: p.Next, LeaderEpoch: p.Epoch, Metadata: string(note)}, err
}

// inherits reports whether a first start goes on from an offset of the group. It fails
// for one that a job has committed whose records went elsewhere, or through other operators.
func (r *reader) inherits(saved kadm.Offset, topicID string) (bool, error) {
	var note groupNote
	switch ours := json.Unmarshal([]byte(saved.Metadata), &note) == nil && note.Version == groupNoteVersion; {
	case saved.At < 0, ours && note.TopicID != topicID && note.TopicID != "" && topicID != "":
		return false, nil
	case !ours, note.Audience == r.task.Audience, r.task.Audience == "", r.task.AcceptsGap:
		return true, nil
	}
	return false, fmt.Errorf("the offsets in group %s are those of a job %s with other operators or targets, so this one would never get the earlier records. "+
		"Give it a group of its own, or start over with streamctl checkpoint reset, or run once with --accept-gap %s to go on from them", r.config.Group, note.Job, r.task.Node)
}
