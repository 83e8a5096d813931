package marklogic

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/internal/suggest"
)

const jsonMediaType = "application/json"

var mediaTypes = map[format]string{formatJSON: jsonMediaType, formatXML: "application/xml", formatCSV: "text/csv"}

// The roles for which cells are picked out of a row.
const (
	keyRole = iota
	constraintRole
	tiebreakRole
	roles
)

var roleKeys = [roles]string{"key_column", "constraint.column", "constraint.tiebreak"}

// columnNames has a column's name for each role that is in use.
type columnNames [roles]string

type cell struct {
	// typ is empty if the response has no types.
	typ, text string
	// defined is false for a cell that is null or absent.
	defined bool
}

type row struct {
	// text is the record's value.
	text  string
	cells [roles]cell
}

// pick keeps a cell for each role that its column has.
func (r *row) pick(wanted *columnNames, name string, c cell) {
	for role, w := range wanted {
		if w == name && w != "" {
			r.cells[role] = c
		}
	}
}

// layout says how rows are asked for and what is made of them.
type layout struct {
	format format
	// typed asks for a type beside each value, and keepTypes leaves it there.
	typed, keepTypes bool
	columns          columnNames
}

func (c *config) layout() layout {
	return layout{
		format: c.OutputFormat,
		// JSON tells null from an empty string without types, and is a third of the size.
		typed:     c.OutputFormat != formatJSON || c.IncludeColumnTypes || c.Constraint.Column != "",
		keepTypes: c.IncludeColumnTypes,
		columns:   columnNames{c.KeyColumn, c.Constraint.Column, c.Constraint.Tiebreak},
	}
}

// decoder reads a response that is not empty.
type decoder interface {
	// header reads up to the first row, and returns the names of the columns.
	header() ([]string, error)
	// next returns errNoMoreRows once it has read the response to its proper end.
	next(wanted *columnNames) (row, error)
}

var (
	errNoMoreRows = errors.New("no more rows")
	errRowTooLong = fmt.Errorf("a row is larger than the limit of %d MiB; leave it, or its large columns, out of the query", engine.MaxRecordSize>>20)
)

// rowLimiter fails once more has been read than one row, and the buffers behind it, can hold.
type rowLimiter struct {
	io.Reader
	read int
}

func (l *rowLimiter) Read(p []byte) (int, error) {
	if l.read > engine.MaxRecordSize+2*readSize {
		return 0, errRowTooLong
	}
	n, err := l.Reader.Read(p[:min(len(p), readSize)])
	l.read += n
	return n, err
}

func newDecoder(in *bufio.Reader, l layout) decoder {
	switch l.format {
	case formatXML:
		return newXMLDecoder(in, l)
	case formatCSV:
		return &csvDecoder{in: in}
	default:
		return newJSONDecoder(in, l)
	}
}

// decodeRows calls each for every row, and returns nil only if the response was whole.
func decodeRows(b *body, l layout, each func(row) error) error {
	if strings.HasPrefix(b.response.Header.Get("Content-Type"), "text/html") {
		return fmt.Errorf("%s answered with a web page, not with rows; check that url names a REST app server", b.client.name())
	}
	return readRows(b, l, each, b.blame)
}

// readRows passes the errors of reading and decoding through blame.
func readRows(from io.Reader, l layout, each func(row) error, blame func(error) error) error {
	limiter := &rowLimiter{Reader: from}
	in := bufio.NewReaderSize(limiter, readSize)
	if _, err := in.Peek(1); err == io.EOF {
		return nil // No rows come as no bytes.
	} else if err != nil {
		return blame(err)
	}
	d := newDecoder(in, l)
	columns, err := d.header()
	if err != nil {
		return blame(err)
	}
	wanted, unresolved := l.columns.resolve(columns)
	for n := 1; ; n++ {
		limiter.read = 0
		r, err := d.next(&wanted)
		if err == nil && len(r.text) > engine.MaxRecordSize {
			err = errRowTooLong
		}
		switch {
		case errors.Is(err, errNoMoreRows):
			return nil
		case err != nil:
			return blame(fmt.Errorf("row %d: %w", n, err))
		case unresolved != nil: // A result without rows need not list its columns.
			return unresolved
		}
		if err := each(r); err != nil {
			return err
		}
	}
}

// resolve finds each name among a result's columns: as it is, or else as the dotted end of just one.
func (names columnNames) resolve(columns []string) (columnNames, error) {
	for role, name := range names {
		if name == "" || slices.Contains(columns, name) {
			continue
		}
		matches := slices.DeleteFunc(slices.Clone(columns), func(c string) bool { return !strings.HasSuffix(c, "."+name) })
		switch len(matches) {
		case 0:
			return names, fmt.Errorf("%s: the result has no column %q; %s", roleKeys[role], name, suggest.Advice(name, columns))
		case 1:
			names[role] = matches[0]
		default:
			return names, fmt.Errorf("%s: %q could mean %s; give the full name", roleKeys[role], name, strings.Join(matches, " or "))
		}
	}
	return names, nil
}

// sameColumn reports whether two names, which may be qualified to different degrees, can mean one column.
func sameColumn(a, b string) bool {
	return a == b || strings.HasSuffix(a, "."+b) || strings.HasSuffix(b, "."+a)
}
