//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"net/url"
	"testing"
	"time"

	"streamctl/connectors/marklogic/marklogictest"
	"streamctl/e2e/internal/servers"
)

// nodeConnection is the argument of the Node client's createDatabaseClient.
type nodeConnection struct {
	Host       string `json:"host"`
	Port       string `json:"port"`
	AuthType   string `json:"authType"`
	User       string `json:"user,omitempty"`
	Password   string `json:"password,omitempty"`
	OAuthToken string `json:"oauthToken,omitempty"`
	BasePath   string `json:"basePath,omitempty"`
	Database   string `json:"database,omitempty"`
	SSL        bool   `json:"ssl,omitempty"`
	CA         string `json:"ca,omitempty"`
	Cert       string `json:"cert,omitempty"`
	Key        string `json:"key,omitempty"`
}

// The cloud login is missing because the client sends its key to port 443 only.
func TestMarkLogicNodeClient(t *testing.T) {
	t.Parallel()
	connections := map[string]nodeConnection{}
	for name, opts := range map[string]marklogictest.Options{
		"digest":                 {MaxChunk: 7},
		"base path and database": {BasePath: "/ml/app", Database: "Orders DB"},
		"basic":                  {Auth: marklogictest.Basic, TLS: true},
		"oauth":                  {Auth: marklogictest.OAuth},
		"certificate":            {Auth: marklogictest.Certificate},
	} {
		_, connections[name] = startMarkLogicForNode(t, opts)
	}
	runMarkLogicNodeClient(t, connections, "testdata/marklogic_client.js")
}

func TestMarkLogicNodeClientReadsTheStateDocument(t *testing.T) {
	t.Parallel()
	server, connection := startMarkLogicForNode(t, marklogictest.Options{})
	newJob(t, `
sources:
  orders:
    type: marklogic
    url: %s
    username: %s
    password: %s
    dsl: op.fromView('demo', 'orders')
    constraint: {column: id, state_uri: /state/orders.json}
sinks:
  screen: {type: print, inputs: [orders]}
`, server.URL, marklogictest.Username, marklogictest.Password).spawn(nil, "run", "--once").wantExit(0)

	const script = `
const db = require("marklogic").createDatabaseClient(JSON.parse(process.argv[1]).state);
db.documents.read("/state/orders.json").result(([{ content }]) => {
  console.log(content.marklogicKafkaConstraintColumnName, content.marklogicKafkaConstraintLastValue);
  db.release();
});`
	if got := runMarkLogicNodeClient(t, map[string]nodeConnection{"state": connection}, "--eval", script); string(got) != "id 3\n" {
		t.Errorf("the column and its last value are %q, want id and 3", got)
	}
}

// startMarkLogicForNode starts a stand-in whose view demo.orders got three rows in two commits.
func startMarkLogicForNode(t *testing.T, opts marklogictest.Options) (*marklogictest.Server, nodeConnection) {
	t.Helper()
	server := marklogictest.StartForTest(t, opts)
	orders := server.CreateView("demo", "orders",
		marklogictest.Column{Name: "id", Type: "long"}, marklogictest.Column{Name: "name", Type: "string"},
		marklogictest.Column{Name: "price", Type: "decimal"}, marklogictest.Column{Name: "at", Type: "dateTime"})
	orders.Insert(
		marklogictest.Row{"1", "Ada", "9.5", "2024-03-01T09:00:00Z"},
		marklogictest.Row{"2", `a,"b" <c> & é 😀`, "0.25", "2024-03-01T09:00:00.5+01:00"})
	orders.Insert(marklogictest.Row{"3", marklogictest.Null, "7", "2024-03-02T00:00:00"})

	address, err := url.Parse(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	c := nodeConnection{
		Host: address.Hostname(), Port: address.Port(), BasePath: opts.BasePath, Database: opts.Database,
		SSL: address.Scheme == "https", CA: string(server.Certificates.CA),
	}
	switch opts.Auth {
	case marklogictest.OAuth:
		c.AuthType, c.OAuthToken = "oauth", marklogictest.OAuthToken
	case marklogictest.Certificate:
		c.AuthType, c.Cert, c.Key = "certificate", string(server.Certificates.ClientCert), string(server.Certificates.ClientKey)
	case marklogictest.Basic:
		c.AuthType, c.User, c.Password = "basic", marklogictest.Username, marklogictest.Password
	default:
		c.AuthType, c.User, c.Password = "digest", marklogictest.Username, marklogictest.Password
	}
	return server, c
}

// runMarkLogicNodeClient runs Node with args and then connections, and returns what it printed.
func runMarkLogicNodeClient(t *testing.T, connections map[string]nodeConnection, args ...string) []byte {
	t.Helper()
	settings, err := json.Marshal(connections)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	node, err := servers.MarkLogicClient(ctx, append(args, string(settings))...)
	requireStarted(t, err)
	defer time.AfterFunc(time.Minute, cancel).Stop() // The install is not timed.
	output, err := node.CombinedOutput()
	if err != nil {
		t.Fatalf("node: %v\n%s", err, output)
	}
	return output
}
