package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/value/jsonvalue"
)

var shelfType = engine.Type[engine.Sink]{
	Name: "shelf",
	Doc:  "Keeps the latest row for each key in one JSON file.",
	New:  func() engine.Sink { return new(shelf) },
}

// shelf is the sink's config.
type shelf struct {
	Path   engine.Path     `yaml:"path" required:"true" doc:"File that holds the rows."`
	MaxRow engine.ByteSize `yaml:"max_row" default:"1KiB" doc:"Largest row to take."`
}

func (s *shelf) Traits() engine.SinkTraits {
	return engine.SinkTraits{
		Needs: engine.Structured, Takes: engine.Upserts, Upserts: true, Refuses: []engine.Op{engine.OpPatch, engine.OpTruncate, engine.OpDDL},
		Guarantee: engine.Converges, Target: s.Path.Given,
		// The methods of these abilities are in shelf_positions.go and shelf_readback.go.
		Positions: s,
		ReadBack:  &engine.ReadBack{Open: s.openTarget, OnePlace: true, Cure: "stop the job, delete the file, and run once with --fill"},
	}
}

// contents is the file.
type contents struct {
	Rows map[string]json.RawMessage `json:"rows"`
	// Next has, for each split, the position of the first record that Rows does not reflect. It counts only for Feed.
	Next map[string]uint64 `json:"next"`
	Feed engine.Feed       `json:"feed"`
}

// load returns an empty shelf if there is no file.
func (s *shelf) load() (c *contents, exists bool, err error) {
	c = &contents{Rows: map[string]json.RawMessage{}, Next: map[string]uint64{}}
	data, err := os.ReadFile(s.Path.Resolved)
	if errors.Is(err, fs.ErrNotExist) {
		return c, false, nil
	}
	if err == nil {
		err = json.Unmarshal(data, c)
	}
	return c, true, err
}

// save replaces the file in one step, so that rows and positions always agree.
func (s *shelf) save(c *contents) error {
	next, err := os.Create(s.Path.Resolved + ".next")
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(next)
	encoder.SetEscapeHTML(false)
	if err := errors.Join(encoder.Encode(c), next.Sync(), next.Close()); err != nil {
		return err
	}
	return os.Rename(next.Name(), s.Path.Resolved)
}

// encode returns a record's key and row as the file has them, or the reason to reject it. A delete has no row.
func (s *shelf) encode(r *engine.Record) (key string, row []byte, refusal error) {
	if r.Key.Missing() {
		return "", nil, errors.New("it has no key; put a key_by in front")
	}
	keyJSON, refusal := jsonvalue.Append(nil, r.Key)
	if refusal == nil && r.Op != engine.OpDelete {
		row, refusal = jsonvalue.Append(nil, r.Value)
	}
	if len(row) > int(s.MaxRow) {
		refusal = fmt.Errorf("the row has %d bytes; raise max_row", len(row))
	}
	return string(keyJSON), row, refusal
}

// Place tells the engine that all records go to one place, where a row replaces the one with its key.
func (s *shelf) Place(context.Context, *engine.Record) (engine.Place, error) {
	return engine.Place{Name: s.Path.Given, Replaces: true}, nil
}

// shelfState is the sink's part of a checkpoint.
type shelfState struct {
	Version int `json:"version"`
	// Written says that the file must exist, and Moved that a user has moved the sources since it was written.
	Written bool `json:"written"`
	Moved   bool `json:"moved"`
}

const stateVersion = 1

func readState(stored []byte) (shelfState, error) {
	state := shelfState{Version: stateVersion}
	if stored == nil {
		return state, nil
	}
	err := versioned.Decode("state of the shelf", stored, stateVersion, &state)
	return state, err
}

func (s *shelf) Open(_ context.Context, task engine.Task, from engine.Restored) (engine.Writer, error) {
	state, err := readState(from.State)
	if err != nil {
		return nil, err
	}
	c, exists, err := s.load()
	if err != nil {
		return nil, err
	}
	if state.Written && !exists && !from.AcceptGap {
		return nil, engine.Lost(fmt.Errorf("the file %s is gone", s.Path.Given))
	}
	if state.Moved || !task.Repeatable || c.Feed != task.Feed {
		c.Feed = task.Feed
		clear(c.Next)
	}
	return &shelfWriter{shelf: s, task: task, contents: c, unsaved: true}, nil
}

// shelfWriter is an engine.Placer through the shelf that it embeds.
type shelfWriter struct {
	*shelf
	task     engine.Task
	contents *contents
	unsaved  bool
}

// Write drops the records that come again after a crash, so that no row ever goes back in time.
func (w *shelfWriter) Write(_ context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	// Records that share a position are in one batch, so the positions move only after it.
	reached := map[string]uint64{}
	for i := range batch {
		r := &batch[i]
		split := splitName(r.Origin.Source, r.Origin.Split)
		isRepeat := r.Origin.Position < w.contents.Next[split]
		if !isRepeat && w.task.Repeatable {
			reached[split] = r.Origin.Position + 1
		}
		w.take(r, isRepeat, rejects)
	}
	maps.Copy(w.contents.Next, reached)
	return nil
}

// take rejects even a repeat, because the crash may have lost its first dead letter.
func (w *shelfWriter) take(r *engine.Record, isRepeat bool, rejects *engine.Rejects) {
	w.unsaved = true
	switch key, row, refusal := w.encode(r); {
	case refusal != nil:
		rejects.Reject(r, refusal)
	case isRepeat:
	case row == nil:
		delete(w.contents.Rows, key)
	default:
		w.contents.Rows[key] = row
	}
}

func (w *shelfWriter) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	if w.unsaved {
		if err := w.save(w.contents); err != nil {
			return engine.Prepared{}, err
		}
		w.unsaved = false
	}
	state, err := json.Marshal(shelfState{Version: stateVersion, Written: true})
	return engine.Prepared{State: state}, err
}

func (*shelfWriter) Close() error { return nil }
