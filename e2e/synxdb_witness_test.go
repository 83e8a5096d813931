//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

const (
	plainTable       = "CREATE TABLE t (n int PRIMARY KEY)"
	partitionedTable = "CREATE TABLE t (n int) PARTITION BY RANGE (n); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (2); CREATE TABLE high PARTITION OF t DEFAULT"
	// dumpAndRestore gives all tables new numbers, the sink's own too.
	dumpAndRestore = `DO $$ DECLARE name text; BEGIN FOREACH name IN ARRAY '{t,streamctl_job_db,streamctl_job_db_rejects}'::text[] LOOP
		EXECUTE format('CREATE TABLE dump (LIKE %1$I INCLUDING ALL); INSERT INTO dump TABLE %1$I; DROP TABLE %1$I; ALTER TABLE dump RENAME TO %1$I', name); END LOOP; END $$`
)

// synxdbUpkeep tells what loses a table's rows from what only rewrites them.
func synxdbUpkeep(t *testing.T, w warehouse) {
	for name, c := range map[string]struct {
		table string
		// Each step is followed by a run. The last one's must fail with loss.
		steps []string
		loss  string
	}{
		"rewrites": {plainTable, []string{
			"VACUUM FULL t", "CLUSTER t USING t_pkey", "ALTER TABLE t ALTER n TYPE bigint", "ALTER TABLE t ADD luck float DEFAULT random()", "ALTER TABLE t SET UNLOGGED",
			"VACUUM FULL streamctl_job_db", "DELETE FROM t WHERE n < 3", dumpAndRestore, "TRUNCATE t",
		}, "was emptied"},
		"made anew":              {plainTable, []string{"DROP TABLE t; " + plainTable}, "was made anew"},
		"a restore without rows": {plainTable, []string{"DELETE FROM t; " + dumpAndRestore}, "was emptied"},
		"partitions":             {partitionedTable, []string{"TRUNCATE low", "VACUUM FULL t", "DROP TABLE low", "TRUNCATE t"}, "was emptied"},
	} {
		w.subtest(t, name, func(_ *testing.T, w warehouse) {
			w.exec(c.table)
			l := w.loading(fromJSON, "table: t")
			l.load(`{"n":1}`, `{"n":2}`)
			for i, step := range c.steps {
				w.exec(step)
				if l.add(fmt.Sprintf(`{"n":%d}`, i+3)); i < len(c.steps)-1 {
					l.once()
				}
			}
			l.wantFailure("table "+w.schema+".t "+c.loss, "--accept-gap db")
			l.checkpoint("reset", "--yes")
			l.once()
			w.want("SELECT count(*) FROM t", fmt.Sprint(len(c.steps)+2))
		})
	}
}

// synxdbUpkeepWhileRunning also shows that a role which may only insert notices a truncate.
func synxdbUpkeepWhileRunning(_ *testing.T, w warehouse) {
	role := w.schema + "_appender"
	w.exec(fmt.Sprintf("%s; CREATE ROLE %s LOGIN PASSWORD 'secret'; GRANT USAGE, CREATE ON SCHEMA %s TO %[2]s; GRANT INSERT ON t TO %[2]s", plainTable, role, w.schema))
	l := w.loading(fromJSON, "table: t, flush: {interval: 10ms}, password: secret, username: "+role)
	l.rewrite("%s", strings.Replace(l.read("job.yaml"), "type: file", "type: file, follow: true", 1))
	p := l.start()
	for n := range 3 {
		l.add(fmt.Sprintf(`{"n":%d}`, n))
		p.await(func() error { return w.holds("SELECT count(*) FROM t", fmt.Sprint(n+1)) })
		w.exec("VACUUM FULL t")
	}
	w.exec("TRUNCATE t")
	l.add(`{"n":9}`)
	p.wantExit(1)
	p.awaitLog("was emptied")
	if w.want("TABLE t"); strings.Count(p.stderr.String(), "without SELECT") != 1 {
		w.t.Error("the log does not say once what the role cannot see")
	}
}

// synxdbTruncateInDoubt has a trigger, which could send the rows elsewhere.
func synxdbTruncateInDoubt(_ *testing.T, w warehouse) {
	w.exec(plainTable + `; CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN new; END';
		CREATE TRIGGER keep BEFORE INSERT ON t FOR EACH ROW EXECUTE PROCEDURE keep()`)
	l := w.loading(fromJSON, "table: t, flush: {interval: 10ms}")
	l.rewrite("%s", strings.Replace(l.read("job.yaml"), "type: file", "type: file, follow: true", 1))
	p := l.start()
	for n, step := range []string{"VACUUM FULL t", "TRUNCATE t"} {
		l.add(fmt.Sprintf(`{"n":%d}`, n))
		p.await(func() error { return w.holds("SELECT count(*) FROM t", fmt.Sprint(n+1)) })
		w.exec(step)
	}
	l.add(`{"n":9}`)
	p.wantExit(1)
	p.awaitLog("was emptied")
	w.want("TABLE t")
}

func synxdbTablesThatMayGo(_ *testing.T, w warehouse) {
	w.exec("CREATE TABLE logs_202605 (id int); CREATE TABLE spent (id int PRIMARY KEY); CREATE TABLE kept (id int)")
	l := w.loading("from: debezium", "")
	l.load(created("logs_202605", `{"id":1}`), created("spent", `{"id":1}`), created("kept", `{"id":1}`))
	l.load(deleted("spent", `{"id":1}`))
	w.exec("DROP TABLE logs_202605, spent")
	l.load(created("kept", `{"id":2}`))
	w.exec("DROP TABLE kept")
	l.wantFailure("kept was dropped")
}

// synxdbSharedTopic has two jobs that differ only in the tables that their sinks take.
func synxdbSharedTopic(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE a (id int); CREATE TABLE b (id int)")
	b := startKafkaStandIn(t)
	b.createTopic("rows", 1, nil)
	b.produceKeyless("rows", created("a", `{"id":1}`), created("b", `{"id":2}`))
	for _, name := range []string{"a", "b"} {
		j := w.reading(b, "rows", fromDebezium, fmt.Sprintf("include: %s.%s", w.schema, name))
		j.rewrite("name: %s%s%s", name, j.read("job.yaml"), warehouseErrors)
		j.once()
	}
	w.want("TABLE a UNION ALL TABLE b", "1", "2")
}

// synxdbSharedSearchPath has a job that can see another's progress table, but loads a table in a schema of its own.
func synxdbSharedSearchPath(t *testing.T, w warehouse) {
	front := w.schema + "_front"
	w.exec(fmt.Sprintf("%s; CREATE SCHEMA %s; CREATE TABLE %[2]s.t (n int)", plainTable, front))
	defer w.exec("DROP SCHEMA " + front + " CASCADE")
	b := startKafkaStandIn(t)
	b.createTopic("rows", 1, nil)
	b.produce("rows", `{"n":1}`)
	first, second := w.reading(b, "rows", fromJSON, "table: t"), w.reading(b, "rows", fromJSON, "table: t")
	first.once()
	second.rewrite("%s", strings.Replace(second.read("job.yaml"), "search_path=", "search_path="+front+",", 1))
	second.wantFailure("loads the tables of another schema")
	second.rewrite("name: second%s", second.read("job.yaml"))
	second.once()
	b.produce("rows", `{"n":2}`)
	first.once()
	w.want("TABLE t", "1", "2")
	w.want("TABLE "+front+".t", "1")
}

// synxdbConnectSets runs connector a alone, with b, and alone again. Each set of files is a job with a store of its own.
func synxdbConnectSets(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE a (n int); CREATE TABLE b (n int)")
	b := startKafkaStandIn(t)
	b.createTopic("rows", 1, nil)
	j, login := newJob(t, ""), w.conn.Config()
	write := func(name, text string) { must(t, os.WriteFile(j.path(name), []byte(text), 0o600)) }
	write("worker.properties", fmt.Sprintf("bootstrap.servers=%s\nstreamctl.checkpoints=%s\n", b.addr, j.path("stores")))
	for _, name := range []string{"a", "b"} {
		write(name+".properties", fmt.Sprintf(`name=%s
connector.class=cn.synxdb.kafka.connector.SynxDBSinkConnector
topics=rows
synxdb.topic.format=json
synxdb.topic.table=%[1]s
synxdb.url.name=jdbc:postgresql://%s/%s?sslmode=disable&currentSchema=%s
synxdb.user.name=%s
synxdb.user.password=%s
`, name, w.proxy.Addr(), login.Database, w.schema, login.User, cmp.Or(login.Password, "unused")))
	}
	var want []string
	for n, set := range []string{"a", "a b", "a", "a b"} {
		b.produce("rows", fmt.Sprintf(`{"n":%d}`, n))
		want, j.files = append(want, fmt.Sprint(n)), []string{j.path("worker.properties")}
		for name := range strings.FieldsSeq(set) {
			j.files = append(j.files, j.path(name+".properties"))
		}
		j.once()
		w.want("TABLE a", want...)
	}
	w.want("TABLE b", want...)
}
