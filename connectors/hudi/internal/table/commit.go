package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"streamctl/connectors/hudi/internal/rows"
	"streamctl/internal/objects"
)

// The keys of a commit's extraMetadata.
const (
	extraSchema      = "schema"
	extraSchemaByID  = "latest_schema"
	extraOffsets     = "kafka.commit.offsets"
	extraTopic       = "streamctl.kafka.topic"
	extraTopicID     = "streamctl.kafka.topic.id"
	extraWriters     = "streamctl.writers"
	extraJob         = "streamctl.job"
	extraBatch       = "streamctl.batch"
	extraDeletedKeys = "streamctl.deleted.keys"
)

// commit is the JSON in the timeline's file for a write or a compaction.
type commit struct {
	Stats     map[string][]writeStat `json:"partitionToWriteStats"`
	Compacted bool                   `json:"compacted"`
	Extra     map[string]string      `json:"extraMetadata"`
	Operation string                 `json:"operationType"`
	Replaced  map[string][]string    `json:"partitionToReplaceFileIds,omitempty"`
}

type writeStat struct {
	FileID     string `json:"fileId"`
	Path       string `json:"path"`
	Partition  string `json:"partitionPath"`
	PrevCommit string `json:"prevCommit"`
	Writes     int64  `json:"numWrites"`
	Inserts    int64  `json:"numInserts"`
	Updates    int64  `json:"numUpdateWrites"`
	Deletes    int64  `json:"numDeletes"`
	WriteBytes int64  `json:"totalWriteBytes"`
	Errors     int64  `json:"totalWriteErrors"`
	FileSize   int64  `json:"fileSizeInBytes"`

	LogVersion int      `json:"logVersion,omitempty"`
	BaseFile   string   `json:"baseFile,omitempty"`
	LogFiles   []string `json:"logFiles,omitempty"`
}

// Offsets say how far a table holds a Kafka topic.
type Offsets struct {
	// Topic is empty if the Connect sink wrote the offsets.
	Topic string `json:"topic,omitempty"`
	// TopicID tells the topic from a later one of its name. It is empty if it is not known.
	TopicID string `json:"topic_id,omitempty"`
	// Next is the offset to read next in each partition.
	Next map[int]uint64 `json:"next,omitempty"`
	// Lost says that the table also holds rows that no offsets account for.
	Lost bool `json:"lost,omitempty"`
}

func (o Offsets) store(extra map[string]string) {
	if len(o.Next) == 0 {
		return
	}
	var pairs []string
	for _, partition := range slices.Sorted(maps.Keys(o.Next)) {
		pairs = append(pairs, fmt.Sprintf("%d=%d", partition, o.Next[partition]))
	}
	extra[extraOffsets] = strings.Join(pairs, ",")
	if o.Topic != "" {
		extra[extraTopic] = o.Topic
	}
	if o.TopicID != "" {
		extra[extraTopicID] = o.TopicID
	}
}

// Outlive reports whether the offsets are those of an earlier topic than the one with an id.
func (o Offsets) Outlive(topicID string) bool {
	return o.TopicID != "" && topicID != "" && o.TopicID != topicID
}

func parseOffsets(extra map[string]string) (Offsets, error) {
	o := Offsets{Topic: extra[extraTopic], TopicID: extra[extraTopicID], Next: map[int]uint64{}, Lost: extra[extraOffsets] == ""}
	for pair := range strings.FieldsFuncSeq(extra[extraOffsets], func(r rune) bool { return r == ',' }) {
		left, right, _ := strings.Cut(pair, "=")
		partition, err := strconv.Atoi(left)
		if err == nil {
			o.Next[partition], err = strconv.ParseUint(right, 10, 63)
		}
		if err != nil {
			return o, fmt.Errorf("%s holds %.40q, which is not partition=offset", extraOffsets, pair)
		}
	}
	return o, nil
}

func (t *Table) readCommit(ctx context.Context, in *instant) (c commit, _ error) {
	name := in.files[len(in.files)-1]
	data, err := objects.Get(ctx, t.store, name)
	if err != nil || len(data) == 0 {
		return c, err
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s: %w", name, err)
	}
	return c, nil
}

// readCommits finds the schema, the past and the deleted keys, each in the newest commit that has them.
func (t *Table) readCommits(ctx context.Context) (err error) {
	t.schema, t.past, t.deletedKeys = nil, Past{}, ""
	var newest commit
	hasSchema, hasPast := false, false
	for _, in := range slices.Backward(t.timeline.writes()) {
		c, err := t.readCommit(ctx, in)
		if err != nil {
			return err
		}
		if _, hasRows := c.fileWithRows(); !hasSchema && (hasRows || c.Extra[extraSchema] != "") {
			newest, hasSchema = c, true
		}
		if !hasPast {
			if hasPast, err = t.past.read(in.time, c.Extra); err != nil {
				return fmt.Errorf("commit %s: %w", in.time, err)
			}
			t.deletedKeys = c.Extra[extraDeletedKeys]
		}
		if hasPast && hasSchema {
			break
		}
	}
	if newest.Extra[extraSchemaByID] != "" {
		return errors.New("its columns are matched by id (hoodie.schema.on.read.enable), which streamctl does not do; write to a new table")
	}
	withMeta, err := t.readSchema(ctx, newest.Extra[extraSchema])
	if withMeta != nil {
		t.schema = withMeta.WithoutMeta()
	}
	return err
}

// readSchema returns nil if the table has no schema yet. text is that of the newest commit, which the Connect sink leaves empty.
func (t *Table) readSchema(ctx context.Context, text string) (*rows.Type, error) {
	if text == "" {
		if stored, err := t.newestSchema(ctx); stored != nil || err != nil {
			return stored, err
		}
		// That of a table of ours whose first batch never came binds nobody.
		if text = t.properties.createSchema; text == "" || !t.properties.foreign {
			return nil, nil
		}
	}
	parsed, err := rows.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("streamctl cannot write its schema: %w", err)
	}
	return parsed, nil
}
