package marklogic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	fake "streamctl/connectors/marklogic/marklogictest"
	"streamctl/engine/config/configtest"
)

func readVectors(t *testing.T, name string, into any) {
	data, err := os.ReadFile("testdata/" + name)
	must(t, err)
	must(t, json.Unmarshal(data, into))
}

type message struct {
	Key   *string
	Value string
}

type recordVector struct {
	Name, Body string
	Config     struct {
		OutputFormat, KeyColumn string
		IncludeColumnTypes      bool
	}
	Records []message
}

// corrected returns what a case gives without the connector's flaws.
func (c recordVector) corrected() []message {
	switch c.Name {
	case "json-unqualified-key":
		return []message{{new("1"), c.Records[0].Value}}
	case "json-null-key", "xml-null-key":
		return []message{{nil, c.Records[0].Value}}
	case "json-numbers":
		var records []message
		for _, n := range strings.Fields("18446744073709551615 9007199254740993 1234567890.123456789 12345678.5 0.0001 1.50 1e21") {
			records = append(records, message{&n, `{"n":` + n + "}"})
		}
		return records
	case "csv-line-break-in-cell":
		return []message{{nil, strings.Replace(c.Body, "\r\n", "\n", 1)}}
	case "lower-case-format":
		return []message{{nil, strings.Split(c.Body, "\n")[2]}}
	default:
		return c.Records
	}
}

func TestRecordsMatchTheConnectors(t *testing.T) {
	var vectors struct{ Cases []recordVector }
	readVectors(t, "connector-records.json", &vectors)
	byName := map[string]recordVector{}
	for _, c := range vectors.Cases {
		byName[c.Name] = c
		t.Run(c.Name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", r.Header.Get("Accept"))
				_, _ = w.Write([]byte(c.Body))
			}))
			defer server.Close()
			source := configtest.Node(t, Source, fmt.Sprintf("{url: %q, auth: none, %s, output_format: %s, key_column: %q, include_column_types: %t}",
				server.URL, ordersDSL, strings.ToLower(c.Config.OutputFormat), c.Config.KeyColumn, c.Config.IncludeColumnTypes))
			got := []message{}
			for _, r := range once(t, source, nil).records {
				m := message{Value: r.Value.Payload()}
				if !r.Key.Missing() {
					m.Key = new(r.Key.Payload())
				}
				got = append(got, m)
			}
			if want := c.corrected(); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
		})
	}
	for _, f := range []format{formatJSON, formatXML} {
		rows, err := decodeAll(strings.NewReader(byName[string(f)+"-types"].Body), layout{format: f, typed: true})
		must(t, err)
		for i, want := range byName[string(f)].Records {
			if rows[i].text != want.Value {
				t.Errorf("without its types a row is %s, want %s", rows[i].text, want.Value)
			}
		}
	}
}

type queryVectors struct {
	Rewrites []struct {
		Name, StoredValue string
		Config            struct {
			DSL, Serialized, ConstraintColumn string
			RowLimit                          int
		}
	}
	MaxValues     []struct{ Name, Body string }
	StateDocument string
}

// The connector's inputs must select the right rows, with whatever query text.
func TestTheConnectorsInputs(t *testing.T) {
	var vectors queryVectors
	readVectors(t, "connector-queries.json", &vectors)
	want := map[string]string{
		"dsl-limit-only": "1 2 3", "dsl-later-poll": "3 4 5", "dsl-no-limit": "4 5", "dsl-quotes-dropped": "3 4 5", "dsl-trailing-backslash": "5",
		"dsl-line-comment": "3 4 5", "serialized-later-poll": "3 4 5", "serialized-quotes-kept": "2 3 4 5",
	}
	for _, c := range vectors.Rewrites {
		t.Run(c.Name, func(t *testing.T) {
			s := newShop(t, "int", fake.Options{})
			s.CreateView("demo", "orders", fake.Column{Name: "id", Type: "long"}, fake.Column{Name: "name", Type: "string"}, fake.Column{Name: "at", Type: "dateTime"}).Insert(
				fake.Row{"1", "O'Hara", "2024-03-01T08:00:00Z"},
				fake.Row{"2", `O'Hara (the "2nd")`, "2024-03-01T09:30:00+01:00"},
				fake.Row{"3", "O'Neil", "2024-03-01T10:00:00+01:00"},
				fake.Row{"4", `dir\`, "2024-03-01T09:00:01Z"},
				fake.Row{"5", `dir\a`, "2024-03-02T00:00:00Z"})
			keys := fmt.Sprintf("dsl: %q, plan: %q, row_limit: %d", c.Config.DSL, c.Config.Serialized, c.Config.RowLimit)
			if column := c.Config.ConstraintColumn; column != "" {
				keys += fmt.Sprintf(", constraint: {column: %s, state_uri: %s}", column, stateURI)
			}
			if c.StoredValue != "" {
				s.putConnectorState(c.Config.ConstraintColumn, c.StoredValue)
			}
			if c.Name == "dsl-blank-value" {
				wantFailure(t, s.source("%s", keys), nil, "has no "+lastValue)
				return
			}
			wantKeys(t, once(t, s.source("%s", keys), nil).records, strings.Fields(cmp.Or(want[c.Name], "1 2 3 4 5"))...)
		})
	}
}

func TestTheConnectorsMaximaKeepTheirDigits(t *testing.T) {
	var vectors queryVectors
	readVectors(t, "connector-queries.json", &vectors)
	want := map[string]string{
		"integer": "5", "above-2^53": "9007199254740993", "decimal-19-digits": "1234567890.123456789",
		"decimal-exponent": "12345678.5", "dateTime": "2024-03-01T09:00:00Z",
	}
	for _, c := range vectors.MaxValues {
		rows, err := decodeAll(strings.NewReader(c.Body), layout{format: formatJSON, typed: true, columns: columnNames{constraintRole: "constraint"}})
		must(t, err)
		var got string
		for _, r := range rows {
			if b, err := newBound(r.cells[constraintRole]); err == nil {
				_, got = b.binding()
			}
		}
		if got != want[c.Name] {
			t.Errorf("%s gives the bound %q, want %q", c.Name, got, want[c.Name])
		}
	}
}

func TestTheConnectorsStateDocument(t *testing.T) {
	var vectors queryVectors
	readVectors(t, "connector-queries.json", &vectors)
	s := newShop(t, "int", fake.Options{})
	s.CreateView("demo", "authors", fake.Column{Name: "ID", Type: "long"}).Insert(fake.Row{"5"}, fake.Row{"10"})
	s.PutDocument(stateURI, fake.Document{Content: vectors.StateDocument})
	source := s.source(`dsl: "op.fromView('demo', 'authors')", key_column: ID, constraint: {column: ID, state_uri: %s}`, stateURI)
	wantKeys(t, once(t, source, nil).records, "10")
}
