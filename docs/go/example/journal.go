package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

var journalType = engine.Type[engine.Source]{
	Name: "journal",
	Doc:  "Reads a folder of files that only ever grow. Each line is a JSON object that replaces the row with its key.",
	New:  func() engine.Source { return new(journal) },
}

// journal is the source's config. Each file in its folder is a split.
type journal struct {
	Folder engine.Path `yaml:"folder" required:"true" doc:"Folder with the .jsonl files."`
	Key    string      `yaml:"key" default:"id" doc:"Field that identifies a row. All lines of one row must be in one file."`
	Events bool        `yaml:"events" doc:"Each line is an event of its key, and replaces nothing."`
	Follow bool        `yaml:"follow" doc:"Wait for more lines at the end of the files."`
}

func (j *journal) Traits() engine.SourceTraits {
	// The methods of the abilities are in journal_positions.go.
	traits := engine.SourceTraits{Emits: engine.Structured, Parallel: true, Bounded: !j.Follow, Seeker: j, Log: j}
	if !j.Events {
		traits.Gives, traits.Key, traits.History = engine.Upserts, []string{j.Key}, j
	}
	return traits
}

func (j *journal) Discover(context.Context, engine.Task) ([]string, error) {
	if _, err := os.Stat(j.Folder.Resolved); err != nil {
		return nil, err
	}
	return fs.Glob(os.DirFS(j.Folder.Resolved), "*.jsonl")
}

// lines returns the complete lines of a file. To stay short, the example reads all of it each time.
func (j *journal) lines(file string) ([]string, error) {
	data, err := os.ReadFile(filepath.Join(j.Folder.Resolved, file))
	lines := strings.Split(string(data), "\n")
	return lines[:len(lines)-1], err
}

func (j *journal) Open(_ context.Context, task engine.Task) (engine.Reader, error) {
	return &journalReader{journal: j, waits: j.Follow && !task.Once}, nil
}

type journalReader struct {
	journal *journal
	waits   bool
	files   []*cursor
	parser  jsonvalue.Parser
}

// cursor is a file with the number of the line to read next. The first line is 0.
type cursor struct {
	file string
	next uint64
}

func (r *journalReader) Add(_ context.Context, splits []engine.Split) error {
	for _, split := range splits {
		next, err := lineOf(split)
		if err != nil {
			return err
		}
		r.files = append(r.files, &cursor{split.ID, next})
	}
	return nil
}

func (r *journalReader) Poll(ctx context.Context, out *engine.Output) error {
	const batchSize = 100
	for _, c := range r.files {
		lines, err := r.journal.lines(c.file)
		if err != nil {
			return err
		}
		if c.next > uint64(len(lines)) {
			return fmt.Errorf("%s has lost lines that the job has read; restore it, or run \"checkpoint set\"", c.file)
		}
		for end := min(c.next+batchSize, uint64(len(lines))); c.next < end; c.next++ {
			r.emit(lines[c.next], engine.Origin{Split: c.file, Position: c.next}, out)
		}
	}
	switch {
	case len(out.Records)+len(out.Rejected) > 0:
		return nil
	case r.waits:
		return engine.Sleep(ctx, 20*time.Millisecond)
	default:
		return io.EOF
	}
}

// emit rejects a line that is no row, which sends it to the source's errors output.
func (r *journalReader) emit(line string, origin engine.Origin, out *engine.Output) {
	row, err := r.parser.Parse(line)
	id := row.Get(r.journal.Key)
	if err == nil && id.Missing() {
		err = errors.New("the line has no field " + r.journal.Key)
	}
	if err != nil {
		out.Reject(&engine.Record{Value: value.Raw(line), Origin: origin}, err)
		return
	}
	var key value.Builder
	key.BeginObject("")
	key.Add(r.journal.Key, id)
	record := out.Emit(&engine.Record{Key: key.Finish(), Value: row, Origin: origin})
	if !r.journal.Events {
		record.Op = engine.OpUpdate
	}
}

func (r *journalReader) Snapshot() (splits []engine.Split, _ error) {
	for _, c := range r.files {
		position, err := r.journal.PositionAt(c.next)
		if err != nil {
			return nil, err
		}
		splits = append(splits, engine.Split{ID: c.file, Position: position})
	}
	return splits, nil
}

func (*journalReader) Close() error { return nil }
