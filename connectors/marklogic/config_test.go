package marklogic

import (
	"strings"
	"testing"

	"streamctl/engine/config/configtest"
)

func TestConfigProblems(t *testing.T) {
	const url, open, query = "url: 'http://127.0.0.1:8000', ", "url: 'http://127.0.0.1:8000', auth: none, ", "dsl: q, "
	for keys, want := range map[string]string{
		"auth: none, " + query + "url: 'http://u:hunter2@127.0.0.1'": "leave the user and password out",
		"auth: none, " + query + "url: '127.0.0.1:8000'":             "write an address",
		url + query + "username: u":                                  "auth: digest needs password",
		url + query + "auth: oauth, token: 'Bearer hunter2'":         "give the token alone",
		url + query + "auth: cloud":                                  "needs api_key",
		url + query + "auth: certificate":                            "set tls.cert_file",
		open + query + "token: hunter2":                              "set auth to oauth",
		open + query + "tls: {insecure_skip_verify: true}":           "start it with https://",
		open + query + "idle_timeout: 0s":                            "above zero",
		open + query + "row_limit: 9000000000000000000":              "at most",

		open:                                     "name the query",
		open + query + "plan: '{}'":              "not both",
		open + "plan: '{'":                       "is not JSON",
		open + "plan: '{\"args\": []}'":          "not a serialized plan",
		open + "dsl: '{\"$optic\": 1}'":          "give it as plan",
		open + "dsl: '// nothing'":               "the query is empty",
		open + `dsl: "op.fromView(\n'a)"`:        "line 2 of the query: a string is not closed",
		open + "dsl: 'op.x() /* '":               "a comment is not closed",
		open + "dsl: 'op.x(('":                   "parentheses",
		open + "dsl: q.prepare(1), row_limit: 1": "remove prepare",
		open + `dsl: "op.param('streamctl_value')", constraint: {column: c}`: "choose another",

		open + `dsl: "op.fromView('a', 'b').limit(5)", constraint: {column: c}`:        "set row_limit",
		open + query + "constraint: {state_uri: /s}":                                   "without constraint.column",
		open + query + "constraint: {column: c, collections: a}":                       "without constraint.state_uri",
		open + query + "constraint: {column: c, state_uri: /s, permissions: r}":        "in pairs",
		open + query + "constraint: {column: c, state_uri: /s, permissions: [r, red]}": `unknown capability "red"`,
	} {
		got := configtest.Problems(Source, "{"+keys+"}")
		if len(got) != 1 || !strings.Contains(got[0], want) || strings.Contains(got[0], "hunter2") {
			t.Errorf("%s: got %q, want one problem with %q", keys, got, want)
		}
	}
}
