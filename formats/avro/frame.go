package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats"
)

// The first byte of a schema id says which form follows.
const (
	numberMark, numberSize = 0, 4
	guidMark, guidSize     = 1, 16
)

var errUnframed = errors.New("the message is not framed for a Schema Registry: it has neither a zero byte and a schema id at its start, nor a schema id header; check the topic's format")

// schemaID is a number, unless guid holds the bytes of a GUID.
type schemaID struct {
	number uint32
	guid   string
}

func (id schemaID) String() string {
	if id.guid != "" {
		return "schema " + uuidText(id.guid)
	}
	return fmt.Sprintf("schema id %d", id.number)
}

func headerName(part formats.Part) string { return "__" + string(part) + "_schema_id" }

// WithoutSchemaID returns headers, which it does not change, less the one that gives the schema id of a part.
// That header must not outlive the bytes that it describes: a consumer would trust it over new ones.
func WithoutSchemaID(headers []engine.Header, part formats.Part) []engine.Header {
	name := headerName(part)
	isID := func(h engine.Header) bool { return h.Name == name }
	if !slices.ContainsFunc(headers, isID) {
		return headers
	}
	return slices.DeleteFunc(slices.Clone(headers), isID)
}

// unframe returns the schema id from the last header of that name, or else from the start of message.
func unframe(headers []engine.Header, name, message string) (id schemaID, body string, err error) {
	for _, h := range slices.Backward(headers) {
		if h.Name != name || h.Value.Missing() {
			continue
		}
		content := h.Value.Payload()
		if h.Value.Kind() == value.KindBinary {
			_, content = h.Value.Binary()
		}
		if len(content) == 1+guidSize && content[0] == guidMark {
			return schemaID{guid: strings.Clone(content[1:])}, message, nil
		}
		if id, rest, found := cutNumber(content); found && rest == "" {
			return id, message, nil
		}
		return schemaID{}, "", fmt.Errorf("the header %s holds no schema id", name)
	}
	id, body, found := cutNumber(message)
	if !found {
		return schemaID{}, "", errUnframed
	}
	return id, body, nil
}

func cutNumber(s string) (id schemaID, rest string, found bool) {
	if len(s) < 1+numberSize || s[0] != numberMark {
		return schemaID{}, "", false
	}
	return schemaID{number: binary.BigEndian.Uint32([]byte(s[1 : 1+numberSize]))}, s[1+numberSize:], true
}

func frame(id uint32, body []byte) string {
	prefix := [1 + numberSize]byte{numberMark}
	binary.BigEndian.PutUint32(prefix[1:], id)
	return string(prefix[:]) + string(body)
}
