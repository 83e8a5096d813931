package hudi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/objects"
)

// backUp returns a function that puts a table back as it is now.
func backUp(t *testing.T, table huditest.Table) (restore func()) {
	files := map[string][]byte{}
	for _, name := range table.Files("") {
		files[name] = table.File(name)
	}
	return func() {
		remove(t, table, "")
		for name, data := range files {
			must(t, objects.Put(t.Context(), table.Store, name, data))
		}
	}
}

// remove deletes the files whose names hold some text.
func remove(t *testing.T, table huditest.Table, text string) {
	for _, name := range table.Files("") {
		if strings.Contains(name, text) {
			must(t, table.Store.Delete(t.Context(), name))
		}
	}
}

// rollBack removes the last commit as Hudi would, which knows nothing of the claims.
func rollBack(t *testing.T, table huditest.Table) {
	commits := table.Commits()
	instant, _, _ := strings.Cut(commits[len(commits)-1], ".")
	remove(t, table, instant)
}

func TestLostCommitsStopTheJob(t *testing.T) {
	batches := huditest.Changes(4, 4, 10, false)
	// Each loss strikes a table with three commits, and leaves so many.
	losses := map[string]struct {
		cause func(t *testing.T, table huditest.Table, restoreFirst func())
		want  string
		left  int
	}{
		"deleted":     {func(t *testing.T, table huditest.Table, _ func()) { remove(t, table, "") }, "deleted or moved", 0},
		"restored":    {func(_ *testing.T, _ huditest.Table, restoreFirst func()) { restoreFirst() }, "restored", 1},
		"rolled back": {func(t *testing.T, table huditest.Table, _ func()) { rollBack(t, table) }, "rolled back", 2},
		"replaced": {func(t *testing.T, table huditest.Table, _ func()) {
			remove(t, table, "")
			time.Sleep(time.Second)
			jobOn(t, table, "table_type: copy_on_write").Commit(batches[:3]...)
		}, "replaced", 3},
	}
	notices := map[string]func(j *huditest.Driver, p *huditest.Process, requested <-chan struct{}) error{
		"at a start": func(j *huditest.Driver, _ *huditest.Process, _ <-chan struct{}) error {
			_, err := j.Start(nil)
			return err
		},
		"at a commit": func(_ *huditest.Driver, p *huditest.Process, _ <-chan struct{}) error { return p.Play(batches) },
		"with no new rows": func(_ *huditest.Driver, p *huditest.Process, requested <-chan struct{}) error {
			select {
			case <-requested:
				return p.Checkpoint(false)
			case <-time.After(watchPause):
				return errors.New("no checkpoint was asked for")
			}
		},
	}
	for name, loss := range losses {
		for when, notice := range notices {
			t.Run(name+" "+when, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					// The last claim is then a clean's, which outlasts a rollback.
					j, table := newJob(t, "table_type: copy_on_write\nretain_commits: 1")
					requested := make(chan struct{}, 1)
					j.Task.RequestCheckpoint = func() { requested <- struct{}{} }
					p, err := j.Start(nil)
					must(t, err)
					must(t, p.Play(batches[:1]))
					restoreFirst := backUp(t, table)
					must(t, p.Play(batches[:3]))
					time.Sleep(3*watchPause + time.Second)
					must(t, p.Checkpoint(false))
					putBack := backUp(t, table)

					loss.cause(t, table, restoreFirst)
					files := table.Files("")
					err = notice(j, p, requested)
					for _, part := range []string{"table /memory/items", loss.want} {
						wantFault(t, err, engine.TargetLost, part)
					}
					must(t, p.Close())
					huditest.Want(t, table.Files(""), files...)
					_, err = j.Start(nil)
					wantError(t, err, loss.want)

					putBack()
					_, err = j.Run(nil, batches)
					must(t, err)
					huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
				})
			})
		}
		t.Run(name+" and accepted", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				j, table := newJob(t, "table_type: copy_on_write")
				j.Commit(batches[0])
				restoreFirst := backUp(t, table)
				j.Commit(batches[1:3]...)
				loss.cause(t, table, restoreFirst)
				j.Stored.AcceptGap = true
				j.Commit()
				j.Stored.AcceptGap = false
				j.Commit(batches[3])
				huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(slices.Concat(batches[:loss.left], batches[3:]))...)
			})
		})
	}
}

func TestBackupFromTheMiddleOfACommit(t *testing.T) {
	batches := huditest.Changes(3, 4, 10, false)
	j, table := newJob(t, "")
	j.Commit(batches[0])
	crashBefore(t, j, ".deltacommit", batches[1])
	restore := backUp(t, table)
	j.Commit()
	restore()
	_, err := j.Start(nil)
	wantError(t, err, "restored")
	j.Stored.AcceptGap = true
	j.Commit(batches[2])
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model([][]engine.Record{batches[0], batches[2]})...)
}

func TestLostCommitThatTheCheckpointHoldsIsMadeAgain(t *testing.T) {
	batches := huditest.Changes(3, 4, 10, false)
	j, table := newJob(t, "table_type: copy_on_write\nretain_commits: 2")
	j.Commit(batches[:2]...)
	p, err := j.Start(nil)
	must(t, err)
	must(t, errors.Join(p.Add(batches[2]...), p.Checkpoint(true)))
	staged := j.Stored
	must(t, errors.Join(p.Checkpoint(true), p.Close()))
	j.Stored = staged
	rollBack(t, table)
	j.Commit()
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
}

func TestBatchThatMakesNoCommitIsNoLoss(t *testing.T) {
	j, table := newJob(t, "partition_by: [city]")
	j.Commit([]engine.Record{valuetest.Record(`insert {"id":1} {"id":1,"city":"oslo"}`)}, []engine.Record{valuetest.Record(`delete {"id":2} -`)})
	j.Commit()
	if commits := table.Commits(); len(commits) != 1 {
		t.Errorf("the commits are %v, want one", commits)
	}
}

func TestEveryLostTableOfATemplateIsNamed(t *testing.T) {
	dir := t.TempDir()
	j := huditest.NewJob(t, Sink, fmt.Sprintf("path: %q", dir+"/{{table}}"))
	var batch []engine.Record
	for _, name := range []string{"first", "second", "third"} {
		r := valuetest.Record(`append - {"id":1}`)
		r.Table.Name = name
		batch = append(batch, r)
	}
	j.Commit(batch)
	j.Commit(batch[1:2])
	must(t, errors.Join(os.RemoveAll(filepath.Join(dir, "first")), os.RemoveAll(filepath.Join(dir, "third"))))
	_, err := j.Start(nil)
	wantError(t, err, "first: it has been deleted")
	wantError(t, err, "third: it has been deleted")

	j.Stored.AcceptGap = true
	j.Commit()
	j.Stored.AcceptGap = false
	must(t, os.RemoveAll(filepath.Join(dir, "second")))
	if _, err = j.Start(nil); err == nil || !strings.Contains(err.Error(), "second: it") || strings.Contains(err.Error(), "first: it") {
		t.Errorf("got %v, want an error about the second table alone", err)
	}
}

func TestTableWhoseOffsetsWereTakenOverIsWatched(t *testing.T) {
	j, table := newJob(t, "")
	j.Task.Repeatable = true
	for offset := range uint64(2) {
		r := valuetest.Record(`append - {"id":1}`)
		r.Origin = engine.Origin{Topic: "orders", Split: "orders/0", Position: offset}
		j.Commit([]engine.Record{r})
	}
	disown(t, table)
	successor := jobOn(t, table, "")
	successor.Task.Repeatable = true
	successor.Commit()
	rollBack(t, table)
	_, err := successor.Start(nil)
	wantError(t, err, "rolled back")
}

func TestDataFilesThatAreDeletedAroundTheTimeline(t *testing.T) {
	row := func(id int, city string) []engine.Record {
		return valuetest.Records(fmt.Sprintf(`append - {"id":%d,"city":%q}`, id, city))
	}
	for _, keys := range []string{"table_type: copy_on_write", "table_type: merge_on_read", "key: [id, city]"} {
		t.Run(keys, func(t *testing.T) {
			j, table := newJob(t, "partition_by: city\n"+keys)
			j.Commit(row(1, "oslo"), row(2, "rome"))
			remove(t, table, "city=oslo")
			p, err := j.Start(nil)
			must(t, err)
			must(t, errors.Join(p.Add(row(2, "rome")...), p.Checkpoint(true), p.Checkpoint(true)))

			remove(t, table, ".parquet")
			files := table.Files("")
			wantFault(t, errors.Join(p.Add(row(3, "bern")...), p.Checkpoint(true), p.Close()), engine.TargetLost, "data files")
			_, err = j.Start(nil)
			wantFault(t, err, engine.TargetLost, "data files")
			huditest.Want(t, table.Files(""), files...)

			remove(t, table, "city=")
			j.Stored.AcceptGap = true
			j.Commit()
			j.Stored.AcceptGap = false
			j.Commit(row(4, "bern"))
			huditest.Want(t, table.Rows("id"), "3", "4")

			remove(t, table, "city=")
			reset := jobOn(t, table, "")
			reset.Task.Resumed = true
			reset.Commit(row(5, "bern"))
			huditest.Want(t, table.Rows("id"), "5")
		})
	}
}

func BenchmarkStartWithManyTables(b *testing.B) {
	j := huditest.NewJob(b, Sink, fmt.Sprintf("path: %q", b.TempDir()+"/{{table}}"))
	batch := make([]engine.Record, 1000)
	for i := range batch {
		batch[i] = valuetest.Record(`append - {"id":1}`)
		batch[i].Table.Name = fmt.Sprint("t", i)
	}
	j.Commit(batch)
	for b.Loop() {
		p, err := j.Start(nil)
		must(b, err)
		must(b, p.Close())
	}
}

func TestTablesThatMayGo(t *testing.T) {
	for name, c := range map[string]struct {
		table   string
		letters bool
	}{"named by a date": {table: "logs_2026_05"}, "of dead letters": {table: "letters", letters: true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				folder := filepath.Join(dir, c.table)
				j := huditest.NewJob(t, Sink, fmt.Sprintf("path: %q", dir+"/{{table}}"))
				j.Task.GetsLetters = c.letters
				row := func(id int) engine.Record {
					r := valuetest.Record(fmt.Sprintf(`append - {"id":%d}`, id))
					r.Table.Name = c.table
					return r
				}
				j.Commit([]engine.Record{row(1)})
				must(t, os.RemoveAll(folder))
				p, err := j.Start(nil)
				must(t, err)
				for _, id := range []int{2, 3} {
					must(t, errors.Join(p.Add(row(id)), p.Checkpoint(true), p.Checkpoint(true)))
					huditest.Want(t, huditest.Folder(t, folder).Rows("id"), fmt.Sprint(id))
					synctest.Wait()
					must(t, os.RemoveAll(folder))
					time.Sleep(2 * watchPause)
				}
				must(t, errors.Join(p.Checkpoint(true), p.Close()))
			})
		})
	}
}
