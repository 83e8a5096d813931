package table

import (
	"encoding/json"
	"fmt"
	"slices"

	"streamctl/engine"
)

// Past says who has written a table.
type Past struct {
	// Writers holds the last commit of each job that has left its stamp, oldest first.
	Writers []Writer
	// Last is the commit that has the Offsets. It has no Job if the Connect sink made it, and no Stamp if an earlier release did.
	Last    Writer
	Offsets Offsets
}

// Writer is a commit and who made it.
type Writer struct {
	Instant string `json:"instant"`
	// Job is Options.Job.
	Job   string       `json:"job"`
	Stamp engine.Stamp `json:"stamp"`
}

// read takes each commit in turn, the newest first, and reports whether it needs no earlier one.
func (p *Past) read(instant string, extra map[string]string) (done bool, err error) {
	if p.Last.Instant == "" && extra[extraOffsets]+extra[extraJob] != "" {
		p.Last = Writer{Instant: instant, Job: extra[extraJob]}
		if p.Offsets, err = parseOffsets(extra); err != nil {
			return false, err
		}
	}
	if text := extra[extraWriters]; text != "" {
		if err := json.Unmarshal([]byte(text), &p.Writers); err != nil {
			return false, fmt.Errorf("%s: %w", extraWriters, err)
		}
		if i := slices.IndexFunc(p.Writers, func(w Writer) bool { return w.Instant == p.Last.Instant }); i >= 0 {
			p.Last = p.Writers[i]
		}
	}
	return extra[extraJob] != "", nil
}

// with returns the past once a commit is made. Its writer takes the place of its own earlier commit, and of its twins'.
func (p *Past) with(w Writer, offsets Offsets) Past {
	const mostWriters = 100
	writers := slices.DeleteFunc(slices.Clone(p.Writers), func(earlier Writer) bool {
		return earlier.Job == w.Job || earlier.Stamp.Feed == w.Stamp.Feed && (earlier.Stamp.Lineage != w.Stamp.Lineage || earlier.Stamp.Node == w.Stamp.Node)
	})
	return Past{Writers: append(writers[max(0, len(writers)+1-mostWriters):], w), Last: w, Offsets: offsets}
}

// store adds the past to the metadata of its last commit.
func (p *Past) store(extra map[string]string) error {
	writers, err := json.Marshal(p.Writers)
	extra[extraJob], extra[extraWriters] = p.Last.Job, string(writers)
	p.Offsets.store(extra)
	return err
}
