package hudi

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/objects"
	"streamctl/internal/objects/objectstest"
)

func edit(t *testing.T, table huditest.Table, name, pattern, replacement string) {
	must(t, table.Store.Replace(t.Context(), name, regexp.MustCompile(pattern).ReplaceAll(table.File(name), []byte(replacement))))
}

// disown makes a table look as if another program had written it.
func disown(t *testing.T, table huditest.Table) {
	edit(t, table, ".hoodie/hoodie.properties", `streamctl.*\n`, "")
	for _, name := range table.Files(".hoodie/.aux") {
		must(t, table.Store.Delete(t.Context(), name))
	}
	for _, name := range table.Commits() {
		edit(t, table, ".hoodie/"+name, `"streamctl\.`, `"other.`)
	}
}

// crashBefore runs a job until it is about to create a file with some ending.
func crashBefore(t *testing.T, j *huditest.Driver, ending string, batch []engine.Record) {
	j.Played = 0
	_, err := j.Run(faulty(func(c objectstest.Change, apply func() error) error {
		if strings.HasSuffix(c.Name, ending) {
			return objectstest.ErrCrashed
		}
		return apply()
	}), [][]engine.Record{batch})
	if !errors.Is(err, objectstest.ErrCrashed) {
		t.Fatalf("the run ended with %v", err)
	}
}

func TestRefusedTablesStayUntouched(t *testing.T) {
	property := func(line string) func(*testing.T, *huditest.Driver, huditest.Table) {
		return func(t *testing.T, _ *huditest.Driver, table huditest.Table) {
			edit(t, table, ".hoodie/hoodie.properties", `\z`, line+"\n")
		}
	}
	batches := huditest.Changes(2, 5, 5, false)
	for want, spoil := range map[string]func(*testing.T, *huditest.Driver, huditest.Table){
		`table version "8"`: property("hoodie.table.version=8"),
		"a metadata table":  property("hoodie.table.metadata.partitions=files"),
		"no meta columns":   property("hoodie.populate.meta.fields=false"),
		"another writer is at work": func(t *testing.T, j *huditest.Driver, _ huditest.Table) {
			crashBefore(t, j, ".deltacommit", batches[1])
		},
		"no .hoodie/hoodie.properties": func(t *testing.T, _ *huditest.Driver, table huditest.Table) {
			must(t, table.Store.Delete(t.Context(), ".hoodie/hoodie.properties"))
		},
	} {
		t.Run(want, func(t *testing.T) {
			j, table := newJob(t, "")
			j.Commit(batches[0])
			spoil(t, j, table)
			_, err := jobOn(t, table, "").Run(faulty(func(c objectstest.Change, _ func() error) error {
				t.Errorf("%s was changed", c.Name)
				return nil
			}), batches)
			wantError(t, err, want)
		})
	}
}

func TestSecondWriterStopsTheJob(t *testing.T) {
	batches := huditest.Changes(3, 5, 5, false)
	j, table := newJob(t, "")
	p, err := j.Start(nil)
	must(t, err)
	must(t, p.Play(batches[:1]))
	jobOn(t, table, "").Commit(batches[1])
	wantError(t, errors.Join(p.Add(batches[2]...), p.Checkpoint(true), p.Close()), "another writer is at work")
	j.Commit()
	huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
}

// The other writer has left a compaction unfinished, or a commit with a new base file and a block in a shared log.
// What it left must not show even once its instants are archived.
func TestTakingOverUnfinishedWork(t *testing.T) {
	batches := huditest.Changes(17, 6, 5, false)
	failed := valuetest.Records("append - {\"id\":-1,\"city\":\"oslo\"}\nappend - {\"id\":-2,\"city\":\"nowhere\"}")
	for name, leave := range map[string]func(*testing.T, *huditest.Driver, huditest.Table){
		"compaction": func(t *testing.T, j *huditest.Driver, _ huditest.Table) { crashBefore(t, j, ".commit", batches[2]) },
		"commit": func(t *testing.T, j *huditest.Driver, _ huditest.Table) {
			j.Commit(batches[2])
			crashBefore(t, j, ".deltacommit", failed)
		},
		"appended block": func(t *testing.T, _ *huditest.Driver, table huditest.Table) {
			j := jobOn(t, table, "compact_after: 0")
			j.Commit(batches[2])
			crashBefore(t, j, ".deltacommit", failed)
			logs := slices.DeleteFunc(table.Files("city=oslo"), func(name string) bool { return !strings.Contains(path.Base(name), ".log.") })
			last, before := logs[len(logs)-1], logs[len(logs)-2]
			must(t, table.Store.Replace(t.Context(), before, slices.Concat(table.File(before), table.File(last), table.File(last)[:40])))
			must(t, table.Store.Delete(t.Context(), last))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, table := newJob(t, "partition_by: [city]\ncompact_after: 3")
			j.Commit(batches[:2]...)
			leave(t, j, table)
			disown(t, table)
			first := table.Commits()[0]
			j = jobOn(t, table, "abandoned_after: 0s\nretain_commits: 1\ncompact_after: 3")
			j.CrashAtEveryWrite(batches[3:4], func(visible [][]engine.Record) {
				huditest.WantCommitted(t, table.Rows(huditest.Columns...), slices.Concat(batches[:3], visible))
			})
			j.Commit(batches[4:]...)
			huditest.Want(t, table.Rows(huditest.Columns...), huditest.Model(batches)...)
			if table.Commits()[0] == first {
				t.Error("nothing was archived")
			}
		})
	}
}

func TestUpsertsIntoAnotherWritersTableAreRefused(t *testing.T) {
	j, table := newJob(t, "key: id")
	j.Commit(valuetest.Records(`append - {"id":1}`))
	disown(t, table)
	_, err := jobOn(t, table, "key: id").Start(nil)
	wantError(t, err, "only operation: append")
}

func TestInstantsFollowAClockThatWasAhead(t *testing.T) {
	j, table := newJob(t, "")
	j.Commit(valuetest.Records(`append - {"id":1}`))
	must(t, objects.Put(t.Context(), table.Store, ".hoodie/29991231235959999.deltacommit", []byte("{}")))
	j.Commit(valuetest.Records(`append - {"id":2}`))
	huditest.Want(t, table.Rows("id", "_hoodie_commit_time")[1:], "2|30000101000000000")
}

func TestKafkaOffsets(t *testing.T) {
	message := func(topic string, partition int, offset uint64) engine.Record {
		return engine.Record{Value: valuetest.JSON(`{"id":1}`), Origin: engine.Origin{Split: fmt.Sprint(topic, "/", partition), Topic: topic, Position: offset}}
	}
	j, table := newJob(t, "")
	j.Task.Repeatable = true
	keeper := j.Sink.Traits().Positions
	wantPositions := func(want map[string]uint64, splits ...string) {
		t.Helper()
		got, err := keeper.Positions(t.Context(), j.Task, "source", splits)
		if must(t, err); !maps.Equal(got, want) {
			t.Fatalf("the positions are %v, want %v", got, want)
		}
	}
	wantPositions(nil, "a/0")
	j.Commit([]engine.Record{message("a", 0, 4), message("a", 1, 0), message("a", 0, 5)})
	j.Commit([]engine.Record{message("a", 1, 7)})
	if commit := string(table.File(".hoodie/" + table.Commits()[1])); !strings.Contains(commit, `"kafka.commit.offsets":"0=6,1=8"`) {
		t.Error(commit)
	}
	wantPositions(map[string]uint64{"a/0": 6, "a/1": 8}, "a/0", "a/1", "a/2", "b/0")

	disown(t, table)
	wantPositions(map[string]uint64{"b/1": 8}, "b/1")
	_, err := keeper.Positions(t.Context(), j.Task, "source", []string{"a/0", "b/0"})
	wantError(t, err, "name no topic")

	j = jobOn(t, table, "")
	j.Task.Repeatable = true
	j.Commit([]engine.Record{message("a", 0, 6), message("b", 0, 0)})
	j.Commit([]engine.Record{message("a", 0, 7)})
	wantPositions(nil, "a/0")
}
