package marklogic

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"streamctl/formats/delimited"
)

// csvDecoder keeps each row's line as it came, which encoding/csv cannot:
// it skips blank lines and rewrites line breaks inside quotes.
type csvDecoder struct {
	in         *bufio.Reader
	headerLine string
	columns    []string
	// crlf says that the header ended in CRLF, so that a bare LF belongs to a cell.
	crlf bool
	// ended says that the line last read had no line break, as the last one does.
	ended bool
	line  []byte
	cells []cell
}

func (d *csvDecoder) header() ([]string, error) {
	if err := d.readLine(); err != nil {
		return nil, err
	}
	d.line, d.crlf = bytes.CutSuffix(d.line, []byte("\r"))
	d.headerLine = string(d.line)
	err := d.split(d.headerLine)
	for _, c := range d.cells {
		d.columns = append(d.columns, c.text)
	}
	return d.columns, err
}

// readLine reads up to a line break outside quotes, or up to the proper end of the response.
func (d *csvDecoder) readLine() error {
	lineBreak := []byte("\n")
	if d.crlf {
		lineBreak = []byte("\r\n")
	}
	d.line = d.line[:0]
	for quotes := 0; ; {
		piece, err := d.in.ReadSlice('\n')
		d.line = append(d.line, piece...)
		quotes += bytes.Count(piece, []byte(`"`))
		switch {
		case err == io.EOF && quotes%2 == 0:
			d.ended = true
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return err
		case quotes%2 == 0 && bytes.HasSuffix(d.line, lineBreak):
			d.line = d.line[:len(d.line)-len(lineBreak)]
			return nil
		}
	}
}

func (d *csvDecoder) next(wanted *columnNames) (r row, err error) {
	if d.ended {
		return r, errNoMoreRows
	}
	if err := d.readLine(); err != nil {
		return r, err
	}
	// With one column, an empty last line is a row that holds null.
	if d.ended && len(d.line) == 0 && len(d.columns) > 1 {
		return r, errNoMoreRows
	}
	r.text = d.headerLine + "\n" + string(d.line)
	if err := d.split(r.text[len(d.headerLine)+1:]); err != nil {
		return r, err
	}
	if len(d.cells) != len(d.columns) {
		return r, fmt.Errorf("it has %d fields, and the header has %d", len(d.cells), len(d.columns))
	}
	for i, c := range d.cells {
		r.pick(wanted, d.columns[i], c)
	}
	return r, nil
}

// split makes cells the fields of a line. One that is empty and has no quotes is null.
func (d *csvDecoder) split(line string) (err error) {
	d.cells = d.cells[:0]
	for more := true; more && err == nil; {
		c := cell{defined: line != "" && line[0] != ','}
		c.text, line, more, err = delimited.CutField(line, ",", `"`)
		d.cells = append(d.cells, c)
	}
	return err
}
