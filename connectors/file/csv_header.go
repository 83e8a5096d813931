package file

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// maxHeaderSize also bounds the sample from which the delimiter is detected.
	maxHeaderSize = 1 << 20
	sampleRows    = 50
	// usualDelimiters are those that are detected.
	usualDelimiters = ",;\t|"
)

// preamble returns the next piece of a file whose header is still to come: an empty row, a sep= line or the header.
func (c *csvParser) preamble(data []byte, final bool) (piece, error) {
	if len(data) <= maxHeaderSize {
		return c.preambleWithin(data, final)
	}
	p, err := c.preambleWithin(data[:maxHeaderSize], false)
	if err == nil && p.size == 0 {
		err = fmt.Errorf("the header is larger than the limit of %d MiB; check that this is a CSV file, and look for a missing quote", maxHeaderSize>>20)
	}
	return p, err
}

func (c *csvParser) preambleWithin(data []byte, final bool) (piece, error) {
	end := bytes.IndexAny(data, "\r\n")
	if end >= 0 && breakSize(data[end:]) > 0 {
		line := piece{size: end + breakSize(data[end:]), lines: 1}
		if len(bytes.Trim(data[:end], " "+usualDelimiters)) == 0 {
			return line, nil
		}
		if named, ok := sepLine(string(data[:end])); ok {
			c.at.Delimiter = named
			return line, nil
		}
	} else if !final {
		return piece{}, nil // No row can follow yet.
	}
	s, err := c.chooseDelimiter(data, final)
	switch {
	case err != nil:
		return piece{}, err
	case s.header.size == 0:
		return piece{}, openQuote(data, final)
	case len(c.config.Columns) > 0:
		c.at.Delimiter, c.at.Columns = s.delimiter, c.config.Columns
		return piece{}, nil
	case s.continues(c.before):
		return piece{}, fmt.Errorf("this row has none of the names of the file that was rotated, so it may be data; "+
			"if the header is not written again after a rotation, set columns: [%s]. If this is a new header, list its names under columns", strings.Join(c.before, ", "))
	case s.header.unended() && s.looksLikeData():
		return piece{}, errNoHeader
	case s.header.unended():
		return piece{}, nil
	}
	columns, err := s.columns()
	if err != nil {
		return piece{}, err
	}
	if bytes.Count(s.header.text, []byte{byte(s.delimiter), ' '}) == len(columns)-1 && len(columns) > 1 {
		c.log.Warn("the header has a space after each delimiter; such spaces are left out of the names, but are part of the values")
	}
	c.at.Delimiter, c.at.Columns = s.delimiter, columns
	return piece{size: s.header.size, lines: s.header.lines()}, nil
}

// sepLine reads the line with which a file tells Excel its delimiter.
func sepLine(line string) (d delimiter, ok bool) {
	name, rest, _ := strings.Cut(strings.Trim(line, `"`), "=")
	ok = strings.EqualFold(name, "sep") && rest != "" && strings.Trim(rest, rest[:1]) == "" && d.UnmarshalText([]byte(rest[:1])) == nil
	return d, ok
}

// sample is how the first rows look with one delimiter.
type sample struct {
	delimiter delimiter
	header    row
	// rows are those below the header that have as many fields.
	rows []row
	// widths counts the rows, header included, by their number of fields.
	widths map[int]int
	// width is the commonest number of fields above 1, or 0 if no row has the delimiter.
	width int
}

func (c *csvParser) takeSample(data []byte, d delimiter, final bool) sample {
	s := sample{delimiter: d, widths: map[int]int{}}
	for rows := 0; rows < sampleRows; {
		r, complete := (&rowScanner{literal: c.config.Quoting == quotingNone}).next(data, d, final)
		if !complete || r.size == 0 {
			break
		}
		data = data[r.size:]
		switch {
		case rows == 0:
			s.header = r
		case isEmptyRow(r, d):
			continue
		case r.fields == s.header.fields && !r.strayQuote:
			s.rows = append(s.rows, r)
		}
		rows++
		s.widths[r.fields]++
		if r.fields > 1 && s.widths[r.fields] > s.widths[s.width] {
			s.width = r.fields
		}
	}
	return s
}

// chooseDelimiter takes the one that gives most rows the same number of fields, and then the most fields.
func (c *csvParser) chooseDelimiter(data []byte, final bool) (sample, error) {
	if known := cmp.Or(c.config.Delimiter, c.at.Delimiter); known != 0 {
		return c.takeSample(data, known, final), nil
	}
	if tabs := c.takeSample(data, '\t', final); c.expectTabs && tabs.width > 0 {
		return tabs, nil
	}
	var samples []sample
	for _, d := range []delimiter(usualDelimiters) {
		samples = append(samples, c.takeSample(data, d, final))
	}
	if named := len(c.config.Columns); named > 0 {
		fitting := slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.header.fields != named })
		if len(fitting) == 1 || named == 1 && len(fitting) > 0 {
			return fitting[0], nil
		}
	}
	byFit := func(a, b sample) int {
		return cmp.Or(cmp.Compare(b.widths[b.width], a.widths[a.width]), cmp.Compare(b.width, a.width))
	}
	slices.SortStableFunc(samples, byFit)
	if samples[0].width > 0 && byFit(samples[0], samples[1]) == 0 {
		return sample{}, fmt.Errorf("both %q and %q could be the delimiter; set delimiter", samples[0].delimiter, samples[1].delimiter)
	}
	if samples[0].width == 0 && c.expectTabs {
		return c.takeSample(data, '\t', final), nil
	}
	return samples[0], nil
}

// looksLikeTitle reports whether the first row is too narrow to be the header of those below it.
func (s sample) looksLikeTitle() bool {
	fields := s.header.fields
	alike, wider := s.widths[fields]-1, s.widths[s.width]
	if fields == 1 {
		return wider > 0 && wider >= alike
	}
	return s.width > fields && alike == 0
}

// columns returns the names in the header, without space around them. A column with no name is fine for as long as it is empty.
func (s sample) columns() ([]string, error) {
	switch {
	case !utf8.Valid(s.header.text):
		return nil, errNotUTF8
	case s.looksLikeTitle():
		return nil, fmt.Errorf("this line has %s, but the rows below it have %d, separated by %q; "+
			"if it is a title above the header, remove it; else correct the header or set delimiter", fieldCount(s.header.fields), s.width, s.delimiter)
	case s.header.strayQuote:
		return nil, errStrayQuote
	case s.looksLikeData():
		return nil, errNoHeader
	}
	var columns []string
	seen := map[string]int{}
	for i, name := range s.header.values(s.delimiter) {
		name = strings.TrimSpace(name)
		if first, repeated := seen[name]; repeated {
			return nil, fmt.Errorf("columns %d and %d are both named %q; give each a name of its own, or set columns if the file has no header", first+1, i+1, name)
		}
		if name != "" {
			seen[name] = i
		}
		columns = append(columns, name)
	}
	if len(columns) > 2 && len(seen) <= 1 {
		return nil, errors.New("at most one column has a name; if this line is a title above the header, remove it")
	}
	return columns, nil
}
