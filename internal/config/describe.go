package config

import (
	"reflect"
	"regexp"
	"slices"
)

// urlSecrets matches the login and the query of a URL. Of one with a ? before an @ it matches all, since either may be part of a secret.
var urlSecrets = regexp.MustCompile(`(?s)(://)(?:.*\?.*@.*|.*@)|\?.*`)

// Describe adds the text of each key under e to keys, by its path. t is the type that e decodes
// into. Nothing secret is added: a variable stands for its value, and a secret is only said to be set.
func Describe(e Entry, t reflect.Type, keys map[string]string) {
	form := FormOf(t)
	switch {
	case e.Value.Kind == Null:
	case form == FormList:
		for _, item := range e.Items() {
			Describe(item, t.Elem(), keys)
		}
	case form == FormMap:
		for _, child := range e.Children() {
			Describe(child, t.Elem(), keys)
		}
	case form == FormStruct:
		fields := Fields(t)
		for _, child := range e.Children() {
			childType := reflect.TypeFor[[]string]() // A key that the caller reads itself.
			if i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == child.Key }); i >= 0 {
				childType = fields[i].Type
			}
			Describe(child, childType, keys)
		}
	case form == FormSecret:
		keys[e.Path] = "a secret"
	case len(e.Value.fills) > 0:
		keys[e.Path] = e.Value.references()
	case urlPrefix.MatchString(e.Value.Text):
		keys[e.Path] = urlSecrets.ReplaceAllString(e.Value.Text, "$1")
	default:
		keys[e.Path] = e.Value.Text
	}
}

var urlPrefix = regexp.MustCompile(`^[\w:+]+://`)
