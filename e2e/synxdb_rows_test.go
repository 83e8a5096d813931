//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const fromDebezium = "from: debezium"

// created, updated and deleted return Debezium's events for a row.
func created(table, row string) string { return debeziumChange("c", table, "", row) }
func updated(table, row string) string { return debeziumChange("u", table, "", row) }
func deleted(table, row string) string { return debeziumChange("d", table, row, "") }

// synxdbWholeRows has each run know only from the progress table which columns are the source's.
func synxdbWholeRows(_ *testing.T, w warehouse) {
	w.exec("CREATE TABLE users (id int PRIMARY KEY, name text, role text DEFAULT 'user', note text, seen text DEFAULT 'no')")
	l := w.loading(fromDebezium, "")
	l.load(created("users", `{"id":1,"name":"a","role":"admin"}`), created("users", `{"id":2,"name":"b","role":"admin"}`), created("users", `{"id":3,"name":"c","role":"admin"}`))
	w.exec("UPDATE users SET note = 'own', seen = 'yes'")
	l.load(updated("users", `{"id":1}`), updated("users", `{"id":2,"name":"__debezium_unavailable_value"}`), deleted("users", `{"id":3}`), created("users", `{"id":3}`))
	w.want("TABLE users", "1|∅|user|own|yes", "2|b|admin|own|yes", "3|∅|user|∅|no")

	// The release did not record the columns, and had documents write to all that have no default.
	w.exec(`CREATE TABLE docs (_id int PRIMARY KEY, name text, seen text DEFAULT 'no'); INSERT INTO docs VALUES (1, 'old', 'yes');
		UPDATE streamctl_job_db SET progress = regexp_replace(replace(progress, '"version":2', '"version":1'), ',"history":.*', '}')`)
	l.load(updated("users", `{"id":2,"name":"bb"}`), `{"op":"u","source":{"connector":"mongodb","db":"shop","collection":"docs"},"after":"{\"_id\":1}"}`)
	w.want("SELECT * FROM users WHERE id = 2", "2|bb|admin|own|yes")
	w.want("TABLE docs", "1|∅|yes")
}

func synxdbTombstones(t *testing.T, w warehouse) {
	w.exec("CREATE TABLE items (id int PRIMARY KEY, n int)")
	b := startKafkaStandIn(t)
	b.createTopic("items", 1, nil)
	b.send(keyedMessage("items", `{"id":1}`, `{"id":1,"n":1}`), keyedMessage("items", `{"id":2}`, `{"id":2,"n":2}`), keyedMessage("items", `{"id":2}`, ""))
	w.reading(b, "items", "from: json, key_from: json", "table: items, upsert: true").once()
	w.want("TABLE items", "1|1")
}

func synxdbPartitionMoves(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE item (id int, region int, name text) PARTITION BY RANGE (region);
		CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF item FOR VALUES FROM (10) TO (20);
		INSERT INTO item VALUES (1, 1, 'moves'), (2, 2, 'renumbered')`)
	w.loading("from: synx_cdc", "key: id",
		w.synxChange("UPDATE", "ITEM", `{"REGION":"11"}`, `{"ID":"1"}`),
		w.synxChange("UPDATE", "ITEM", `{"ID":"20"}`, `{"ID":"2"}`),
		w.synxChange("UPDATE", "ITEM", `{"REGION":"3"}`, `{"ID":"3"}`),
	).load()
	w.want("TABLE high", "1|11|moves")
	w.want("TABLE low", "20|2|renumbered", "3|3|∅")
}

// synxdbPartialMove has key_by make a delete and a row of one update, and gives each a batch of its own.
func synxdbPartialMove(_ *testing.T, w warehouse) {
	w.exec("CREATE TABLE item (id int PRIMARY KEY, name text)")
	l := w.loading("from: synx_cdc", "flush: {records: 1}")
	l.rewrite("%s", strings.NewReplacer("inputs: [rows]", "inputs: [keyed]", "sinks:", "  keyed: {type: key_by, inputs: [rows], fields: ID}\nsinks:").Replace(l.read("job.yaml")))
	l.load(w.synxChange("INSERT", "ITEM", `{"ID":"1","NAME":"lamp"}`, ""), w.synxChange("UPDATE", "ITEM", `{"ID":"2"}`, `{"ID":"1"}`))
	w.want("TABLE item", "2|lamp")
}

func synxdbFoldingKeys(_ *testing.T, w warehouse) {
	w.exec(`CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE names (id text COLLATE loose PRIMARY KEY, n int); CREATE TABLE prices (id numeric(5, 2) PRIMARY KEY); CREATE TABLE codes (id int PRIMARY KEY)`)
	l := w.loading(fromDebezium, "reject_limit: 9+errors")
	l.load(created("names", `{"id":"Bob","n":1}`), created("names", `{"id":"bob","n":2}`), created("names", `{"id":"al","n":3}`))
	l.load(
		deleted("names", `{"id":"bob"}`), debeziumChange("u", "names", `{"id":"al"}`, `{"id":"Al","n":4}`),
		created("prices", `{"id":1.00}`), deleted("prices", `{"id":1.001}`),
		created("codes", `{"id":"7"}`), deleted("codes", `{"id":"007"}`),
	)
	w.want(`SELECT id COLLATE "C" || n FROM names UNION ALL SELECT id::text FROM prices UNION ALL SELECT id::text FROM codes`, "Bob1", "Al4", "1.00", "7")
	l.wantRejected(map[string]string{"2": "spelled otherwise", "4": "spelled otherwise", "7": "would become another", "9": "would become another"})
}

func synxdbIdentityColumns(t *testing.T, w warehouse) {
	const columns = "(id int PRIMARY KEY, n int, seq int GENERATED ALWAYS AS IDENTITY, own text)"
	w.exec("CREATE TABLE free " + columns + "; CREATE TABLE bound " + columns + "; CREATE TABLE other (id int REFERENCES bound)")
	l := w.loading(fromDebezium, "reject_limit: 9+errors")
	l.load(created("free", `{"id":1,"n":1,"seq":7}`), created("bound", `{"id":1,"n":1,"seq":7}`), created("bound", `{"id":2,"n":1,"seq":8}`))
	w.exec("UPDATE free SET own = 'own'")
	l.load(updated("free", `{"id":1,"n":2,"seq":9}`), updated("bound", `{"id":1,"n":2,"seq":7}`), updated("bound", `{"id":2,"n":2,"seq":9}`))
	w.want("TABLE free UNION ALL TABLE bound", "1|2|9|own", "1|2|7|∅", "2|1|8|∅")
	l.wantRejected(map[string]string{"6": "GENERATED BY DEFAULT"})

	w.exec("CREATE TABLE numbered (own int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, _id int UNIQUE)")
	const document = `{"op":"c","source":{"connector":"mongodb","db":"shop","collection":"numbered"},"after":"{\"_id\":5}"}`
	l = w.loading(fromDebezium, "progress_table: unkeyed+errors")
	l.load(document)
	l.wantRejected(map[string]string{"1": "set the sink's key"})
	b := startKafkaStandIn(t)
	b.createTopic("shop", 1, nil)
	b.send(keyedMessage("shop", `{"_id":5}`, created("numbered", `{"_id":5}`)))
	w.reading(b, "shop", fromDebezium, "progress_table: from_topic").wantFailure(`no field "own"`, "set the sink's key")
	w.loading(fromDebezium, "progress_table: keyed, key: _id", document).load()
	w.want("SELECT _id FROM numbered", "5")
}

// synxdbReactingTables updates rows whose delete would be noticed in each of the less evident ways.
func synxdbReactingTables(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE log (n int);
		CREATE FUNCTION noted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (1); RETURN OLD; END';
		CREATE TABLE referred (id int PRIMARY KEY, n int) PARTITION BY HASH (id); CREATE TABLE referred_all PARTITION OF referred FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE children (id int REFERENCES referred_all ON DELETE CASCADE);
		CREATE TABLE watched (id int PRIMARY KEY, n int) PARTITION BY HASH (id); CREATE TABLE watched_all PARTITION OF watched FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TRIGGER noted BEFORE DELETE ON watched_all FOR EACH ROW EXECUTE FUNCTION noted();
		CREATE TABLE ruled (id int PRIMARY KEY, n int); CREATE RULE noted AS ON DELETE TO ruled DO ALSO INSERT INTO log VALUES (2);
		CREATE TABLE ancestor (id int PRIMARY KEY, n int); CREATE TABLE heir (extra text) INHERITS (ancestor);
		INSERT INTO referred VALUES (1); INSERT INTO children VALUES (1); INSERT INTO watched VALUES (1); INSERT INTO ruled VALUES (1); INSERT INTO heir VALUES (1, 0, 'kept')`)
	l := w.loading(fromDebezium, "")
	for _, table := range []string{"referred", "watched", "ruled", "ancestor"} {
		l.add(updated(table, `{"id":1,"n":2}`), updated(table, `{"id":2,"n":2}`))
	}
	l.load()
	w.want("SELECT count(*) FROM (TABLE referred UNION ALL TABLE watched UNION ALL TABLE ruled UNION ALL TABLE ancestor) t WHERE n = 2", "8")
	w.want("SELECT id::text FROM children UNION ALL SELECT extra FROM heir UNION ALL SELECT 'deleted' || n FROM log", "1", "kept")
}

// loadInBulk fails if the load takes the many transaction ids of a batch that is halved.
func (l loading) loadInBulk(lines ...string) {
	l.t.Helper()
	first := l.w.rows("SELECT txid_current()")[0]
	l.load(lines...)
	l.w.want("SELECT greatest(txid_current() - "+first+", 40)", "40")
}

// numberedEvents fills each number from 1 to n into all of the events, in place of #.
func numberedEvents(n int, events ...string) (lines []string) {
	for i := 1; i <= n; i++ {
		for _, event := range events {
			lines = append(lines, strings.ReplaceAll(event, "#", fmt.Sprint(i)))
		}
	}
	return lines
}

func synxdbUniqueValues(_ *testing.T, w warehouse) {
	w.exec(`CREATE TABLE users (id int PRIMARY KEY, email varchar(9) NOT NULL, rank int NOT NULL UNIQUE CHECK (rank > 0)); CREATE UNIQUE INDEX ON users (lower(email));
		CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users ON DELETE CASCADE);
		INSERT INTO users SELECT (side || n)::int, side || '@' || n, (side || n)::int FROM generate_series(1, 200) n, unnest('{1000,2000,3000}'::text[]) side;
		INSERT INTO orders SELECT id, id FROM users`)
	w.loading(fromDebezium, "flush: {interval: 1h}").loadInBulk(numberedEvents(200,
		updated("users", `{"id":1000#,"email":"2000@#","rank":2000#}`), updated("users", `{"id":2000#,"email":"1000@#","rank":1000#}`),
		deleted("users", `{"id":3000#}`), created("users", `{"id":4000#,"email":"3000@#","rank":3000#}`))...)
	w.want("SELECT left(id::text, 1), left(email, 1), left(rank::text, 1), count(*) FROM users GROUP BY 1, 2, 3", "1|2|2|200", "2|1|1|200", "4|3|3|200")
	w.want("SELECT count(*) FROM orders", "400")
}
