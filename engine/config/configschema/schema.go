// Package configschema describes config structs as JSON Schema, for editors.
// The schema accepts whatever package config does, and also some files that
// break rules which tags cannot express.
//
// This package is not a stable API.
package configschema

import (
	"encoding/json"
	"reflect"
	"strings"

	"streamctl/engine"
	"streamctl/engine/config"
)

// Schema is the part of JSON Schema draft 7 that config structs need.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Patterned   map[string]*Schema `json:"patternProperties,omitempty"`
	Additional  *Schema            `json:"additionalProperties,omitempty"`
	AnyOf       []*Schema          `json:"anyOf,omitempty"`
	AllOf       []*Schema          `json:"allOf,omitempty"`
	If          *Schema            `json:"if,omitempty"`
	Then        *Schema            `json:"then,omitempty"`

	// never makes this the schema false, which nothing matches.
	never bool
}

// MarshalJSON implements json.Marshaler.
func (s *Schema) MarshalJSON() ([]byte, error) {
	type plain Schema
	if s.never {
		return []byte("false"), nil
	}
	return json.Marshal((*plain)(s))
}

// The texts that package config reads as each form.
const (
	reference    = `\$\{`
	boolText     = `^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$`
	integerText  = `^[-+]?[0-9_]+$`
	numberText   = `^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$`
	durationText = `^[ +]*(0 *|([0-9. ]+(ns|us|µs|μs|ms|s|m|h) *)+)$`
	sizeText     = `^[ +]*[0-9.]+([eE][-+]?[0-9]+)? *(([KkMmGg][Ii]?)?[Bb])?$`
)

// Pipeline returns the schema of a pipeline file whose other top-level keys are those of settings.
func Pipeline(settings reflect.Type, sources []engine.Type[engine.Source], operators []engine.Type[engine.Operator], sinks []engine.Type[engine.Sink]) *Schema {
	inputs := of(reflect.TypeFor[[]string](), config.Field{})
	inputs.Description = "The ids of the nodes to read. <id>.errors is what a node rejects."

	s := object(settings)
	s.Dialect, s.Title, s.Type = "http://json-schema.org/draft-07/schema#", "streamctl pipeline", []string{"object"}
	s.Required = append(s.Required, "sources", "sinks")
	s.Patterned = map[string]*Schema{"^x-": {Description: "A place for YAML anchors."}}
	s.Properties["sources"] = section("Where records come from, by id.", sources, nil)
	s.Properties["operators"] = section("What happens to records on their way, by id.", operators, inputs)
	s.Properties["sinks"] = section("Where records go, by id.", sinks, inputs)
	s.Properties["operators"].Type = []string{"object", "null"}
	return s
}

// section describes the nodes of one role. inputs is nil for sources.
func section[N any](description string, types []engine.Type[N], inputs *Schema) *Schema {
	node := &Schema{Type: []string{"object"}, Required: []string{"type"}, Properties: map[string]*Schema{}}
	var names []string
	for _, t := range types {
		names = append(names, t.Name)
		keys := object(reflect.TypeOf(t.New()).Elem())
		summary, _, _ := strings.Cut(t.Doc, "\n\n")
		keys.Properties["type"] = &Schema{Description: strings.TrimSpace(summary)}
		if inputs != nil {
			keys.Properties["inputs"] = &Schema{}
		}
		isType := &Schema{Required: []string{"type"}, Properties: map[string]*Schema{"type": {Enum: []json.RawMessage{quoted(t.Name)}}}}
		node.AllOf = append(node.AllOf, &Schema{If: isType, Then: keys})
	}
	node.Properties["type"] = choice(names)
	if inputs != nil {
		node.Properties["inputs"], node.Required = inputs, append(node.Required, "inputs")
	}
	return &Schema{Description: description, Type: []string{"object"}, Additional: node}
}

func object(t reflect.Type) *Schema {
	s := &Schema{Type: []string{"object", "null"}, Properties: map[string]*Schema{}, Additional: &Schema{never: true}}
	for _, f := range config.Fields(t) {
		key := of(f.Type, f)
		key.Description, key.Default = f.Doc, defaultOf(f)
		s.Properties[f.Key] = key
		if f.Required {
			s.Required = append(s.Required, f.Key)
		}
	}
	return s
}

// of describes a value of type t. The choices and the minimum of f hold for each item of a list or a map.
func of(t reflect.Type, f config.Field) *Schema {
	switch form := config.FormOf(t); {
	case form == config.FormStruct:
		return object(t)
	case form == config.FormList:
		item := of(t.Elem(), f)
		return &Schema{AnyOf: []*Schema{{Type: []string{"array"}, Items: item}, item}}
	case form == config.FormMap:
		return &Schema{Type: []string{"object"}, Additional: of(t.Elem(), f)}
	case len(f.Enum) > 0:
		return choice(f.Enum)
	case form == config.FormBool:
		return scalar("boolean", boolText, "")
	case form == config.FormInteger:
		return scalar("integer", integerText, f.Min)
	case form == config.FormNumber:
		return scalar("number", numberText, f.Min)
	case form == config.FormSize:
		return scalar("number", sizeText, "0")
	case form == config.FormDuration:
		return &Schema{AnyOf: []*Schema{text(durationText + "|" + reference), {Enum: []json.RawMessage{[]byte("0")}}}}
	default:
		return &Schema{Type: []string{"string", "number", "boolean"}}
	}
}

func text(pattern string) *Schema { return &Schema{Type: []string{"string"}, Pattern: pattern} }

// scalar describes a value that may also be quoted, or hold a variable.
func scalar(kind, pattern, minimum string) *Schema {
	s := &Schema{Type: []string{kind, "string"}, Pattern: pattern + "|" + reference}
	if isLiteral(minimum) {
		s.Minimum = json.Number(minimum)
	}
	return s
}

func choice(choices []string) *Schema {
	listed := new(Schema)
	for _, c := range choices {
		if listed.Enum = append(listed.Enum, quoted(c)); isLiteral(c) {
			listed.Enum = append(listed.Enum, json.RawMessage(c))
		}
	}
	return &Schema{AnyOf: []*Schema{listed, text(reference)}}
}

// defaultOf leaves out a default that is written in YAML's own syntax.
func defaultOf(f config.Field) json.RawMessage {
	switch {
	case f.Default == "", strings.ContainsAny(f.Default[:1], `[{"'`):
		return nil
	case isLiteral(f.Default):
		return json.RawMessage(f.Default)
	default:
		return quoted(f.Default)
	}
}

// isLiteral reports whether YAML reads a tag's text as a number or a boolean.
func isLiteral(text string) bool { return text != "null" && json.Valid([]byte(text)) }

func quoted(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string always has a JSON form.
	return data
}
