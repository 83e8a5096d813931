package file

import (
	"errors"
	"fmt"
	"log/slog"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
)

const batchSize = 512

var errTooLarge = fmt.Errorf("the record that starts here is larger than the limit of %d MiB; "+
	"check the format, and look for a missing line break, quote or bracket", engine.MaxRecordSize>>20)

// piece is a stretch of text that a parser is done with: a record, or what lies between records.
type piece struct {
	// size is the length of the piece, and zero if the parser must see more.
	size int
	// lines is the number of line breaks in it.
	lines uint64
	// record is the length of the record at its start, and zero if it has none.
	record int
	// value is the record's value unless it has a fault.
	value value.Value
	fault error
	// unended says that only the end of the input ends the piece.
	unended bool
}

// parser cuts text into pieces. It keeps in the position whatever it needs to resume after a piece.
type parser interface {
	// next returns the piece at the start of data. Until it has returned one, data
	// only grows from call to call. final says that nothing follows data. An error
	// means that it is impossible to tell where records begin and end.
	next(data []byte, final bool) (piece, error)
}

// decoder turns the bytes of one input into records, and moves its position along.
type decoder struct {
	at     *position
	text   text
	parser parser
	origin engine.Origin
	log    *slog.Logger
	// final says that the input has ended.
	final bool
}

func newDecoder(id string, at *position, configured delimiter, log *slog.Logger) *decoder {
	d := &decoder{at: at, text: text{at: at}, log: log, origin: engine.Origin{Split: id, Topic: stem(id), Index: at.Generation}}
	if id == stdinPath {
		d.origin.Topic = "stdin"
	}
	switch at.Format {
	case formatJSON:
		d.parser = &jsonParser{at: at}
	case formatCSV:
		d.parser = &csvParser{at: at, configured: configured, expectTabs: extension(id) == ".tsv", log: log}
	default:
		d.parser = &lineParser{at: at}
	}
	return d
}

// feed adds the next bytes of the input.
func (d *decoder) feed(chunk []byte) error { return d.text.add(chunk, false) }

// end says that all of the input has been fed.
func (d *decoder) end() error {
	d.final = true
	return d.text.add(nil, true)
}

// emit hands over up to a batch of records. It reports starved if no complete one is left.
func (d *decoder) emit(out *engine.Output) (starved bool, err error) {
	for range batchSize {
		data := d.text.bytes()
		p, err := d.parser.next(data, d.final)
		// Unfinished text may end in the first half of a CRLF.
		if err == nil && (p.record > engine.MaxRecordSize || (p.size == 0 && len(data) > engine.MaxRecordSize+1)) {
			err = errTooLarge
		}
		if err != nil {
			return false, fmt.Errorf("line %d: %w", d.at.Lines+1, err)
		}
		if p.record > 0 {
			d.deliver(p, out)
		}
		if p.size == 0 || p.unended {
			return true, nil
		}
		d.text.use(p.size)
		d.at.Lines += p.lines
	}
	return false, nil
}

func (d *decoder) deliver(p piece, out *engine.Output) {
	source := d.text.source(p.record)
	line := d.at.Lines + 1
	record := engine.Record{Value: p.value, Origin: d.origin}
	if record.Origin.Position = line; d.at.Format == formatJSON {
		record.Origin.Position = d.at.Records + 1
	}

	earlier := d.at.Unended.Length
	if p.unended {
		d.at.Unended = d.at.Read
		d.at.Unended.extend(source)
	} else {
		d.at.Unended = fingerprint{}
		d.at.Records++
	}
	if earlier == d.at.Read.Length+int64(len(source)) {
		return
	}
	if earlier > 0 {
		d.log.Warn("the last record of the earlier run has grown since; emitting it again, whole", "line", line)
	}

	switch content := d.text.bytes()[:p.record]; {
	case d.text.isUTF16() && !utf8.Valid(content):
		p.fault, content = errors.New("it holds half of a UTF-16 surrogate pair; correct the text"), source
		fallthrough
	case p.fault != nil:
		record.Value = value.Raw(string(content))
		out.Reject(&record, fmt.Errorf("%s, line %d: %w", d.origin.Split, line, p.fault))
	default:
		out.Emit(&record)
	}
}
