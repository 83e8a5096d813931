package elasticsearch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

// BenchmarkStart measures a start, up to its first checkpoint, of a sink that has written to no index and to 1,000.
//
// It uses a stand-in unless STREAMCTL_ELASTICSEARCH_URL names a server. There it makes the indices streamctl-test-start-*,
// whose shards are not allocated, and leaves them for the next run.
func BenchmarkStart(b *testing.B) {
	const indices, fields = 1000, 20
	server := standin.Start(b, standin.Options{})
	own := os.Getenv("STREAMCTL_ELASTICSEARCH_URL")
	c, _ := configtest.Node(b, Sink, fmt.Sprintf("urls: %q", cmp.Or(own, server.URL))).(*config)
	t, err := c.openTarget(b.Context(), enginetest.Task(b), nil)
	testkit.Must(b, err)
	defer t.Close()

	mapped := tree{}
	for n := range fields {
		mapped[fmt.Sprint("field", n)] = sureGuesses[0]
	}
	body, err := json.Marshal(blueprint{Mappings: tree{"properties": mapped}, Settings: tree{"index.number_of_replicas": 0, "index.routing.allocation.enable": "none"}})
	testkit.Must(b, err)
	for n := range indices {
		usage := t.catalog.use(fmt.Sprintf("streamctl-test-start-%04d", n))
		usage.Vacant, usage.Documents, usage.Collections = false, 1000, []feed{{Source: "shop", DB: "shop", Table: usage.name}}
		for range witnesses {
			usage.Latest = append(usage.Latest, witness{ID: "65f1c0ffee0123456789abcd", Version: leastOwnVersion, Digest: leastOwnVersion})
		}
		found, err := t.own.definitions(b.Context(), usage.name) // The stand-in makes what it is asked for.
		if testkit.Must(b, err); found == nil {
			_, err := call[struct{}](b.Context(), t.own.client, esapi.IndicesCreateRequest{Index: usage.name, Body: strings.NewReader(string(body)), WaitForActiveShards: "0"})
			testkit.Must(b, err)
		}
	}
	testkit.Must(b, t.checkAtStart(b.Context(), false))
	known, err := t.catalog.encode()
	testkit.Must(b, err)

	for name, state := range map[string][]byte{"none": nil, "thousand": known} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				w, err := c.Open(b.Context(), enginetest.Task(b), engine.Restored{State: state, Drained: true})
				testkit.Must(b, err)
				_, err = w.Prepare(b.Context(), engine.Barrier{}, new(engine.Rejects))
				testkit.Must(b, cmp.Or(err, w.Close()))
			}
		})
	}
}
