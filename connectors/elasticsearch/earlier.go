package elasticsearch

import (
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
)

// earlier is what state of version 1 tells of an index. The engine has kept track of tables and keys since.
type earlier struct {
	// Feeds are the first two.
	Feeds []feed `json:"feeds,omitempty"`
	// KeyType is that of the first key.
	KeyType string `json:"key_type,omitempty"`
}

// feed is one source's table or, for records without one, its topic.
type feed struct {
	Source string `json:"source"`
	DB     string `json:"db,omitempty"`
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`
	Topic  string `json:"topic,omitempty"`
}

func (f feed) table() engine.Table { return engine.Table{DB: f.DB, Schema: f.Schema, Name: f.Table} }

// textSamples stand for text keys, of which nothing tells whether they looked like numbers or ObjectIds.
var textSamples = []value.Value{value.String("x"), value.String("0"), value.String(strings.Repeat("a", 24))}

var keySamples = map[string][]value.Value{
	"number":   {value.Int64(0)},
	"objectid": {value.FromPayload(value.KindObjectID, strings.Repeat("a", 12))},
	"string":   textSamples,
	"raw":      textSamples,
}

// samples returns an engine.Place's Earlier.
func (e *earlier) samples() (records []engine.Record) {
	keys := keySamples[e.KeyType]
	if keys == nil || len(e.Feeds) > 1 { // The first key may have been either feed's.
		keys = []value.Value{{}}
	}
	for _, f := range e.Feeds {
		for _, key := range keys {
			records = append(records, engine.Record{
				Table: f.table(), Key: key, Origin: engine.Origin{Source: f.Source, Topic: f.Topic},
			})
		}
	}
	return records
}
