package mongodb

import (
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/patch"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

// appendEvent appends the changes that a change stream's event stands for.
func appendEvent(changes []change, event value.Value, selects func(engine.Table) bool) ([]change, error) {
	at := oplog.TimeOf(event.Get("clusterTime"))
	c := change{split: splitID, token: []byte(event.Get("_id").Payload()), Change: oplog.Change{
		ID: event.Get("documentKey").Get("_id"), Time: at, Wall: at.Wall(), Operation: event,
		// The events of one time can span batches, so which is a document's last is not known.
		// With one version for all of them, their order decides.
		Live: true,
	}}
	if wall := event.Get("wallTime"); !wall.Missing() {
		c.Wall = time.UnixMilli(wall.Int()).UTC()
	}
	add := func(kind oplog.Kind, ns, body value.Value) {
		c.Kind, c.Body, c.Table = kind, body, tableOf(ns)
		if selects(c.Table) {
			changes = append(changes, c)
		}
	}
	ns := event.Get("ns")
	switch event.Get("operationType").Text() {
	case "insert":
		c.DocumentKey = event.Get("documentKey")
		add(oplog.Insert, ns, event.Get("fullDocument"))
	case "replace":
		add(oplog.Replace, ns, event.Get("fullDocument"))
	case "update":
		add(oplog.Modify, ns, describedPatch(event.Get("updateDescription")))
	case "delete":
		add(oplog.Delete, ns, event.Get("documentKey"))
	case "create":
		details := event.Get("operationDescription")
		series := !details.Get("timeseries").Missing() || strings.HasPrefix(details.Get("viewOn").Text(), "system.buckets.")
		if series && selects(tableOf(ns)) {
			return changes, oplog.TimeSeriesError(tableOf(ns))
		}
	case "drop":
		add(oplog.Drop, ns, value.Value{})
	case "rename":
		add(oplog.Drop, ns, value.Value{})
		if !event.Get("operationDescription").Get("dropTarget").Missing() {
			add(oplog.Drop, event.Get("to"), value.Value{})
		}
		add(oplog.RenamedOnto, event.Get("to"), value.Value{})
	}
	return changes, nil
}

func tableOf(ns value.Value) engine.Table {
	return engine.Table{DB: ns.Get("db").Text(), Name: ns.Get("coll").Text()}
}

// describedPatch turns an updateDescription into a patch, or a missing one into a missing one.
func describedPatch(description value.Value) value.Value {
	if description.Missing() {
		return description
	}
	pathOf := func(dotted string) (path string) {
		parts := description.Get("disambiguatedPaths").Get(dotted)
		if parts.Missing() {
			return oplog.DottedPath(dotted)
		}
		for _, part := range parts.Fields() {
			name := part.Text()
			if part.Kind() != value.KindString {
				name = strconv.FormatInt(part.Int(), 10)
			}
			path = patch.Join(path, name)
		}
		return path
	}
	var steps []patch.Step
	for _, cut := range description.Get("truncatedArrays").Fields() {
		steps = append(steps, patch.Step{Op: patch.Resize, Path: pathOf(cut.Get("field").Text()), Value: cut.Get("newSize")})
	}
	for _, removed := range description.Get("removedFields").Fields() {
		steps = append(steps, patch.Step{Op: patch.Remove, Path: pathOf(removed.Text())})
	}
	for dotted, updated := range description.Get("updatedFields").Fields() {
		steps = append(steps, patch.Step{Op: patch.Set, Path: pathOf(dotted), Value: updated})
	}
	return patch.Encode(steps)
}
