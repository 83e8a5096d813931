package elasticsearch

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"streamctl/engine/value"
)

// mapping is how an index reads the fields of its documents. Queries see a value as the mapping reads it, not as _source holds it.
type mapping struct {
	field
	Templates []map[string]dynamicTemplate `json:"dynamic_templates"`

	// stencil is for the writer's goroutine alone.
	stencil stencil
}

func (m *mapping) resetStencil() { m.stencil = stencil{root: slot{field: &m.field}} }

// field is the mapping of one field, as the server describes it and takes it.
type field struct {
	Type       string            `json:"type,omitempty"`
	Properties map[string]*field `json:"properties,omitempty"`
	Coerce     *bool             `json:"coerce,omitempty"`
	Meta       map[string]string `json:"meta,omitempty"`
	Fields     map[string]*field `json:"fields,omitempty"`
	// These three are booleans or text, by the server's version.
	Dynamic    any `json:"dynamic,omitempty"`
	Enabled    any `json:"enabled,omitempty"`
	Subobjects any `json:"subobjects,omitempty"`

	// guesses says that the field is an object whose new members the server types by their first values.
	guesses bool
}

func parseMapping(text json.RawMessage) (*mapping, error) {
	m := new(mapping)
	if text != nil {
		if err := json.Unmarshal(text, m); err != nil {
			return nil, err
		}
	}
	m.inherit(true)
	m.resetStencil()
	return m, nil
}

func (f *field) isObject() bool { return f.Type == "" || f.Type == "object" || f.Type == "nested" }

// inherit sets guesses, in f and below.
func (f *field) inherit(dynamic bool) {
	on := func(setting any) bool { return setting == nil || fmt.Sprint(setting) == "true" }
	if f.Dynamic != nil {
		dynamic = on(f.Dynamic)
	}
	f.guesses = dynamic && f.isObject() && on(f.Enabled) && on(f.Subobjects)
	for _, member := range f.Properties {
		if member != nil {
			member.inherit(dynamic)
		}
	}
}

// visitor is told of a value, and of its field, which is nil if the server would guess it. It must not keep the path.
type visitor func(f *field, path []string, v value.Value)

// walk visits the values in v that a guess can misread: numbers and far dates. f is the field of v.
// It leaves out what the index does not map, and what a type such as geo_point reads as a whole.
func walk(f *field, path []string, v value.Value, visit visitor) {
	switch v.Kind() {
	case value.KindObject:
		if f != nil && !f.isObject() {
			return
		}
		for name, member := range v.Fields() {
			if !canMislead(member) || len(path) == 0 && name == idField {
				continue
			}
			if below, longer, mapped := f.descend(path, name); mapped {
				walk(below, longer, member, visit)
			}
		}
	case value.KindArray:
		if f == nil && couldBeVector(v) {
			return
		}
		for _, item := range v.Fields() {
			if canMislead(item) {
				walk(f, path, item, visit)
			}
		}
	default:
		visit(f, path, v)
	}
}

func canMislead(v value.Value) bool {
	switch v.Kind() {
	case value.KindObject, value.KindArray, value.KindInt32, value.KindInt64, value.KindDouble, value.KindDecimal128, value.KindNumber:
		return true
	case value.KindDateTime, value.KindInstant, value.KindLocalTime, value.KindDate:
		return isFarDate(v)
	default:
		return false
	}
}

// couldBeVector reports whether Elasticsearch may guess dense_vector for an array, which is better than what the sink would choose.
func couldBeVector(array value.Value) bool {
	const leastDimensions = 128
	n := 0
	for _, item := range array.Fields() {
		if item.Kind() != value.KindDouble && item.Kind() != value.KindNumber && item.Kind() != value.KindInt64 {
			return false
		}
		n++
		if n == leastDimensions {
			return true
		}
	}
	return false
}

// descend finds a member of f, which may be nil, and reports whether the index maps it or would. Dots in a name nest.
func (f *field) descend(path []string, name string) (_ *field, _ []string, mapped bool) {
	if f != nil {
		if member := f.Properties[name]; member != nil {
			return member, append(path, name), true
		}
	}
	for part := range strings.SplitSeq(name, ".") {
		path = append(path, part)
		if f == nil {
			continue
		}
		if f.Properties[part] == nil && !f.guesses {
			return nil, nil, false
		}
		f = f.Properties[part]
	}
	return f, path, true
}

// put sets the field at a path, with the objects that lead to it. Each of those gets the type that it has in like, which may be nil.
func (f *field) put(path []string, leaf, like *field) {
	if f.Properties == nil {
		f.Properties = map[string]*field{}
	}
	if len(path) == 1 {
		f.Properties[path[0]] = leaf
		return
	}
	if like != nil {
		like = like.Properties[path[0]]
	}
	if f.Properties[path[0]] == nil {
		f.Properties[path[0]] = &field{guesses: true}
		if like != nil {
			f.Properties[path[0]].Type = like.Type
		}
	}
	f.Properties[path[0]].put(path[1:], leaf, like)
}

// misreadingOf returns why queries do not see a value of a document as it is, or nil. m may be nil.
// It goes by the types that the server guesses, although a user may have declared the same.
func (m *mapping) misreadingOf(document value.Value) (reason error) {
	if m != nil {
		walk(&m.field, nil, document, func(f *field, path []string, v value.Value) {
			if f != nil && reason == nil {
				reason = f.misreading(path, v)
			}
		})
	}
	return reason
}

func (f *field) misreading(path []string, v value.Value) error {
	switch kind := v.Kind(); {
	case f.Type == "text" && f.Fields["keyword"] != nil && kind == value.KindDecimal128:
		return fmt.Errorf("field %q is mapped as text, so queries do not compare its decimals as numbers; reindex into an index that maps it as double",
			strings.Join(path, "."))
	case f.Type == "long" && f.Coerce == nil && hasFraction(v):
		return fmt.Errorf("field %q is mapped as long, so queries see its number without the fraction; reindex into an index that maps it as double, "+
			"or accept that with coerce: true in its mapping", strings.Join(path, "."))
	default:
		return nil
	}
}

func hasFraction(v value.Value) bool {
	d, err := v.Decimal()
	return err == nil && d.Shortest().Scale() > 0
}

// dynamicTemplate is a user's rule for new fields.
type dynamicTemplate struct {
	Types     oneOrMore `json:"match_mapping_type"`
	Names     oneOrMore `json:"match"`
	Paths     oneOrMore `json:"path_match"`
	PatternIs string    `json:"match_pattern"`
}

type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[]string)(o))
	}
	*o = make(oneOrMore, 1)
	return json.Unmarshal(text, &(*o)[0])
}

// hasRuleFor reports whether a dynamic template may be meant for the number at a path, or for a new object around it.
// In doubt it says yes. A rule for all strings is not meant for decimals, although they are sent as strings.
func (m *mapping) hasRuleFor(path []string) bool {
	for _, named := range m.Templates {
		for _, t := range named {
			f := &m.field
			for n := range path {
				if f != nil {
					f = f.Properties[path[n]]
				}
				if f == nil && t.mayMatch(path[:n+1], n < len(path)-1) {
					return true
				}
			}
		}
	}
	return false
}

func (t *dynamicTemplate) mayMatch(parts []string, object bool) bool {
	types := []string{"*", "long", "double"}
	if object {
		types = []string{"*", "object"}
	} else if t.Names != nil || t.Paths != nil {
		types = append(types, "string")
	}
	matches := func(patterns []string, text string) bool {
		return patterns == nil || t.PatternIs == "regex" || slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, err := path.Match(pattern, text)
			return matched || err != nil || strings.Contains(text, "/")
		})
	}
	return (t.Types == nil || slices.ContainsFunc(t.Types, func(name string) bool { return slices.Contains(types, name) })) &&
		matches(t.Names, parts[len(parts)-1]) && matches(t.Paths, strings.Join(parts, "."))
}
