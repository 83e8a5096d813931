// Package delimited reads and writes messages that hold one row of delimited text.
//
// This package is not a stable API.
package delimited

import (
	"cmp"
	_ "embed" // for the reference page
	"fmt"
	"strings"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/formats"
)

// Doc is the format's section of convert's reference page.
//
//go:embed doc.md
var Doc string

// Config holds the format's keys. The zero Config means that none is set.
type Config struct {
	Delimiter  string   `yaml:"delimiter" doc:"For delimited: the text between two fields. A comma if not set."`
	Columns    []string `yaml:"columns" doc:"For delimited: the names of a value's fields, in order. Without them a row is an array."`
	KeyColumns []string `yaml:"key_columns" doc:"For delimited: the names of a key's fields, in order."`
	Quote      string   `yaml:"quote" doc:"For delimited: the character that may enclose a field. Without it nothing is quoted."`
	NullMarker Marker   `yaml:"null_marker" doc:"For delimited: the unquoted text that stands for null, which may be empty. Without it no field is null."`
	HeaderLine bool     `yaml:"header_line" doc:"For delimited: each value starts with a line that names its fields."`
}

// Marker is a text for which being empty differs from not being set.
type Marker struct {
	text string
	set  bool
}

// NewMarker returns a marker that is set.
func NewMarker(text string) Marker { return Marker{text: text, set: true} }

// UnmarshalText sets the marker.
func (m *Marker) UnmarshalText(text []byte) error {
	*m = NewMarker(string(text))
	return nil
}

func (m Marker) matches(text string) bool { return m.set && text == m.text }

// Validate implements engine.Validator.
func (c *Config) Validate() (problems []engine.Problem) {
	report := func(key, message string) { problems = append(problems, engine.Problem{Key: key, Message: message}) }
	d := c.dialect(formats.Value)
	switch {
	case d.delimiter == `\t`, strings.EqualFold(d.delimiter, "tab"):
		report("delimiter", `this would be taken letter by letter; for a tab, write "\t" in double quotes`)
	case strings.ContainsAny(d.delimiter, lineBreaks):
		report("delimiter", "must not hold a line break")
	case utf8.RuneCountInString(d.quote) > 1:
		report("quote", `must be one character, such as '"'`)
	case d.quote != "" && strings.Contains(d.delimiter+lineBreaks, d.quote):
		report("quote", "must be neither a line break nor part of the delimiter")
	case d.null.set && !d.standsBare(d.null.text):
		report("null_marker", "must hold no delimiter, quote or line break")
	}
	if name, found := repeated(c.Columns); found {
		report("columns", fmt.Sprintf("%q is listed twice; give each column its own name", name))
	}
	if name, found := repeated(c.KeyColumns); found {
		report("key_columns", fmt.Sprintf("%q is listed twice; give each column its own name", name))
	}
	return problems
}

const lineBreaks = "\r\n"

// dialect is a Config as it applies to one part of a record.
type dialect struct {
	delimiter, quote string
	null             Marker
	header           bool
	columns          []string
	// columnsKey is the key that gave columns, for messages.
	columnsKey string
}

func (c *Config) dialect(part formats.Part) dialect {
	d := dialect{delimiter: cmp.Or(c.Delimiter, ","), quote: c.Quote, null: c.NullMarker}
	if part == formats.Key {
		d.columns, d.columnsKey = c.KeyColumns, "key_columns"
	} else {
		d.columns, d.columnsKey, d.header = c.Columns, "columns", c.HeaderLine
	}
	return d
}

// standsBare reports whether text is still one field when it is written without quotes.
func (d *dialect) standsBare(text string) bool {
	if strings.ContainsAny(text, lineBreaks) || strings.Contains(text, d.delimiter) || d.quote != "" && strings.Contains(text, d.quote) {
		return false
	}
	// Before the delimiter "||", the text "a|" would end one character early.
	return len(d.delimiter) == 1 || strings.Index(text+d.delimiter, d.delimiter) == len(text)
}

func repeated(names []string) (name string, found bool) {
	seen := make(map[string]bool, len(names))
	for _, name := range names {
		if seen[name] {
			return name, true
		}
		seen[name] = true
	}
	return "", false
}

func countError(fields int, namedBy string, names int) error {
	noun := "fields"
	if fields == 1 {
		noun = "field"
	}
	return fmt.Errorf("the row has %d %s, but %s has %d; check the row, delimiter and quote", fields, noun, namedBy, names)
}
