package ddl

import (
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
)

// readDescribed reads a record that has an item of Debezium's tableChanges. The
// description is preferred to the text, whose dialect has no end of options. But
// only the text tells a renamed column from one dropped and another added.
func readDescribed(r *engine.Record, tokens []token) (*Statement, error) {
	s := new(Statement)
	described, err := readDescription(r.Value.Get("table"))
	switch kind := r.Value.Get("type").Text(); {
	case kind == "DROP":
		s.ifExists, s.changes = true, []change{dropTable{}}
	case err != nil:
		return nil, err
	case kind == "CREATE" && len(described.columns) > 0:
		s.changes = []change{described}
	case len(tokens) > 0:
		if s, err = (&parser{tokens: tokens}).statement(r.Table); err != nil {
			return nil, err
		}
		for _, c := range s.changes {
			described.correctType(c)
		}
	case kind == "ALTER" && len(described.columns) > 0:
		s.changes = []change{redefine(described.columns)}
	default:
		return nil, unsupported("the schema change has neither a statement nor the table's columns")
	}
	s.setTable(name{text: r.Table.DB}, name{text: r.Table.Schema}, name{text: r.Table.Name})
	return s, nil
}

func readDescription(table value.Value) (*createTable, error) {
	described := new(createTable)
	for _, column := range table.Get("columns").Fields() {
		d := definition{name: name{text: column.Get("name").Text()}, notNull: column.Get("optional") == value.Bool(false)}
		if d.name.text == "" {
			return nil, unsupported("a column of the schema change has no name")
		}
		d.typ, d.typeErr = describedType(column)
		described.columns = append(described.columns, d)
	}
	for _, column := range table.Get("primaryKeyColumnNames").Fields() {
		described.key = append(described.key, name{text: column.Text()})
	}
	return described, nil
}

// The codes of java.sql.Types that say more than a type's name.
const (
	jdbcBinary        = -2
	jdbcTimestamp     = 93
	jdbcZonedDateTime = 2014
)

func describedType(column value.Value) (columnType, error) {
	typeName := column.Get("typeName").Text()
	tokens, err := lex(typeName, false)
	if err != nil {
		return columnType{}, err
	}
	p := parser{tokens: tokens}
	t := p.columnType()
	p.accept("identity")
	if p.finish() != nil {
		return t, unsupported("the type %.40q of the column %q has no counterpart in PostgreSQL", typeName, column.Get("name").Text())
	}
	length, scale := int(column.Get("length").Int()), column.Get("scale")
	switch jdbc := column.Get("jdbcType").Int(); {
	case jdbc == jdbcZonedDateTime: // MySQL's TIMESTAMP
		t.base = timestamptz
	case jdbc == jdbcTimestamp && t.base == date: // Oracle's DATE
		t.base = timestamp
	case jdbc == jdbcBinary: // SQL Server's TIMESTAMP, MySQL's CHAR BINARY
		t.base = bytea
	case foldCase(typeName) == "serial": // MySQL's is an unsigned BIGINT
		t = withoutSign[bigint]
	case foldCase(typeName) == string(bit):
		t.base, t.size = bit, length
	case t.base == numeric && t.size == 0 && scale.Present() && scale.Int() >= 0:
		t.size, t.scale = length, int(scale.Int())
	case t.base == char || t.base == varchar:
		t.size = max(length, 0)
	}
	return t.normalized(), nil
}

// correctType gives a column from the text the type that the description has for it.
func (c *createTable) correctType(parsed change) {
	var d *definition
	switch parsed := parsed.(type) {
	case *addColumn:
		d = &parsed.definition
	case *retypeColumn:
		d = &parsed.definition
	default:
		return
	}
	i := slices.IndexFunc(c.columns, func(other definition) bool { return other.name.text == d.name.text })
	if i < 0 {
		i = slices.IndexFunc(c.columns, func(other definition) bool { return foldCase(other.name.text) == foldCase(d.name.text) })
	}
	if i >= 0 && c.columns[i].typeErr == nil {
		d.typ = c.columns[i].typ
	}
}

// redefine is a table's columns after a change that came without its text.
type redefine []definition

func (r redefine) apply(p *planner) error {
	var added []definition
	kept := map[int]bool{}
	for _, d := range r {
		i := p.find(d.name)
		if i < 0 {
			added = append(added, d)
			continue
		}
		kept[i] = true
		// A column of an altogether different type is taken to be the user's choice.
		if old, err := parseType(p.Columns[i].Type); err == nil && d.typeErr == nil && d.typ.holds(old) && !old.holds(d.typ) {
			if err := p.widen(i, d.typ); err != nil {
				return err
			}
		}
	}
	for i, column := range p.Columns {
		if !kept[i] {
			return unsupported("the schema change has no statement, so it is unknown whether the column %q was dropped or renamed", column.Name)
		}
	}
	for _, d := range added {
		if err := (&addColumn{definition: d}).apply(p); err != nil {
			return err
		}
	}
	return nil
}
