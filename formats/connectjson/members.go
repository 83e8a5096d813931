package connectjson

import (
	"errors"
	"fmt"
	"slices"

	"streamctl/engine/schema"
	"streamctl/engine/value"
)

// memberStack lines up the members of nested objects with the fields of their structs.
type memberStack []value.Value

// push returns the member for each field of s, missing where v has none. They stay valid until pop.
func (m *memberStack) push(v value.Value, s *schema.Schema) ([]value.Value, error) {
	start := len(*m)
	*m = slices.Grow(*m, len(s.Fields))[:start+len(s.Fields)]
	members := (*m)[start:]
	clear(members)
	var places map[string]int // made only if a member is out of order
	at := 0
	for name, member := range v.Fields() {
		if at >= len(s.Fields) || s.Fields[at].Name != name {
			if places == nil {
				places = placesOf(s)
			}
			var known bool
			if at, known = places[name]; !known {
				return nil, errNoField(name)
			}
		}
		if !members[at].Missing() {
			return nil, errTwice(name)
		}
		members[at] = member
		at++
	}
	return members, nil
}

func errNoField(name string) error {
	return fmt.Errorf("the schema has no field %q, so the member would be lost", name)
}

func errTwice(name string) error { return fmt.Errorf("the member %q occurs twice", name) }

func (m *memberStack) pop(members []value.Value) { *m = (*m)[:len(*m)-len(members)] }

func placesOf(s *schema.Schema) map[string]int {
	places := make(map[string]int, len(s.Fields))
	for i, field := range s.Fields {
		places[field.Name] = i
	}
	return places
}

// splitPair returns the halves of one entry of a map whose keys are not strings.
func splitPair(pair value.Value) (key, item value.Value, err error) {
	key, item = pair.Get("0"), pair.Get("1")
	if pair.Kind() != value.KindArray || item.Missing() || !pair.Get("2").Missing() {
		err = errors.New("an entry of a map must be an array of a key and a value")
	}
	return key, item, err
}

// containerKind returns the kind of value that an array, a map or a struct holds.
func containerKind(s *schema.Schema) value.Kind {
	if s.Type == schema.Struct || s.Type == schema.Map && s.Keys.Type == schema.String {
		return value.KindObject
	}
	return value.KindArray
}

// within adds to err the place in a container at which it happened.
func within(container value.Kind, name string, err error) error {
	if container == value.KindArray {
		return fmt.Errorf("item %s: %w", name, err)
	}
	return fmt.Errorf("field %q: %w", name, err)
}
