// Package deadletter builds the records that a node's errors output carries.
package deadletter

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/extjson"
	"streamctl/internal/jsonvalue"
)

const formatVersion = 1

// The ways in which a key or value is written, named by its "_encoding" sibling.
const (
	asText         = "text"
	asBase64       = "base64"
	asJSON         = "json"
	asExtendedJSON = "extended_json"
	// asBinary is Base64 of the kind's byte and the payload, for what no JSON form gives back exactly.
	asBinary = "binary"
)

// New returns the dead letter for a record that a node rejected. Its value uses
// only the types of plain JSON, so the record survives any sink unchanged.
func New(node string, reject *engine.Reject) engine.Record {
	r := &reject.Record
	var b value.Builder
	b.BeginObject("")
	b.AddInt64("format_version", formatVersion)
	b.AddString("node", node)
	addText(&b, "reason", reject.Reason.Error())

	b.BeginObject("origin")
	addText(&b, "source", r.Origin.Source)
	addText(&b, "split", r.Origin.Split)
	addText(&b, "topic", r.Origin.Topic)
	// Strings, because many JSON tools round integers above 2^53.
	b.AddString("position", strconv.FormatUint(r.Origin.Position, 10))
	b.AddInt64("index", int64(r.Origin.Index))
	b.End()

	b.BeginObject("record")
	addRecord(&b, r)
	return engine.Record{Table: engine.Table{Name: node + ".errors"}, Value: b.Finish(), Time: r.Time, Origin: r.Origin}
}

func addRecord(b *value.Builder, r *engine.Record) {
	b.AddString("op", r.Op.String())
	addText(b, "db", r.Table.DB)
	addText(b, "schema", r.Table.Schema)
	addText(b, "table", r.Table.Name)
	addExactly(b, "key", r.Key)
	addExactly(b, "value", r.Value)
	addExactly(b, "before", r.Before)
	if !r.Time.IsZero() {
		b.AddString("time", r.Time.UTC().Format(time.RFC3339Nano))
	}
	if r.Version != 0 {
		b.AddString("version", strconv.FormatUint(r.Version, 10))
	}
	if len(r.Headers) == 0 {
		return
	}
	b.BeginArray("headers")
	for _, h := range r.Headers {
		b.BeginObject("")
		addExactly(b, "name", value.Raw(h.Name))
		addExactly(b, "value", h.Value)
		b.End()
	}
	b.End()
}

func addText(b *value.Builder, name, text string) {
	if text != "" {
		b.AddString(name, strings.ToValidUTF8(text, string(utf8.RuneError)))
	}
}

func addExactly(b *value.Builder, name string, v value.Value) {
	if v.Missing() {
		return
	}
	written, encoding := encode(v)
	b.Add(name, written)
	b.AddString(name+"_encoding", encoding)
}

// encode picks the most readable form that gives v back byte for byte.
func encode(v value.Value) (written value.Value, encoding string) {
	if v.Kind() == value.KindRaw {
		if utf8.ValidString(v.Payload()) {
			return value.String(v.Payload()), asText
		}
		return value.String(base64.StdEncoding.EncodeToString([]byte(v.Payload()))), asBase64
	}
	var plain jsonvalue.Parser
	if text, err := jsonvalue.Append(nil, v); err == nil {
		if back, err := plain.Parse(string(text)); err == nil && back == v {
			return v, asJSON
		}
	}
	if text, err := extjson.Format(v); err == nil {
		back, backErr := new(extjson.Parser).Parse(text)
		if tree, err := plain.Parse(text); err == nil && backErr == nil && back == v {
			return tree, asExtendedJSON
		}
	}
	return value.String(base64.StdEncoding.EncodeToString(append([]byte{byte(v.Kind())}, v.Payload()...))), asBinary
}
