package marklogictest

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"go/build"
	"io"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/icholy/digest"
)

func TestSharesNoCodeWithTheProduct(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range pkg.Imports {
		if root, _, _ := strings.Cut(path, "/"); root == "streamctl" || strings.Contains(root, ".") {
			t.Errorf("the stand-in imports %s", path)
		}
	}
}

func tlsClient(t *testing.T, s *Server, withCertificate bool) *http.Client {
	t.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(s.Certificates.CA)
	if withCertificate {
		pair, err := tls.X509KeyPair(s.Certificates.ClientCert, s.Certificates.ClientKey)
		if err != nil {
			t.Fatal(err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
}

func loggedStatuses(s *Server) (statuses []int) {
	for _, r := range s.Requests() {
		statuses = append(statuses, r.Status)
	}
	return statuses
}

func TestDigestLogin(t *testing.T) {
	s, _ := startOrders(t, Options{NonceUses: 2})
	request := testRequest{body: ordersDSL, client: &http.Client{Transport: &digest.Transport{Username: Username, Password: Password}}}
	for range 3 {
		request.send(t, s).expect(t, "right password", "1 2 3")
	}
	if got, want := loggedStatuses(s), []int{401, 200, 200, 401, 200}; !slices.Equal(got, want) {
		t.Fatalf("statuses are %v, want %v", got, want)
	}
	signed := map[string]string{"Authorization": s.Requests()[4].Header.Get("Authorization")}
	testRequest{target: "/v1/rows?output=object", body: ordersDSL, header: signed}.send(t, s).expect(t, "another target", "!401")
	s.ExpireLogins()
	testRequest{body: ordersDSL, header: signed}.send(t, s).expect(t, "expired nonce", "!401")
	request.client.Transport = &digest.Transport{Username: Username, Password: "wrong"}
	request.send(t, s).expect(t, "wrong password", "!401")
}

func TestWrongLogins(t *testing.T) {
	for auth, header := range map[Auth]string{Basic: "Basic cmVhZGVyOng=", OAuth: "Bearer x", Cloud: "Bearer " + OAuthToken, Certificate: ""} {
		s, _ := startOrders(t, Options{Auth: auth, TLS: true})
		request := testRequest{body: ordersDSL, header: map[string]string{"Authorization": header}, client: tlsClient(t, s, false)}
		request.send(t, s).expect(t, fmt.Sprint("login ", auth), "!401")
	}
}

func TestCloudLogin(t *testing.T) {
	s, _ := startOrders(t, Options{Auth: Cloud})
	trade := func(key string) reply {
		form := map[string]string{"Content-Type": "application/x-www-form-urlencoded"}
		return testRequest{target: "/token", body: "grant_type=apikey&key=" + key, header: form}.send(t, s)
	}
	trade("wrong").expect(t, "wrong key", "!401")
	var issued map[string]string
	if err := json.Unmarshal([]byte(trade(CloudKey).body), &issued); err != nil {
		t.Fatal(err)
	}
	request := testRequest{body: ordersDSL, header: map[string]string{"Authorization": "bearer " + issued["access_token"]}}
	request.send(t, s).expect(t, "new token", "1 2 3")
	s.ExpireLogins()
	request.send(t, s).expect(t, "expired token", "!401")
}

func TestMutualTLS(t *testing.T) {
	s, _ := startOrders(t, Options{Auth: None, MutualTLS: true})
	testRequest{body: ordersDSL, client: tlsClient(t, s, true)}.send(t, s).expect(t, "with a certificate", "1 2 3")
	if got := (testRequest{body: ordersDSL, client: tlsClient(t, s, false)}).send(t, s); got.err == nil {
		t.Errorf("without a certificate: got %d", got.status)
	}
	s.URL = strings.Replace(s.URL, "https", "http", 1)
	testRequest{body: ordersDSL}.send(t, s).expect(t, "plain HTTP", "!403 Forbidden")
}

func TestBasePathAndDatabase(t *testing.T) {
	s, _ := startOrders(t, Options{Auth: None, BasePath: "/ml", Database: "Orders DB"})
	for target, want := range map[string]string{
		"/ml/v1/rows?database=Orders+DB": "1 2 3", "/ml/v1/rows": "!SQL-TABLENOTFOUND", "/v1/rows?database=Orders+DB": "!404",
	} {
		testRequest{target: target, body: ordersDSL}.send(t, s).expect(t, target, want)
	}
}

func putRequest(parameters, body string) testRequest {
	request := serialized(body)
	request.method, request.target = http.MethodPut, "/v1/documents?uri=/d"+parameters
	return request
}

func TestDocuments(t *testing.T) {
	s := StartForTest(t, Options{Auth: None, Roles: []string{"ops"}})
	read := testRequest{method: http.MethodGet, target: "/v1/documents?uri=/d"}
	read.send(t, s).expect(t, "absent", "!RESTAPI-NODOCUMENT")
	putRequest("&collection=a&collection=b&perm:rest-reader=read&perm:ops=read", "1").send(t, s)
	putRequest("&perm:ops=execute", "2").send(t, s)
	if got, want := loggedStatuses(s), []int{404, 201, 204}; !slices.Equal(got, want) {
		t.Errorf("statuses are %v, want %v", got, want)
	}
	putRequest("", "{").send(t, s).expect(t, "not JSON", "!XDMP-JSONDOC")
	putRequest("&perm:nobody=read", "3").send(t, s).expect(t, "unknown role", "!SEC-ROLEDNE")
	putRequest("&perm:ops=READ", "3").send(t, s).expect(t, "unknown capability", "!REST-INVALIDPARAM")
	want := Document{"2", []string{"a", "b"}, map[string][]string{"rest-reader": {"read"}, "ops": {"execute"}}}
	if got, _ := s.Document("/d"); !reflect.DeepEqual(got, want) || read.send(t, s).body != "2" {
		t.Errorf("the document is %v, want %v", got, want)
	}

	s.PutDocument("/d", Document{Content: "4", Permissions: map[string][]string{"admin": {"read", "update"}}})
	read.send(t, s).expect(t, "unreadable", "!RESTAPI-NODOCUMENT")
	putRequest("", "5").send(t, s).expect(t, "unwritable", "!SEC-PERMDENIED")
}

func TestFaultsOfAWrite(t *testing.T) {
	s := StartForTest(t, Options{Auth: None})
	s.Inject(DocumentWrite, Fault{Kind: Unavailable}, Fault{Kind: Refuse, Status: 403, Code: "SEC-PRIV"}, Fault{Kind: Drop}, Fault{Kind: LoseReply})
	for i, want := range []int{503, 403, 0, 0} {
		got := putRequest("", "1").send(t, s)
		_, written := s.Document("/d")
		if got.status != want || written != (i == 3) || s.PendingFaults() != 3-i || (got.header.Get("Retry-After") == "1") != (i == 0) {
			t.Errorf("fault %d: got %+v, written: %v", i, got, written)
		}
	}
}

func TestFaultsOfAResult(t *testing.T) {
	const first = "{\"columns\":[{\"name\":\"id\",\"type\":\"xs:integer\"}],\n\"rows\":[\n{\"id\":1}"
	const all = first + ",\n{\"id\":2},\n{\"id\":3}"
	s, _ := startOrders(t, Options{Auth: None})
	for _, c := range []struct {
		fault         Fault
		noTrailers    bool
		body, trailer string
		rows          int
		err           error
	}{
		{body: all + "\n]}", trailer: "N/A", rows: 3},
		{fault: Fault{Kind: CutAtRow, AfterRows: 1}, body: first, rows: 1, err: io.ErrUnexpectedEOF},
		{fault: Fault{Kind: CutAtRow, AfterRows: 9}, body: all, rows: 3, err: io.ErrUnexpectedEOF},
		{fault: Fault{Kind: CutMidRow, AfterRows: 1}, body: first + ",\n{\"id", rows: 1, err: io.ErrUnexpectedEOF},
		{fault: Fault{Kind: EndEarly, AfterRows: 1}, body: first, rows: 1},
		{fault: Fault{Kind: ErrorTrailer, AfterRows: 1, Code: "XDMP-EXTIME"}, body: first + "\n]}", trailer: "XDMP-EXTIME", rows: 1},
		{fault: Fault{Kind: ErrorTrailer, AfterRows: 1}, noTrailers: true, body: first, rows: 1, err: io.ErrUnexpectedEOF},
	} {
		s.InjectFunc(func(Request) Fault { return c.fault })
		header := map[string]string{"Accept": jsonType, "TE": "trailers", "ML-Check-ML11-Headers": strconv.FormatBool(!c.noTrailers)}
		got := testRequest{target: "/v1/rows?column-types=header", body: ordersDSL + ".select('id')", header: header}.send(t, s)
		log := s.Requests()
		if got.body != c.body || !errors.Is(got.err, c.err) || got.trailer.Get("ml-error-code") != c.trailer || log[len(log)-1].Rows != c.rows {
			t.Errorf("%+v: got %+v, logged %+v", c, got, log[len(log)-1])
		}
	}
}

// A generated result is stalled near its end, when any rows that were kept would be in the heap.
func TestGeneratedRowsAreNotKept(t *testing.T) {
	streamGenerated(t, 30_000)
}

func BenchmarkMillionRows(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(float64(streamGenerated(b, 1_000_000))/(1<<20), "live-MiB")
	}
}

// streamGenerated returns how much the live heap had grown just before the last row.
func streamGenerated(t testing.TB, count int) int64 {
	s := StartForTest(t, Options{Auth: None})
	name := strings.Repeat("x", 100)
	s.CreateView("demo", "orders", Column{"id", "long"}, Column{"name", "string"}).Generate(count, func(i int) Row {
		return Row{strconv.Itoa(i), name}
	})
	release := make(chan struct{})
	s.Inject(Rows, Fault{Kind: Stall, AfterRows: count - 1, Release: release})
	before := liveHeap()
	resp, err := testRequest{body: ordersDSL + ".where(op.ge(op.col('id'), 0)).orderBy('id')"}.open(t, s)
	if err != nil {
		t.Fatal(err)
	}
	beforeStall := len("id,name")
	for i := range count - 1 {
		beforeStall += len("\r\n,") + len(strconv.Itoa(i)) + len(name)
	}
	_, headErr := io.CopyN(io.Discard, resp.Body, int64(beforeStall))
	grown, sent := liveHeap()-before, s.Requests()[0].Rows
	close(release)
	rest, restErr := io.ReadAll(resp.Body)
	if err := cmp.Or(headErr, restErr, resp.Body.Close()); err != nil {
		t.Fatal(err)
	}
	if want := fmt.Sprintf("\r\n%d,%s", count-1, name); string(rest) != want || sent != count-1 {
		t.Errorf("the stall came after %d rows and before %.200q, want it before %q", sent, rest, want)
	}
	if grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	return grown
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
