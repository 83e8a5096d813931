package elasticsearch

import (
	"strconv"

	"streamctl/engine"
	"streamctl/internal/jsonvalue"
)

// verb is the name of an action in a bulk request.
type verb string

const (
	verbIndex  verb = "index"
	verbCreate verb = "create"
	verbDelete verb = "delete"
)

// address identifies a document.
type address struct{ index, id string }

// action is one change to one document.
type action struct {
	address
	verb verb
	// version is zero for an action that applies whatever is stored.
	version uint64
	// routing is set only to delete a document that was found to have one.
	routing string
	record  engine.Record

	// replaced is the previous action on the document, which is sent only if this one is rejected.
	replaced *action
	// changes are those that encoding the document made.
	changes changeCounts
	// rejection is why the action was given up.
	rejection error
}

// appendTo appends the action's lines of a bulk request.
func (a *action) appendTo(body []byte, documents *documentEncoder) (_ []byte, err error) {
	body = append(append(append(body, `{"`...), a.verb...), `":{"_index":`...)
	if body, err = jsonvalue.AppendString(body, a.index); err != nil {
		return body, err
	}
	if body, err = jsonvalue.AppendString(append(body, `,"_id":`...), a.id); err != nil {
		return body, err
	}
	if a.routing != "" {
		if body, err = jsonvalue.AppendString(append(body, `,"routing":`...), a.routing); err != nil {
			return body, err
		}
	}
	if a.version != 0 {
		body = strconv.AppendUint(append(body, `,"version_type":"external_gte","version":`...), a.version, 10)
	}
	body = append(body, "}}\n"...)
	if a.verb == verbDelete {
		return body, nil
	}
	body, a.changes, err = documents.append(body, &a.record)
	return append(body, '\n'), err
}
