package delimited

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats"
)

// mostFields bounds the memory of a row, since each field takes more than its text.
const mostFields = 1_000_000

var (
	errTooWide    = fmt.Errorf("the row has more than the limit of %d fields; check delimiter", mostFields)
	errNotUTF8    = errors.New("the message is not UTF-8 text; check that the topic holds delimited text")
	errSecondRow  = errors.New("another line follows the row; send one row a message, quote a field that holds a line break, or set header_line")
	errNoRow      = errors.New("no row follows the header line; remove header_line if the messages have none")
	errOpenQuote  = errors.New("the quote is never closed")
	errStrayQuote = errors.New("text follows the closing quote; inside quotes, write a quote twice")
)

type decoder struct {
	dialect
	builder value.Builder
	// room is empty, and its capacity takes the next payloads of plainArray.
	room []byte
	// headerLine is the last header with its line break, and headerNames what it holds.
	headerLine  string
	headerNames []string
}

// NewDecoder returns a decoder for a valid Config.
func NewDecoder(c Config, part formats.Part) formats.Decoder {
	return &decoder{dialect: c.dialect(part)}
}

func (d *decoder) Decode(_ context.Context, _ *engine.Record, message string) (formats.Datum, error) {
	if !utf8.ValidString(message) {
		return formats.Datum{}, errNotUTF8
	}
	names, namedBy := d.columns, d.columnsKey
	if d.header {
		if err := d.readHeader(message); err != nil {
			return formats.Datum{}, err
		}
		names, namedBy, message = d.headerNames, "the header line", message[len(d.headerLine):]
	}
	if len(names) == 0 {
		if array, ok := d.plainArray(message); ok {
			return formats.Datum{Value: array, Cells: true}, nil
		}
	}
	d.builder.Reset()
	if len(names) > 0 {
		d.builder.BeginObject("")
	} else {
		d.builder.BeginArray("")
	}
	count := 0
	rest, _, err := d.scanRow(message, func(text string, quoted bool) {
		name := ""
		if count < len(names) {
			name = names[count]
		}
		count++
		if !quoted && d.null.matches(text) {
			d.builder.Add(name, value.Null())
		} else {
			d.builder.AddString(name, text)
		}
	})
	switch {
	case err != nil:
		return formats.Datum{}, err
	case rest != "":
		return formats.Datum{}, errSecondRow
	case len(names) > 0 && count != len(names):
		return formats.Datum{}, countError(count, namedBy, len(names))
	}
	return formats.Datum{Value: d.builder.Finish(), Cells: !d.null.set}, nil
}

// readHeader makes headerLine and headerNames those of message.
func (d *decoder) readHeader(message string) error {
	if d.headerLine != "" && strings.HasPrefix(message, d.headerLine) {
		return nil
	}
	var names []string
	rest, ended, err := d.scanRow(message, func(text string, _ bool) { names = append(names, text) })
	switch {
	case err != nil:
		return fmt.Errorf("header line: %w", err)
	case !ended:
		return errNoRow
	case len(d.columns) > 0 && !slices.Equal(names, d.columns):
		return fmt.Errorf("the header line names %.200q, but columns names %q; correct or remove columns", strings.Join(names, ","), strings.Join(d.columns, ","))
	}
	if name, found := repeated(names); found {
		return fmt.Errorf("the header line names %q twice; give each column its own name", name)
	}
	d.headerLine, d.headerNames = message[:len(message)-len(rest)], names
	return nil
}

// scanRow passes each field of the first row to emit. It returns what follows
// the row, and whether a line break ended it.
func (d *dialect) scanRow(s string, emit func(text string, quoted bool)) (rest string, ended bool, err error) {
	// fromBreak is the length of s from its next line feed on, kept so that a row is searched once.
	fromBreak := len(s) + 1
	for n := 1; ; n++ {
		if n > mostFields {
			return "", false, errTooWide
		}
		if d.quote != "" && strings.HasPrefix(s, d.quote) {
			var text string
			if text, s, err = cutQuoted(s, d.quote); err != nil {
				return "", false, fmt.Errorf("field %d: %w", n, err)
			}
			emit(text, true)
			if next, more := strings.CutPrefix(s, d.delimiter); more {
				s = next
				continue
			}
			if tail, rest, ended := cutLine(s); tail == "" {
				return rest, ended, nil
			}
			return "", false, fmt.Errorf("field %d: %w", n, errStrayQuote)
		}
		if fromBreak > len(s) {
			fromBreak = 0
			if i := strings.IndexByte(s, '\n'); i >= 0 {
				fromBreak = len(s) - i
			}
		}
		end := strings.Index(s[:len(s)-fromBreak], d.delimiter)
		if end < 0 {
			text, rest, ended := cutLine(s)
			emit(text, false)
			return rest, ended, nil
		}
		emit(s[:end], false)
		s = s[end+len(d.delimiter):]
	}
}

// cutLine cuts s around its first LF or CRLF.
func cutLine(s string) (line, rest string, ended bool) {
	if line, rest, ended = strings.Cut(s, "\n"); ended {
		line = strings.TrimSuffix(line, "\r")
	}
	return line, rest, ended
}

// CutField cuts the first field, and the delimiter behind it, off a row whose end the caller has found.
// The quote may be empty. more says that another field follows.
func CutField(row, delimiter, quote string) (text, rest string, more bool, err error) {
	if quote == "" || !strings.HasPrefix(row, quote) {
		text, rest, more = strings.Cut(row, delimiter)
		return text, rest, more, nil
	}
	text, rest, err = cutQuoted(row, quote)
	rest, more = strings.CutPrefix(rest, delimiter)
	if !more && rest != "" {
		err = errStrayQuote
	}
	return text, rest, more, err
}

// cutQuoted reads the quoted field that starts s.
func cutQuoted(s, quote string) (text, rest string, err error) {
	s = s[len(quote):]
	rest = s
	for doubled := false; ; doubled = true {
		var closed bool
		if _, rest, closed = strings.Cut(rest, quote); !closed {
			return "", "", errOpenQuote
		}
		if strings.HasPrefix(rest, quote) {
			rest = rest[len(quote):]
			continue
		}
		text = s[:len(s)-len(rest)-len(quote)]
		if doubled {
			text = strings.ReplaceAll(text, quote+quote, quote)
		}
		return text, rest, nil
	}
}
