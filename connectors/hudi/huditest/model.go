package huditest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/objects"
	"streamctl/internal/objects/objectstest"
)

// Changes makes up batches of changes to rows with an id, a city that changes, a seq, and from the third
// batch on a note. A delete holds the id alone. Without upserts every record is a plain event.
func Changes(batches, size, keys int, upserts bool) [][]engine.Record {
	dice := rand.New(rand.NewPCG(1, 2))
	all := make([][]engine.Record, batches)
	var b value.Builder
	for seq := range batches * size {
		id := dice.Int64N(int64(keys))
		r := engine.Record{Op: engine.OpUpdate, Table: engine.Table{Name: "items"}}
		b.BeginObject("")
		b.AddInt64("id", id)
		r.Key = b.Finish()
		b.BeginObject("")
		b.AddInt64("id", id)
		b.AddString("city", []string{"oslo", "50% a/b"}[dice.IntN(2)])
		b.AddInt64("seq", int64(seq))
		if seq >= 2*size {
			b.AddString("note", fmt.Sprint("n", seq))
		}
		switch r.Value = b.Finish(); {
		case !upserts:
			r.Op = engine.OpAppend
		case seq > 0 && dice.IntN(4) == 0:
			r.Op, r.Value = engine.OpDelete, value.Value{}
		}
		all[seq/size] = append(all[seq/size], r)
	}
	return all
}

// Columns are those of Changes.
var Columns = []string{"id", "city", "seq", "note"}

// Model returns the rows after some batches of Changes, as Read gives them.
func Model(batches [][]engine.Record) []string {
	rows := map[int64]string{}
	for i, r := range slices.Concat(batches...) {
		key := r.Key.Get("id").Int()
		if r.Op == engine.OpAppend {
			key = int64(i)
		}
		delete(rows, key)
		if r.Op != engine.OpDelete {
			note := "null"
			if v := r.Value.Get("note"); !v.Missing() {
				note = v.Text()
			}
			rows[key] = fmt.Sprint(r.Value.Get("id").Int(), "|", r.Value.Get("city").Text(), "|", r.Value.Get("seq").Int(), "|", note)
		}
	}
	var lines []string
	for _, row := range rows {
		lines = append(lines, row)
	}
	slices.Sort(lines)
	return lines
}

// CrashAtEveryWrite plays batches with a new process for each change to the table, which dies before its next.
// After each death it calls check with the batches that may be visible: the last of them may not be yet.
func (j *Driver) CrashAtEveryWrite(batches [][]engine.Record, check func(visible [][]engine.Record)) (crashes int) {
	j.t.Helper()
	made := map[objectstest.Change]bool{}
	for ; ; crashes++ {
		changed, dead := false, false
		reasons, err := j.Run(func(s objects.Store) objects.Store {
			return objectstest.Faulty{Store: s, Around: func(c objectstest.Change, apply func() error) error {
				isNew := !made[c] && !strings.Contains(c.Name, "/probe-")
				if dead = dead || isNew && changed; dead {
					return objectstest.ErrCrashed
				}
				made[c], changed = true, changed || isNew
				return apply()
			}}
		}, batches)
		if len(reasons) > 0 || err != nil && !errors.Is(err, objectstest.ErrCrashed) {
			j.t.Fatalf("after %d crashes, the run failed with %v, and rejected %q", crashes, err, reasons)
		}
		if err == nil {
			return crashes
		}
		check(batches[:j.Played])
	}
}

// WantCommitted fails the test unless rows are the model's after all the batches, or after all but the last.
func WantCommitted(t testing.TB, rows []string, batches [][]engine.Record) {
	t.Helper()
	if !slices.Equal(rows, Model(batches[:len(batches)-1])) {
		Want(t, rows, Model(batches)...)
	}
}

// Want fails the test unless rows are the wanted ones.
func Want(t testing.TB, rows []string, want ...string) {
	t.Helper()
	if !slices.Equal(rows, want) {
		t.Fatalf("the table has %d rows:\n%.600s\nwant %d:\n%.600s", len(rows), strings.Join(rows, "\n"), len(want), strings.Join(want, "\n"))
	}
}
