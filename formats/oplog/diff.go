package oplog

import (
	"fmt"
	"strconv"
	"strings"

	"streamctl/engine/patch"
	"streamctl/engine/value"
)

// diffSteps translates the o field of an update that is no replacement.
func diffSteps(update value.Value) ([]patch.Step, error) {
	switch version := update.Get("$v"); {
	case version.Int() == 2 && update.Get("diff").Kind() == value.KindObject:
		return appendDiff(nil, "", update.Get("diff"))
	case version.Int() == 1, version.Missing():
		return modifierSteps(update)
	default:
		return nil, fmt.Errorf("update with $v %d: %w", version.Int(), ErrUnknownFormat)
	}
}

var objectSections = map[string]patch.Op{"d": patch.Remove, "u": patch.Set, "i": patch.Add}

// appendDiff reads a $v 2 diff, whose names are literal.
func appendDiff(steps []patch.Step, path string, diff value.Value) (_ []patch.Step, err error) {
	ofArray := diff.Get("a").Bool()
	for section, content := range diff.Fields() {
		isObject := content.Kind() == value.KindObject
		switch op := objectSections[section]; {
		case ofArray && section == "a":
		case ofArray && section == "l":
			steps = append(steps, patch.Step{Op: patch.Resize, Path: path, Value: content})
		case ofArray && strings.HasPrefix(section, "u") && isIndex(section[1:]):
			steps = append(steps, patch.Step{Op: patch.Set, Path: patch.Join(path, section[1:]), Value: content})
		case isObject && strings.HasPrefix(section, "s") && (!ofArray || isIndex(section[1:])):
			if steps, err = appendDiff(steps, patch.Join(path, section[1:]), content); err != nil {
				return nil, err
			}
		case isObject && !ofArray && op != "":
			steps = appendFields(steps, op, content, func(name string) string { return patch.Join(path, name) })
		default:
			return nil, fmt.Errorf("diff section %q: %w", section, ErrUnknownFormat)
		}
	}
	return steps, nil
}

func isIndex(s string) bool {
	_, err := strconv.ParseUint(s, 10, 32)
	return err == nil
}

// modifierSteps reads a $v 1 update, whose names are dotted paths.
func modifierSteps(update value.Value) ([]patch.Step, error) {
	var steps []patch.Step
	for modifier, fields := range update.Fields() {
		switch modifier {
		case "$v":
		case "$set":
			steps = appendFields(steps, patch.Put, fields, DottedPath)
		case "$unset":
			steps = appendFields(steps, patch.Remove, fields, DottedPath)
		default:
			return nil, fmt.Errorf("update modifier %q: %w", modifier, ErrUnknownFormat)
		}
	}
	return steps, nil
}

// DottedPath turns a path such as a.b.0 into the path of a patch step.
func DottedPath(dotted string) (path string) {
	for name := range strings.SplitSeq(dotted, ".") {
		path = patch.Join(path, name)
	}
	return path
}

func appendFields(steps []patch.Step, op patch.Op, fields value.Value, pathOf func(name string) string) []patch.Step {
	for name, field := range fields.Fields() {
		if op == patch.Remove {
			field = value.Value{}
		}
		steps = append(steps, patch.Step{Op: op, Path: pathOf(name), Value: field})
	}
	return steps
}
