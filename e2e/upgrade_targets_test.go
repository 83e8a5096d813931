//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"streamctl/connectors/hudi/huditest"
)

// upgradeTarget is a sink, and the way to read what it has written.
type upgradeTarget struct {
	// id also names the operator in front of the sink, if there is one: <id>_text.
	id, sink, operator string
	// items gives "n|v" for each row or message.
	items func() []string
	// eager says that rows arrive without a checkpoint.
	eager bool
	// repeats says that the sink promises no more than at least once.
	repeats bool
}

// itemOf reads a row in JSON, whose n may be a number or its text.
func (u *upgrade) itemOf(row []byte) string {
	var item struct {
		N json.Number
		V string
	}
	must(u.t, json.Unmarshal(row, &item))
	return fmt.Sprint(item.N, "|", item.V)
}

func (u *upgrade) itemsOf(lines string) (items []string) {
	for line := range strings.Lines(lines[:strings.LastIndexByte(lines, '\n')+1]) {
		items = append(items, u.itemOf([]byte(line)))
	}
	return items
}

func (u *upgrade) askSearch(method, path string) []byte {
	status, reply, err := u.servers.search.Do(u.t.Context(), method, path, "")
	if err != nil || status != http.StatusOK {
		u.t.Fatalf("%s %s: status %d, %s, %v", method, path, status, reply, err)
	}
	return reply
}

func (u *upgrade) index(idFormat string) upgradeTarget {
	name := u.name + "-" + idFormat
	return upgradeTarget{
		id: idFormat + "_index", sink: fmt.Sprintf("type: elasticsearch, urls: %q, index: %s, id_format: %s", u.servers.search.URL, name, idFormat), eager: true,
		items: func() (items []string) {
			u.askSearch("POST", "/"+name+"/_refresh")
			var found struct {
				Hits struct {
					Hits []struct {
						Source json.RawMessage `json:"_source"`
					}
				}
			}
			must(u.t, json.Unmarshal(u.askSearch("GET", "/"+name+"/_search?size=1000"), &found))
			for _, hit := range found.Hits.Hits {
				items = append(items, u.itemOf(hit.Source))
			}
			return items
		},
	}
}

// The two ways in which the synxdb sink keeps its progress, which depend on what feeds it.
const byOffsets, byCheckpoints = true, false

// table is one that the release creates.
func (u *upgrade) table(eager bool) upgradeTarget {
	return upgradeTarget{
		id: "table", sink: fmt.Sprintf("type: synxdb, url: %q, table: items, ddl: {create_tables: true}, flush: {interval: 50ms}", u.warehouse.url()), eager: eager,
		items: func() []string { return u.warehouse.rows("SELECT n, v FROM items") },
	}
}

// lake commits only when the job stops, so a kill finds its rows staged.
func (u *upgrade) lake(keys string) upgradeTarget {
	return upgradeTarget{
		id: "lake", sink: "type: hudi, path: lake, commit_interval: 24h, " + keys,
		items: func() []string { return huditest.Folder(u.t, u.path("lake")).Rows("n", "v") },
	}
}

func (u *upgrade) outputTopic(id, delivery string, settings map[string]*string) upgradeTarget {
	u.broker.createTopic(u.name+"."+id, 2, settings)
	return upgradeTarget{
		id: id, sink: fmt.Sprintf("type: kafka, brokers: %q, topic: %s.%s, delivery: %s, compression: none", u.broker.addr, u.name, id, delivery),
		repeats: delivery != "exactly_once",
		items: func() (items []string) {
			for _, m := range u.broker.committed(u.name + "." + id) {
				items = append(items, u.itemOf(m.Value))
			}
			return items
		},
	}
}

// compactedTopic counts as what compaction leaves of it, so a key that is spelled anew shows as a second row.
func (u *upgrade) compactedTopic(id, operator string, rowOf func(message []byte) []byte) upgradeTarget {
	target := u.outputTopic(id, "exactly_once", map[string]*string{"cleanup.policy": new("compact")})
	target.operator = operator
	target.items = func() []string {
		last := map[string]string{}
		for _, m := range u.broker.committed(u.name + "." + id) {
			if delete(last, string(m.Key)); m.Value != nil {
				last[string(m.Key)] = u.itemOf(rowOf(m.Value))
			}
		}
		return slices.Collect(maps.Values(last))
	}
	return target
}

func (u *upgrade) rowTopic() upgradeTarget {
	return u.compactedTopic(stagedTopic, "", func(message []byte) []byte { return message })
}

func (u *upgrade) debeziumOutput() upgradeTarget {
	return u.compactedTopic("events", "type: convert, to: debezium", func(message []byte) []byte {
		var event struct {
			Payload struct{ After json.RawMessage }
		}
		must(u.t, json.Unmarshal(message, &event))
		var document string
		if json.Unmarshal(event.Payload.After, &document) == nil && document != "" {
			return []byte(document)
		}
		return event.Payload.After
	})
}

// keyedTargets returns one of each sink that replaces rows by key.
func (u *upgrade) keyedTargets(progress bool) []upgradeTarget {
	return []upgradeTarget{u.index("plain"), u.index("typed"), u.table(progress), u.lake("buckets: 2"), u.rowTopic(), u.debeziumOutput()}
}

// appendingTargets returns one of each sink that adds rows, and so would show a repeat.
func (u *upgrade) appendingTargets(progress bool) []upgradeTarget {
	return []upgradeTarget{
		u.index("plain"), u.table(progress), u.lake("operation: append"),
		u.outputTopic(stagedTopic, "exactly_once", nil), u.outputTopic("direct", "at_least_once", nil),
		{id: "file", sink: "type: file, path: out.jsonl, format: value", eager: true, items: func() []string { return u.itemsOf(u.read("out.jsonl")) }},
		{id: "console", sink: "type: print, format: value", repeats: true, items: func() (items []string) {
			for _, p := range u.runs {
				items = append(items, u.itemsOf(p.stdout.String())...)
			}
			return items
		}},
	}
}
