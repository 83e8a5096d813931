package marklogic

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

// tlsFiles returns the keys that trust the stand-in, and those that present its client certificate.
func (s *shop) tlsFiles() (trust, identity string) {
	dir := s.t.TempDir()
	file := func(name string, content []byte) string {
		must(s.t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return fmt.Sprintf("%s: %q", name, filepath.Join(dir, name))
	}
	c := s.Certificates
	return file("ca_file", c.CA), file("cert_file", c.ClientCert) + ", " + file("key_file", c.ClientKey)
}

func check(t *testing.T, source engine.Source) error {
	checker := source.Traits().Checker
	if checker == nil {
		t.Fatal("the source is no Checker")
	}
	return checker.Check(t.Context(), enginetest.Task(t))
}

func TestLogins(t *testing.T) {
	const secret = "hunter2"
	for name, c := range map[string]struct {
		options      fake.Options
		right, wrong string
		advice       string
	}{
		"digest":      {fake.Options{NonceUses: 2}, password, "username: reader, password: " + secret, "check username and password"},
		"basic":       {fake.Options{Auth: fake.Basic}, "auth: basic, " + password, "username: reader, password: " + secret, "asks for auth: basic"},
		"oauth":       {fake.Options{Auth: fake.OAuth}, `auth: oauth, token: "example-token\n"`, "auth: oauth, token: " + secret, "check token"},
		"cloud":       {fake.Options{Auth: fake.Cloud}, "auth: cloud, api_key: example-key", "auth: cloud, api_key: " + secret, "check api_key"},
		"none":        {fake.Options{Auth: fake.None}, "auth: none", "auth: none, tls: {}, key_column: nothing", "no column"},
		"certificate": {fake.Options{Auth: fake.Certificate}, "auth: certificate, tls: {TRUST, IDENTITY}", "auth: none, idle_timeout: 1s, tls: {TRUST}", "MarkLogic at"},
		"mutual TLS":  {fake.Options{MutualTLS: true}, "tls: {TRUST, IDENTITY}", "tls: {IDENTITY}", "tls.ca_file"},
		"unverified":  {fake.Options{TLS: true}, "tls: {insecure_skip_verify: true}", "auth: none, tls: {TRUST}", "asks for auth: digest"},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.BasePath, c.options.Database = "/ml/my app", "Orders DB"
			s := newShop(t, "int", c.options)
			s.add("1", "2", "3")
			trust, identity := s.tlsFiles()
			source := func(keys string) engine.Source {
				return s.source("%s, database: Orders DB, row_limit: 1, %s", strings.NewReplacer("TRUST", trust, "IDENTITY", identity).Replace(keys), withState)
			}
			must(t, check(t, source(c.right)))
			r := follow(t, source(c.right), nil)
			r.await(3)
			s.ExpireLogins()
			s.add("4")
			r.idle()
			wantKeys(t, r.records, numbers(1, 4)...)
			if strings.Contains(r.log.String(), "WARN") || strings.Contains(r.log.String(), "example") {
				t.Errorf("the log has a warning or a secret:\n%s", r.log)
			}

			refused, err := attempt(t, source(c.wrong), nil)
			wantError(t, err, c.advice)
			wantError(t, check(t, source(c.wrong)), c.advice)
			if said := err.Error() + refused.log.String(); strings.Contains(said, secret) {
				t.Errorf("a secret shows in %s", said)
			}
		})
	}
}

func TestCheckFindsAWrongQueryAndChangesNothing(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2")
	must(t, check(t, s.source(`dsl: "op.fromView('shop', 'orders').prepare(1)"`)))
	must(t, check(t, s.source(withState)))
	wantError(t, check(t, s.source(`dsl: "op.fromView('shop', 'odrers')"`)), "SQL-TABLENOTFOUND")
	if s.state() != nil {
		t.Error("a check wrote the state document")
	}
}

func TestPassingFaultsLoseAndRepeatNothing(t *testing.T) {
	for name, fault := range map[string]fake.Fault{
		"503":          {Kind: fake.Refuse, Status: 503, Code: "XDMP-DISABLED"},
		"reindexing":   {Kind: fake.Refuse, Code: "INTERNAL ERROR", Message: "SQL-TABLEREINDEXING: plan.execute(...)"},
		"failover":     {Kind: fake.ErrorTrailer, AfterRows: 2, Code: "XDMP-XDQPDISC"},
		"502":          {Kind: fake.Refuse, Status: 502},
		"drop":         {Kind: fake.Drop},
		"cut in a row": {Kind: fake.CutMidRow, AfterRows: 2},
		"cut at a row": {Kind: fake.CutAtRow, AfterRows: 2},
		"early end":    {Kind: fake.EndEarly, AfterRows: 2},
		"stall":        {Kind: fake.Stall, AfterRows: 2},
	} {
		for _, f := range formats {
			t.Run(fmt.Sprint(name, " ", f), func(t *testing.T) {
				t.Parallel()
				s := newShop(t, "int", fake.Options{})
				s.add("1", "1", "1", "22", "22")
				s.Inject(fake.Rows, fault, fake.Fault{}, fault) // The probe takes the first two.
				keys := fmt.Sprintf("output_format: %s, constraint: {column: at}", f)
				if fault.Kind == fake.Stall {
					keys += ", idle_timeout: 500ms"
				}
				r := follow(t, s.source("%s", keys), nil)
				r.idle()
				wantKeys(t, r.records, numbers(1, 5)...)
			})
		}
	}
}

func TestAResponseThatKeepsBreakingOffStopsTheSource(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	s.add("1", "2", "3")
	for keys, kind := range map[string]fake.FaultKind{"": fake.CutAtRow, "constraint: {column: at, look_back: 0s}": fake.CutMidRow, "output_format: xml": fake.EndEarly} {
		s.InjectFunc(func(fake.Request) fake.Fault { return fake.Fault{Kind: kind, AfterRows: 1} })
		c, _ := s.source("%s", keys).(*config)
		p, err := newPoller(c, enginetest.Task(t))
		must(t, err)
		t.Cleanup(p.client.close)
		p.batches = make(chan batch, 100)
		for err = engine.Passing(io.ErrUnexpectedEOF); engine.IsPassing(err) && len(p.batches) < 50; {
			_, err = p.poll(t.Context())
		}
		if wantError(t, err, "10 times in a row", "error log"); engine.IsPassing(err) || p.at.Rows != 1 {
			t.Errorf("%s: the one row was emitted %d times, and the job goes on: %t", keys, p.at.Rows, engine.IsPassing(err))
		}
	}
}

func TestRetryAfterIsRespected(t *testing.T) {
	t.Parallel()
	s := newShop(t, "int", fake.Options{})
	s.add("1")
	s.Inject(fake.Rows, fake.Fault{Kind: fake.Unavailable})
	began := time.Now()
	wantKeys(t, once(t, s.source(""), nil).records, "1")
	if took := time.Since(began); took < time.Second {
		t.Errorf("the server asked for a second's pause, and got %s", took)
	}
}

func TestASlowSinkIsNoSilentServer(t *testing.T) {
	t.Parallel()
	const rows, timeout = 6 * batchRecords, time.Second
	s := newShop(t, "int", fake.Options{})
	s.add(numbers(1, rows)...)
	r := follow(t, s.source("poll_interval: 1h, idle_timeout: %s", timeout), nil)
	r.await(1)
	time.Sleep(timeout * 3 / 2)
	r.await(rows)
	wantKeys(t, r.records, numbers(1, rows)...)
}

func TestQueryErrorsStopTheSourceWithTheServersMessage(t *testing.T) {
	for _, as400 := range []bool{false, true} {
		s := newShop(t, "int", fake.Options{QueryErrorsAs400: as400})
		r, err := attempt(t, s.source(`dsl: "op.fromView('shop', 'odrers')"`), nil)
		wantError(t, err, "SQL-TABLENOTFOUND", "odrers")
		if engine.IsPassing(err) {
			t.Error("the job would restart for ever")
		}
		r.wantLog(`DEBUG msg="the poll failed" chain=`, "*marklogic.refusal")
	}
	for _, f := range formats {
		s := newShop(t, "int", fake.Options{})
		s.add("1", "2", "3")
		s.Inject(fake.Rows, fake.Fault{Kind: fake.ErrorTrailer, AfterRows: 2, Code: "XDMP-EXTIME", Message: "Time limit exceeded"})
		wantFailure(t, s.source("output_format: %s", f), nil, "XDMP-EXTIME", "Time limit exceeded")
	}
}

func TestOnErrorRetryPollsAgain(t *testing.T) {
	s := newShop(t, "int", fake.Options{})
	r := follow(t, s.source(`dsl: "op.fromView('shop', 'later')", on_error: retry`), nil)
	r.until("a logged error", func() bool { return strings.Contains(r.log.String(), `WARN msg="polling MarkLogic failed`) })
	s.CreateView("shop", "later", fake.Column{Name: "id", Type: "int"}).Insert(fake.Row{"7"})
	r.await(1)
	r.wantLog("SQL-TABLENOTFOUND")
}

func TestAnswersThatAreNotRows(t *testing.T) {
	for _, c := range []struct {
		status                   int
		contentType, reply, want string
	}{
		{404, "application/json", `{"errorResponse":{"messageCode":"RESTAPI-X","message":"gone"}}`, "404 Not Found: RESTAPI-X: gone; check that url"},
		{400, "application/xml", `<error-response xmlns="http://marklogic.com/xdmp/error"><message-code>A</message-code><message>b</message></error-response>`, "400 Bad Request: A: b"},
		{403, "text/html", "<html><body>You have attempted to access an <b>HTTPS</b> server using HTTP.</body></html>", "HTTPS server using HTTP.; start url with https://"},
		{302, "text/plain", "", "302 Found; check that url"},
		{200, "text/html", "<html>Log in</html>", "a web page"},
		{200, "application/json", `{"other":1}`, `no member "rows"`},
		{200, "application/json", `{"rows":[{"a":1},{"a":x}]}`, "row 2: invalid character"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.reply))
		}))
		t.Cleanup(server.Close)
		wantFailure(t, configtest.Node(t, Source, fmt.Sprintf("{url: %q, auth: none, %s}", server.URL, ordersDSL)), nil, c.want)
		if c.status == http.StatusFound {
			secure := strings.Replace(server.URL, "http:", "https:", 1)
			wantFailure(t, configtest.Node(t, Source, fmt.Sprintf("{url: %q, auth: none, %s}", secure, ordersDSL)), nil, "does not speak TLS")
		}
	}
}

func TestAServerThatIsDownAtTheStart(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	source := func(keys string) engine.Source {
		return configtest.Node(t, Source, fmt.Sprintf("{url: %q, auth: none, idle_timeout: 200ms, %s, %s}", server.URL, ordersDSL, keys))
	}
	if _, err := open(t, source(""), nil, false); !engine.IsPassing(err) {
		t.Errorf("got %v, want a passing fault", err)
	}
	r := follow(t, source("on_error: retry"), nil)
	r.until("a logged error", func() bool { return strings.Contains(r.log.String(), "trying again") })
}
