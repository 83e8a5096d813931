//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamctl/connectors/hudi/huditest"
	"streamctl/connectors/marklogic/marklogictest"
	"streamctl/e2e/internal/servers"
)

const clusterLakePipeline = `
name: stamped
checkpoint: {interval: 100ms}
sources:
  in: {type: kafka, brokers: %q, topics: stamped}
operators:
  rows: {type: convert, inputs: [in], from: json}
  stamped: {type: map, inputs: [rows], set: {reader: '"${WORKER}"'}}
sinks:
  lake: {type: hudi, inputs: [stamped], path: lake, operation: append, table_type: copy_on_write, commit_interval: %s, retain_commits: 1000}
%s
`

// Three slots read and one commits. No worker gets more than two of those tasks, so at least two workers read.
func clusterSharesHudiCommits(t *testing.T, b broker, _ warehouse) {
	const slots, interval, enough = 3, time.Second, 6
	b.createTopic("stamped", slots, nil)
	c := &crew{job: newJob(t, clusterLakePipeline, b.addr, interval, fmt.Sprintf(clusterBrief, b.addr, slots)), broker: b, pipeline: "stamped"}
	for range 3 {
		c.hire()
	}
	c.awaitMembers(c.workers...)
	// A task that is handed over commits at once, whether or not a commit is due.
	handOvers := func() (n int) {
		for _, w := range c.workers {
			for line := range strings.Lines(w.stderr.String()) {
				if strings.Contains(line, "stopped") && strings.Contains(line, "stage2-slot0") {
					n++
				}
			}
		}
		return n
	}

	table, payments := huditest.Folder(t, c.path("lake")), &clusterPayments{broker: b, topic: "stamped"}
	stop := payments.flow()
	defer stop()
	awaitCommits := func(least int) (n int) {
		c.await(func() error {
			if n = len(table.Commits()); n < least {
				return fmt.Errorf("the table has %d commits", n)
			}
			return nil
		})
		return n
	}
	awaitCommits(1)
	began, earlier := time.Now(), handOvers()
	before := len(table.Commits())
	commits := awaitCommits(before+enough) - before
	// A slow machine only raises this bound. One commit may have been under way, and the next due at once.
	took, moves := time.Since(began), handOvers()-earlier
	if most := 2 + int(took/interval) + moves; commits > most {
		t.Errorf("%d commits in %s with %d hand-overs, want at most %d", commits, took, moves, most)
	}
	stop()
	c.await(func() error {
		if rows := len(table.Rows("seq")); rows < payments.sent() {
			return fmt.Errorf("the table has %d of %d rows", rows, payments.sent())
		}
		return nil
	})
	c.drainAll()

	// Each partition has a slot of its own.
	partitionOf := map[string]int32{}
	for _, m := range b.committed("stamped") {
		seq, _, _ := strings.Cut(strings.TrimPrefix(string(m.Value), `{"seq":`), ",")
		partitionOf[seq] = m.Partition
	}
	lake := readHudi(t, nil, c.path("lake"))[0]
	readers, partitions := map[string]map[string]bool{}, map[string]map[int32]bool{}
	for _, line := range hudiLines(lake, "_hoodie_commit_time", "reader", "seq") {
		cells := strings.Split(line, "|")
		if readers[cells[0]] == nil {
			readers[cells[0]], partitions[cells[0]] = map[string]bool{}, map[int32]bool{}
		}
		readers[cells[0]][cells[1]], partitions[cells[0]][partitionOf[cells[2]]] = true, true
	}
	shared := 0
	for instant := range readers {
		if len(readers[instant]) > 1 && len(partitions[instant]) == slots {
			shared++
		}
	}
	if t.Logf("%d commits in %s; %d of %d hold rows of all slots and several workers", commits, took.Round(time.Millisecond), shared, len(readers)); shared == 0 {
		t.Errorf("no commit holds rows of all slots and several workers: %v, %v", readers, partitions)
	}
	var all []string
	for seq := range payments.sent() {
		all = append(all, strconv.Itoa(seq))
	}
	huditest.Want(t, hudiLines(lake, "seq"), slices.Sorted(slices.Values(all))...)
}

// The worker dies in the middle of a result, and of rows that share a time.
func clusterMarkLogicFailsOver(t *testing.T, b broker, _ warehouse) {
	server := marklogictest.StartForTest(t, marklogictest.Options{})
	orders, last := marklogicOrders(server), 0
	insert := func() {
		var rows []marklogictest.Row
		for range 60 {
			last++
			rows = append(rows, marklogicOrder(last, (last-1)/20))
		}
		orders.Insert(rows...)
	}
	b.createTopic("views", 2, nil)
	c := &crew{broker: b, pipeline: "views", job: newJob(t,
		"name: views"+marklogicSource+"sinks:\n  topic: {type: kafka, inputs: [orders], brokers: %q, topic: views, delivery: exactly_once}\n%s",
		server.URL, "key_column: id, row_limit: 7, constraint: {column: updated_at, tiebreak: id, state_uri: /state.json}", b.addr, fmt.Sprintf(clusterBrief, b.addr, 2))}
	published := func() error {
		if n := len(b.committed("views")); n < last {
			return fmt.Errorf("%d of %d rows are published", n, last)
		}
		return nil
	}
	insert()
	c.hire()
	c.await(published)
	standby := c.hire()
	c.awaitMembers(c.workers...)

	// One poll is held while the rows arrive, so that those which follow it have full results.
	met := func() error {
		if n := server.PendingFaults(); n > 0 {
			return fmt.Errorf("%d faults have met no poll", n)
		}
		return nil
	}
	inserted := make(chan struct{})
	server.Inject(marklogictest.Rows, marklogictest.Fault{Kind: marklogictest.Stall, Release: inserted})
	c.await(met)
	insert()
	server.Inject(marklogictest.Rows, marklogictest.Fault{}, marklogictest.Fault{}, marklogictest.Fault{Kind: marklogictest.Stall, AfterRows: 3})
	close(inserted)
	c.await(met)
	if strings.Contains(standby.stderr.String(), "running") {
		t.Fatal("the second worker does not stand by")
	}
	c.dismiss(0).kill()
	insert()
	c.await(published)
	c.drainAll()
	marklogicWantEachOnce(t, b, "views", last)
}

// Behind a Kafka source, the elasticsearch sink runs in every slot.
func clusterIndexesInSlots(t *testing.T, b broker, search *servers.Search) {
	const rounds = 5
	b.createTopic("accounts", 3, nil)
	must(t, (&clusterPayments{broker: b, topic: "accounts"}).feed(t.Context(), rounds*clusterAccounts))
	newJob(t, clusterLoading, "accounts", b.addr, fmt.Sprintf("type: elasticsearch, urls: %q", search.URL), fmt.Sprintf(clusterBrief, b.addr, 3)).once()
	must(t, clusterIndexed(t, search, "accounts", "*", clusterAccounts)())
	must(t, clusterIndexed(t, search, "accounts", fmt.Sprint("n:", rounds-1), clusterAccounts)())
}
