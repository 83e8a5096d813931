package synxdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/engine"
	"streamctl/engine/schema"
	"streamctl/engine/value"
	"streamctl/internal/formats/connectjson"
	"streamctl/internal/nametemplate"
	"streamctl/internal/patch"
)

// field is a column that a record asks for.
type field struct {
	name string
	// sqlType is empty if the field is null and has no schema.
	sqlType string
}

// accommodate creates the table or the columns that a record lacks, as far as the config
// allows. That is done apart from any batch: repeating it after a crash changes nothing.
func (p *planner) accommodate(ctx context.Context, r *engine.Record) error {
	parts := nametemplate.PartsOf(r)
	to, err := p.route(ctx, parts)
	switch {
	case err != nil:
		return err
	case to.table != nil && p.config.DDL.AddColumns:
		return p.addColumns(ctx, to.table, r)
	case !errors.Is(to.unroutable, errNoTable) || !p.config.DDL.CreateTables || to.name == name{}:
		return nil
	}
	n, refusal, err := p.placeNew(ctx, name{to.name.schema, fold(to.name.table)})
	if err != nil {
		return err
	}
	if refusal != nil {
		p.routes[parts] = route{unroutable: refusal}
		return nil //nolint:nilerr // A refusal rejects the records, and is no fault.
	}
	if columns := p.columnsFor(r); len(columns) > 0 {
		p.forget(nil)
		return p.alter(ctx, n, fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)", n.quoted(), strings.Join(columns, ", ")))
	}
	return nil
}

func (p *planner) addColumns(ctx context.Context, t *table, r *engine.Record) error {
	var additions []string
	for _, f := range fieldsOf(r) {
		if _, found := t.find(f.name); !found && f.sqlType != "" {
			additions = append(additions, "ADD COLUMN "+quote(fold(f.name))+" "+f.sqlType)
		}
	}
	if len(additions) == 0 {
		return nil
	}
	p.forget(t)
	return p.alter(ctx, t.name, "ALTER TABLE "+t.name.quoted()+" "+strings.Join(additions, ", "))
}

func (p *planner) alter(ctx context.Context, n name, text string) error {
	s, err := p.connect(ctx)
	if err == nil {
		_, err = s.run(ctx, sql(text))
	}
	if err != nil {
		return fmt.Errorf("making room in table %s: %w", n, err)
	}
	p.task.Log.Info("changed a table to suit its records", "statement", text)
	return nil
}

// columnsFor returns the definitions of a new table's columns and primary key, or none if the record does not tell them.
func (p *planner) columnsFor(r *engine.Record) (definitions []string) {
	if r.Op == engine.OpPatch {
		return nil
	}
	var names []string
	for _, f := range fieldsOf(r) {
		if f.sqlType != "" || !p.config.DDL.AddColumns {
			names = append(names, quote(fold(f.name)))
			definitions = append(definitions, names[len(names)-1]+" "+cmp.Or(f.sqlType, "text"))
		}
	}
	key := slices.Clone(p.config.Key)
	if len(key) == 0 && r.Op != engine.OpAppend && r.Key.Kind() == value.KindObject {
		for field := range r.Key.Fields() {
			key = append(key, field)
		}
	}
	for i := range key {
		if key[i] = quote(fold(key[i])); !slices.Contains(names, key[i]) {
			return nil
		}
	}
	if len(key) > 0 {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	return definitions
}

// fieldsOf lists the fields that a record writes and that could be columns, each name once.
func fieldsOf(r *engine.Record) (fields []field) {
	taken := map[string]bool{}
	add := func(name string, v value.Value) {
		if checkIdentifier(name) == nil && !taken[fold(name)] {
			fields, taken[fold(name)] = append(fields, field{name, typeFor(v, r.Schema.Field(name))}), true
		}
	}
	if r.Op == engine.OpPatch {
		steps, _ := patch.AppendSteps(nil, r.Value) // A malformed patch gives no steps, and stays a misfit.
		for _, step := range steps {
			if name, whole := step.Field(); whole {
				add(name, step.Value)
			}
		}
	} else if r.Value.Kind() == value.KindObject {
		for name, v := range r.Value.Fields() {
			add(name, v)
		}
	}
	return fields
}

const (
	typeTimestamp   = "timestamp"
	typeTimestampTZ = "timestamptz"
)

var (
	typesByName = map[string]string{
		schema.Decimal: "numeric", schema.Date: "date", schema.Time: "time", schema.Timestamp: typeTimestampTZ,
		connectjson.VariableScaleDecimal: "numeric", connectjson.DebeziumDate: "date", connectjson.UUID: "uuid",
		connectjson.DebeziumTime: "time", connectjson.MicroTime: "time", connectjson.NanoTime: "time",
		connectjson.DebeziumTimestamp: typeTimestamp, connectjson.MicroTimestamp: typeTimestamp, connectjson.NanoTimestamp: typeTimestamp,
		connectjson.ZonedTimestamp: typeTimestampTZ, "io.debezium.data.Json": "jsonb",
	}
	typesByBase = map[schema.Type]string{
		schema.Boolean: "boolean", schema.Int8: "smallint", schema.Int16: "smallint", schema.Int32: "integer", schema.Int64: "bigint",
		schema.Float: "real", schema.Double: "double precision", schema.String: "text", schema.Bytes: "bytea",
	}
	typesByKind = map[value.Kind]string{
		value.KindBool: "boolean", value.KindInt32: "bigint", value.KindInt64: "bigint", value.KindDouble: "double precision",
		value.KindNumber: "numeric", value.KindDecimal128: "numeric", value.KindBinary: "bytea", value.KindObject: "jsonb", value.KindArray: "jsonb",
		value.KindDate: "date", value.KindTimeOfDay: "time", value.KindLocalTime: typeTimestamp, value.KindDateTime: typeTimestampTZ, value.KindInstant: typeTimestampTZ,
	}
)

// typeFor returns a type that holds a value exactly. s may be nil.
func typeFor(v value.Value, s *schema.Schema) string {
	switch {
	case s != nil:
		return cmp.Or(typesByName[s.Name], typesByBase[s.Type], "jsonb")
	case isNull(v):
		return ""
	}
	return cmp.Or(typesByKind[v.Kind()], "text")
}
