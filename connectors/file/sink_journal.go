package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"streamctl/engine"
)

const (
	journalVersion = 1
	journalSuffix  = ".streamctl"
	// mostSpans and mostWriters keep the journal within a page or two, since it is rewritten for each batch.
	mostSpans   = 6
	mostWriters = 8
)

// journal is a hidden file beside a sink's, which says who has written what. By it a
// restart takes back only its own lines, and a job without a checkpoint knows its own output.
type journal struct {
	Version int `json:"version"`
	// Boot names the run of the system in which this was written. Only within that is it sure to be up to date.
	Boot string `json:"boot,omitzero"`
	// Writers have written to the file of the last span.
	Writers []engine.Stamp `json:"writers"`
	// Spans are in the order in which they were written.
	Spans []span `json:"spans"`

	// file is nil if the journal cannot be kept.
	file *os.File
}

// span is a stretch of a file that one job has written, with nobody else's bytes in between.
type span struct {
	// Serial rises from each span to the next.
	Serial   int64    `json:"serial"`
	Lineage  string   `json:"lineage"`
	Identity identity `json:"identity"`
	// Opening is of the file's first block, by which it is known after a move or a copy.
	Opening checksums `json:"opening"`
	From    int64     `json:"from"`
	// To is noted before each write, so the file may end earlier.
	To int64 `json:"to"`
	// Pending says that a restart of that job would take back some of the lines.
	Pending bool `json:"pending,omitzero"`
}

// bootID is empty where the system has none.
var bootID = sync.OnceValue(func() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(id))
})

// journalPath takes a real path.
func journalPath(file string) string {
	return filepath.Join(filepath.Dir(file), "."+filepath.Base(file)+journalSuffix)
}

// openJournal gives an empty journal for one that a power cut has torn.
func openJournal(file string, mode fs.FileMode) (*journal, error) {
	opened, err := os.OpenFile(journalPath(file), os.O_RDWR|os.O_CREATE, mode)
	if err != nil {
		return nil, err
	}
	stored, err := io.ReadAll(opened)
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	// A decoder stops before what is left of a longer journal.
	j := new(journal)
	if json.NewDecoder(bytes.NewReader(stored)).Decode(j) != nil || j.Version != journalVersion {
		j = new(journal)
	}
	j.file = opened
	return j, nil
}

func (j *journal) last() *span {
	if len(j.Spans) == 0 {
		return nil
	}
	return &j.Spans[len(j.Spans)-1]
}

// isExact reports whether the last span's To can be trusted. The journal is not synced for each write.
func (j *journal) isExact() bool { return j.Boot != "" && j.Boot == bootID() }

// begin adds a span. sameFile says that it is in the file of the one before.
func (j *journal) begin(s span, sameFile bool) {
	if !sameFile {
		j.Writers = nil
	}
	if j.Spans = append(j.Spans, s); len(j.Spans) > mostSpans {
		// The last span of each job outlasts the others, since that job's checkpoint is likely to lie in it.
		outdated := max(0, slices.IndexFunc(j.Spans, func(old span) bool {
			return slices.ContainsFunc(j.Spans, func(later span) bool { return later.Lineage == old.Lineage && later.Serial > old.Serial })
		}))
		j.Spans = slices.Delete(j.Spans, outdated, outdated+1)
	}
}

// sign notes a writer, in place of any that it stands for.
func (j *journal) sign(task *engine.Task) {
	j.Writers = append(slices.DeleteFunc(j.Writers, func(w engine.Stamp) bool { return task.Kinship(w) != engine.Stranger }), task.Stamp())
	j.Writers = j.Writers[max(0, len(j.Writers)-mostWriters):]
}

func (j *journal) save() error {
	if j.file == nil {
		return nil
	}
	j.Version, j.Boot = journalVersion, bootID()
	stored, err := json.Marshal(j)
	if err == nil {
		_, err = j.file.WriteAt(append(stored, '\n'), 0)
	}
	return err
}

func (j *journal) sync() error {
	if j.file == nil {
		return nil
	}
	return j.file.Sync()
}
