package pipelines

import (
	"strings"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/internal/objects"
	_ "streamctl/internal/objects/cloud" // Registers the drivers of buckets, for the store and for sinks.
	"streamctl/internal/vfs"
)

const (
	storeFolder = ".streamctl"
	noStore     = "none"
)

type checkpointSettings struct {
	Store      engine.Path   `yaml:"store" doc:"Folder or bucket URL (s3://, gs://, azblob://) that keeps the checkpoints, or the word none to keep nothing between runs. Default: .streamctl/<name> beside the pipeline file."`
	Interval   time.Duration `yaml:"interval" default:"5s" min:"1ms" doc:"Longest time between checkpoints. They come sooner while output waits for one, and an idle job stores none."`
	Timeout    time.Duration `yaml:"timeout" default:"10m" min:"1ms" doc:"If a checkpoint takes longer than this, the job reports it and keeps waiting."`
	Retain     int           `yaml:"retain" default:"3" min:"1" doc:"How many checkpoints the store keeps. A task of a cluster keeps one."`
	WorkingDir engine.Path   `yaml:"working_dir" doc:"Local folder for the working copy of keyed state that does not fit in memory. Default: the store's folder, or with a bucket or a cluster the system's temporary folder."`

	// location is Store, parsed.
	location objects.Location
}

// Validate implements engine.Validator.
func (c *checkpointSettings) Validate() []engine.Problem {
	var err error
	if c.location, err = objects.Parse(c.Store.Given, c.Store.Resolved); err != nil {
		return []engine.Problem{{Key: "store", Message: err.Error()}}
	}
	return nil
}

// durable reports whether checkpoints outlast the process.
func (c *checkpointSettings) durable() bool { return !strings.EqualFold(c.Store.Given, noStore) }

// newStore returns the job's checkpoint store, which has touched nothing yet.
func (c *checkpointSettings) newStore(options Options) *stores.Store {
	switch {
	case options.Print || !c.durable():
		return stores.NewFolder(vfs.NewMemory(), noStore, 1)
	case c.location.Scheme == "":
		return stores.NewFolder(vfs.Disk{}, c.location.Folder, c.Retain)
	default:
		return stores.NewBucket(c.location, c.Retain, options.Log)
	}
}
