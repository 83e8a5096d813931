package ddl

import (
	"fmt"
	"slices"
	"strings"

	"streamctl/connectors/synxdb/internal/coltype"
)

// Existing is the table that a Statement is to change, as the catalog has it.
type Existing struct {
	Schema, Name string
	// Columns is empty if the table does not exist.
	Columns []Column
}

// Column is a column of a Target. Type is what format_type gives.
type Column struct {
	Name, Type string
	Maker      coltype.Maker
	// Distributes says that the column decides which segment holds a row, so that its type cannot change.
	Distributes bool
}

// Step is one SQL statement.
type Step struct {
	Kind Kind
	SQL  string
	// Marks follow SQL, and mark the columns whose types it has chosen as the sink's own.
	Marks []string
	// WidensOwn says that the step widens a column of the sink's own, which needs no permission.
	WidensOwn bool
}

// Plan returns the steps that apply s to t, in order. There are none if t needs no change.
func (s *Statement) Plan(t Existing) ([]Step, error) {
	if len(s.changes) == 0 {
		return nil, nil
	}
	p := &planner{Existing: t, table: quote(t.Name)}
	p.Columns = slices.Clone(t.Columns)
	if t.Schema != "" {
		p.table = quote(t.Schema) + "." + p.table
	}
	if _, creates := s.changes[0].(*createTable); len(t.Columns) == 0 && !creates {
		if s.ifExists {
			return nil, nil
		}
		return nil, fmt.Errorf("%s: %w", p.table, ErrNoTable)
	}
	for _, c := range s.changes {
		if err := c.apply(p); err != nil {
			return nil, fmt.Errorf("%s: %w", p.table, err)
		}
	}
	return p.steps, nil
}

// planner keeps its Target as the steps so far will leave it.
type planner struct {
	Existing
	// table is the quoted name.
	table string
	steps []Step
	// marks belong to the next step.
	marks []string
}

func (p *planner) add(kind Kind, text string) {
	p.steps, p.marks = append(p.steps, Step{Kind: kind, SQL: text, Marks: p.marks}), nil
}

func (p *planner) mark(c Column) {
	p.marks = append(p.marks, c.Maker.Comment(p.table, quote(c.Name), c.Type))
}

func (p *planner) alter(kind Kind, action string) { p.add(kind, "ALTER TABLE "+p.table+" "+action) }

// find matches a name as the fields of a row are matched: as it is, then in lower case. It returns -1 for none.
func (p *planner) find(n name) int {
	for _, spelling := range [...]string{n.text, foldCase(n.text)} {
		if i := slices.IndexFunc(p.Columns, func(c Column) bool { return c.Name == spelling }); i >= 0 {
			return i
		}
	}
	return -1
}

// declare adds a column to the Target, and returns its name and type as SQL.
func (p *planner) declare(d definition) (string, error) {
	if d.typeErr != nil {
		return "", d.typeErr
	}
	column := Column{Name: d.name.spelling(), Type: d.typ.String(), Maker: coltype.FromDDL}
	p.mark(column)
	p.Columns = append(p.Columns, column)
	return quote(column.Name) + " " + column.Type, checkName(column.Name)
}

func (p *planner) widen(i int, to columnType) error {
	c := &p.Columns[i]
	if c.Distributes {
		return fmt.Errorf("the column %q needs the wider type %s, but %w", c.Name, to, ErrDistributes)
	}
	own := c.Maker != coltype.User
	c.Type = to.String()
	if own {
		p.mark(*c)
	}
	p.alter(WidenColumn, "ALTER COLUMN "+quote(c.Name)+" TYPE "+c.Type)
	p.steps[len(p.steps)-1].WidensOwn = own
	return nil
}

// change is one thing that a statement asks for.
type change interface {
	apply(*planner) error
}

type addColumn struct {
	definition
	ifNotExists bool
}

func (c *addColumn) apply(p *planner) error {
	if i := p.find(c.name); i >= 0 {
		if old, err := parseType(p.Columns[i].Type); c.ifNotExists || err == nil && old.holds(c.typ) {
			return nil
		}
		return unsupported("the column %q exists as %s, which does not hold every %s", p.Columns[i].Name, p.Columns[i].Type, c.typ)
	}
	if c.notNull || c.primary {
		return unsupported("the new column %q may not be null, and its value in the rows that exist is unknown; add and fill it by hand", c.name.text)
	}
	column, err := p.declare(c.definition)
	p.alter(AddColumn, "ADD COLUMN "+column)
	return err
}

type retypeColumn struct{ definition }

func (c *retypeColumn) apply(p *planner) error {
	i := p.find(c.name)
	if i < 0 {
		return unsupported("there is no column %q", c.name.text)
	}
	if c.primary {
		return unsupported("the column %q becomes the primary key", c.name.text)
	}
	old, err := parseType(p.Columns[i].Type)
	// A coarser type rounds the source's rows, and no change record says so.
	rounds := old.base == numeric && c.typ.scale < old.scale && c.typ != columnType{base: numeric} ||
		old.base != c.typ.base && slices.Contains([]baseType{float4, float8, timestamp, interval}, old.base)
	switch {
	case err == nil && old.holds(c.typ) && !rounds:
	case err == nil && c.typ.holds(old):
		return p.widen(i, c.typ)
	default:
		return unsupported("changing the column %q from %s to %s could change its values", p.Columns[i].Name, p.Columns[i].Type, c.typ)
	}
	return nil
}

type renameColumn struct{ from, to name }

func (c renameColumn) apply(p *planner) error {
	switch from, to := p.find(c.from), p.find(c.to); {
	case from < 0 && to < 0:
		return unsupported("there is no column %q", c.from.text)
	case from < 0 || from == to:
	case to >= 0:
		return unsupported("the column %q cannot be renamed, because %q exists", p.Columns[from].Name, p.Columns[to].Name)
	default:
		p.alter(RenameColumn, "RENAME COLUMN "+quote(p.Columns[from].Name)+" TO "+quote(c.to.spelling()))
		p.Columns[from].Name = c.to.spelling()
	}
	return nil
}

type dropColumn struct{ name name }

func (c dropColumn) apply(p *planner) error {
	if i := p.find(c.name); i >= 0 {
		p.alter(DropColumn, "DROP COLUMN "+quote(p.Columns[i].Name))
		p.Columns = slices.Delete(p.Columns, i, i+1)
	}
	return nil
}

type createTable struct {
	columns     []definition
	key         []name
	ifNotExists bool
}

func (c *createTable) apply(p *planner) error {
	if len(p.Columns) > 0 {
		return c.checkExisting(p)
	}
	if err := checkName(p.Name); err != nil {
		return err
	}
	var elements, key []string
	for _, d := range c.columns {
		if p.find(d.name) >= 0 {
			return unsupported("the column %q is defined twice", d.name.text)
		}
		column, err := p.declare(d)
		if err != nil {
			return err
		}
		if d.notNull {
			column += " NOT NULL"
		}
		elements = append(elements, column)
	}
	for _, n := range c.key {
		i := p.find(n)
		if i < 0 {
			return unsupported("the primary key names %q, which is no column", n.text)
		}
		key = append(key, quote(p.Columns[i].Name))
	}
	if key != nil {
		elements = append(elements, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
	}
	p.add(CreateTable, "CREATE TABLE "+p.table+" ("+strings.Join(elements, ", ")+")")
	return nil
}

// checkExisting lets the types differ, because a table made in advance has those that its owner wants.
func (c *createTable) checkExisting(p *planner) error {
	for _, d := range c.columns {
		if !c.ifNotExists && p.find(d.name) < 0 {
			return unsupported("the table exists, but without the column %q", d.name.text)
		}
	}
	return nil
}

type truncate struct{}

func (truncate) apply(p *planner) error {
	p.add(Truncate, "TRUNCATE TABLE "+p.table)
	return nil
}

type dropTable struct{}

func (dropTable) apply(p *planner) error {
	p.add(DropTable, "DROP TABLE "+p.table)
	return nil
}
