//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

func TestChoices(t *testing.T) {
	t.Parallel()
	search := sharedSearch(t)
	d, postgres := startMongo(t, servers.MongoOptions{ReplicaSet: 1}), startPostgres(t)
	for name, run := range map[string]func(mirrored, warehouse){
		"together": rebuildAndRepairInOneRun,
		"labels":   firstRebuildUsesTheLabels,
		"occupied": fillOfATargetWithRows,
		"keyless":  fillOfATableWithoutAKey,
		"store":    indexWhoseJobHasLostItsStore,
		"crash":    editAfterAnEarlyCrash,
		"vanished": rebuildAndRepairOfLostTargets,
	} {
		dialWarehouse(t, postgres, nil, "").subtest(t, name, func(t *testing.T, w warehouse) {
			t.Parallel()
			run(mirrored{deployment{d.Mongo, t}, search, name}, w)
		})
	}
}

const everyRow = `latest: {type: filter, inputs: [shop], where: "value.k >= 0"}`

func (w warehouse) sinkOfLatest() string {
	return `  db: {type: synxdb, inputs: [latest], url: "` + w.url() + `", ddl: {create_tables: true}}`
}

func (j *job) wantRefusal(flags string, texts ...string) {
	j.t.Helper()
	p := j.spawn(nil, "run", append(strings.Fields(flags), "--once")...)
	p.wantExit(1)
	for _, text := range texts {
		if !strings.Contains(p.stderr.String(), text) {
			j.t.Fatalf("the log lacks %q", text)
		}
	}
}

func rebuildAndRepairInOneRun(m mirrored, w warehouse) {
	m.fill("together.items", 0, 4, 0)
	j := m.job("", everyRow, "", w.sinkOfLatest())
	j.once()
	j.replaceInFile(">= 0", ">= 2")
	j.wantRefusal("--repair db", "run --rebuild", "in the same run as the one for db")
	j.wantRefusal("--rebuild", "run --repair db", "in the same run as --rebuild")
	j.spawn(nil, "run", "--once", "--rebuild", "--repair", "db").wantExit(0)
	j.once()
	w.want("SELECT _id FROM items", "2", "3")
	m.remove("together.items", `{"k": {"$lt": 2}}`)
	must(m.t, m.agrees("items", "together.items"))
}

func firstRebuildUsesTheLabels(m mirrored, _ warehouse) {
	m.fill("labels.items", 0, 2, 0)
	j := m.job("", everyRow, "", "choices: {search: {do: rebuild, label: old}}")
	j.once("--rebuild")
	j.once()
	if got := m.indicesOf("labels.items-*"); len(got) != 1 {
		m.t.Errorf("after one rebuild the indices are %v", got)
	}
}

func fillOfATargetWithRows(m mirrored, w warehouse) {
	m.fill("occupied.items", 0, 3, 0)
	m.fill("occupied.parts", 0, 3, 0)
	j := m.job("", everyRow, "", w.sinkOfLatest())
	j.once()
	m.remove("occupied.items", `{"_id": 1}`)
	w.exec("TRUNCATE parts")
	j.wantFailure("parts was emptied", "run --repair db")
	j.wantRefusal("--fill db", "still rows in "+w.schema+".items,", "run --repair db")
	j.spawn(nil, "run", "--once", "--repair", "db").wantExit(0)
	w.want("SELECT _id FROM items", "0", "2")
	w.want("SELECT _id FROM parts", "0", "1", "2")

	j.replaceInFile("  search:", "  renamed:")
	j.wantRefusal("--drop-state search --fill renamed", "still rows in occupied.items, occupied.parts,")
	j.once("--drop-state", "search", "--fill", "renamed", "--accept-gap", "renamed")
}

func fillOfATableWithoutAKey(m mirrored, w warehouse) {
	w.exec("CREATE TABLE items (_id bigint, k bigint, pad text)")
	m.fill("keyless.items", 0, 2, 0)
	j := m.job("", everyRow, "", w.sinkOfLatest())
	j.once()
	j.wantRefusal("--fill db", "still rows in "+w.schema+".items,", "Empty all")
	w.exec("TRUNCATE items")
	j.once("--fill", "db")
	w.want("SELECT _id FROM items", "0", "1")
}

func indexWhoseJobHasLostItsStore(m mirrored, _ warehouse) {
	m.fill("store.items", 0, 3, 0)
	j := m.job("", everyRow, "", "")
	j.once()
	m.remove("store.items", `{"_id": 1}`)
	must(m.t, os.RemoveAll(j.path(".streamctl")))
	for range 2 {
		j.wantFailure("documents in store.items", "run --repair search")
	}
	j.spawn(nil, "run", "--once", "--repair", "search").wantExit(0)
	must(m.t, m.agrees("items", "store.items"))
	must(m.t, os.RemoveAll(j.path(".streamctl")))
	j.once("--accept-gap", "search")
	j.once()
}

func editAfterAnEarlyCrash(m mirrored, _ warehouse) {
	m.fill("crash.items", 0, 3, 0)
	j := m.job("", everyRow, "", "")
	j.replaceInFile("100ms", "1h")
	p := j.start()
	p.await(func() error { return m.agrees("items", "crash.items") })
	p.kill()
	j.replaceInFile(everyRow, "latest: {type: key_by, inputs: [shop], fields: [k, pad]}")
	j.wantRefusal("", "sink search has written rows by key")
	m.ask("DELETE", "/crash.items", "")
	j.once()
}

func rebuildAndRepairOfLostTargets(m mirrored, w warehouse) {
	m.fill("vanished.items", 0, 2, 0)
	j := m.job("", everyRow, "", w.sinkOfLatest())
	j.once()
	m.ask("DELETE", "/vanished.items", "")
	w.exec("TRUNCATE items")
	m.fill("vanished.items", 2, 3, 0)
	j.rebuild("--repair db", 0)
	w.want("SELECT _id FROM items", "0", "1", "2")
	must(m.t, m.agrees("items", "vanished.items"))
}
