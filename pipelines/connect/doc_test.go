package connect

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

func archives(t testing.TB) (all []*txtar.Archive) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, archive)
	}
	return all
}

// manualPrefixes are those that the manual explains once, and leaves out of its tables.
var manualPrefixes = regexp.MustCompile(`^((consumer|producer)\.(override\.)?|(key|value)\.converter\.(schema\.registry\.(ssl\.))?)`)

func manualName(key string) string {
	if strings.HasPrefix(key, "consumer.") && strings.HasSuffix(key, ".group.id") {
		return key
	}
	return strings.Replace(manualPrefixes.ReplaceAllString(key, "$6"), "hoodie.streamer.", "hoodie.deltastreamer.", 1)
}

// usedKeys returns each key that the cases look for, with the keys of a pipeline file that it went into.
func usedKeys(t *testing.T) map[string][]string {
	used := map[string][]string{}
	var collect func(e *entry)
	collect = func(e *entry) {
		if e.from.present && e.yaml != "" {
			used[manualName(e.from.key)] = append(used[manualName(e.from.key)], e.key)
		}
		for _, child := range e.entries {
			// The names of SASL extensions are the user's.
			if child.key != "extensions" {
				collect(child)
			}
		}
	}
	for _, archive := range archives(t) {
		for line := range strings.Lines(string(archive.Comment)) {
			tr := newTranslation(sealed)
			var sections []*section
			for _, file := range archive.Files {
				if slices.Contains(strings.Fields(line), file.Name) {
					sections = append(sections, File{file.Name, file.Data}.parse(&tr.report)...)
				}
			}
			collect(tr.translate(sections, setting{}))
			for key := range tr.asked {
				used[manualName(key)] = slices.Clip(used[manualName(key)])
			}
		}
	}
	return used
}

// manualRows returns the rest of each table row, by the keys in its first cell.
func manualRows(t *testing.T) map[string]string {
	page, err := os.ReadFile("../../docs/reference/kafka-connect-keys.md")
	if err != nil {
		t.Fatal(err)
	}
	rows, inTable := map[string]string{}, false
	code := regexp.MustCompile("`([^`]+)`")
	for line := range strings.Lines(string(page)) {
		cells := strings.SplitN(line, "|", 3)
		if inTable = len(cells) == 3 && (inTable || cells[1] == " Key "); inTable {
			for _, key := range code.FindAllStringSubmatch(cells[1], -1) {
				rows[key[1]] += cells[2]
			}
		}
	}
	return rows
}

func TestTheManualMapsEachKey(t *testing.T) {
	used, rows := usedKeys(t), manualRows(t)
	for _, r := range unreadRules {
		for _, pattern := range r.patterns {
			used[pattern] = slices.Clip(used[pattern])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(used)) {
		row, listed := rows[key]
		if !listed {
			t.Errorf("the manual lacks %s", key)
		}
		for _, target := range slices.Compact(slices.Sorted(slices.Values(used[key]))) {
			if listed && !regexp.MustCompile("[`.]"+regexp.QuoteMeta(target)+"[`:]").MatchString(row) {
				t.Errorf("the manual does not say that %s sets %s", key, target)
			}
		}
	}
	for key := range rows {
		if _, known := used[key]; !known && key != "config.providers.*.class" {
			t.Errorf("the manual has %s, which is unknown", key)
		}
	}
}
