//go:build e2e

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/e2e/internal/pgproxy"
	"streamctl/e2e/internal/servers"
)

// upgradeServers are shared by all cases.
type upgradeServers struct {
	released string
	mongo    *servers.Mongo
	search   *servers.Search
	broker   broker
	postgres string
}

// upgrade is one job that the last release begins and today's streamctl goes on with.
type upgrade struct {
	*job
	servers *upgradeServers
	// name is that of the pipeline, and of its database, schema, topics and indices.
	name      string
	broker    broker
	warehouse warehouse

	source  upgradeSource
	targets []upgradeTarget
	// errorsOf lists the nodes whose rejects go to rejected.jsonl.
	errorsOf []string
	// cluster is the pipeline's key of that name, or empty.
	cluster string
	rounds  int
	// want is what the source holds now, by the items' numbers.
	want map[int]string
	runs []*process
}

func (s *upgradeServers) subtest(t *testing.T, name string, test func(*upgrade)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		u := &upgrade{job: newJob(t, ""), servers: s, name: "job" + strings.ToLower(rand.Text()[:8]), broker: s.broker, want: map[int]string{}}
		u.binary, u.broker.t, u.warehouse = s.released, t, dialWarehouse(t, s.postgres, nil, "")
		u.warehouse.schema = u.name
		u.warehouse.exec(fmt.Sprintf("CREATE SCHEMA %s; SET search_path = %[1]s", u.name))
		test(u)
	})
}

func (u *upgrade) configure(interval string) {
	operators, sinks := u.source.operators, ""
	for _, target := range u.targets {
		input := "rows"
		if target.operator != "" {
			input = target.id + "_text"
			operators += fmt.Sprintf("\n  %s: {inputs: [rows], %s}", input, target.operator)
		}
		sinks += fmt.Sprintf("  %s: {inputs: [%s], %s}\n", target.id, input, target.sink)
	}
	if len(u.errorsOf) > 0 {
		sinks += fmt.Sprintf("  rejected: {type: file, path: rejected.jsonl, inputs: [%s.errors]}\n", strings.Join(u.errorsOf, ".errors, "))
	}
	u.rewrite("name: %s\nparallelism: 2\ncheckpoint: {interval: %s}\nsources:\n  in: {%s}\noperators:\n  %s\nsinks:\n%s%s", u.name, interval, u.source.source, operators, sinks, u.cluster)
}

func (u *upgrade) send(changes ...itemChange) {
	u.source.send(changes)
	for _, c := range changes {
		if delete(u.want, c.n); c.op != "d" {
			u.want[c.n] = fmt.Sprint(c.n, "|", c.v)
		}
	}
}

func (u *upgrade) sendRound() {
	u.send(itemChanges(u.rounds, !u.source.events)...)
	u.rounds++
}

func (u *upgrade) launch(interval string, flags ...string) *process {
	u.configure(interval)
	u.runs = append(u.runs, u.spawn(nil, "run", flags...))
	return u.runs[len(u.runs)-1]
}

func (u *upgrade) keepRunning(interval string) *process {
	p := u.launch(interval)
	p.awaitLog("running")
	return p
}

// runRound sends the next round of changes, and has the job deliver all that it has not.
func (u *upgrade) runRound() {
	u.t.Helper()
	u.sendRound()
	u.launch("5s", "--once").wantExit(0)
}

func (u *upgrade) installToday() { u.binary = binary }

func (u *upgrade) differences(targets []upgradeTarget) error {
	want := slices.Sorted(maps.Values(u.want))
	var errs []error
	for _, target := range targets {
		got := slices.Sorted(slices.Values(target.items()))
		if target.repeats {
			got = slices.Compact(got)
		}
		if !slices.Equal(got, want) {
			errs = append(errs, fmt.Errorf("%s holds %d items\n%v\nwant %d\n%v", target.id, len(got), got, len(want), want))
		}
	}
	return errors.Join(errs...)
}

// wantTargetsRight ends a case: topics can be read only once.
func (u *upgrade) wantTargetsRight() {
	u.t.Helper()
	must(u.t, u.differences(u.targets))
}

func (u *upgrade) awaitEagerTargets(p *process) {
	eager := slices.DeleteFunc(slices.Clone(u.targets), func(target upgradeTarget) bool { return !target.eager })
	p.await(func() error { return u.differences(eager) })
}

// A lastRun is the release's last run of a job, which gets one round of changes.
type lastRun struct {
	name string
	run  func(*upgrade)
}

// stagedTopic is the id of the target whose messages are to be left unpublished.
const stagedTopic = "topic"

var (
	stoppedCleanly = lastRun{"stopped", func(u *upgrade) {
		p := u.keepRunning("50ms")
		u.sendRound()
		u.awaitEagerTargets(p)
		must(u.t, p.cmd.Process.Signal(os.Interrupt))
		p.wantExit(0)
	}}
	killedAhead = lastRun{"killed ahead of its checkpoint", func(u *upgrade) {
		p := u.keepRunning("1h")
		u.sendRound()
		u.awaitEagerTargets(p)
		p.kill()
	}}
	killedBeforeCommit = lastRun{"killed before a commit", func(u *upgrade) { u.killAt((*pgproxy.Proxy).HoldCommit) }}
	killedAfterCommit  = lastRun{"killed after a commit", func(u *upgrade) { u.killAt((*pgproxy.Proxy).HoldReply) }}
	// In a cluster, this leaves records in the topic between two stages.
	killedWhileLoading = lastRun{"killed while its table is locked", func(u *upgrade) {
		u.warehouse.exec("BEGIN; LOCK items")
		p := u.keepRunning("50ms")
		u.sendRound()
		u.awaitEagerTargets(p)
		p.kill()
		u.warehouse.exec("ROLLBACK")
	}}
	failedToPublish = lastRun{"failed to publish", func(u *upgrade) {
		const limit = "100" // It lets a transaction's markers through, and none of the messages.
		limitMessages := func(op kadm.IncrementalOp, bytes *string) {
			name := u.name + "." + stagedTopic
			_, err := u.broker.admin.AlterTopicConfigs(u.t.Context(), []kadm.AlterConfig{{Op: op, Name: "max.message.bytes", Value: bytes}}, name)
			must(u.t, err)
			eventually(u.t, func() error {
				described, err := u.broker.admin.DescribeTopicConfigs(u.t.Context(), name)
				if err == nil && slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
					return c.Key == "max.message.bytes" && (c.MaybeValue() == limit) != (bytes != nil)
				}) {
					err = errors.New("the topic has its old limit")
				}
				return err
			})
		}
		p := u.keepRunning("50ms")
		limitMessages(kadm.SetConfig, new(limit))
		u.sendRound()
		p.wantExit(1)
		u.wantStaged()
		limitMessages(kadm.DeleteConfig, nil)
	}}
)

// killAt kills the job at the database's next commit, which a checkpoint with staged output precedes.
func (u *upgrade) killAt(hold func(*pgproxy.Proxy) *pgproxy.Trap) {
	p := u.keepRunning("50ms")
	trap := hold(u.warehouse.proxy)
	u.sendRound()
	p.await(func() error {
		select {
		case <-trap.Sprung:
			return nil
		default:
			return errors.New("the job has not come to a commit")
		}
	})
	p.kill()
	trap.Cut()
	u.wantStaged()
}

func (u *upgrade) wantStaged() {
	u.t.Helper()
	if shown := u.checkpoint("show").stdout.String(); !strings.Contains(shown, ": staged") {
		u.t.Fatalf("no output is staged:\n%s", shown)
	}
}

type upgradeCase struct {
	name     string
	setUp    func(*upgrade) (upgradeSource, []upgradeTarget)
	lastRuns []lastRun
}

func upgradeCases() []upgradeCase {
	const computed = "mapped: {type: map, inputs: [earlier], set: {twice: value.n * 2}}\n  rows: {type: filter, inputs: [mapped], where: value.n >= 0}"
	const keyedByNumber = "rows: {type: key_by, inputs: [earlier], fields: [n]}"
	cases := []upgradeCase{
		{"documents", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.documents(numberID), u.keyedTargets(byCheckpoints)
		}, []lastRun{stoppedCleanly, killedAhead, killedBeforeCommit}},
		{"patches and keyed state", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.patches(), u.keyedTargets(byCheckpoints)
		}, []lastRun{killedAfterCommit, failedToPublish}},
		{"Debezium", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.debeziumTopic("n"), u.keyedTargets(byOffsets)
		}, []lastRun{stoppedCleanly, killedAhead}},
		{"Debezium with a key of many types", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.debeziumTopic("n", "day", "at", "local", "token"), u.keyedTargets(byOffsets)
		}, []lastRun{failedToPublish}},
		{"Debezium through map and filter", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.debeziumTopic("n").followedBy(computed), u.keyedTargets(byOffsets)
		}, []lastRun{killedAhead, failedToPublish}},
		{"Debezium under a key of the job's", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.debeziumTopic("n", "sku").followedBy(keyedByNumber), u.keyedTargets(byOffsets)
		}, []lastRun{stoppedCleanly, killedAhead}},
		{"patches under a key of the job's", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.patches().followedBy(keyedByNumber), u.keyedTargets(byCheckpoints)
		}, []lastRun{killedAhead}},
		{"synx_cdc", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			u.warehouse.exec("CREATE TABLE items (n int PRIMARY KEY, v text, note text)")
			return u.synxTopic(), []upgradeTarget{u.table(byOffsets)}
		}, []lastRun{killedAhead}},
		{"Debezium into a table with another key", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			u.warehouse.exec("CREATE TABLE items (n int, v text, sku text, price numeric, day date, at timestamptz, local timestamp, token uuid, PRIMARY KEY (sku, n))")
			return u.debeziumTopic("n", "sku"), []upgradeTarget{u.table(byOffsets)}
		}, []lastRun{killedAhead}},
		{"a cluster", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			u.cluster = fmt.Sprintf("cluster: {brokers: %q, slots: 2, session_timeout: 6s, timeout: 1m}", u.broker.addr)
			return u.debeziumTopic("n").followedBy(keyedByNumber), []upgradeTarget{u.index("plain"), u.table(byCheckpoints), u.rowTopic()}
		}, []lastRun{killedWhileLoading}},
		{"events from a topic", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.jsonTopic(), u.appendingTargets(byOffsets)
		}, []lastRun{killedAhead, failedToPublish}},
		{"events from a file", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.jsonFile(), u.appendingTargets(byCheckpoints)
		}, []lastRun{stoppedCleanly, killedAhead, killedBeforeCommit, killedAfterCommit}},
		{"keyed rows from CSV", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.csvFile(), u.appendingTargets(byCheckpoints)
		}, []lastRun{killedAfterCommit}},
		{"MarkLogic", func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.marklogicView(), u.appendingTargets(byCheckpoints)
		}, []lastRun{killedAhead, killedBeforeCommit}},
	}
	for kind, spelling := range map[string]string{
		"an ObjectId": `{"$oid": "65f1c0ffee0123456789a%03d"}`, "text": `"item é/%d"`, "a UUID": `{"$uuid": "00112233-4455-6677-8899-aabbccdde%03d"}`,
		"a date": `{"$date": "2026-05-04T09:30:12.%03dZ"}`,
	} {
		cases = append(cases, upgradeCase{"documents whose id is " + kind, func(u *upgrade) (upgradeSource, []upgradeTarget) {
			return u.documents(func(n int) string { return fmt.Sprintf(spelling, n) }), u.keyedTargets(byCheckpoints)
		}, []lastRun{killedBeforeCommit}})
	}
	return cases
}

// TestUpgrade has today's streamctl go on with jobs of the last release. Nothing may be lost, repeated or stored under a second id.
func TestUpgrade(t *testing.T) {
	t.Parallel()
	search := sharedSearch(t)
	s := &upgradeServers{released: released(t), search: search, mongo: startMongo(t, servers.MongoOptions{ReplicaSet: 1}).Mongo, postgres: startPostgres(t)}
	s.broker = dialBroker(t, sharedKafka(t).Addr)

	for _, c := range upgradeCases() {
		for _, last := range c.lastRuns {
			s.subtest(t, c.name+", "+last.name, func(u *upgrade) {
				u.source, u.targets = c.setUp(u)
				u.runRound()
				last.run(u)
				u.installToday()
				u.runRound()
				u.runRound() // This one starts from what today's streamctl made of the release's checkpoint.
				u.wantTargetsRight()
			})
		}
	}
	s.subtest(t, "generated changes", upgradeGenerated)
	s.subtest(t, "a savepoint", upgradeSavepoint)
	s.subtest(t, "dead letters", upgradeDeadLetters)
	s.subtest(t, "a job that now needs state", upgradeNewKey)
}

func upgradeGenerated(u *upgrade) {
	const pipeline = "sources: {in: {type: generate, keys: 10, count: %d}}\nsinks: {out: {type: file, inputs: [in], path: out.jsonl}}"
	u.rewrite(pipeline, 45)
	u.once()
	u.installToday()
	u.rewrite(pipeline, 90)
	u.once()
	uninterrupted := newJob(u.t, pipeline, 90)
	uninterrupted.binary = u.servers.released
	uninterrupted.once()
	if got, want := u.read("out.jsonl"), uninterrupted.read("out.jsonl"); got != want {
		u.t.Errorf("the file holds\n%swant\n%s", got, want)
	}
}

// The patches after the savepoint give whole rows only if its keyed state is read too.
func upgradeSavepoint(u *upgrade) {
	u.source, u.targets = u.patches(), u.keyedTargets(byCheckpoints)
	u.runRound()
	u.checkpoint("save", "--savepoint", "before")
	u.runRound()
	u.installToday()
	u.checkpoint("restore", "--savepoint", "before", "--yes")
	u.runRound()
	u.wantTargetsRight()
}

func upgradeDeadLetters(u *upgrade) {
	u.source, u.targets, u.errorsOf = u.jsonTopic(), []upgradeTarget{u.table(byOffsets)}, []string{"table"}
	u.warehouse.exec("CREATE TABLE items (n int, v text, price numeric, at timestamptz, tags jsonb, home jsonb)")
	u.runRound()
	u.warehouse.exec("ALTER TABLE items DROP COLUMN home")
	u.runRound()
	if u.differences(u.targets) == nil {
		u.t.Fatal("the release has rejected nothing")
	}
	u.warehouse.exec("ALTER TABLE items ADD COLUMN home jsonb")
	must(u.t, os.Rename(u.path("rejected.jsonl"), u.path("letters.jsonl")))
	u.installToday()
	u.spawn(nil, "replay", "--file", u.path("letters.jsonl")).wantExit(0)
	u.runRound()
	u.wantTargetsRight()
}

// A delete that carries only the source's key finds its row under another key by state, which the release did not keep.
// The job must stop there, and the cure that it names must work.
func upgradeNewKey(u *upgrade) {
	u.source = u.debeziumTopic("n").followedBy("rows: {type: key_by, inputs: [earlier], fields: [sku]}")
	u.targets = []upgradeTarget{u.index("plain")}
	u.runRound()
	u.installToday()
	u.sendRound()
	p := u.launch("5s", "--once")
	p.wantExit(1)
	p.awaitLog("checkpoint reset")
	u.askSearch("DELETE", "/"+u.name+"-plain")
	u.checkpoint("reset", "--yes")
	u.runRound()
	u.wantTargetsRight()
}
