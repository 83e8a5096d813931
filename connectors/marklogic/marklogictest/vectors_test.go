package marklogictest

import (
	"encoding/json"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"
)

func readVectors[T any](t testing.TB, name string) (vectors T) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(text, &vectors)
	}
	if err != nil {
		t.Fatal(err)
	}
	return vectors
}

func TestResponseVectors(t *testing.T) {
	type vector struct {
		Name, Body string
		Config     struct {
			OutputFormat       string
			IncludeColumnTypes bool
		}
	}
	rowsOf := map[string][]Row{
		"json-unqualified-key": orderRows[:1], "lower-case-format": orderRows[:1],
		"json-null-key": orderRows[2:], "xml-null-key": orderRows[2:],
		"csv-line-break-in-cell": {{"4", "two\nlines", "1", "2024-03-03T00:00:00"}},
		"json-empty":             nil, "xml-empty": nil, "csv-empty": nil,
	}
	accept := map[string]string{"JSON": jsonType, "XML": xmlType, "CSV": csvType}
	for _, v := range readVectors[struct{ Cases []vector }](t, "connector-records.json").Cases {
		t.Run(v.Name, func(t *testing.T) {
			s := StartForTest(t, Options{Auth: None, MaxChunk: 50})
			request := testRequest{target: "/v1/rows?column-types=header", body: ordersDSL}
			request.header = map[string]string{"Accept": accept[strings.ToUpper(v.Config.OutputFormat)]}
			if v.Config.IncludeColumnTypes {
				request.target = "/v1/rows?column-types=rows"
			}
			switch v.Name {
			case "json-numbers":
				s.CreateView("demo", "orders", Column{"n", "decimal"}).Insert(Row{"18446744073709551615"}, Row{"9007199254740993"},
					Row{"1234567890.123456789"}, Row{"12345678.5"}, Row{"0.0001"}, Row{"1.50"})
				// A decimal can have neither an exponent nor this size.
				v.Body = strings.Replace(v.Body, ",\n{\"n\":1e21}", "", 1)
			case "json-escapes-and-document":
				// Its spacing and escapes are one choice of many, so the values are compared.
				s.CreateView("demo", "orders", Column{"s", "string"}, Column{"doc", "json"}).Insert(Row{"a/b\t\x1fé\u2028", `{"k":[1, 2]}`})
				if got, want := jsonRows(t, request.send(t, s).body), jsonRows(t, v.Body); !reflect.DeepEqual(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
				return
			default:
				rows, special := rowsOf[v.Name]
				if !special {
					rows = orderRows
				}
				s.CreateView("demo", "orders", orderColumns...).Insert(rows...)
				request.body = "op.fromView('demo', 'orders')"
			}
			got := request.send(t, s)
			if got.err != nil || got.status != http.StatusOK || got.body != v.Body {
				t.Errorf("got %d, %v:\n%s\nwant:\n%s", got.status, got.err, got.body, v.Body)
			}
			if v.Body == "" && got.header.Get("Content-Length") != "0" {
				t.Errorf("an empty result has the headers %v", got.header)
			}
		})
	}
}

func jsonRows(t *testing.T, body string) []map[string]any {
	t.Helper()
	var result struct{ Rows []map[string]any }
	if err := json.Unmarshal([]byte(body), &result); err != nil {
		t.Fatalf("%v in %s", err, body)
	}
	return result.Rows
}

func TestRequestVectors(t *testing.T) {
	type vector struct {
		Case, Method, Target, Body string
		Headers                    map[string]string
		ClientCertificate          bool
		RecorderStatus             int
	}
	file := readVectors[struct {
		DigestChallenge string
		Requests        []vector
	}](t, "requests.json")
	_, nonce, _ := strings.Cut(file.DigestChallenge, `nonce="`)
	nonce, _, _ = strings.Cut(nonce, `"`)
	options := map[string]Options{
		"node-base-path-database": {BasePath: "/ml/app", Database: "Orders DB"},
		"node-basic":              {Auth: Basic},
		"node-oauth":              {Auth: OAuth},
		"node-certificate":        {Auth: Certificate},
		"python-cloud":            {Auth: Cloud, BasePath: "/ml/app"},
	}
	for _, v := range file.Requests {
		t.Run(v.Case, func(t *testing.T) {
			s, _ := startOrders(t, options[v.Case])
			s.logins.mu.Lock()
			s.logins.nonces[nonce], s.logins.tokens[OAuthToken] = 0, true
			s.logins.mu.Unlock()
			request := testRequest{method: v.Method, target: v.Target, body: v.Body, header: v.Headers}
			if v.ClientCertificate {
				request.client = tlsClient(t, s, true)
			}
			want := v.RecorderStatus
			if strings.HasSuffix(v.Case, "bad-url") {
				want = http.StatusBadRequest
			}
			if got := request.send(t, s); got.status != want || got.err != nil {
				t.Errorf("got %d, %v, %s; want %d", got.status, got.err, got.body, want)
			}
		})
	}
}

func TestPlanVectors(t *testing.T) {
	const bindings = "bind:after:dateTime=2024-03-01T09:00:00Z&bind:tie:long=0&bind:lo=2024-03-01T00:00:00Z&bind:hi=2024-03-01T09:00:00Z"
	want := map[string]string{
		"from-view": "1 2 3 4", "from-view-empty-qualifier": "1 2 3 4", "where-gt-number": "3 4", "where-gt-string": "3 4",
		"where-gt-typed-literals": "", "order-by-limit": "1 2 3", "order-by-name": "1 2 3 4", "order-by-two": "2 1 3 4",
		"qualified-columns": "3 4", "dotted-col": "!SQL-NOCOLUMN", "group-by-max": "4", "max-by-sort": "4", "param": "2 3",
		"param-cast": "3", "keyset-or-and": "1 3", "boundary-group": "1", "ge-le": "1 2", "is-defined": "1 2 3", "not-defined": "4",
		"sql-condition": "4", "offset-limit": "4", "from-literals": "1 2", "from-sql": "1 2 3 4", "prepare": "1 2 3 4",
	}
	type vector struct {
		Name string
		Plan json.RawMessage
	}
	s, orders := startOrders(t, Options{Auth: None})
	orders.Insert(Row{"4", "Bo", "10.01", Null})
	for _, v := range readVectors[struct{ Plans []vector }](t, "plans.json").Plans {
		request := serialized(string(v.Plan))
		request.target = "/v1/rows?" + bindings
		if v.Name == "param" {
			request.target = "/v1/rows?bind:after:long=1&bind:n:int=2"
		}
		request.send(t, s).expect(t, v.Name, want[v.Name])
	}
}

type connectorQueries struct {
	Rewrites []struct{ Name, RowsQuery, MaxQuery string }
}

// The Kafka connector's own queries run, and those that its rewriting breaks are refused.
func TestConnectorQueryVectors(t *testing.T) {
	const broken = "!syntax error"
	want := map[string][2]string{
		"dsl-plain": {"1 2 3"}, "dsl-limit-only": {"1 2 3"}, "dsl-first-poll": {"1 2 3", "3"}, "dsl-later-poll": {"3", "3"},
		"dsl-no-limit": {"3", "2024-03-02T00:00:00"}, "dsl-quotes-dropped": {"2", `"a`}, "dsl-blank-value": {"1 2 3", `"a`},
		"dsl-trailing-backslash": {broken, broken}, "dsl-semicolon": {broken, broken}, "dsl-line-comment": {"1 2 3", "1 2 3"},
		"serialized-first-poll": {"1 2 3", "3"}, "serialized-later-poll": {"3", "3"}, "serialized-quotes-kept": {"2", `"a`},
	}
	s, _ := startOrders(t, Options{Auth: None})
	for _, v := range readVectors[connectorQueries](t, "connector-queries.json").Rewrites {
		for i, text := range []string{v.RowsQuery, v.MaxQuery} {
			switch {
			case strings.HasPrefix(text, "{"):
				serialized(text).send(t, s).expect(t, v.Name, want[v.Name][i])
			case text != "":
				testRequest{body: text}.send(t, s).expect(t, v.Name, want[v.Name][i])
			}
		}
	}
}
