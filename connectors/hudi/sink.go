// Package hudi is the hudi sink.
package hudi

import (
	"context"
	_ "embed" // for the reference page
	"errors"
	"time"

	"streamctl/engine"
	"streamctl/internal/nametemplate"
)

//go:embed sink.md
var doc string

// Sink is the hudi sink.
var Sink = engine.Type[engine.Sink]{Name: "hudi", Doc: doc, New: func() engine.Sink { return new(config) }}

type config struct {
	Path        engine.Path           `yaml:"path" required:"true" doc:"The table's folder, or its URL in a bucket. It may hold {{db}}, {{schema}}, {{table}} and {{topic}}."`
	Table       nametemplate.Template `yaml:"table" doc:"The table's name, by default the last part of path. If it has placeholders and path has none, each table gets a folder of its name under path."`
	TableType   string                `yaml:"table_type" enum:"merge_on_read,copy_on_write" doc:"By default that of the existing table, and merge_on_read for a new one."`
	Operation   string                `yaml:"operation" enum:"upsert,append" doc:"By default that of the existing table. A new one gets upsert if key is set or its records are keyed changes."`
	Key         []string              `yaml:"key" doc:"Fields that identify a row. By default those of the existing table, or for upsert the record's own key."`
	PartitionBy []string              `yaml:"partition_by" doc:"Fields whose values name a row's folder. By default those of the existing table."`
	Schema      string                `yaml:"schema" doc:"The columns, as an Avro schema in JSON. Without it the records' own schema is used, or one is inferred."`
	OnTruncate  string                `yaml:"on_truncate" default:"reject" enum:"reject,apply,ignore" doc:"What to do when a table is truncated or a collection dropped."`

	CommitInterval time.Duration   `yaml:"commit_interval" default:"60s" doc:"Time between commits. Rows are visible once they are committed."`
	Buckets        int             `yaml:"buckets" min:"1" doc:"For upsert: file groups per partition, 4 for a new table. It cannot change later; allow one for each gigabyte of a partition."`
	FileSize       engine.ByteSize `yaml:"file_size" default:"128MiB" min:"1KiB" doc:"For append: the most data, before compression, that one commit puts in a file."`
	CompactAfter   int             `yaml:"compact_after" default:"5" min:"0" doc:"For merge_on_read: commits between compactions. 0 turns compaction off."`
	RetainCommits  int             `yaml:"retain_commits" default:"10" min:"1" doc:"How many of the latest commits stay readable. They must span the longest query."`
	AbandonedAfter time.Duration   `yaml:"abandoned_after" default:"10m" doc:"How old another writer's unfinished commit must be to be rolled back. A younger one means that the writer is at work, and stops the job."`
}

func (*config) Traits() engine.SinkTraits {
	return engine.SinkTraits{Needs: engine.Structured, Guarantee: engine.ExactlyOnce, NeedsStore: true}
}

func (*config) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return nil, errors.ErrUnsupported
}
