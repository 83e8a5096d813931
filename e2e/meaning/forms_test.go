//go:build e2e

package meaning

import "context"

// A form is a way in which a history reaches a job. To test a new source or format, add it to forms.
type form struct {
	name   string
	weight int
	feed   feed
	// reading holds the keys of the operators that make rows of the source's records.
	reading func(key []string) []string

	// mongoDB says that the rows are MongoDB's documents, with their key in _id.
	mongoDB bool
	// documents may nest, and differ in the types of their fields.
	documents bool
	// dropsColumns says that a row which lacks a field has lost it. Otherwise the form sends a null.
	dropsColumns bool
	// allText says that every value is sent as its text.
	allText bool
	// placeholders stand for some unchanged values when the chain gets the rows.
	placeholders bool
	// reorders says that the changes of different rows may pass each other before the chain.
	reorders bool
	// events are plain keyed events, not changes.
	events bool
	// tableless records name only their topic.
	tableless bool
	// keyless records have no key, and with rawKeys it is the id's text.
	keyless, rawKeys bool
	keysCanGrow      bool
	// needsOrder says that a table's messages make sense only in one partition.
	needsOrder bool
	// selfContained says that the last message of a key tells all about its row.
	selfContained bool
}

// A feed puts changes where a source reads them.
type feed interface {
	// source returns the keys of a source that reads some of the trial's tables.
	source(tr *trial, tables []int) string
	// clear removes what the last trial in the lane has left.
	clear(ctx context.Context, tr *trial) error
	// send is called once for each phase.
	send(ctx context.Context, tr *trial, phase int) error
}

func (f *form) id() string {
	if f.mongoDB {
		return "_id"
	}
	return "id"
}

func noOperators([]string) []string { return nil }

func convertWith(keys string) func([]string) []string {
	return func([]string) []string { return []string{"type: convert, " + keys} }
}

func mongoDBForm(name string, weight int, keys string) form {
	return form{name: name, weight: weight, feed: collections{keys}, reading: noOperators, reorders: true,
		mongoDB: true, documents: true, dropsColumns: true}
}

func debeziumForm(name string, weight int, d debezium) form {
	return form{
		name: name, weight: weight, feed: topics{d.messages}, reading: convertWith("from: debezium"),
		dropsColumns: true, keysCanGrow: true, selfContained: true,
	}
}

// keyedForm is for a topic that holds each row under its key.
func keyedForm(name string, k keyedJSON, asUpserts bool) form {
	keys := "from: json, key_from: json"
	if k.schemas {
		keys = "from: connect_json, key_from: connect_json"
	} else if k.rawKeys {
		keys = "from: json"
	}
	if asUpserts {
		name, keys = name+", as upserts", keys+", as: upserts"
	}
	return form{
		name: name, weight: 1, feed: topics{k.messages}, reading: convertWith(keys), documents: !k.schemas,
		events: !asUpserts, dropsColumns: asUpserts, tableless: true, rawKeys: k.rawKeys, selfContained: true,
	}
}

var forms = []form{
	mongoDBForm("MongoDB documents", 4, "emit: documents"),
	mongoDBForm("MongoDB patches", 4, "emit: patches"),
	mongoDBForm("MongoDB patches from a change stream", 1, "emit: patches, mode: change_stream"),
	{name: "Debezium for MongoDB", weight: 2, feed: topics{debeziumMongoDBMessages}, reading: convertWith("from: debezium"),
		mongoDB: true, documents: true, dropsColumns: true, selfContained: true},

	debeziumForm("Debezium with schemas", 3, debezium{schemas: true}),
	debeziumForm("Debezium with schemas and full rows before", 2, debezium{schemas: true, fullBefore: true}),
	debeziumForm("Debezium", 2, debezium{}),
	debeziumForm("Debezium with full rows before", 2, debezium{fullBefore: true}),

	{name: "Debezium with TOAST placeholders", weight: 1, feed: topics{debezium{schemas: true, toasts: true}.messages},
		reading: convertWith("from: debezium"), placeholders: true},
	{name: "Debezium with TOAST placeholders, materialized", weight: 1, feed: topics{debezium{schemas: true, toasts: true}.messages},
		reading: func([]string) []string {
			return []string{"type: convert, from: debezium", "type: cdc_merge, materialize: true"}
		}, reorders: true},

	keyedForm("flattened Debezium", keyedJSON{schemas: true}, false),
	keyedForm("flattened Debezium", keyedJSON{schemas: true}, true),
	keyedForm("keyed JSON", keyedJSON{}, false),
	keyedForm("keyed JSON", keyedJSON{}, true),
	keyedForm("JSON under plain keys", keyedJSON{rawKeys: true}, false),
	keyedForm("JSON under plain keys", keyedJSON{rawKeys: true}, true),

	{name: "synx_cdc", weight: 3, feed: topics{synxMessages}, allText: true, needsOrder: true, reading: func(key []string) []string {
		return []string{"type: convert, from: synx_cdc", "type: key_by, fields: " + list(key)}
	}},
	{name: "synx_cdc without key_by", weight: 1, feed: topics{synxMessages}, allText: true, needsOrder: true, keyless: true,
		reading: convertWith("from: synx_cdc")},
}
