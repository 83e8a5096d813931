package coltype

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
)

var errStringOrJSON = errors.New("the string could be meant as a string or as the text of a JSON document; " +
	"if it is a document, say so with a map's cast to json, or give the column any comment, which makes it yours")

func (e *Encoder) appendJSON(dst []byte, v value.Value, s *schema.Schema, t *Type) ([]byte, error) {
	if v.Kind() != value.KindString {
		if err := checkMembers(v, t.name == sqlJSONB); err != nil {
			return dst, err
		}
		return jsonvalue.Append(dst, v)
	}
	switch {
	case s.Logical() == schema.LogicalJSON:
	case t.Maker == FromRows, e.record != nil && e.record.Marks.Has(engine.Document):
		return jsonvalue.Append(dst, v)
	case t.Maker == Presumed:
		if _, err := e.parser.Parse(v.Text()); err == nil {
			return dst, errStringOrJSON
		}
		return jsonvalue.Append(dst, v)
	}
	return append(dst, v.Text()...), e.checkJSONText(v.Text(), t)
}

// checkJSONText fails for a document that json holds and jsonb does not. It leaves text that is no JSON to the database.
func (e *Encoder) checkJSONText(text string, t *Type) (err error) {
	if t.name != sqlJSONB {
		return nil
	}
	if strings.Count(text, ":") > 1 {
		if document, invalid := e.parser.Parse(text); invalid == nil {
			err = checkMembers(document, true)
		}
	}
	if t.Maker != User && (err != nil || strings.Contains(text, `\u0000`) && strings.Contains(strings.ReplaceAll(text, `\\`, ""), `\u0000`)) {
		return t.widenTo("json")
	}
	return err
}

// checkMembers fails if a part of v would be lost in JSON, or with unique in jsonb.
func checkMembers(v value.Value, unique bool) error {
	switch v.Kind() {
	case value.KindMinKey, value.KindMaxKey:
		return errKeyBound
	case value.KindObject, value.KindArray:
	default:
		return nil
	}
	var room [16]string
	names := room[:0]
	for name, member := range v.Fields() {
		if err := checkMembers(member, unique); err != nil {
			return err
		}
		if unique && v.Kind() == value.KindObject {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("an object has the name %.40q twice, and jsonb would keep only the last; give the column the type json", names[i])
		}
	}
	return nil
}

// appendKeyValues writes an object for the extension hstore. Debezium sends the object's JSON text.
func (e *Encoder) appendKeyValues(dst []byte, v value.Value, s *schema.Schema) (_ []byte, err error) {
	if v.Kind() == value.KindString && s.Logical() == schema.LogicalJSON {
		if v, err = e.parser.Parse(v.Text()); err != nil {
			return dst, err
		}
	}
	if v.Kind() != value.KindObject {
		return appendUsual(dst, v)
	}
	if err := checkMembers(v, true); err != nil {
		return dst, err
	}
	start := len(dst)
	for name, member := range v.Fields() {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(quoteFrom(append(dst, name...), len(dst)), "=>"...)
		if member.IsNull() {
			dst = append(dst, "NULL"...)
			continue
		}
		at := len(dst)
		if dst, err = appendUsual(dst, member); err != nil {
			return dst, err
		}
		dst = quoteFrom(dst, at)
	}
	return dst, nil
}

// appendSparseVector writes Debezium's object for the extension pgvector, as in {1:0.5,4:2}/5.
func appendSparseVector(dst []byte, v value.Value) (_ []byte, err error) {
	if v.Get("vector").Kind() != value.KindArray {
		return appendUsual(dst, v)
	}
	dst = append(dst, '{')
	for index, pair := range v.Get("vector").Fields() {
		if index != "0" {
			dst = append(dst, ',')
		}
		if dst, err = appendUsual(fmt.Appendf(dst, "%d:", pair.Get("0").Int()), pair.Get("1")); err != nil {
			return dst, err
		}
	}
	return fmt.Appendf(dst, "}/%d", v.Get("dimensions").Int()), nil
}
