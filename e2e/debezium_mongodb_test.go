//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"streamctl/e2e/internal/servers"
)

// bsonSamples serve as fields, and those that MongoDB allows there as parts of an _id too.
var bsonSamples = []string{
	`null`, `true`, `-2147483648`, `{"$numberLong": "5"}`, `{"$numberLong": "9007199254740993"}`,
	`1.0`, `0.1`, `-0.0`, `0.001`, `0.0001`, `9999999.5`, `1e7`, `12345678.9`, `1e21`, `-1.5e-7`, `5e-324`, `1.7976931348623157e308`,
	`{"$numberDouble": "NaN"}`, `{"$numberDouble": "-Infinity"}`,
	`{"$numberDecimal": "1.50"}`, `{"$numberDecimal": "1E+30"}`, `{"$numberDecimal": "-1.0E-20"}`, `{"$numberDecimal": "-0"}`,
	`{"$numberDecimal": "NaN"}`, `{"$numberDecimal": "-Infinity"}`,
	`""`, `"é€漢😀 <&>/'\"\\"`, `"\u0000\b\t\n\f\r\u001f\u007f\u0085\u00a0\u00ad"`, `"e\u0301\u0903\u20dd\u02b0\u200b\u2028\u2029\ue000\ufeff\ufffd\uffff"`,
	`{"$oid": "0102030405060708090a0b0c"}`,
	`{"$date": "2026-01-02T03:04:05Z"}`, `{"$date": "2026-01-02T03:04:05.600Z"}`, `{"$date": "2026-01-02T03:04:05.678Z"}`,
	`{"$date": {"$numberLong": "0"}}`, `{"$date": {"$numberLong": "-1"}}`, `{"$date": {"$numberLong": "253402300800000"}}`,
	`{"$binary": {"base64": "AP8=", "subType": "00"}}`, `{"$binary": {"base64": "AP8=", "subType": "02"}}`,
	`{"$binary": {"base64": "", "subType": "8a"}}`, `{"$binary": {"base64": "ABEiM0RVZneImaq7zN3u/w==", "subType": "03"}}`,
	`{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`,
	`{"$timestamp": {"t": 4294967295, "i": 2}}`, `{"$minKey": 1}`, `{"$maxKey": 1}`,
	`{"$code": "f(\"😀\")"}`, `{"$code": "f(x)", "$scope": {"x": {"$numberLong": "1"}, "y": 2}}`, `{"$symbol": "s"}`,
	`{}`, `[]`, `[1, [2, {}], {"b": 1, "a😀": [null]}]`,
}

// fieldSamples cannot be part of an _id.
var fieldSamples = []string{
	`{"$regularExpression": {"pattern": "^a/\\d\"", "options": "im"}}`, `{"$undefined": true}`, `{"$ref": "items", "$id": 1}`,
	`{"$code": "f", "$scope": {"x": {"$regularExpression": {"pattern": "a", "options": ""}}, "y": {"$date": "2026-01-02T03:04:05Z"}}}`,
}

var idSamples = []string{
	`1`, `{"$numberLong": "2"}`, `{"$numberLong": "9007199254740993"}`, `2.5`, `1e10`, `{"$numberDecimal": "3.50"}`,
	`"1"`, `"é😀\"\n"`, `{"$oid": "0102030405060708090a0b0c"}`, `{"$date": "2026-01-02T03:04:05.600Z"}`,
	`{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`, `{"$binary": {"base64": "AP8=", "subType": "00"}}`,
	`{"region": "eu", "n": {"$numberLong": "7"}}`,
}

func sampleFields(samples ...string) string {
	var fields []string
	for i, sample := range samples {
		fields = append(fields, fmt.Sprintf(`"f%d": %s`, i, sample))
	}
	return strings.Join(fields, ", ")
}

// documentEvent is what a consumer of the MongoDB connector relies on. A tombstone has only the key,
// which includes its schema, because all of its bytes choose the partition.
type documentEvent struct{ key, op, table, after string }

func documentEvents(b broker, topic string) (events []documentEvent) {
	for _, m := range b.committed(topic) {
		event := documentEvent{key: string(m.Key)}
		if m.Value != nil {
			var message struct {
				Payload struct {
					Op, After string
					Source    struct{ DB, Collection string }
				}
			}
			must(b.t, json.Unmarshal(m.Value, &message))
			p := message.Payload
			event.op, event.table, event.after = p.Op, p.Source.DB+"."+p.Source.Collection, p.After
		}
		events = append(events, event)
	}
	return events
}

func TestDebeziumOnMongoDB(t *testing.T) {
	t.Parallel()
	const ns, theirs, ours, rewritten = "shop.items", "real.shop.items", "ours", "rewritten"
	d := startMongo(t, servers.MongoOptions{ReplicaSet: 1})
	kafka := sharedKafka(t)
	b := dialBroker(t, kafka.Addr)
	for _, topic := range []string{theirs, ours, rewritten} {
		b.createTopic(topic, 1, nil)
	}
	fields := sampleFields(slices.Concat(fieldSamples, bsonSamples)...)
	d.insert(ns, `{"_id": 0, %s}`, fields)

	connector := d.DebeziumConnector("real")
	connector["poll.interval.ms"] = "50"
	connect, err := servers.StartConnect(t.Context(), kafka, connector)
	requireStarted(t, err)
	t.Cleanup(func() { must(t, connect.Stop()) })
	const pipeline = `
parallelism: 1
checkpoint: {interval: 50ms}
sources:
  in: %s
operators:
  events: {type: convert, inputs: [%s], to: debezium, server_name: real}
  %s
sinks:
  console: {type: print, inputs: [%[2]s]}
  topic: {type: kafka, inputs: [events], brokers: %[4]q, topic: %s}
`
	p := newJob(t, pipeline, fmt.Sprintf("{type: mongodb, uri: %q, include: [%s], emit: documents}", d.URI, ns), "in", "", b.addr, ours).start()

	// Both sides look an updated document up, so each must have done that before it changes again.
	messages := 0
	await := func(more int) {
		t.Helper()
		messages += more
		p.await(func() error {
			if sent, own := b.endOffsets(theirs), b.endOffsets(ours); min(sent, own) < int64(messages) {
				return fmt.Errorf("the connector has sent %d messages and streamctl %d, want %d", sent, own, messages)
			}
			return nil
		})
	}
	await(1)
	ids := append(slices.Clone(idSamples), "{"+sampleFields(bsonSamples...)+"}")
	for _, id := range ids {
		d.insert(ns, `{"_id": %s, "n": 1, "old": true}`, id)
	}
	await(len(ids))
	for _, id := range ids {
		d.update(ns, `{"_id": `+id+`}`, `{"$inc": {"n": 1}, "$unset": {"old": 1}}`)
	}
	await(len(ids))
	_, err = d.collection(ns).ReplaceOne(t.Context(), ejson(`{"_id": 1}`), ejson(`{%s}`, fields))
	must(t, err)
	await(1)
	for _, id := range ids {
		d.remove(ns, `{"_id": `+id+`}`)
	}
	await(2 * len(ids))
	const oid = `"0102030405060708090a0b0c"`
	d.insert(ns, `{"_id": 0.5, "to": {"$dbPointer": {"$ref": "a.b", "$id": {"$oid": %s}}}}`, oid)
	await(1)
	direct := recordLines(p.drain())

	read := newJob(t, pipeline, fmt.Sprintf("{type: kafka, brokers: %q, topics: %s}", b.addr, theirs),
		"changes", "changes: {type: convert, inputs: [in], from: debezium}", b.addr, rewritten).once()
	want := documentEvents(b, theirs)
	if len(want) != messages {
		t.Fatalf("the connector sent %d messages, want %d", len(want), messages)
	}
	// Printing hides BSON types. Writing the records again shows them.
	wantSame(t, "message read and written again", documentEvents(b, rewritten), want)

	// The last document has the one difference: the connector turns a DBPointer into an object.
	direct[len(direct)-1] = strings.Replace(direct[len(direct)-1], `{"ref":"a.b","id":`, `{"$ref":"a.b","$id":`, 1)
	wantSame(t, "record read from the connector's topic", recordLines(read), direct)
	want[messages-1].after = `{"_id": 0.5,"to": {"$dbPointer":{"$ref":"a.b","$id":{"$oid":` + oid + `}}}}`
	wantSame(t, "message from the mongodb source", documentEvents(b, ours), want)
}

func recordLines(records []printed) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s.%s %s %s", r.Op, r.DB, r.Table, r.Key, r.Value))
	}
	return lines
}

func wantSame[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s: got %d, want %d", what, len(got), len(want))
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("%s, number %d, is\n%+v\nwant\n%+v", what, i, got[i], want[i])
		}
	}
}
