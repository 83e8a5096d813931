//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"streamctl/e2e/internal/pgproxy"
	"streamctl/e2e/internal/servers"
)

// warehouse is a database as one test sees it: with a schema of its own, and a proxy for the sink.
type warehouse struct {
	t    testing.TB
	conn *pgx.Conn
	// direct is the server's own URL.
	direct string
	proxy  *pgproxy.Proxy
	// disguise is set for a PostgreSQL that passes for Greenplum.
	disguise *pgproxy.Greenplum
	// keys are the sink's keys that choose the transport.
	keys   string
	schema string
}

func startPostgres(t testing.TB) string {
	server, err := servers.StartPostgres(t.Context(), servers.PostgresOptions{})
	requireStarted(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return server.URL
}

func dialWarehouse(t testing.TB, address string, disguise *pgproxy.Greenplum, keys string) warehouse {
	w := warehouse{t: t, direct: address, disguise: disguise, keys: keys}
	var err error
	w.conn, err = pgx.Connect(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { must(t, w.conn.Close(context.Background())) })
	w.exec("SET TimeZone = 'UTC'")
	var rewrite pgproxy.Rewrite
	if disguise != nil {
		w.exec(disguise.Setup())
		rewrite = disguise.Rewrite
	}
	w.proxy, err = pgproxy.Start(net.JoinHostPort(w.conn.Config().Host, fmt.Sprint(w.conn.Config().Port)), rewrite)
	must(t, err)
	t.Cleanup(func() { must(t, w.proxy.Close()) })
	return w
}

// greenplumDisguise builds the segment command where the server, which may run as another user, can reach it.
func greenplumDisguise(t *testing.T) *pgproxy.Greenplum {
	dir, err := os.MkdirTemp("", "streamctl-segment") //nolint:usetesting // Other users cannot enter a TempDir.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o777))
	g := &pgproxy.Greenplum{Segment: filepath.Join(dir, "segment"), Dir: dir}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", g.Segment, "./internal/segment").CombinedOutput(); err != nil {
		t.Fatalf("building the segment command: %v\n%s", err, output)
	}
	return g
}

func (w warehouse) subtest(t *testing.T, name string, test func(*testing.T, warehouse)) {
	t.Run(name, func(t *testing.T) {
		w.t, w.schema = t, "test_"+strings.ToLower(rand.Text()[:8])
		w.exec("CREATE SCHEMA " + w.schema + "; SET search_path = " + w.schema)
		t.Cleanup(func() {
			_, err := w.conn.Exec(context.Background(), "DROP SCHEMA "+w.schema+" CASCADE")
			must(t, err)
		})
		test(t, w)
	})
}

func (w warehouse) exec(statements string) {
	w.t.Helper()
	_, err := w.conn.Exec(w.t.Context(), statements)
	must(w.t, err)
}

// rows returns a query's result, sorted, with | between the fields and ∅ for null.
func (w warehouse) rows(query string) (rows []string) {
	w.t.Helper()
	result := w.conn.PgConn().ExecParams(w.t.Context(), query, nil, nil, nil, nil)
	for result.NextRow() {
		var fields []string
		for _, field := range result.Values() {
			if field == nil {
				field = []byte("∅")
			}
			fields = append(fields, string(field))
		}
		rows = append(rows, strings.Join(fields, "|"))
	}
	_, err := result.Close()
	must(w.t, err)
	slices.Sort(rows)
	return rows
}

func (w warehouse) holds(query string, want ...string) error {
	w.t.Helper()
	if got := w.rows(query); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s gives %d rows\n%.1500q\nwant %d\n%.1500q", query, len(got), got, len(want), slices.Sorted(slices.Values(want)))
	}
	return nil
}

func (w warehouse) want(query string, want ...string) {
	w.t.Helper()
	must(w.t, w.holds(query, want...))
}

// url leads through the proxy to the test's schema.
func (w warehouse) url() string {
	config := w.conn.Config()
	return (&url.URL{Scheme: "postgres", User: url.UserPassword(config.User, config.Password), Host: w.proxy.Addr(), Path: config.Database,
		RawQuery: "sslmode=disable&timezone=UTC&search_path=" + w.schema}).String()
}

const (
	warehousePipeline = `
parallelism: 1
checkpoint: {interval: %s}
sources:
  in: {%s}
operators:
  rows: {type: convert, inputs: [in], %s}
sinks:
  db: {type: synxdb, inputs: [rows], url: %q, %s}
`
	warehouseErrors = "  rejected: {type: file, inputs: [db.errors], path: rejected.jsonl, format: value}\n"
)

// loading is a job that reads in.txt, to which lines can be added. Its sink stages in checkpoints.
type loading struct {
	*job
	w      warehouse
	format string
}

func (w warehouse) loading(format, keys string, lines ...string) loading {
	l := loading{newJob(w.t, ""), w, format}
	l.configure(keys)
	l.add(lines...)
	return l
}

// configure also sends rejected records to a file, if the keys end in "+errors".
func (l loading) configure(keys string) {
	keys, keepsErrors := strings.CutSuffix(keys, "+errors")
	text := fmt.Sprintf(warehousePipeline, "5s", "type: file, paths: in.txt", l.format, l.w.url(), strings.Trim(keys+","+l.w.keys, ", "))
	if keepsErrors {
		text += warehouseErrors
	}
	l.rewrite("%s", text)
}

func (l loading) add(lines ...string) {
	file, err := os.OpenFile(l.path("in.txt"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(l.t, err)
	for _, line := range lines {
		_, err = fmt.Fprintln(file, line)
		must(l.t, err)
	}
	must(l.t, file.Close())
}

func (l loading) load(lines ...string) {
	l.t.Helper()
	l.add(lines...)
	l.once()
}

// rejectedLetter is a line of rejected.jsonl.
type rejectedLetter struct {
	Reason string
	Origin struct{ Position string }
	Record struct{ Value json.RawMessage }
}

func (j *job) rejectedLetters() (letters []rejectedLetter) {
	data, err := os.ReadFile(j.path("rejected.jsonl"))
	if !errors.Is(err, fs.ErrNotExist) {
		must(j.t, err)
	}
	for line := range strings.Lines(string(data)) {
		var letter rejectedLetter
		must(j.t, json.Unmarshal([]byte(line), &letter))
		letters = append(letters, letter)
	}
	return letters
}

// wantRejected takes a part of the reason for each line of the input that must have been rejected.
func (l loading) wantRejected(want map[string]string) {
	l.t.Helper()
	letters := l.rejectedLetters()
	for _, letter := range letters {
		if part, wanted := want[letter.Origin.Position]; !wanted || !strings.Contains(letter.Reason, part) {
			l.t.Errorf("line %s was rejected with %q, want %q", letter.Origin.Position, letter.Reason, part)
		}
	}
	if len(letters) != len(want) {
		l.t.Errorf("%d records were rejected, want %d: %+v", len(letters), len(want), letters)
	}
}

// debeziumChange returns an event as Debezium writes it without a schema. An empty row is null.
func debeziumChange(op, table, before, after string) string {
	return fmt.Sprintf(`{"payload":{"op":%q,"source":{"connector":"postgresql","db":"shop","table":%q},"before":%s,"after":%s}}`, op, table, cmp.Or(before, "null"), cmp.Or(after, "null"))
}

// synxChange returns a message of the format synx_cdc.
func (w warehouse) synxChange(op, table, record, key string) string {
	return fmt.Sprintf(`{"_source_schema":%q,"_source_table":%q,"_committime":"2026-05-04 09:30:12.481","_optype":%q,"_seqno":"1","record":%s,"key":%s}`, strings.ToUpper(w.schema), table, op, record, cmp.Or(key, "null"))
}

// synxDDL returns a DDL message of that format. $ in the statement stands for the schema.
func (w warehouse) synxDDL(statement string) string {
	schema := strings.ToUpper(w.schema)
	return fmt.Sprintf(`{"_source_schema":%q,"_committime":"2026-05-04 09:35:02.913","_optype":"DDL","_seqno":"1","record":%q}`, schema, strings.ReplaceAll(statement, "$", schema))
}
