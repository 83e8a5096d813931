// Package opticrow reads the rows of a MarkLogic Optic query, one a message,
// as the marklogic source and MarkLogic's Kafka connector write them.
//
// This package is not a stable API.
package opticrow

import (
	"context"
	_ "embed" // for the reference page
	"errors"
	"fmt"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/formats"
	"streamctl/formats/delimited"
	"streamctl/formats/xml"
)

// Doc is the format's section of convert's reference page.
//
//go:embed doc.md
var Doc string

// Config holds the format's keys.
type Config struct {
	ShortNames  bool   `yaml:"short_names" doc:"For marklogic: drop the schema and the view from the name of each column."`
	ColumnTypes string `yaml:"column_types" enum:"detect,always,never" default:"detect" doc:"For marklogic: whether each cell of a JSON row is an object of type and value."`
}

// cell is a column of one row. Its type is empty if the row has none.
type cell struct {
	name, typ string
	value     value.Value
}

type decoder struct {
	Config
	csv     formats.Decoder
	json    jsonvalue.Parser
	builder value.Builder
	cells   []cell
	// fullNames maps the names in the row at hand to those that they were made from.
	fullNames map[string]string
}

// NewDecoder returns a decoder for all three of MarkLogic's output formats.
func NewDecoder(c Config) formats.Decoder {
	csv := delimited.Config{Quote: `"`, HeaderLine: true, NullMarker: delimited.NewMarker("")}
	return &decoder{Config: c, csv: delimited.NewDecoder(csv, formats.Value), fullNames: map[string]string{}}
}

func (d *decoder) Decode(ctx context.Context, r *engine.Record, message string) (_ formats.Datum, err error) {
	d.cells = d.cells[:0]
	switch start := strings.TrimLeft(message, " \t\r\n"); {
	case strings.HasPrefix(start, "{"):
		err = d.readJSON(message)
	case strings.HasPrefix(start, "<"):
		err = d.readXML(message)
	case strings.Contains(message, "\n"):
		err = d.readCSV(ctx, r, message)
	default:
		err = errors.New("it is no MarkLogic row, which is a JSON object, a <t:row> element, or a CSV header and one line")
	}
	if err != nil {
		return formats.Datum{}, err
	}
	row, err := d.row()
	return formats.Datum{Value: row}, err
}

func (d *decoder) row() (value.Value, error) {
	clear(d.fullNames)
	d.builder.Reset()
	d.builder.BeginObject("")
	for _, c := range d.cells {
		name := c.name
		if d.ShortNames {
			name = shortName(name)
		}
		switch other, taken := d.fullNames[name]; {
		case taken && other == c.name:
			return value.Value{}, fmt.Errorf("the row has the column %q twice; rename one in the query with op.as", name)
		case taken:
			return value.Value{}, fmt.Errorf("short_names would call both %q and %q %q; rename one in the query with op.as, or remove short_names", other, c.name, name)
		}
		d.fullNames[name] = c.name
		content, err := d.typed(c)
		if err != nil {
			return value.Value{}, fmt.Errorf("column %q: %w", c.name, err)
		}
		d.builder.Add(name, content)
	}
	// A document in a cell is one level deeper than its parser saw it.
	row := d.builder.Finish()
	return row, row.Validate()
}

// shortName drops "schema.view." or the single qualifier that a query gave the view.
func shortName(name string) string {
	for range 2 {
		if _, rest, found := strings.Cut(name, "."); found && rest != "" {
			name = rest
		}
	}
	return name
}

func (d *decoder) readJSON(message string) error {
	row, err := d.json.Parse(message)
	if err != nil {
		return err
	}
	withTypes := d.ColumnTypes != "never"
	for name, content := range row.Fields() {
		d.cells = append(d.cells, cell{name: name, value: content})
		if d.ColumnTypes == "always" && !isTypedCell(content) {
			return fmt.Errorf("the column %q is no object of type and value; set include_column_types in the source, or remove column_types", name)
		}
		withTypes = withTypes && isTypedCell(content) && (d.ColumnTypes == "always" || isTypeName(content.Get("type").Text()))
	}
	if withTypes {
		for i, c := range d.cells {
			d.cells[i].typ, d.cells[i].value = c.value.Get("type").Text(), c.value.Get("value")
		}
	}
	return nil
}

func isTypedCell(content value.Value) bool {
	return content.Len() == 2 && content.Get("type").Kind() == value.KindString && !content.Get("value").Missing()
}

func (d *decoder) readXML(message string) error {
	row, err := xml.Parse(message)
	if err != nil {
		return err
	}
	prefix, isRow := strings.CutSuffix(row.Name(), "row")
	if !isRow || prefix != "" && !strings.HasSuffix(prefix, ":") || row.HasText() {
		return fmt.Errorf("<%s> is no <t:row> of cells; read other documents with from: xml", row.Name())
	}
	for element := range row.Children() {
		c := cell{name: element.Attribute("name"), typ: element.Attribute("type"), value: value.String(element.Content())}
		if element.Name() != prefix+"cell" || c.name == "" {
			return fmt.Errorf("the row holds <%s>, which is no <t:cell> with a name", element.Name())
		}
		if c.value.Text() == "" && !holdsText(c.typ) {
			c.value = value.Null()
		}
		d.cells = append(d.cells, c)
	}
	return nil
}

func (d *decoder) readCSV(ctx context.Context, r *engine.Record, message string) error {
	row, err := d.csv.Decode(ctx, r, message)
	for name, content := range row.Value.Fields() {
		d.cells = append(d.cells, cell{name: name, value: content})
	}
	return err
}
