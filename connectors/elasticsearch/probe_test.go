package elasticsearch

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
)

func closedAddress() string {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	return server.URL
}

func withPassword(url string) string { return strings.Replace(url, "://", "://user:hunter2@", 1) }

func check(t *testing.T, keys string) (*observer, error) {
	t.Helper()
	o, task := observe(t)
	checker := configtest.Node(t, Sink, keys).Traits().Checker
	if checker == nil {
		t.Fatal("the sink is no Checker")
	}
	return o, checker.Check(t.Context(), task)
}

func TestOpenAndCheckExplainAFailure(t *testing.T) {
	answering := func(status int, body string) string {
		return standin.Start(t, standin.Options{OnRequest: on(standin.Settings, standin.Fault{Status: status, Body: body})}).URL
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	hanging := standin.Start(t, standin.Options{OnRequest: on(standin.Settings, standin.Fault{Hold: make(chan struct{})})})

	for name, c := range map[string]struct {
		url, keys, want string
		passing         bool
	}{
		"unreachable":    {closedAddress(), "", "check that the server is up", true},
		"hanging":        {hanging.URL, "request_timeout: 50ms", "no reply in time", true},
		"starting":       {answering(503, ""), "", "status 503", true},
		"wrong password": {answering(401, `{"error":{"type":"security_exception","reason":"hunter2 is wrong"}}`), "", "check username and password", false},
		"other service":  {answering(404, "<p>user:hunter2</p>"), "", "leads to Elasticsearch", false},
		"web page":       {answering(200, "<p>user:hunter2</p>"), "", "not the JSON of a search server", true},
		"untrusted":      {untrusted.URL, "", "tls.ca_file", false},
		"no TLS":         {strings.Replace(hanging.URL, "http:", "https:", 1), "", "http://", false},
	} {
		t.Run(name, func(t *testing.T) {
			keys := "urls: " + withPassword(c.url) + "\n" + c.keys
			o, task := observe(t)
			_, openErr := configtest.Node(t, Sink, keys).Open(t.Context(), task, engine.Restored{})
			_, checkErr := check(t, keys)
			for _, err := range []error{openErr, checkErr} {
				wantError(t, err, c.url, c.want)
				if engine.IsPassing(err) != c.passing || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("error = %v; want no secret, and passing: %t", err, c.passing)
				}
			}
			if o.logged("\n") > 0 {
				t.Errorf("the error is not the only message:\n%s", &o.log)
			}
		})
	}
}

func TestForbiddenProbeOnlyWarns(t *testing.T) {
	h := start(t, standin.Options{OnRequest: on(standin.Settings, standin.Fault{Status: 403})}, "")
	h.deliver(put(1, 0, "a"))
	h.wantDocuments(orders, map[string]string{"1": source("a")})
	if _, err := check(t, "index: a\nurls: "+h.server.URL); err != nil || h.logged("level=WARN") != 1 {
		t.Errorf("Check = %v; log:\n%s", err, &h.log)
	}
}

func TestCredentialsAreSent(t *testing.T) {
	const basic = "Basic dXNlcjpodW50ZXIy"
	for keys, want := range map[string]string{
		"urls: http://%s\nusername: user\npassword: hunter2": basic,
		"urls: http://user:hunter2@%s/":                      basic,
		"urls: http://%s\napi_key: \"aWQ6\\na2V5\\n\"":       "APIKey aWQ6a2V5",
		"urls: http://%s":                                    "",
	} {
		server := standin.Start(t, standin.Options{OnRequest: func(r standin.Request) standin.Fault {
			if r.Authorization != want {
				t.Errorf("%s: Authorization = %q, want %q", keys, r.Authorization, want)
			}
			return standin.Fault{}
		}})
		open(t, server, fmt.Sprintf(keys, strings.TrimPrefix(server.URL, "http://")), nil).deliver(put(1, 0, "a"))
	}
}

func TestOneServerIsEnoughToRunButNotToPassTheCheck(t *testing.T) {
	server, down := standin.Start(t, standin.Options{}), closedAddress()
	keys := fmt.Sprintf("urls: [%q, %q]", withPassword(down), server.URL)
	h := open(t, server, keys, nil)
	records, want := rows(100, 1, "a")
	h.deliver(records...)
	h.wantDocuments(orders, want)
	if h.logged(down) == 0 || h.logged("hunter2") > 0 {
		t.Errorf("the log must name the server that is down, without its password:\n%s", &h.log)
	}
	_, err := check(t, keys)
	wantError(t, err, down)
}

func TestAsyncTranslogIsWarnedOf(t *testing.T) {
	h := start(t, standin.Options{Durability: "async"}, "")
	h.deliver(put(1, 0, "a"))
	h.deliver(put(2, 0, "a"))
	bulks := h.server.Requests(standin.Bulk)
	checked, err := check(t, "index: Shop.Orders\nurls: "+h.server.URL)
	if err != nil || h.server.Requests(standin.Bulk) != bulks {
		t.Errorf("Check = %v, or it wrote", err)
	}
	for _, o := range []*observer{h.observer, checked} {
		if o.logged("translog.durability: async") != 1 {
			t.Errorf("want one warning:\n%s", &o.log)
		}
	}
}
