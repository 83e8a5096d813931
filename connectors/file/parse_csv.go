package file

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"unicode/utf8"

	"streamctl/engine/value"
)

var (
	errOpenQuote  = errors.New("a quote in the row that starts here is never closed; close it")
	errStrayQuote = errors.New(`text follows the closing quote of a field; inside quotes, write a quote as ""`)
	errNotUTF8    = errors.New("the text is not UTF-8; save the file as UTF-8 (in Excel, as \"CSV UTF-8\")")
)

// csvParser makes an object of strings of each row below the header.
type csvParser struct {
	at         *position
	configured delimiter
	expectTabs bool
	log        *slog.Logger

	scan          rowScanner
	builder       value.Builder
	warnedOfEmpty bool
}

func (c *csvParser) next(data []byte, final bool) (piece, error) {
	if c.at.Columns == nil {
		return c.preamble(data, final)
	}
	r, complete := c.scan.next(data, c.at.Delimiter, final)
	if !complete {
		return piece{}, openQuote(data, final)
	}
	p := piece{size: r.size, lines: r.lines(), unended: r.unended()}
	switch {
	case !isEmptyRow(r, c.at.Delimiter):
		p.record = len(r.text)
		p.value, p.fault = c.object(r)
	case r.fields > 1 && !c.warnedOfEmpty:
		c.warnedOfEmpty = true
		c.log.Warn("rows that hold nothing but delimiters are skipped", "line", c.at.Lines+1)
	}
	return p, nil
}

// openQuote returns the error, if any, of text that holds no complete row.
func openQuote(data []byte, final bool) error {
	if final && len(data) > 0 {
		return errOpenQuote
	}
	return nil
}

// isEmptyRow reports whether r is a blank line, or what a spreadsheet makes of one.
func isEmptyRow(r row, d delimiter) bool {
	return !bytes.ContainsFunc(r.text, func(c rune) bool { return c != rune(d) && c != ' ' && c != '\t' })
}

func (c *csvParser) object(r row) (value.Value, error) {
	columns := c.at.Columns
	switch {
	case r.strayQuote:
		return value.Value{}, errStrayQuote
	case r.fields != len(columns):
		return value.Value{}, fmt.Errorf("the row has %s, but the header has %d; put a field that holds %q in quotes, or correct the row",
			fieldCount(r.fields), len(columns), c.at.Delimiter)
	case !utf8.Valid(r.text):
		return value.Value{}, errNotUTF8
	}
	c.builder.Reset()
	c.builder.BeginObject("")
	for i, field := range r.values(c.at.Delimiter) {
		switch {
		case columns[i] != "":
			c.builder.AddString(columns[i], field)
		case field != "":
			return value.Value{}, fmt.Errorf("column %d has a value but no name; name it in the header, and remove any title above the header", i+1)
		}
	}
	return c.builder.Finish(), nil
}

func fieldCount(n int) string {
	if n == 1 {
		return "1 field"
	}
	return fmt.Sprintf("%d fields", n)
}
