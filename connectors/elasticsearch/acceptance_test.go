package elasticsearch

import (
	"encoding/json"
	"testing"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestAcceptance(t *testing.T) {
	enginetest.Sink(t, func(t *testing.T) enginetest.SinkCase {
		server := standin.Start(t, standin.Options{})
		return enginetest.SinkCase{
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
