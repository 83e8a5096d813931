package marklogic

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// How many elements are open inside each part of <t:table><t:rows><t:row><t:cell>.
const (
	tableDepth = iota + 1
	sectionDepth
	rowDepth
	cellDepth
)

// xmlDecoder writes each row out again as Java's serializer does for the Kafka connector.
type xmlDecoder struct {
	in     *xml.Decoder
	layout layout
	open   []xml.Name
	// namespaces are the table's declarations, which each row needs to stand alone.
	namespaces []xml.Attr

	out []byte
	// tagOpen says that out ends inside a start tag, which closes itself if nothing follows.
	tagOpen  bool
	cellText []byte
}

func newXMLDecoder(in *bufio.Reader, l layout) *xmlDecoder {
	return &xmlDecoder{in: xml.NewDecoder(in), layout: l}
}

// token keeps prefixes as they are written, and checks that tags pair up.
func (d *xmlDecoder) token() (xml.Token, error) {
	token, err := d.in.RawToken()
	switch t := token.(type) {
	case xml.StartElement:
		d.open = append(d.open, t.Name)
	case xml.EndElement:
		last := len(d.open) - 1
		if last < 0 || d.open[last] != t.Name {
			return nil, fmt.Errorf("the end tag of %s is out of place", qualified(t.Name))
		}
		d.open = d.open[:last]
	}
	return token, err
}

func (d *xmlDecoder) header() (names []string, err error) {
	for {
		token, err := d.token()
		if err != nil {
			return nil, err
		}
		start, isStart := token.(xml.StartElement)
		switch depth := len(d.open); {
		case !isStart:
			if _, isEnd := token.(xml.EndElement); isEnd && depth == 0 {
				return names, nil
			}
		case depth == tableDepth && start.Name.Local != "table":
			return nil, fmt.Errorf("it is the element %s, not a table", qualified(start.Name))
		case depth == tableDepth:
			d.namespaces = slices.DeleteFunc(start.Attr, func(a xml.Attr) bool { return !declares(a) })
		case depth == sectionDepth && start.Name.Local == "rows":
			return names, nil
		case depth == sectionDepth && start.Name.Local != "columns":
			return nil, fmt.Errorf("the table holds the element %s, not columns and rows", qualified(start.Name))
		case start.Name.Local == "column":
			names = append(names, attribute(start, "name"))
		}
	}
}

func (d *xmlDecoder) next(wanted *columnNames) (row, error) {
	for {
		token, err := d.token()
		if err == io.EOF && len(d.open) == 0 { //nolint:errorlint // A wrapped EOF is a broken connection.
			return row{}, errNoMoreRows
		} else if err != nil {
			return row{}, err
		}
		switch t := token.(type) {
		case xml.StartElement:
			if len(d.open) != rowDepth || t.Name.Local != "row" {
				return row{}, fmt.Errorf("it is the element %s, not a row", qualified(t.Name))
			}
			return d.row(t, wanted)
		case xml.CharData:
			if len(bytes.TrimSpace(t)) > 0 {
				return row{}, errors.New("there is text outside the rows")
			}
		}
	}
}

func (d *xmlDecoder) row(start xml.StartElement, wanted *columnNames) (r row, err error) {
	for _, inherited := range d.namespaces {
		if !slices.ContainsFunc(start.Attr, func(a xml.Attr) bool { return a.Name == inherited.Name }) {
			start.Attr = append(start.Attr, inherited)
		}
	}
	d.out, d.tagOpen = d.out[:0], false
	d.write(start)
	var name, typ string
	for len(d.open) >= rowDepth {
		token, err := d.token()
		if err != nil {
			return r, err
		}
		switch t := token.(type) {
		case xml.StartElement:
			if len(d.open) == cellDepth {
				name, typ, d.cellText = attribute(t, "name"), attribute(t, "type"), d.cellText[:0]
				if !d.layout.keepTypes {
					t.Attr = slices.DeleteFunc(t.Attr, func(a xml.Attr) bool { return a.Name == xml.Name{Local: "type"} })
					token = t
				}
			}
		case xml.CharData:
			d.cellText = append(d.cellText, t...)
		case xml.EndElement:
			if len(d.open) == rowDepth && slices.Contains(wanted[:], name) {
				null := typ == "null" || typ == "" && d.tagOpen
				r.pick(wanted, name, cell{typ: typ, text: string(d.cellText), defined: !null})
			}
		}
		d.write(token)
	}
	r.text = string(d.out)
	return r, nil
}

func (d *xmlDecoder) write(token xml.Token) {
	end, isEnd := token.(xml.EndElement)
	wasOpen := d.tagOpen
	d.tagOpen = false
	switch {
	case isEnd && wasOpen:
		d.out = append(d.out, "/>"...)
	case isEnd:
		d.out = append(appendName(append(d.out, "</"...), end.Name), '>')
	case wasOpen:
		d.out = append(d.out, '>')
	}
	switch t := token.(type) {
	case xml.StartElement:
		d.out, d.tagOpen = appendName(append(d.out, '<'), t.Name), true
		slices.SortFunc(t.Attr, compareAttributes)
		for _, a := range t.Attr {
			d.out = append(appendName(append(d.out, ' '), a.Name), `="`...)
			d.out = append(appendXMLText(d.out, a.Value, true), '"')
		}
	case xml.CharData:
		d.out = appendXMLText(d.out, string(t), false)
	case xml.Comment:
		d.out = fmt.Appendf(d.out, "<!--%s-->", []byte(t))
	case xml.ProcInst:
		d.out = fmt.Appendf(d.out, "<?%s?>", strings.TrimSuffix(t.Target+" "+string(t.Inst), " "))
	}
}

// compareAttributes puts namespace declarations first, and sorts by name.
func compareAttributes(a, b xml.Attr) int {
	switch first := declares(a); {
	case first == declares(b):
		return cmp.Compare(qualified(a.Name), qualified(b.Name))
	case first:
		return -1
	default:
		return 1
	}
}

func declares(a xml.Attr) bool { return a.Name.Space == "xmlns" || a.Name == xml.Name{Local: "xmlns"} }

func attribute(element xml.StartElement, name string) string {
	for _, a := range element.Attr {
		if a.Name == (xml.Name{Local: name}) {
			return a.Value
		}
	}
	return ""
}

func qualified(name xml.Name) string {
	if name.Space == "" {
		return name.Local
	}
	return name.Space + ":" + name.Local
}

func appendName(out []byte, name xml.Name) []byte {
	if name.Space != "" {
		out = append(append(out, name.Space...), ':')
	}
	return append(out, name.Local...)
}

func appendXMLText(out []byte, text string, inAttribute bool) []byte {
	for _, r := range text {
		switch {
		case r == '&':
			out = append(out, "&amp;"...)
		case r == '<':
			out = append(out, "&lt;"...)
		case r == '>':
			out = append(out, "&gt;"...)
		case r == '"' && inAttribute:
			out = append(out, "&quot;"...)
		case r > 0xFFFF, r == '\r', inAttribute && r < ' ', !inAttribute && r >= 0x7F && r <= 0x9F:
			out = append(strconv.AppendInt(append(out, "&#"...), int64(r), 10), ';')
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}
