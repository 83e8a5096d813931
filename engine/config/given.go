package config

import (
	"fmt"
	"reflect"
)

// Given returns the values of the keys under e that differ from their defaults, by their dotted paths. decoded
// is what Decode has made of e. Variables are expanded, secrets are left out, and a list is one value.
func Given(e Entry, decoded any) map[string]string {
	given, v := map[string]string{}, reflect.ValueOf(decoded).Elem()
	defaults := reflect.New(v.Type()).Elem()
	fillDefaults(Environment{}, defaults, Fields(v.Type()))
	addGiven(given, "", e, v, defaults)
	return given
}

func addGiven(given map[string]string, path string, e Entry, v, fallback reflect.Value) {
	switch form := FormOf(v.Type()); {
	case form == FormSecret, reflect.DeepEqual(v.Interface(), fallback.Interface()):
	case form == FormStruct:
		for _, f := range Fields(v.Type()) {
			if child, set := e.Get(f.Key); set {
				addGiven(given, joinPath(path, f.Key), child, v.FieldByIndex(f.index), fallback.FieldByIndex(f.index))
			}
		}
	case form == FormMap:
		for _, child := range e.Children() {
			given[joinPath(path, child.Key)] = spell(child, v.MapIndex(reflect.ValueOf(child.Key).Convert(v.Type().Key())))
		}
	case form != FormList || v.Len()+fallback.Len() > 0:
		given[path] = spell(e, v)
	}
}

// spell returns one text for the ways of writing a value, such as 60s and 1m.
func spell(e Entry, v reflect.Value) string {
	switch FormOf(v.Type()) {
	case FormSecret:
		return ""
	case FormString, FormText, FormPath:
		return e.Value.Text
	case FormList:
		var items []string
		for i, item := range e.Items() {
			items = append(items, spell(item, v.Index(i)))
		}
		return fmt.Sprintf("%q", items)
	case FormStruct, FormMap:
		members := map[string]string{}
		addGiven(members, "", e, v, reflect.Zero(v.Type()))
		return fmt.Sprintf("%q", members)
	default:
		return fmt.Sprint(v.Interface())
	}
}
