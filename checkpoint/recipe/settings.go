package recipe

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Selector is the ability of a source to say which of a server's tables or topics it reads.
type Selector interface {
	Selection() Selection
	// Selects reports whether a selection has the table or topic with a name.
	Selects(s Selection, name string) bool
	// Suspects returns names that stand for what the source may have read under
	// an earlier selection, for a sink that has no full record of that. splits may be missing.
	Suspects(earlier Selection, splits []string) []string
}

// Selection holds names or patterns. Only its source knows what they mean.
type Selection struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
}

// Settings has a digest of the value of each key.
type Settings map[string]string

// SettingsOf digests values. A variable may have put a secret into one, so a digest is too short to confirm a guess of any length.
func SettingsOf(values map[string]string) Settings {
	const length = 8
	settings := Settings{}
	for key, text := range values {
		settings[key] = digest(text)[:length]
	}
	return settings
}

// differences returns the keys whose values differ, in order.
func (s Settings) differences(other Settings) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(other))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return s[key] == other[key] })
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}

// Only returns given, less all keys but these.
func Only(given map[string]string, keys ...string) map[string]string {
	maps.DeleteFunc(given, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return given
}

// Set spells a list whose order means nothing.
func Set(items []string) string {
	return fmt.Sprintf("%q", slices.Compact(slices.Sorted(slices.Values(items))))
}

// Respell passes the value of a key through spell, if it is given.
func Respell(given map[string]string, key string, spell func(string) string) {
	if text, set := given[key]; set {
		given[key] = spell(text)
	}
}

// JSON spells a document without its spacing. Other text stays as it is.
func JSON(text string) string {
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return text
	}
	return compact.String()
}
