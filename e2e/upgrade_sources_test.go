//go:build e2e

package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/connectors/marklogic/marklogictest"
)

// itemChange is a change of the item with the number n. Every source spells it in its own way, with further fields of other types.
type itemChange struct {
	// op is c, u or d, as in Debezium's events.
	op string
	n  int
	v  string
}

// itemChanges returns one round's changes. Each round adds items, and with edits it also
// updates and deletes some from every earlier round, which no later round touches again.
func itemChanges(round int, edits bool) (changes []itemChange) {
	const perRound, touched = 30, 3
	v := fmt.Sprint("round", round)
	for i := range perRound {
		changes = append(changes, itemChange{"c", round*100 + i, v})
	}
	for earlier := 0; edits && earlier < round; earlier++ {
		for i := range touched {
			n := earlier*100 + (round*touched+i)*2
			changes = append(changes, itemChange{"u", n, v}, itemChange{"d", n + 1, ""})
		}
	}
	return changes
}

// upgradeSource is the front of a pipeline. Its last node has the id rows.
type upgradeSource struct {
	source, operators string
	// events says that the source can only add items.
	events bool
	send   func([]itemChange)
}

// followedBy adds operators. The first reads the node "earlier", and the last has the id rows.
func (s upgradeSource) followedBy(operators string) upgradeSource {
	s.operators = strings.Replace(s.operators, "rows:", "earlier:", 1) + "\n  " + operators
	return s
}

const (
	mergedByID = "by_id: {type: key_by, inputs: [in]}\n  rows: {type: cdc_merge, inputs: [by_id]%s}"
	parsedJSON = "rows: {type: convert, inputs: [in], from: json}"
)

// documents reads a collection whose ids are spelled by idOf, in Extended JSON.
func (u *upgrade) documents(idOf func(n int) string) upgradeSource {
	d, ns := deployment{u.servers.mongo, u.t}, u.name+".items"
	return upgradeSource{
		source:    fmt.Sprintf("type: mongodb, uri: %q, include: [%s]", d.URI, ns),
		operators: fmt.Sprintf(mergedByID, ""),
		send: func(changes []itemChange) {
			for _, c := range changes {
				id := `"_id": ` + idOf(c.n)
				switch c.op {
				case "c":
					d.insert(ns, `{%s, "n": %d, "v": %q, "price": {"$numberDecimal": "19.90"}, "weight": 1.5, "at": {"$date": "2026-05-04T09:30:12.481Z"},
						"token": {"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}, "tags": ["a"], "home": {"city": "Oslo"}}`, id, c.n, c.v)
				case "u":
					d.update(ns, "{"+id+"}", fmt.Sprintf(`{"$set": {"v": %q}}`, c.v))
				default:
					d.remove(ns, "{"+id+"}")
				}
			}
		},
	}
}

func numberID(n int) string { return fmt.Sprint(n) }

// patches reads a collection's updates as patches, which only the rows in the job's state make whole.
func (u *upgrade) patches() upgradeSource {
	s := u.documents(numberID)
	s.source += ", emit: patches"
	s.operators = fmt.Sprintf(mergedByID, ", materialize: true")
	return s
}

func (u *upgrade) topic(operators string, messagesOf func(itemChange) []*kgo.Record) upgradeSource {
	b, name := u.broker, u.name+".in"
	b.createTopic(name, 3, nil)
	return upgradeSource{
		source: fmt.Sprintf("type: kafka, brokers: %q, topics: [%s]", b.addr, name), operators: operators,
		send: func(changes []itemChange) {
			var messages []*kgo.Record
			for _, c := range changes {
				for _, m := range messagesOf(c) {
					m.Topic, messages = name, append(messages, m)
				}
			}
			must(u.t, b.client.ProduceSync(u.t.Context(), messages...).FirstErr())
		},
	}
}

func (c itemChange) json() string {
	return fmt.Sprintf(`{"n":%d,"v":%q,"price":19.90,"at":"2026-05-04T09:30:12.481Z","tags":["a"],"home":{"city":"Oslo"}}`, c.n, c.v)
}

func (u *upgrade) jsonTopic() upgradeSource {
	s := u.topic(parsedJSON, func(c itemChange) []*kgo.Record { return []*kgo.Record{{Value: []byte(c.json())}} })
	s.events = true
	return s
}

// debeziumTopic has the events of a table whose key is the named columns. As
// by PostgreSQL's default, an update has no row before, and a delete only the key.
func (u *upgrade) debeziumTopic(key ...string) upgradeSource {
	types := map[string]string{
		"n": `"type":"int32"`, "v": `"type":"string"`, "sku": `"type":"string"`,
		"price": `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}`,
		"day":   `"type":"int32","name":"io.debezium.time.Date"`, "at": `"type":"string","name":"io.debezium.time.ZonedTimestamp"`,
		"local": `"type":"int64","name":"io.debezium.time.MicroTimestamp"`, "token": `"type":"string","name":"io.debezium.data.Uuid"`,
	}
	all := strings.Fields("n v sku price day at local token")
	schemaOf := func(columns []string) string {
		var fields []string
		for _, name := range columns {
			fields = append(fields, fmt.Sprintf(`{"field":%q,"optional":true,%s}`, name, types[name]))
		}
		return `"type":"struct","optional":true,"fields":[` + strings.Join(fields, ",") + "]"
	}
	envelope := fmt.Sprintf(`{"type":"struct","fields":[{"field":"before",%s},{"field":"after",%[1]s},{"field":"op","type":"string"},{"field":"source","type":"struct",`+
		`"fields":[{"field":"connector","type":"string"},{"field":"db","type":"string"},{"field":"table","type":"string"}]}]}`, schemaOf(all))
	return u.topic("rows: {type: convert, inputs: [in], from: debezium}", func(c itemChange) []*kgo.Record {
		values := map[string]string{
			"n": fmt.Sprint(c.n), "v": fmt.Sprintf("%q", c.v), "sku": fmt.Sprintf(`"sku %d"`, c.n),
			"price": fmt.Sprintf("%q", base64.StdEncoding.EncodeToString([]byte{0x07, 0xc6})),
			"day":   "20577", "at": `"2026-05-04T11:30:12.480000+02:00"`, "local": "1777887012480000", "token": `"00112233-4455-6677-8899-aabbccddeeff"`,
		}
		rowOf := func(columns []string) string {
			var members []string
			for _, name := range columns {
				members = append(members, fmt.Sprintf("%q:%s", name, values[name]))
			}
			return "{" + strings.Join(members, ",") + "}"
		}
		before, after := "null", rowOf(all)
		if c.op == "d" {
			before, after = rowOf(key), "null"
		}
		event := &kgo.Record{
			Key: fmt.Appendf(nil, `{"schema":{%s},"payload":%s}`, schemaOf(key), rowOf(key)),
			Value: fmt.Appendf(nil, `{"schema":%s,"payload":{"before":%s,"after":%s,"op":%q,"source":{"connector":"postgresql","db":"shop","table":"items"}}}`,
				envelope, before, after, c.op),
		}
		if c.op == "d" {
			return []*kgo.Record{event, {Key: event.Key}}
		}
		return []*kgo.Record{event}
	})
}

// synxTopic has updates that name only some columns.
func (u *upgrade) synxTopic() upgradeSource {
	return u.topic("rows: {type: convert, inputs: [in], from: synx_cdc}", func(c itemChange) []*kgo.Record {
		key := fmt.Sprintf(`{"N":"%d"}`, c.n)
		message := map[string]string{
			"c": u.warehouse.synxChange("INSERT", "ITEMS", fmt.Sprintf(`{"N":"%d","V":%q,"NOTE":"a"}`, c.n, c.v), ""),
			"u": u.warehouse.synxChange("UPDATE", "ITEMS", fmt.Sprintf(`{"V":%q}`, c.v), key),
			"d": u.warehouse.synxChange("DELETE", "ITEMS", key, key),
		}[c.op]
		return []*kgo.Record{{Key: []byte(key), Value: []byte(message)}}
	})
}

func (u *upgrade) appendTo(name, text string) {
	file, err := os.OpenFile(u.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(u.t, err)
	_, err = file.WriteString(text)
	must(u.t, cmp.Or(err, file.Close()))
}

func (u *upgrade) followedFile(name, header, operators string, lineOf func(itemChange) string) upgradeSource {
	u.appendTo(name, header)
	return upgradeSource{
		source: "type: file, follow: true, paths: " + name, operators: operators, events: true,
		send: func(changes []itemChange) {
			var text strings.Builder
			for _, c := range changes {
				text.WriteString(lineOf(c) + "\n")
			}
			u.appendTo(name, text.String())
		},
	}
}

func (u *upgrade) jsonFile() upgradeSource {
	return u.followedFile("in.jsonl", "", parsedJSON, itemChange.json)
}

func (u *upgrade) csvFile() upgradeSource {
	return u.followedFile("in.csv", "n;v;at\n", "rows: {type: key_by, inputs: [in], fields: [n]}",
		func(c itemChange) string { return fmt.Sprintf("%d;%s;2026-05-04T09:30:12.480Z", c.n, c.v) })
}

func (u *upgrade) marklogicView() upgradeSource {
	server := marklogictest.StartForTest(u.t, marklogictest.Options{})
	view := server.CreateView("shop", "items", marklogictest.Column{Name: "n", Type: "long"}, marklogictest.Column{Name: "v", Type: "string"})
	return upgradeSource{
		source: fmt.Sprintf(`type: marklogic, url: %q, username: reader, password: example, poll_interval: 20ms, dsl: "op.fromView('shop', 'items', '')",
    constraint: {column: n, state_uri: /state.json}`, server.URL),
		operators: parsedJSON, events: true,
		send: func(changes []itemChange) {
			var rows []marklogictest.Row
			for _, c := range changes {
				rows = append(rows, marklogictest.Row{fmt.Sprint(c.n), c.v})
			}
			view.Insert(rows...)
		},
	}
}
