package file

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamctl/internal/textfile"
)

// This file tells a row of names from a row of data.

var errNoHeader = errors.New("this row looks like data, not like a header; name the fields with columns, or add a header. If it is one, list its names under columns")

type rowKind uint8

const (
	dataRow rowKind = iota
	sameHeader
	reorderedHeader
)

// columnNames knows a header when it comes again, as it does in files that were joined.
type columnNames struct {
	// folded has the names in lower case, and sorted has the same in order.
	folded, sorted []string
	// words has, for the first byte of each name, a bit for the length of its first word. That rules out nearly all data at little cost.
	words [256]uint64
}

func newColumnNames(columns []string, d delimiter) *columnNames {
	n := new(columnNames)
	for _, name := range columns {
		n.folded = append(n.folded, strings.ToLower(name))
		for _, spelling := range []string{name, strings.ToLower(name), strings.ToUpper(name)} {
			first, bit := firstWord([]byte(spelling), d)
			n.words[first] |= bit
		}
	}
	n.sorted = slices.Sorted(slices.Values(n.folded))
	return n
}

// firstWord returns the first byte of the first word of text, and a bit that stands for the word's length.
func firstWord(text []byte, d delimiter) (first byte, bit uint64) {
	length := 0
	for _, c := range text {
		if c != '"' && c > ' ' && c != byte(d) {
			first = cmp.Or(first, c)
			length++
		} else if length > 0 {
			break
		}
	}
	return first, 1 << (length % 64)
}

func (n *columnNames) kindOf(r row, d delimiter) rowKind {
	if r.fields != len(n.folded) {
		return dataRow
	}
	text := bytes.TrimPrefix(r.text, []byte(textfile.ByteOrderMark))
	if first, bit := firstWord(text, d); n.words[first]&bit == 0 {
		return dataRow
	}
	// The mark may have hidden a quote.
	r, complete := (&rowScanner{literal: r.literal}).next(text, d, true)
	if !complete || r.strayQuote {
		return dataRow
	}
	var names []string
	for _, field := range r.values(d) {
		name := strings.ToLower(strings.TrimSpace(field))
		if _, found := slices.BinarySearch(n.sorted, name); !found {
			return dataRow
		}
		names = append(names, name)
	}
	if slices.Equal(names, n.folded) {
		return sameHeader
	}
	slices.Sort(names)
	if slices.Equal(names, n.sorted) {
		return reorderedHeader
	}
	return dataRow
}

type cellKind uint8

const (
	emptyCell cellKind = iota
	textCell
	numberCell
	yearCell
	dateCell
	addressCell
)

var cellForms = []struct {
	kind cellKind
	form *regexp.Regexp
}{
	{yearCell, regexp.MustCompile(`^(19|20)\d\d$`)},
	{dateCell, regexp.MustCompile(`^(\d{4}[-/]\d\d?([-/]\d\d?)?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4}))([ T]\d.*)?$`)},
	{numberCell, regexp.MustCompile(`^[-+]?[$€£]?\d[\d.,]*([eE][-+]?\d+)?$`)},
	{addressCell, regexp.MustCompile(`^([^@\s]+@[^@\s]+\.\w+|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})$`)},
}

func kindOfCell(cell string) cellKind {
	if cell = strings.TrimSpace(cell); cell == "" {
		return emptyCell
	}
	for _, f := range cellForms {
		if f.form.MatchString(cell) {
			return f.kind
		}
	}
	return textCell
}

// kindsBelow returns for each column the kind that all its cells below the header have, or else textCell.
func (s sample) kindsBelow() []cellKind {
	kinds := make([]cellKind, s.header.fields)
	for _, r := range s.rows {
		for i, cell := range r.values(s.delimiter) {
			switch kind := kindOfCell(cell); {
			case kind == emptyCell || kind == kinds[i]:
			case kinds[i] == emptyCell:
				kinds[i] = kind
			case min(kind, kinds[i]) == numberCell && max(kind, kinds[i]) == yearCell:
				kinds[i] = numberCell
			default:
				kinds[i] = textCell
			}
		}
	}
	return kinds
}

// looksLikeData reports whether the first row has a number, a date or an address above more of the same,
// and no cell that stands out from those below it, as a word or a year does above numbers.
func (s sample) looksLikeData() bool {
	if s.header.strayQuote || !utf8.Valid(s.header.text) || s.countsColumns() {
		return false
	}
	below, alike := s.kindsBelow(), false
	for i, cell := range s.header.values(s.delimiter) {
		switch kind := kindOfCell(cell); {
		case kind == emptyCell || below[i] == textCell:
		case below[i] == emptyCell:
			alike = alike || i == 0 && kind != textCell && kind != yearCell
		case kind == below[i], kind == numberCell && below[i] == yearCell, i == 0 && kind == yearCell && below[i] == numberCell:
			alike = true
		default:
			return false
		}
	}
	return alike
}

// continues reports whether the first row fits under the columns of an earlier file, and repeats none of their names.
func (s sample) continues(columns []string) bool {
	if s.header.fields != len(columns) || s.header.strayQuote {
		return false
	}
	for _, cell := range s.header.values(s.delimiter) {
		if slices.ContainsFunc(columns, func(name string) bool { return name != "" && strings.EqualFold(name, strings.TrimSpace(cell)) }) {
			return false
		}
	}
	return true
}

// countsColumns reports whether the header numbers its columns, as in 0,1,2 or shop,1,2,3.
func (s sample) countsColumns() bool {
	for i, cell := range s.header.values(s.delimiter) {
		if cell != strconv.Itoa(i) && (i > 0 || s.header.fields < 4 || kindOfCell(cell) > textCell) {
			return false
		}
	}
	return s.header.fields > 2
}
