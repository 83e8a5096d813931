package connect

import (
	"fmt"
	"strings"

	"streamctl/engine/config"
)

// Place is a position in a Connect file.
type Place struct {
	File string
	config.Position
}

func (p Place) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column) }

// setting is a key with its value. One that no file has is placed at the start of its connector.
type setting struct {
	Place
	key string
	// raw is the value as it was written, and value the same once trimmed.
	raw, value string
	// present tells a blank value from none.
	present bool
}

func newSetting(at Place, key, raw string) setting {
	return setting{Place: at, key: key, raw: raw, value: trim(raw), present: true}
}

// trim is Java's String.trim, which Connect applies to each value.
func trim(text string) string { return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }) }

// given takes a blank value for none, since the vendors' files list every key.
func (s setting) given() bool { return s.value != "" }

// with returns another value that stems from the same line.
func (s setting) with(value string) setting {
	s.value = value
	return s
}

// items splits a list at its commas.
func (s setting) items() (items []string) {
	for item := range strings.SplitSeq(s.value, ",") {
		if item = trim(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// class returns a Java class's name without its package.
func (s setting) class() string { return s.value[strings.LastIndexByte(s.value, '.')+1:] }

// section holds the settings of a worker or of one connector.
type section struct {
	Place
	settings map[string]setting
	// read holds the keys that have had their effect, or their remark.
	read map[string]bool
}

func newSection(at Place) *section {
	return &section{Place: at, settings: map[string]setting{}, read: map[string]bool{}}
}

func (s *section) has(key string) bool { return s.settings[key].present }

// add lets the last of two lines win, as Java does.
func (s *section) add(added setting, r *report) {
	if earlier := s.settings[added.key]; earlier.present && earlier.value != added.value {
		r.warn(earlier, "is set again on line %d, which wins", added.Line)
	}
	s.settings[added.key] = added
}
