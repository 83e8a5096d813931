package ddl

import (
	"slices"

	"streamctl/engine"
)

// definition is a column as a message defines it.
type definition struct {
	name name
	typ  columnType
	// typeErr is set if there is no such type here, which matters only once the column is to be made.
	typeErr          error
	notNull, primary bool
}

// statement reads a whole statement. within supplies the parts that its table's name lacks.
func (p *parser) statement(within engine.Table) (*Statement, error) {
	s := new(Statement)
	switch {
	case p.accept("alter table"):
		s.ifExists = p.accept("if exists")
		p.accept("only")
		p.tableName(s, within)
		p.list(func() { s.changes = append(s.changes, p.alteration()...) })
	case p.accept("create table"):
		create := &createTable{ifNotExists: p.accept("if not exists")}
		p.tableName(s, within)
		p.tableElements(create)
		s.changes = []change{create}
	case p.accept("truncate"):
		p.accept("table")
		p.accept("only")
		p.tableName(s, within)
		s.changes = []change{truncate{}}
	case p.accept("drop table"):
		p.accept("if exists")
		p.tableName(s, within)
		s.ifExists, s.changes = true, []change{dropTable{}}
	default:
		p.expected("ALTER TABLE, CREATE TABLE, TRUNCATE or DROP TABLE")
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	return s, nil
}

func (p *parser) tableName(s *Statement, within engine.Table) {
	db, schema, table := name{text: within.DB}, name{text: within.Schema}, p.name()
	if p.accept(".") {
		qualifier := table
		switch table = p.name(); {
		case p.accept("."):
			db, schema, table = qualifier, table, p.name()
		case namesNoSchema(within):
			db = qualifier
		default:
			schema = qualifier
		}
	}
	s.setTable(db, schema, table)
}

func (s *Statement) setTable(db, schema, table name) {
	s.Table = engine.Table{DB: db.text, Schema: schema.text, Name: table.text}
	s.newTable = engine.Table{DB: db.spelling(), Schema: schema.spelling(), Name: table.spelling()}
}

func (p *parser) alteration() (changes []change) {
	switch {
	case p.accept("add"):
		p.columnKeyword()
		ifNotExists := p.accept("if not exists")
		p.definitions(func(d definition) { changes = append(changes, &addColumn{d, ifNotExists}) })
	case p.accept("drop"):
		p.columnKeyword()
		p.accept("if exists")
		changes = []change{dropColumn{p.name()}}
		p.accept("restrict")
	case p.accept("rename"):
		p.columnKeyword()
		from := p.name()
		p.expect("to")
		changes = []change{renameColumn{from, p.name()}}
	case p.accept("alter"):
		p.columnKeyword()
		column := p.name()
		p.accept("set data")
		p.accept("type")
		changes = []change{&retypeColumn{definition{name: column, typ: p.columnType()}}}
	case p.accept("modify"):
		p.columnKeyword()
		p.definitions(func(d definition) { changes = append(changes, &retypeColumn{d}) })
	case p.accept("change"):
		p.columnKeyword()
		from, d := p.name(), p.definition()
		changes = []change{renameColumn{from, d.name}, &retypeColumn{d}}
	default:
		p.expected("ADD, DROP, RENAME, ALTER, MODIFY or CHANGE")
	}
	return changes
}

// notColumns are the words that start something else where a column's name could stand.
var notColumns = []string{
	"as", "check", "constraint", "default", "exclude", "foreign", "fulltext", "index", "key", "like",
	"partition", "partitioning", "period", "primary", "spatial", "to", "unique",
}

// columnKeyword takes the word COLUMN, which may be left out unless the name could be a keyword.
func (p *parser) columnKeyword() {
	if next := p.peek(); !p.accept("column") && next.kind == wordToken && slices.Contains(notColumns, foldCase(next.text)) {
		p.expected("a column")
	}
}

// definitions reads one definition, or a list in parentheses.
func (p *parser) definitions(each func(definition)) {
	if !p.accept("(") {
		each(p.definition())
		return
	}
	p.list(func() { each(p.definition()) })
	p.expect(")")
}

func (p *parser) definition() definition {
	d := definition{name: p.name(), typ: p.columnType()}
	for {
		switch {
		case p.accept("not null"):
			d.notNull = true
		case p.accept("primary key"):
			d.primary = true
		case p.accept("null"), p.accept("default null"), p.accept("first"):
		case p.accept("after"), p.accept("character set"), p.accept("collate"):
			p.name()
		case p.accept("comment"):
			p.take("a string", stringToken)
		case p.accept("default"):
			p.fail(unsupported("the column %q has a default, which is not carried over", d.name.text))
		default:
			return d
		}
	}
}

func (p *parser) tableElements(create *createTable) {
	setKey := func(key []name) {
		if create.key != nil {
			p.fail(unsupported("the table has two primary keys"))
		}
		create.key = key
	}
	p.expect("(")
	p.list(func() {
		named := p.accept("constraint")
		if named {
			p.name()
		}
		switch {
		case p.accept("primary key ("):
			var key []name
			p.list(func() { key = append(key, p.name()) })
			p.expect(")")
			setKey(key)
		case named:
			p.expected("PRIMARY KEY")
		default:
			d := p.definition()
			if d.primary {
				setKey([]name{d.name})
			}
			create.columns = append(create.columns, d)
		}
	})
	p.expect(")")
}
