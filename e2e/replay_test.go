//go:build e2e

package e2e

import (
	"maps"
	"os"
	"strings"
	"testing"
)

// replayCorrected moves the dead letters aside, corrects them by pairs of old and new text, and returns their file.
func replayCorrected(j *job, pairs ...string) string {
	letters := strings.NewReplacer(pairs...).Replace(j.read("rejected.jsonl"))
	must(j.t, os.WriteFile(j.path("letters.jsonl"), []byte(letters), 0o600))
	must(j.t, os.Remove(j.path("rejected.jsonl")))
	return j.path("letters.jsonl")
}

// wantReplay runs replay, whose report must have all the given parts.
func (j *job) wantReplay(flags []string, code int, parts ...string) {
	j.t.Helper()
	p := j.spawn(nil, "replay", flags...)
	p.wantExit(code)
	for _, part := range parts {
		if !strings.Contains(p.stdout.String(), part) {
			j.t.Errorf("the report lacks %q: %s", part, p.stdout.String())
		}
	}
}

// wantIndexed compares the field k of every document in an index.
func (m mirrored) wantIndexed(index string, want map[string]int) {
	m.t.Helper()
	if got := m.indexed(index); !maps.Equal(got, want) {
		m.t.Fatalf("%s holds %v, want %v", index, got, want)
	}
}

// The index refuses a word in k, and forgets the version of a delete at once.
const replayIndex = `{"settings": {"gc_deletes": "0s"}, "mappings": {"properties": {"k": {"type": "long"}}}}`

func replayIntoIndex(t *testing.T, m mirrored) {
	t.Run("today", func(t *testing.T) { replayByTodaysOperators(t, mirrored{deployment{m.Mongo, t}, m.search, "today"}) })
	const ns = "letters.items"
	m.ask("PUT", "/"+ns, replayIndex)
	// The first is rejected in the copy, and the others as changes.
	m.insert(ns, `{"_id": 1, "k": "one"}`)
	j := m.job("", repairMerge, "", "  rejected: {type: file, inputs: [search.errors], path: rejected.jsonl, format: value}")
	j.once()
	for id, word := range []string{"two", "three", "four", "five"} {
		m.insert(ns, `{"_id": %d, "k": %q}`, id+2, word)
	}
	j.once()
	m.update(ns, `{"_id": 2}`, `{"$set": {"k": 22}}`)
	m.remove(ns, `{"_id": 3}`)
	j.once()
	m.update(ns, `{"_id": 5}`, `{"$set": {"k": 55}}`)

	// 2 has a newer version in the index, 3 is deleted, 4 is not corrected, and the job has yet to read the change of 5.
	letters := replayCorrected(j, `:"one"`, ":1", `:"two"`, ":2", `:"three"`, ":3", `:"five"`, ":5")
	j.wantReplay([]string{"--file", letters}, 1, "search: 4 replayed, 1 skipped for a newer version in the target, 1 rejected again", "search: 1 replayed as source shop has them now")
	m.wantIndexed(ns, map[string]int{"1": 1, "2": 22, "5": 5})
	if again := j.rejectedLetters(); len(again) != 1 || !strings.Contains(again[0].Reason, `document "4"`) {
		t.Errorf("the new letters are %+v", again)
	}

	// The job's later changes beat the letters, and a second replay does not take them back.
	m.update(ns, `{"_id": 1}`, `{"$set": {"k": 11}}`)
	m.update(ns, `{"_id": 4}`, `{"$set": {"k": 44}}`)
	j.once()
	j.wantReplay([]string{"--file", letters}, 1, "search: 4 replayed, 3 skipped for a newer version in the target, 1 rejected again")
	m.wantIndexed(ns, map[string]int{"1": 11, "2": 22, "4": 44, "5": 55})
}

func replayByTodaysOperators(t *testing.T, m mirrored) {
	const ns = "today.items"
	const shown = "shown: {type: filter, inputs: [shop], where: value.hidden != true}\n  "
	const letters = "  rejected: {type: file, inputs: [search.errors], path: rejected.jsonl, format: value}"
	m.ask("PUT", "/"+ns, replayIndex)
	m.insert(ns, `{"_id": 1, "k": "one"}`)
	m.insert(ns, `{"_id": 2, "k": "two"}`)
	j := m.job("", shown+"latest: {type: cdc_merge, inputs: [shown]}", "", letters)
	j.once()

	// The filter has deleted 2 since, which the index has forgotten.
	m.update(ns, `{"_id": 2}`, `{"$set": {"hidden": true}}`)
	j.once()
	corrected := replayCorrected(j, `:"one"`, ":1", `:"two"`, ":2")
	j.wantReplay([]string{"--file", corrected}, 0, "search: 1 replayed\n", "search: 1 replayed as source shop has them now")
	m.wantIndexed(ns, map[string]int{"1": 1})

	// A letter that has passed an operator which is gone gives way to its document.
	m.update(ns, `{"_id": 1}`, `{"$set": {"k": 11}}`)
	must(t, os.WriteFile(corrected, []byte(strings.ReplaceAll(j.read("letters.jsonl"), `"passed":[`, `"passed":["map:gone",`)), 0o600))
	j.wantReplay([]string{"--file", corrected}, 0, "search: 2 replayed as source shop has them now")
	m.wantIndexed(ns, map[string]int{"1": 11})
}

func replayWithoutVersions(t *testing.T, m mirrored) {
	m.ask("PUT", "/keyed", replayIndex)
	j := newJob(t, `
sources:
  lines: {type: file, paths: rows.jsonl}
operators:
  parse: {type: convert, inputs: [lines], from: json}
  by_id: {type: key_by, inputs: [parse], fields: [id]}
sinks:
  search: {type: elasticsearch, inputs: [by_id], urls: %q, index: keyed}
  rejected: {type: file, inputs: [search.errors], path: rejected.jsonl}
`, m.search.URL)
	var rows []byte
	for _, row := range []string{`{"id":1,"k":"one"}`, `{"id":1,"k":11}`} {
		rows = append(rows, row+"\n"...)
		must(t, os.WriteFile(j.path("rows.jsonl"), rows, 0o600))
		j.once()
	}
	j.wantReplay([]string{"--file", replayCorrected(j, `:"one"`, ":1")}, 1, "1 could undo a newer change")
	m.wantIndexed("keyed", map[string]int{"1": 11})
	j.wantReplay([]string{"--file", replayCorrected(j), "--force"}, 0, "search: 1 replayed\n")
	m.wantIndexed("keyed", map[string]int{"1": 1})
}
