package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/jsonvalue"
	"streamctl/formats/ddlnote"
)

// tableDefinition is what a schema-change event says of one table.
type tableDefinition struct {
	table engine.Table
	// change is the value of the ddl record.
	change value.Value
}

// readSchemaChange returns one definition per member of tableChanges. An event
// that has none gives one with the statement alone. named is the table in the event's source.
func readSchemaChange(event value.Value, named engine.Table) ([]tableDefinition, error) {
	named.DB = cmp.Or(event.Get("databaseName").Text(), named.DB)
	named.Schema = cmp.Or(event.Get("schemaName").Text(), named.Schema)
	changes := event.Get("tableChanges")
	if changes.Present() && changes.Kind() != value.KindArray {
		return nil, errors.New("tableChanges is not an array")
	}
	var definitions []tableDefinition
	for index, change := range changes.Fields() {
		table, ok := parseTableID(change.Get("id").Text(), named)
		if !ok || !isText(change.Get("type")) {
			return nil, fmt.Errorf(`item %s of tableChanges needs a type, and an id such as "shop"."orders"`, index)
		}
		definitions = append(definitions, tableDefinition{table, withStatement(change, event.Get("ddl"))})
	}
	if definitions == nil {
		definitions = []tableDefinition{{named, withStatement(value.Value{}, event.Get("ddl"))}}
	}
	return definitions, nil
}

var removal = regexp.MustCompile(`(?i)\b(DROP\s+(TABLE|DATABASE|SCHEMA|PARTITION)|TRUNCATE|EXCHANGE\s+PARTITION)\b`)

// removesRows reports whether a schema change takes rows from a table, or gives the table another name. No event of a row tells of either.
func removesRows(change value.Value) bool {
	switch change.Get("type").Text() {
	case "CREATE":
		return false
	case "DROP":
		return true
	default:
		return strings.Contains(change.Get("id").Text(), `","`) || removal.MatchString(change.Get("ddl").Text())
	}
}

func withStatement(change, statement value.Value) value.Value {
	var b value.Builder
	b.BeginObject("")
	for name, member := range change.Fields() {
		b.Add(name, member)
	}
	b.Add("ddl", statement)
	return b.Finish()
}

// tableID matches one to three quoted names at the end of an id. A rename has the old id and a comma in front.
var tableID = regexp.MustCompile(`(?:^|,)(?:(?:"((?:[^"]|"")+)"\.)?"((?:[^"]|"")+)"\.)?"((?:[^"]|"")+)"$`)

// parseTableID takes the parts that the id lacks from the table that the event names.
func parseTableID(id string, named engine.Table) (engine.Table, bool) {
	parts := tableID.FindStringSubmatch(id)
	if parts == nil {
		return engine.Table{}, false
	}
	for i := range parts {
		parts[i] = strings.ReplaceAll(parts[i], `""`, `"`)
	}
	named.Name = parts[3]
	switch {
	case parts[1] != "":
		named.DB, named.Schema = parts[1], parts[2]
	case parts[2] != "" && named.Schema != "":
		named.Schema = parts[2]
	case parts[2] != "":
		named.DB = parts[2]
	}
	return named, true
}

// addSchemaChange adds the members of a schema-change event that come from a ddl record.
// A value that readSchemaChange did not make becomes the statement: text as it is, else as JSON.
func addSchemaChange(b *value.Builder, r *engine.Record) error {
	statement, change := r.Value.Get("ddl"), ddlnote.Without(r.Value)
	_, describesTable := parseTableID(change.Get("id").Text(), r.Table)
	describesTable = describesTable && isText(change.Get("type"))
	switch {
	case describesTable || (!statement.Missing() && change.Len() == 1):
	case isText(r.Value):
		statement = r.Value
	default:
		text, err := jsonvalue.Append(nil, change)
		if err != nil {
			return err
		}
		statement = value.String(string(text))
	}
	b.Add("databaseName", textOrNull(r.Table.DB))
	b.Add("schemaName", textOrNull(r.Table.Schema))
	b.Add("ddl", statement)
	b.BeginArray("tableChanges")
	if describesTable {
		b.BeginObject("")
		for name, member := range change.Fields() {
			if name != "ddl" {
				b.Add(name, member)
			}
		}
		b.End()
	}
	b.End()
	return nil
}

func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null()
	}
	return value.String(text)
}
