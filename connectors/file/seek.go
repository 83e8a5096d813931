package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"slices"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/seek"
	"streamctl/internal/versioned"
)

var (
	_ seek.Source   = (*sourceConfig)(nil)
	_ seek.Screener = (*sourceConfig)(nil)
)

func positionIn(split engine.Split) (at position, err error) {
	err = versioned.Decode("position of "+split.ID, split.Position, positionVersion, &at)
	return at, err
}

// nextOrigin returns the lowest Origin.Position that the record after Read can have, and what that counts.
func (p *position) nextOrigin() (number uint64, unit string) {
	if p.Format == formatJSON {
		return p.Records + 1, "value"
	}
	return p.Lines + 1, "line"
}

// Describe implements seek.Source.
func (*sourceConfig) Describe(split engine.Split) (seek.Place, error) {
	at, err := positionIn(split)
	next, unit := at.nextOrigin()
	next += at.emitted() - at.Records
	records := "records"
	if at.emitted() == 1 {
		records = "record"
	}
	return seek.Place{
		Text:    fmt.Sprintf("%s %d, after %d %s", unit, next, at.emitted(), records),
		Details: map[string]uint64{unit: next, "records": at.emitted(), "bytes": uint64(at.covered().Length)},
	}, err
}

// Compare implements seek.Source.
func (*sourceConfig) Compare(from, to engine.Split) (seek.Distance, error) {
	before, beforeErr := positionIn(from)
	after, afterErr := positionIn(to)
	distance := seek.Between(before.emitted(), after.emitted(), "records")
	if before.Generation != after.Generation {
		distance = seek.Distance{Direction: seek.Jumps}
	}
	return distance, errors.Join(beforeErr, afterErr)
}

// Seek implements seek.Source.
func (c *sourceConfig) Seek(ctx context.Context, task engine.Task, splits []engine.Split, to seek.Target) ([]engine.Split, error) {
	if _, isNumber := to.Number(0); !isNumber && to != seek.Earliest && to != seek.Latest {
		return nil, to.Unknown("earliest, latest, the number of a line (for json, of a value), or +N or -N records")
	}
	moved := slices.Clone(splits)
	for i, split := range splits {
		path, _, covered := c.locate(split.ID)
		if !covered || split.ID == stdinPath {
			continue
		}
		at, err := c.seekFile(ctx, split, path, to, task.Log)
		if errors.Is(err, os.ErrNotExist) && len(splits) > 1 {
			task.Log.Warn("a file is gone, so its position stays", "path", path)
			continue
		}
		if err == nil {
			moved[i].Position, err = json.Marshal(at)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", split.ID, err)
		}
	}
	return moved, nil
}

// seekFile parses the file from its start, since only that tells where a record begins.
func (c *sourceConfig) seekFile(ctx context.Context, split engine.Split, path string, to seek.Target, log *slog.Logger) (at position, err error) {
	var old position
	if split.Position != nil {
		if old, err = positionIn(split); err != nil {
			return at, err
		}
	}
	if err := requireFile(path); err != nil {
		return at, err
	}
	file, err := os.Open(path)
	if err != nil {
		return at, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	same, err := old.covered().matches(file)
	if err != nil {
		return at, err
	}
	if at = startOf(c.formatOf(split.ID), old.Generation); !same {
		at.Generation++
	}
	// count is what wanted is measured in.
	count := func() int64 { return int64(at.emitted()) }
	wanted, _ := to.Number(int64(old.emitted()))
	switch {
	case to == seek.Earliest:
		return at, nil
	case to == seek.Latest:
		wanted = math.MaxInt64
	case wanted < 0:
		return at, fmt.Errorf("only %d records have been read", old.emitted())
	case !to.Relative():
		count = func() int64 {
			next, _ := at.nextOrigin()
			return int64(next + at.emitted() - at.Records)
		}
	}
	d := newDecoder(split.ID, &at, c.Delimiter, log)
	if err := d.skipUntil(ctx, file, c.Follow, func() bool { return count() >= wanted }); err != nil {
		return at, err
	}
	if to != seek.Latest && count() < wanted {
		return at, fmt.Errorf("it ends before %s, after %d lines with %d records; latest stands for its end", to, at.Lines, at.emitted())
	}
	return at, nil
}

// skipUntil drops pieces until reached holds or the input ends. An input that may grow keeps its incomplete last record.
func (d *decoder) skipUntil(ctx context.Context, input io.Reader, mayGrow bool, reached func() bool) error {
	chunk := make([]byte, chunkSize)
	for !reached() {
		data := d.text.bytes()
		p, err := d.parser.next(data, d.final)
		if err == nil && p.size == 0 && len(data) > engine.MaxRecordSize+1 {
			err = errTooLarge
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", d.at.Lines+1, err)
		}
		if p.record > 0 {
			d.deliver(p, new(engine.Output))
		}
		if p.size > 0 && !p.unended {
			d.text.use(p.size)
			d.at.Lines += p.lines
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

// Screen implements seek.Screener.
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
