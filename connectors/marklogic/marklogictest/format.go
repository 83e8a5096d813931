package marklogictest

import (
	"cmp"
	"fmt"
	"math"
	"mime"
	"net/http"
	"slices"
	"strings"
)

const (
	jsonType      = "application/json"
	jsonSeqType   = "application/json-seq"
	xmlType       = "application/xml"
	csvType       = "text/csv"
	multipartType = "multipart/mixed"

	// exactDigits is how many digits a double always holds.
	exactDigits = 15
)

var (
	xmlText      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\r", "&#13;")
	xmlAttribute = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "\r", "&#13;", "\n", "&#10;", "\t", "&#9;")
)

// A style is how a request wants its result written.
type style struct {
	mediaType   string
	boundary    string
	typesInRows bool
	arrays      bool
	opts        Options
}

// A layout is the text around a result's rows. A result is head, then rows with between, then foot.
type layout struct {
	head, between, foot string
	appendRow           func(out []byte, row []value) []byte
}

func (s *Server) styleOf(x *exchange) (style, error) {
	st := style{mediaType: x.mediaType("Accept"), opts: s.opts}
	if st.mediaType == "" || st.mediaType == "*/*" {
		st.mediaType = jsonType
	}
	if !slices.Contains([]string{jsonType, jsonSeqType, xmlType, csvType, multipartType}, st.mediaType) {
		return style{}, refusal(http.StatusNotAcceptable, "REST-UNACCEPTABLETYPE", "rows cannot be sent as %s", st.mediaType)
	}
	outputs := []string{"object", "array"}
	if st.mediaType == xmlType || st.mediaType == csvType {
		outputs = outputs[:1]
	}
	output, outputErr := x.choice("output", outputs...)
	columnTypes, typesErr := x.choice("column-types", "rows", "header")
	_, formatErr := x.choice("row-format", "json")
	// No value is ever sent by reference, so both choices give the same response.
	_, nodesErr := x.choice("node-columns", "inline", "reference")
	if err := cmp.Or(outputErr, typesErr, formatErr, nodesErr); err != nil {
		return style{}, err
	}
	st.arrays, st.typesInRows = output == "array", columnTypes == "rows"
	if st.mediaType == multipartType {
		_, parameters, err := mime.ParseMediaType(x.r.Header.Get("Accept"))
		if err != nil {
			return style{}, invalidRequest("malformed Accept header: %v", err)
		}
		st.boundary = cmp.Or(parameters["boundary"], "ML_BOUNDARY")
	} else if x.request.Query.Has("row-format") || x.request.Query.Has("node-columns") {
		return style{}, invalidParameter("row-format and node-columns need %s", multipartType)
	}
	return st, nil
}

func (st style) contentType() string {
	if st.mediaType == multipartType {
		return mime.FormatMediaType(multipartType, map[string]string{"boundary": st.boundary})
	}
	return st.mediaType + "; charset=UTF-8"
}

// layout returns the layout of a result that begins with the row first.
func (st style) layout(columns []column, first []value) layout {
	names, types := make([]string, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		names[i], types[i] = c.fullName(), first[i].typeName()
		if first[i].kind == nullKind && c.declared != nil && !st.opts.HeaderTypesFromFirstRow {
			types[i] = c.declared.wireType
		}
	}
	switch st.mediaType {
	case xmlType:
		return st.xmlLayout(names, types)
	case csvType:
		return csvLayout(names)
	default:
		return st.jsonLayout(names, types)
	}
}

func (st style) jsonLayout(names, types []string) layout {
	keys, described := make([]string, len(names)), make([]string, len(names))
	for i, name := range names {
		keys[i] = quoteJSON(name) + ":"
		described[i] = `{"name":` + quoteJSON(name)
		if !st.typesInRows {
			described[i] += `,"type":` + quoteJSON(types[i])
		}
		described[i] += "}"
	}
	list := "[" + strings.Join(described, ",") + "]"
	header := `{"columns":` + list + "}"
	if st.arrays {
		header = list
	}
	l := layout{appendRow: func(out []byte, row []value) []byte { return st.appendJSONRow(out, keys, row) }}
	switch {
	case st.mediaType == jsonSeqType:
		l.head, l.between, l.foot = "\x1e"+header+"\n\x1e", "\n\x1e", "\n"
	case st.mediaType == multipartType:
		part := "--" + st.boundary + "\r\nContent-Type: " + jsonType + "\r\nContent-Disposition: inline; kind="
		l.between = "\r\n" + part + "row\r\n\r\n"
		l.head, l.foot = part+"columns\r\n\r\n"+header+l.between, "\r\n--"+st.boundary+"--\r\n"
	case st.arrays:
		l.head, l.between, l.foot = "[\n"+list+",\n", ",\n", "\n]"
	default:
		l.head, l.between, l.foot = `{"columns":`+list+",\n\"rows\":[\n", ",\n", "\n]}"
	}
	return l
}

func (st style) appendJSONRow(out []byte, keys []string, row []value) []byte {
	brackets := "{}"
	if st.arrays {
		brackets = "[]"
	}
	out = append(out, brackets[0])
	comma := ""
	for i, cell := range row {
		if cell.kind == nullKind && st.opts.OmitNullCells && !st.arrays {
			continue
		}
		out, comma = append(out, comma...), ","
		if !st.arrays {
			out = append(out, keys[i]...)
		}
		if st.typesInRows {
			out = appendAll(out, `{"type":"`, cell.typeName(), `","value":`)
		}
		out = st.appendJSONValue(out, cell)
		if st.typesInRows {
			out = append(out, '}')
		}
	}
	return append(out, brackets[1])
}

func (st style) appendJSONValue(out []byte, v value) []byte {
	bare := v.kind == booleanKind || v.kind == jsonKind
	switch {
	case v.kind == nullKind:
		return append(out, "null"...)
	case v.isFloat:
		bare = !math.IsInf(v.float, 0) && !math.IsNaN(v.float)
	case v.kind == numberKind:
		bare = !st.opts.QuoteBigNumbers || len(v.text)-strings.Count(v.text, "-")-strings.Count(v.text, ".") <= exactDigits
	}
	if bare {
		return append(out, v.text...)
	}
	return appendJSONString(out, v.text)
}

func quoteJSON(text string) string { return string(appendJSONString(nil, text)) }

// appendJSONString escapes only what JSON demands, unlike encoding/json.
func appendJSONString(out []byte, text string) []byte {
	const special, letters = "\"\\\n\r\t", `"\nrt`
	out = append(out, '"')
	for _, c := range []byte(text) {
		if c >= ' ' && c != '"' && c != '\\' {
			out = append(out, c)
		} else if i := strings.IndexByte(special, c); i >= 0 {
			out = append(out, '\\', letters[i])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(out, '"')
}

func (st style) xmlLayout(names, types []string) layout {
	head := []byte("<t:table xmlns:t=\"http://marklogic.com/table\">\n<t:columns>\n")
	for i := range names {
		names[i] = xmlAttribute.Replace(names[i])
		head = appendAll(head, `<t:column name="`, names[i])
		if !st.typesInRows {
			head = appendAll(head, `" type="`, types[i])
		}
		head = append(head, "\"/>\n"...)
	}
	appendRow := func(out []byte, row []value) []byte {
		out = append(out, "<t:row>\n"...)
		for i, cell := range row {
			if cell.kind == nullKind && st.opts.OmitNullCells {
				continue
			}
			out = appendAll(out, `<t:cell name="`, names[i])
			if st.typesInRows {
				out = appendAll(out, `" type="`, cell.typeName())
			}
			if cell.kind != xmlKind {
				cell.text = xmlText.Replace(cell.text)
			}
			out = appendAll(out, `">`, cell.text, "</t:cell>\n")
		}
		return append(out, "</t:row>"...)
	}
	return layout{string(head) + "</t:columns>\n<t:rows>\n", "\n", "\n</t:rows>\n</t:table>", appendRow}
}

func csvLayout(names []string) layout {
	appendRow := func(out []byte, row []value) []byte {
		comma := ""
		for _, cell := range row {
			if strings.ContainsAny(cell.text, ",\"\r\n") {
				cell.text = `"` + strings.ReplaceAll(cell.text, `"`, `""`) + `"`
			}
			out, comma = appendAll(out, comma, cell.text), ","
		}
		return out
	}
	header := make([]value, len(names))
	for i, name := range names {
		header[i] = stringValue(name)
	}
	return layout{string(appendRow(nil, header)) + "\r\n", "\r\n", "", appendRow}
}

func appendAll(out []byte, texts ...string) []byte {
	for _, text := range texts {
		out = append(out, text...)
	}
	return out
}
