package hudi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"streamctl/connectors/hudi/huditest"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
)

func wantFault(t *testing.T, err error, fault engine.TargetFault, text string) {
	t.Helper()
	wantError(t, err, text)
	if got, ok := errors.AsType[*engine.TargetError](err); !ok || got.Fault != fault {
		t.Fatalf("%v is not target fault %d", err, fault)
	}
}

// named gives a job a store of its own, a name and a feed.
func named(j *huditest.Driver, name, sources, operators string) *huditest.Driver {
	j.Task.Pipeline, j.Task.Lineage, j.Task.Feed = name, rand.Text(), engine.Feed{Sources: sources, Operators: operators}
	return j
}

// consumer is named for a job that is the only reader of a topic.
func consumer(j *huditest.Driver, name, operators string) *huditest.Driver {
	j.Task.Repeatable, j.Task.Leads = true, true
	return named(j, name, "topic", operators)
}

// messages returns those of orders/0 at some offsets, which are also their ids.
func messages(offsets ...uint64) (records []engine.Record) {
	for _, offset := range offsets {
		records = append(records, engine.Record{
			Value: valuetest.JSON(fmt.Sprintf(`{"id":%d}`, offset)), Origin: engine.Origin{Topic: "orders", Split: "orders/0", Position: offset},
		})
	}
	return records
}

func positionsOf(t *testing.T, j *huditest.Driver) (map[string]uint64, error) {
	keeper := j.Sink.Traits().Positions
	return keeper.Positions(t.Context(), j.Task, "source", []string{"orders/0"})
}

// wantStart takes 0 for a source that is given no position.
func wantStart(t *testing.T, j *huditest.Driver, offset uint64) {
	t.Helper()
	want := map[string]uint64{}
	if offset > 0 {
		want["orders/0"] = offset
	}
	got, err := positionsOf(t, j)
	if must(t, err); !maps.Equal(got, want) {
		t.Fatalf("the source starts at %v, want %v", got, want)
	}
}

// wantTaken checks that a job is refused, also at its next start, and changes nothing.
func wantTaken(t *testing.T, j *huditest.Driver, table huditest.Table, batch []engine.Record, text string) {
	t.Helper()
	files := table.Files("")
	for range 2 {
		j.Played = 0
		_, err := j.Run(nil, [][]engine.Record{batch})
		wantFault(t, err, engine.TargetTaken, text)
	}
	huditest.Want(t, table.Files(""), files...)
}

func TestJobWithoutItsStoreDoesNotAppendAgain(t *testing.T) {
	row := valuetest.Records(`append - {"id":1}`)
	for name, c := range map[string]struct {
		job, sources, operators string
		refusal                 string
	}{
		"store lost":            {"first", "file", "json", "from the same sources"},
		"file renamed":          {"renamed", "file", "json", "from the same sources"},
		"store lost and edited": {"first", "file", "filter", "other sources or operators"},
		"same name, other file": {"first", "other", "json", ""},
		"another job":           {"second", "file", "filter", ""},
	} {
		t.Run(name, func(t *testing.T) {
			first, table := newJob(t, "")
			named(first, "first", "file", "json").Commit(row)
			// A later writer must not hide the first.
			named(jobOn(t, table, ""), "stranger", "elsewhere", "json").Commit(row)
			j := named(jobOn(t, table, ""), c.job, c.sources, c.operators)
			if c.refusal != "" {
				wantTaken(t, j, table, row, c.refusal)
				j.Stored.AcceptGap = true
				j.Commit()
				j.Stored.AcceptGap = false
			}
			j.Commit(row)
			huditest.Want(t, table.Rows("id"), "1", "1", "1")
		})
	}
}

func TestResetTakesTheTableAsItIs(t *testing.T) {
	first, table := newJob(t, "")
	consumer(first, "job", "json").Commit(messages(0, 1))
	j := consumer(jobOn(t, table, ""), "job", "json")
	j.Task.Resumed = true
	j.Commit(messages(0))
	huditest.Want(t, table.Rows("id"), "0", "0", "1")
}

func TestTwinGoesOnFromTheOffsets(t *testing.T) {
	first, table := newJob(t, "")
	consumer(first, "first", "json").Commit(messages(0, 1))

	beside := consumer(jobOn(t, table, ""), "renamed", "json")
	beside.Task.Leads = false
	wantTaken(t, beside, table, messages(5), "from the same sources")

	twin := consumer(jobOn(t, table, ""), "renamed", "json")
	wantStart(t, twin, 2)
	twin.Commit()
	twin.Task.Resumed = true
	twin.Commit(messages(2))

	first.Task.Resumed = true
	wantTaken(t, first, table, messages(2), "the job renamed has since added")
	first.Stored.AcceptGap = true
	first.Commit(messages(3))
	huditest.Want(t, table.Rows("id"), "0", "1", "2", "3")
}

func TestTwinsThatStartTogether(t *testing.T) {
	first, table := newJob(t, "")
	p, err := consumer(first, "first", "json").Start(nil)
	must(t, err)
	must(t, p.Checkpoint(false))
	consumer(jobOn(t, table, ""), "second", "json").Commit(messages(0))
	wantFault(t, errors.Join(p.Add(messages(0)...), p.Checkpoint(true), p.Close()), engine.TargetTaken, "the job second")
	wantTaken(t, first, table, nil, "the job second")
	huditest.Want(t, table.Rows("id"), "0")
}

func TestAnotherFilterDoesNotTakeTheOffsets(t *testing.T) {
	first, table := newJob(t, "")
	consumer(first, "job", "high").Commit(messages(2, 3))

	namesake := consumer(jobOn(t, table, ""), "job", "low")
	wantStart(t, namesake, 0)
	wantTaken(t, namesake, table, messages(0, 1), "other sources or operators")

	stranger := consumer(jobOn(t, table, ""), "other", "low")
	wantStart(t, stranger, 0)
	stranger.Commit(messages(0, 1))
	first.Commit(messages(4))
	huditest.Want(t, table.Rows("id"), "0", "1", "2", "3", "4")

	// No offsets account for the rows of both.
	lost := consumer(jobOn(t, table, ""), "other", "low")
	wantStart(t, lost, 0)
	wantTaken(t, lost, table, messages(0, 1), "from the same sources")
}

func TestOffsetsOfAnEarlierTopicAreNotTaken(t *testing.T) {
	first, table := newJob(t, "")
	consumer(first, "job", "json").Commit(messages(0, 1))
	j := consumer(jobOn(t, table, ""), "job", "json")
	j.Task.Generation = func(context.Context, string, string) (string, error) { return "second topic", nil }
	_, err := positionsOf(t, j)
	wantFault(t, err, engine.TargetTaken, "made anew")
	j.Task.AcceptsGap = true
	wantStart(t, j, 0)
}

func TestConnectorsRowsAreNotAppendedAgain(t *testing.T) {
	connector, table := newJob(t, "")
	consumer(connector, "connector", "").Commit(messages(0, 1, 2))
	disown(t, table)

	// With a second sink on its source, the job does not start at the table's offsets.
	j := consumer(jobOn(t, table, ""), "job", "json")
	j.Task.Leads = false
	j.Commit()
	wantTaken(t, j, table, messages(0, 1, 2, 3), "up to offset 3")

	rewound := j.Sink.Traits().Positions
	realigned, err := rewound.Realign(t.Context(), j.Task, j.Stored.State, engine.Realignment{Repeats: true})
	must(t, err)
	j.Stored.State = realigned.State
	j.Commit(messages(0))

	consumer(jobOn(t, table, ""), "job", "json").Commit(messages(3))
	commits := table.Commits()
	edit(t, table, ".hoodie/"+commits[len(commits)-1], `"streamctl\.`, `"other.`)
	wantTaken(t, j, table, messages(3), "the Connect sink has since added")
}

func TestTablesOfATemplateAreJudgedWhenTheyAreMet(t *testing.T) {
	for placeholder, goesOn := range map[string]bool{"topic": true, "table": false} {
		t.Run(placeholder, func(t *testing.T) {
			dir := t.TempDir()
			job := func() *huditest.Driver {
				return consumer(huditest.NewJob(t, Sink, fmt.Sprintf("path: %q", dir+"/{{"+placeholder+"}}")), "job", "json")
			}
			batch := messages(0, 1)
			batch[0].Table.Name, batch[1].Table.Name = "orders", "orders"
			job().Commit(batch[:1])
			j, table := job(), huditest.Folder(t, filepath.Join(dir, "orders"))
			j.Commit()
			if j.Task.Resumed = true; !goesOn {
				wantTaken(t, j, table, batch, "from the same sources")
				return
			}
			j.Commit(batch[1:])
			huditest.Want(t, table.Rows("id"), strings.Fields("0 1")...)
		})
	}
}
