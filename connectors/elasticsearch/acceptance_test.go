package elasticsearch

import (
	"encoding/json"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/internal/acceptance"
	"streamctl/internal/config/configtest"
)

func TestAcceptance(t *testing.T) {
	acceptance.Sink(t, func(t *testing.T) acceptance.Target {
		server := standin.Start(t, standin.Options{})
		return acceptance.Target{
			Sink: configtest.Node(t, Sink, "urls: "+server.URL),
			Seqs: func() (seqs []int64) {
				for _, d := range server.Documents("shop.items") {
					var row struct{ Seq int64 }
					if err := json.Unmarshal([]byte(d.Source), &row); err != nil {
						t.Fatal(err)
					}
					seqs = append(seqs, row.Seq)
				}
				return seqs
			},
		}
	})
}
