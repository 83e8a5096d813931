package connect

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"streamctl/engine/config"
)

// jsonFile reads the bodies of Connect's REST calls: {"name", "config"}, a bare config, or an array of those.
type jsonFile struct {
	path, text string
	*report
	// lineStarts are offsets into text.
	lineStarts []int
	// last is the place that was asked for last, at the offset lastOffset. It keeps one long line from taking quadratic time.
	last       config.Position
	lastOffset int
}

// jsonItem is a member of an object, or an item of an array, that is valid JSON.
type jsonItem struct {
	Place
	name string
	text string
	// offset is where text starts in the file.
	offset int
}

func parseJSON(path, text string, r *report) (sections []*section) {
	f := &jsonFile{path: path, text: text, report: r, lineStarts: []int{0}}
	for _, end := range lineEnd.FindAllStringIndex(text, -1) {
		f.lineStarts = append(f.lineStarts, end[1])
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); bad {
		r.fail(setting{Place: f.place(max(int(syntax.Offset)-1, 0))},
			"this is not valid JSON; look for a missing quote or bracket, a comment, or a comma too few or too many")
		return nil
	}
	root := jsonItem{text: strings.TrimSpace(text), offset: len(text) - len(strings.TrimLeft(text, jsonBlanks))}
	root.Place = f.place(root.offset)
	connectors := []jsonItem{root}
	if root.text[0] == '[' {
		connectors = f.inside(root)
	}
	for _, connector := range connectors {
		if connector.text[0] != '{' {
			r.fail(setting{Place: connector.Place}, `expected a connector, as in {"name": "...", "config": {...}}`)
			continue
		}
		sections = append(sections, f.connector(connector))
	}
	return sections
}

const jsonBlanks = " \t\r\n"

func (f *jsonFile) place(offset int) Place {
	line, _ := slices.BinarySearch(f.lineStarts, offset+1)
	if f.last.Line != line || f.lastOffset > offset {
		f.last, f.lastOffset = config.Position{Line: line, Column: 1}, f.lineStarts[line-1]
	}
	f.last.Column += utf8.RuneCountInString(f.text[f.lastOffset:offset])
	f.lastOffset = offset
	return Place{f.path, f.last}
}

// inside returns what an object or an array holds.
func (f *jsonFile) inside(parent jsonItem) (items []jsonItem) {
	decoder := json.NewDecoder(strings.NewReader(parent.text))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		rest := strings.TrimLeft(parent.text[decoder.InputOffset():], jsonBlanks+",")
		item := jsonItem{Place: f.place(parent.offset + len(parent.text) - len(rest))}
		if parent.text[0] == '{' {
			var name json.Token
			name, err = decoder.Token()
			item.name, _ = name.(string) // A member's name is a string unless err is set.
		}
		var raw json.RawMessage
		if err = errors.Join(err, decoder.Decode(&raw)); err == nil {
			item.text, item.offset = string(raw), parent.offset+int(decoder.InputOffset())-len(raw)
			items = append(items, item)
		}
	}
	if err != nil {
		f.fail(setting{Place: parent.Place}, "this is not valid JSON")
	}
	return items
}

func (f *jsonFile) connector(object jsonItem) *section {
	parsed := newSection(object.Place)
	members := f.inside(object)
	wrapped := slices.ContainsFunc(members, func(m jsonItem) bool { return m.name == "config" })
	for _, member := range members {
		about := setting{Place: member.Place, key: member.name}
		switch {
		case !wrapped || member.name == "name":
			f.addSetting(parsed, member)
		case member.name == "config" && member.text[0] == '{':
			for _, key := range f.inside(member) {
				f.addSetting(parsed, key)
			}
		case member.name == "config":
			f.fail(about, "expected an object with the connector's keys")
		case slices.Contains([]string{"tasks", "type", "initial_state"}, member.name):
			f.note(about, "is for Connect's REST interface")
		default:
			f.stray(about, `this member is ignored, since it stands outside "config"`)
		}
	}
	return parsed
}

func (f *jsonFile) addSetting(to *section, member jsonItem) {
	value := member.text
	switch member.text[0] {
	case '{', '[':
		f.fail(setting{Place: member.Place, key: member.name}, "expected a string; write a list with commas, and put JSON in a string")
		return
	case '"', 'n':
		value = ""
		if err := json.Unmarshal([]byte(member.text), &value); err != nil {
			f.fail(setting{Place: member.Place, key: member.name}, "this is not a valid JSON string")
		}
	}
	to.add(newSetting(member.Place, member.name, value), f.report)
}
