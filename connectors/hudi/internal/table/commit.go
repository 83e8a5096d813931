package table

import (
	"context"
	"encoding/json"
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
	extraSchema  = "schema"
	extraOffsets = "kafka.commit.offsets"
	extraTopic   = "streamctl.kafka.topic"
	extraJob     = "streamctl.job"
	extraBatch   = "streamctl.batch"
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
}

func parseOffsets(extra map[string]string) (Offsets, error) {
	o := Offsets{Topic: extra[extraTopic], Next: map[int]uint64{}, Lost: extra[extraOffsets] == ""}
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

// readCommits finds the schema and the offsets, each in the newest commit that has them.
func (t *Table) readCommits(ctx context.Context) error {
	t.schema, t.offsets = nil, Offsets{}
	schema, hasOffsets := "", false
	for _, in := range slices.Backward(t.timeline.writes()) {
		c, err := t.readCommit(ctx, in)
		if err != nil {
			return err
		}
		if schema == "" {
			schema = c.Extra[extraSchema]
		}
		if !hasOffsets && c.Extra[extraOffsets]+c.Extra[extraJob] != "" {
			if t.offsets, err = parseOffsets(c.Extra); err != nil {
				return fmt.Errorf("commit %s: %w", in.time, err)
			}
			hasOffsets = true
		}
		if hasOffsets && schema != "" {
			break
		}
	}
	if schema == "" {
		// That of a table of ours whose first batch never came binds nobody.
		if schema = t.properties.createSchema; schema == "" || !t.properties.foreign {
			return nil
		}
	}
	parsed, err := rows.Parse(schema)
	if err != nil {
		return fmt.Errorf("streamctl cannot write its schema: %w", err)
	}
	t.schema = parsed.WithoutMeta()
	return nil
}
