package synxdb

import (
	"fmt"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

// scheduled takes words such as "7" for a row, and "1>2" and "2<1" for the delete and the row of a move from 1 to 2.
// It returns the places of the words that are ready, with those of a joined move as "0+1".
func scheduled(t *testing.T, words string) string {
	var records []engine.Record
	for word := range strings.FieldsSeq(words) {
		key := func(id byte) string { return fmt.Sprintf(`{"id":%c}`, id) }
		r := valuetest.Record("insert " + key(word[0]) + " " + key(word[0]))
		if strings.Contains(word, ">") {
			r = valuetest.Record("delete " + key(word[0]))
			r.Move = &engine.Move{From: r.Key, To: valuetest.JSON(key(word[2]))}
		} else if strings.Contains(word, "<") {
			r.Move = &engine.Move{From: valuetest.JSON(key(word[2])), To: r.Key}
		}
		records = append(records, r)
	}
	c := newConfig(t, "")
	fitting, _ := newCompiler(c, new(history)).encode(changesOf(tiedTables(c, "c", "parents", "children")[0], records))
	var places []string
	for _, ch := range schedule(fitting, nil, func(*change) bool { return true }) {
		place := fmt.Sprint(ch.record.Origin.Position)
		if ch.halves != nil {
			place = fmt.Sprint(ch.halves[0].record.Origin.Position, "+", place)
		}
		places = append(places, place)
	}
	return strings.Join(places, " ")
}

func TestTheHalvesOfAMoveWaitForEachOther(t *testing.T) {
	for words, want := range map[string]string{
		"1>2 2<1 2":       "0+1 2",
		"2<1 1 1>2":       "1 2+0",
		"1>2 1 3 2<1":     "2 0+3 1",
		"1>2 1 3":         "2",
		"3<2 2>3 2<1 1>2": "1+0 3+2",
		"2<1 2>3 3<2 1>2": "3+0 1+2",
	} {
		if got := scheduled(t, words); got != want {
			t.Errorf("%s: got %s, want %s", words, got, want)
		}
	}
}
