//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"software.sslmate.com/src/go-pkcs12"

	"streamctl/connectors/marklogic/marklogictest"
	"streamctl/e2e/internal/hudiread"
	"streamctl/e2e/internal/servers"
)

// connectJob runs the sample worker with one sample connector, as connect-standalone.sh would.
// Edits are pairs of old and new text, which point the files at the test's servers.
func connectJob(b broker, connector string, edits ...string) *job {
	j := &job{t: b.t, dir: b.t.TempDir()}
	replacer := strings.NewReplacer(append(edits, "localhost:9092", b.addr)...)
	for _, name := range []string{"connect-standalone.properties", connector} {
		sample, err := os.ReadFile(filepath.Join("../pipelines/connect/testdata/samples", name))
		must(b.t, err)
		must(b.t, os.WriteFile(j.path(name), []byte(replacer.Replace(string(sample))), 0o600))
		j.files = append(j.files, j.path(name))
	}
	return j
}

// imported returns the job that import prints, saved in another folder.
func (j *job) imported(env ...string) *job {
	p := j.spawn(nil, "import")
	p.wantExit(0)
	yaml := newJob(j.t, "%s", p.stdout.String())
	yaml.env = env
	return yaml
}

func connectMarkLogic(b broker, edits ...string) (*job, *marklogictest.Server, *marklogictest.View) {
	server := marklogictest.StartForTest(b.t, marklogictest.Options{})
	address, err := url.Parse(server.URL)
	must(b.t, err)
	edits = append(edits, "host=localhost", "host="+address.Hostname(), "port=8000", "port="+address.Port())
	return connectJob(b, "marklogic-source.properties", edits...), server, marklogicOrders(server)
}

func TestConnectFilesForMarkLogic(t *testing.T) {
	t.Parallel()
	const stateURI = "/état/orders.json"
	b := startKafkaStandIn(t)
	files, server, orders := connectMarkLogic(b)
	yaml := files.imported("MARKLOGIC_PASSWORD=" + marklogictest.Password)

	orders.Insert(marklogicOrder(1, 0), marklogicOrder(2, 0), marklogicOrder(3, 0))
	running := files.start("-daemon")
	var first marklogictest.Document
	running.await(func() error {
		if first, _ = server.Document(stateURI); !strings.Contains(first.Content, "marklogicKafkaConstraintLastValue") {
			return fmt.Errorf("the state document is %q", first.Content)
		}
		return nil
	})
	running.drain()
	if !slices.Equal(first.Collections, []string{"kafka", "state"}) || !slices.Contains(first.Permissions["rest-writer"], "update") {
		t.Errorf("the state document is %+v", first)
	}

	// With a stale document, only a shared checkpoint keeps the rows from being read again.
	for i, j := range []*job{yaml, files} {
		server.PutDocument(stateURI, first)
		orders.Insert(marklogicOrder(4+i, 0))
		j.once()
	}
	marklogicWantEachOnce(t, b, "marklogic-orders", 5)
}

// The worker's JsonConverter takes a row for a string with no schema.
func TestConnectFilesWithTheWorkersConverters(t *testing.T) {
	t.Parallel()
	b := startKafkaStandIn(t)
	j, _, orders := connectMarkLogic(b, "key.converter=org.apache.kafka.connect.storage.StringConverter", "",
		"value.converter=org.apache.kafka.connect.storage.StringConverter", "", "'orders')", "'orders').select(['id'])")
	orders.Insert(marklogicOrder(7, 0))
	j.once()
	const want = `{"schema":null,"payload":"7"} {"schema":null,"payload":"{\"shop.orders.id\":7}"}`
	if got := b.committed("marklogic-orders"); len(got) != 1 || string(got[0].Key)+" "+string(got[0].Value) != want {
		t.Errorf("got %+v, want %s", got, want)
	}
}

// connectLogins runs under TestKafka, which has a broker that asks for them.
func connectLogins(t *testing.T, b broker, secure servers.KafkaSecurity) {
	authority, err := os.ReadFile(secure.CAFile)
	must(t, err)
	block, _ := pem.Decode(authority)
	ca, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	pair, err := tls.LoadX509KeyPair(secure.CertFile, secure.KeyFile)
	must(t, err)
	store, err := pkcs12.Modern.Encode(pair.PrivateKey, pair.Leaf, []*x509.Certificate{ca}, "storeword")
	must(t, err)
	path := filepath.Join(t.TempDir(), "client.p12")
	must(t, os.WriteFile(path, store, 0o600))

	for i, login := range []string{
		secure.MutualTLSAddr + "\nproducer.security.protocol=SSL\nproducer.ssl.keystore.password=storeword\nproducer.ssl.keystore.location=" + path,
		fmt.Sprintf("%s\nsecurity.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n  username=%q password=%q;",
			secure.SASLAddr, secure.User.Username, secure.User.Password),
	} {
		topic := fmt.Sprint("connect-login-", i)
		j, _, orders := connectMarkLogic(b, "marklogic-orders", topic, "localhost:9092", login+"\nssl.truststore.password=storeword\nssl.truststore.location="+path)
		orders.Insert(marklogicOrder(1, 0))
		j.once()
		marklogicWantEachOnce(t, b, topic, 1)
	}
}

func connectSynxDB(w warehouse, b broker, edits ...string) (j *job, dataDir string) {
	database, dataDir := w.conn.Config(), w.t.TempDir()
	return connectJob(b, "synxdb-sink.properties", append(edits,
		"localhost:5432/shop", fmt.Sprintf("%s:%d/overridden?currentSchema=%s", database.Host, database.Port, w.schema),
		"=loader", "="+database.User, "=example", "="+database.Password, "=shop", "="+database.Database,
		"public.items", w.schema+".items", "synxdb-data", dataDir)...), dataDir
}

func TestConnectFilesForSynxDB(t *testing.T) {
	t.Parallel()
	w := dialWarehouse(t, startPostgres(t), nil, "")
	start := func(t *testing.T, w warehouse) broker {
		w.exec("CREATE TABLE items (id int PRIMARY KEY, name text, colour text)")
		b := startKafkaStandIn(t)
		b.createTopic("items", 1, nil)
		return b
	}
	w.subtest(t, "delimited", func(t *testing.T, w warehouse) {
		b := start(t, w)
		b.produce("items", "1|loaded|by the vendor", "2|lamp|red", "three|desk|oak", "4|chair|blue")
		must(t, b.admin.CommitAllOffsets(t.Context(), "connect-items-to-synxdb", kadm.Offsets{"items": {0: {Topic: "items", At: 1, LeaderEpoch: -1}}}))
		files, dataDir := connectSynxDB(w, b)
		files.once()
		w.want("TABLE items", "2|lamp|red", "4|chair|blue")

		b.produce("items", "2|renamed|green", "5|shelf|white")
		files.imported("SYNXDB_PASSWORD=" + w.conn.Config().Password).once()
		w.want("TABLE items", "2|lamp|green", "4|chair|blue", "5|shelf|white")
		rejected, err := os.ReadFile(filepath.Join(dataDir, "items-to-synxdb.rejected.jsonl"))
		if must(t, err); strings.Count(string(rejected), "\n") != 1 || !strings.Contains(string(rejected), "three") {
			t.Errorf("the rejected rows are %s", rejected)
		}
		_, err = os.Stat(filepath.Join(dataDir, ".streamctl", "items-to-synxdb"))
		must(t, err)
	})
	w.subtest(t, "debeziumjson with a dead letter topic", func(t *testing.T, w warehouse) {
		b := start(t, w)
		change := func(op, before, after string) string {
			return fmt.Sprintf(`{"payload":{"op":%q,"source":{"connector":"postgresql","schema":%q,"table":"items"},"before":%s,"after":%s}}`, op, w.schema, before, after)
		}
		b.produceKeyless("items", change("c", "null", `{"id":1,"name":"lamp","colour":"red"}`), "no JSON",
			change("c", "null", `{"id":2,"name":"desk","colour":"oak"}`), change("d", `{"id":1,"name":null,"colour":null}`, "null"))
		j, _ := connectSynxDB(w, b, "delimited_file", "debeziumjson\nerrors.tolerance=all\nerrors.deadletterqueue.topic.name=dead", "public.items", "public.ignored")
		j.once()
		w.want("TABLE items", "2|desk|oak")
		if dead := b.committed("dead"); len(dead) != 1 || !strings.Contains(string(dead[0].Value), "no JSON") {
			t.Errorf("the dead letters are %+v", dead)
		}
	})
	w.subtest(t, "zyzxjson", func(t *testing.T, w warehouse) {
		b := start(t, w)
		b.produce("items", w.synxChange("INSERT", "ITEMS", `{"ID":"1","NAME":"lamp"}`, ""), w.synxDDL("alter table $.ITEMS add weight integer"),
			w.synxChange("UPDATE", "ITEMS", `{"ID":"1","NAME":"desk","WEIGHT":"9"}`, `{"ID":"1"}`))
		j, _ := connectSynxDB(w, b, "delimited_file", "zyzxjson", "synxdb.topic.table", "#", "synxdb.table.upsert", "#")
		j.once()
		w.want("TABLE items", "1|desk|∅|9")
	})
}

func (b broker) produceKeyless(topic string, values ...string) {
	for _, value := range values {
		must(b.t, b.client.ProduceSync(b.t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}

func TestConnectFilesForHudi(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"record","name":"trip","fields":[{"name":"id","type":"int"},{"name":"city","type":"string"},{"name":"tip","type":["null","double"],"default":null}]}`
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/subjects/trips/versions/latest" {
			http.NotFound(w, r)
		} else if err := json.NewEncoder(w).Encode(map[string]string{"subject": "trips", "schema": schema}); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(registry.Close)
	b, lake := startKafkaStandIn(t), t.TempDir()
	b.createTopic("trips", 2, nil)
	files := connectJob(b, "hudi-sink.json", "/lake", lake, "http://localhost:8081", registry.URL, `"topics"`, `"errors.tolerance": "all", "topics"`)
	b.produce("trips", `{"id":1,"city":"oslo"}`, `{"id":1,"city":"oslo","tip":2.5}`, "no JSON")
	files.once()
	b.produce("trips", `{"id":2,"city":"rome"}`)
	files.imported().once()
	if rejected := files.read("trips-to-hudi.rejected.jsonl"); strings.Count(rejected, "\n") != 1 {
		t.Errorf("the rejected records are %s", rejected)
	}
	// With no checkpoint, as after the vendor's connector, the table says where to go on.
	must(t, os.RemoveAll(files.path(".streamctl")))
	b.produce("trips", `{"id":3,"city":"rome"}`)
	files.once()

	// The keys of the vendor's web page, with no worker, class, name or schema.
	page := &job{t: t, dir: t.TempDir()}
	page.files = []string{page.path("rides.properties")}
	must(t, os.WriteFile(page.files[0], fmt.Appendf(nil, "bootstrap.servers=%s\ntopics=rides\ntarget.base.path=%s/rides\ntarget.table.name=rides\n", b.addr, lake), 0o600))
	b.createTopic("rides", 1, nil)
	b.produce("rides", `{"id":9,"city":"bern","tip":0.5}`)
	page.once()
	if properties, err := os.ReadFile(lake + "/rides/.hoodie/hoodie.properties"); err != nil || !strings.Contains(string(properties), "MERGE_ON_READ") {
		t.Errorf("the new table has the properties %s, %v", properties, err)
	}

	// Upserts go by the precombine field, and are refused on the table that was made for appends.
	upserts := func(table string) *job {
		j := &job{t: t, dir: t.TempDir()}
		j.files = []string{j.path("fares.properties")}
		must(t, os.WriteFile(j.files[0], fmt.Appendf(nil, "bootstrap.servers=%s\ntopics=fares\nhoodie.base.path=%s/%s\nhoodie.table.name=fares\n"+
			"%[4]soperation=upsert\n%[4]srecordkey.field=id\n%[4]sprecombine.field=tip\n", b.addr, lake, table, hoodieWrite), 0o600))
		return j
	}
	b.createTopic("fares", 1, nil)
	b.produce("fares", `{"id":1,"city":"oslo","tip":0.5}`, `{"id":1,"city":"rome","tip":2.5}`, `{"id":1,"city":"bern","tip":1.5}`)
	upserts("fares").once()
	upserts("rides").wantFailure("made for appends")

	tables, err := hudiread.Rust(t.Context(), nil, hudiread.Query{Path: lake + "/trips"}, hudiread.Query{Path: lake + "/rides"}, hudiread.Query{Path: lake + "/fares"})
	requireStarted(t, err)
	for i, want := range [][]string{{"1|oslo|2.5", "1|oslo|null", "2|rome|null", "3|rome|null"}, {"9|bern|0.5"}, {"1|rome|2.5"}} {
		must(t, tables[i].Err)
		if got := hudiLines(tables[i], "id", "city", "tip"); !slices.Equal(got, want) {
			t.Errorf("got the rows %q, want %q", got, want)
		}
	}
}
