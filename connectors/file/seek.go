package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
)

// positionIn returns the position in the newest file of a split, and how many files before it have more to read.
func positionIn(split engine.Split) (at position, unread int, err error) {
	stored, err := decodeSplit(split.Position)
	if err != nil {
		return at, 0, fmt.Errorf("%s: %w", split.ID, err)
	}
	if latest := stored.latest(); latest != nil {
		at = latest.position
	}
	return at, stored.unreadRotated(), nil
}

// nextOrigin returns the lowest Origin.Position that the next record can have, and what that counts.
func (p *position) nextOrigin() (number uint64, unit string) {
	if p.Format == formatJSON {
		return p.emitted() + 1, "value"
	}
	return p.Lines + 1 + p.emitted() - p.Records, "line"
}

// Describe implements engine.Seeker.
func (*sourceConfig) Describe(split engine.Split) (engine.ShownPosition, error) {
	at, unread, err := positionIn(split)
	next, unit := at.nextOrigin()
	records := "records"
	if at.emitted() == 1 {
		records = "record"
	}
	text := fmt.Sprintf("%s %d, after %d %s", unit, next, at.emitted(), records)
	if unread > 0 {
		text += fmt.Sprintf(", behind the rest of %d rotated", unread)
	}
	return engine.ShownPosition{
		Text:    text,
		Details: map[string]uint64{unit: next, "records": at.emitted(), "bytes": uint64(at.covered().Length)},
	}, err
}

// Compare implements engine.Seeker.
func (*sourceConfig) Compare(from, to engine.Split) (engine.Distance, error) {
	before, _, beforeErr := positionIn(from)
	after, _, afterErr := positionIn(to)
	distance := engine.DistanceBetween(before.emitted(), after.emitted(), "records")
	if before.Generation != after.Generation {
		distance = engine.Distance{Direction: engine.Jumps}
	}
	return distance, errors.Join(beforeErr, afterErr)
}

// Seek implements engine.Seeker.
func (c *sourceConfig) Seek(ctx context.Context, task engine.Task, splits []engine.Split, to engine.Goal) ([]engine.Split, error) {
	if _, isNumber := to.Number(0); !isNumber && to != engine.Earliest && to != engine.Latest {
		return nil, to.Unknown("earliest, latest, the number of a line (for json, of a value), or +N or -N records")
	}
	moved := slices.Clone(splits)
	for i, split := range splits {
		path, _, covered := c.locate(split.ID)
		if !covered || split.ID == stdinPath {
			continue
		}
		stored, err := c.seekSplit(ctx, task, split, path, to)
		if errors.Is(err, os.ErrNotExist) && len(splits) > 1 {
			task.Log.Warn("a file is gone, so its position stays", "path", path)
			continue
		}
		if err == nil {
			moved[i].Position, err = json.Marshal(stored)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", split.ID, err)
		}
	}
	return moved, nil
}

// seekSplit moves the position in the file that is at path now.
func (c *sourceConfig) seekSplit(ctx context.Context, task engine.Task, split engine.Split, path string, to engine.Goal) (stored storedSplit, err error) {
	if stored, err = decodeSplit(split.Position); err != nil {
		return stored, err
	}
	if err := requireFile(path); err != nil {
		return stored, err
	}
	now, err := stampAt(path)
	if err != nil {
		return stored, err
	}
	file, err := openContent(path, now.identity)
	if err != nil {
		return stored, err
	}
	defer func() { err = errors.Join(err, file.file.Close()) }()
	old, same := cmp.Or(stored.latest(), new(trackedFile)), false
	if stored.latest() != nil {
		if same, err = old.proof().matches(readable{file}); err != nil {
			return stored, err
		}
	}
	moved := &trackedFile{position: startOf(c.formatOf(split.ID), old.Generation)}
	if same {
		stored.Files = slices.DeleteFunc(stored.Files, func(f *trackedFile) bool { return f == old })
	} else {
		moved.Generation = stored.Generations
		stored.Generations++
	}
	if to != engine.Earliest && !to.Relative() || !same {
		// What was rotated lies before the new position.
		for _, f := range stored.Files {
			if f.Role == roleRead {
				f.Head, f.Role = f.proof(), roleSpent
			}
		}
		stored.Followed = 0
	}
	stored.Files = append(stored.Files, moved)
	if to == engine.Earliest {
		return stored, nil
	}
	return stored, c.seekFile(ctx, c.newDecoder(split.ID, &moved.position, nil, task), file, &old.position, to)
}

// seekFile parses the file from its start, since only that tells where a record begins.
func (c *sourceConfig) seekFile(ctx context.Context, d *decoder, file *content, old *position, to engine.Goal) error {
	at := d.at
	// count is what wanted is measured in.
	count := func() int64 { return int64(at.emitted()) }
	wanted, _ := to.Number(int64(old.emitted()))
	switch {
	case to == engine.Latest:
		wanted = math.MaxInt64
	case wanted < 0:
		return fmt.Errorf("only %d records have been read", old.emitted())
	case !to.Relative():
		count = func() int64 {
			next, _ := at.nextOrigin()
			return int64(next)
		}
	}
	if err := d.skipUntil(ctx, io.NewSectionReader(file, 0, math.MaxInt64), c.Follow, func() bool { return count() >= wanted }); err != nil {
		return err
	}
	if to != engine.Latest && count() < wanted {
		return fmt.Errorf("it ends before %s, after %d lines with %d records; latest stands for its end", to, at.Lines, at.emitted())
	}
	return nil
}

// skipUntil drops pieces until reached holds or the input ends. An input that may grow keeps its incomplete last record.
func (d *decoder) skipUntil(ctx context.Context, input io.Reader, mayGrow bool, reached func() bool) error {
	chunk := make([]byte, chunkSize)
	for !reached() {
		starved, err := d.emitPiece(new(engine.Output))
		d.text.settle()
		if err != nil {
			return err
		}
		if !starved {
			continue
		}
		if d.final {
			return nil
		}
		switch n, readErr := input.Read(chunk); {
		case n > 0:
			err = d.feed(chunk[:n])
		case !errors.Is(readErr, io.EOF):
			err = readErr
		case mayGrow:
			return nil
		default:
			err = d.end()
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// Screen implements engine.SourceTraits.Screen.
func (c *sourceConfig) Screen(r *engine.Record) error {
	switch format, isText := c.formatOf(r.Origin.Split), r.Value.Kind() == value.KindRaw; {
	case format == formatCSV && r.Value.Kind() != value.KindObject:
		return errors.New(`it is still not a row; write its value as an object of the columns, with "value_encoding":"json"`)
	case format == formatCSV:
		return nil
	case !isText:
		return errors.New(`this source emits bytes; write its value as a string, with "value_encoding":"text"`)
	case !utf8.ValidString(r.Value.Payload()):
		return errors.New("it is still not UTF-8; correct the text")
	case format == formatJSON && !json.Valid([]byte(r.Value.Payload())):
		return errors.New("it is still not JSON; correct the text")
	default:
		return nil
	}
}
