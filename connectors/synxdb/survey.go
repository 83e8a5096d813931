package synxdb

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamctl/connectors/synxdb/internal/coltype"
)

// survey finds, with one query per foreign key, the changes that must wait for those of another table.
// It only saves the halving: what it misses, the database refuses, and what it holds is tried in the end.
type survey struct {
	link    *link
	history *history
	// byTable holds the changes in their order.
	byTable map[name][]*change
	tables  []*table

	// needers holds the changes whose parent is not in its table.
	needers map[parentID][]*change
	// givers counts the rows that are going to be that parent, and gives says which those are.
	givers map[parentID]int
	gives  map[rowID][]parentID
	found  []*change
}

// rowByRow ends a subquery that is to use an index for each value. PostgreSQL would rather hash the whole table, for each batch.
const rowByRow = " OFFSET 0"

// parentID names the parent row that a foreign key's values stand for.
type parentID struct{ constraint, values string }

// survey returns changes whose rows cannot be loaded as the changes leave them.
// tried reports whether a change has waited so long that it is left to the database.
func (l *link) survey(ctx context.Context, h *history, changes []*change, tried func(ch *change, after patience) bool) ([]*change, error) {
	p := &survey{link: l, history: h, byTable: map[name][]*change{}, needers: map[parentID][]*change{}, givers: map[parentID]int{}, gives: map[rowID][]parentID{}}
	for _, ch := range changes {
		if t := ch.table; t.related() {
			if p.byTable[t.name] == nil {
				p.tables = append(p.tables, t)
			}
			p.byTable[t.name] = append(p.byTable[t.name], ch)
		}
	}
	for _, t := range p.tables {
		for _, k := range t.references {
			if err := p.findParents(ctx, t, k, tried); err != nil {
				return nil, err
			}
		}
	}
	for _, t := range p.tables {
		for _, k := range t.referrers {
			if err := p.findChildren(ctx, t, k, tried); err != nil {
				return nil, err
			}
		}
	}
	p.holdOrphans()
	return p.found, nil
}

// columnsNamed returns nil unless the sink writes all of them.
func (t *table) columnsNamed(names []string) (columns []int) {
	for _, column := range names {
		at, found := t.index[column]
		if !found || at == generated {
			return nil
		}
		columns = append(columns, at)
	}
	return columns
}

// lastValues calls visit for each row that the changes leave with values in all the columns. Each value is followed by a tab.
func lastValues(changes []*change, columns []int, visit func(ch *change, values string)) {
	settled := make(map[string]bool, len(changes))
	var values []byte
	for _, ch := range slices.Backward(changes) {
		outdated := settled[ch.key]
		if ch.oldKey != "" {
			settled[ch.oldKey] = true
		}
		if outdated {
			continue
		}
		complete, touched := ch.verb != verbDelete, ch.verb == verbDelete
		values = values[:0]
		for _, at := range columns {
			field, valued := ch.field(at)
			complete, touched = complete && valued && string(field) != coltype.NullField, touched || ch.uses.of(at) != useKeep
			values = append(append(values, field...), '\t')
		}
		if touched && ch.key != "" {
			settled[ch.key] = true
		}
		if complete {
			visit(ch, string(values))
		}
	}
}

func (p *survey) findParents(ctx context.Context, t *table, k *foreignKey, tried func(*change, patience) bool) error {
	columns := t.columnsNamed(k.Child.Columns)
	if columns == nil || !k.Visible || !k.Validated || k.childName() != t.name {
		return nil
	}
	var asked []string
	needers := make(map[string][]*change, len(p.byTable[t.name]))
	lastValues(p.byTable[t.name], columns, func(ch *change, values string) {
		if !tried(ch, pastTimeout) {
			if needers[values] == nil {
				asked = append(asked, values)
			}
			needers[values] = append(needers[values], ch)
		}
	})
	missing, err := p.ask(ctx, t, columns, asked, fmt.Sprintf("SELECT n FROM asked WHERE NOT EXISTS (SELECT 1 FROM %s p WHERE %s%s)", k.Parent.name().quoted(), equalTo("asked", "p", k.Parent.Columns), rowByRow))
	if err != nil || len(missing) == 0 {
		return err
	}
	for _, n := range missing {
		p.needers[parentID{k.ID, asked[n]}] = needers[asked[n]]
	}
	for _, parent := range p.tables {
		if columns := parent.columnsNamed(k.Parent.Columns); parent.family[k.Parent.ID] && columns != nil {
			lastValues(p.byTable[parent.name], columns, func(ch *change, values string) {
				if id, row := (parentID{k.ID, values}), (rowID{parent.id, ch.key}); p.needers[id] != nil {
					p.givers[id]++
					p.gives[row] = append(p.gives[row], id)
				}
			})
		}
	}
	return nil
}

// holdOrphans finds the changes whose parent does not come, or is itself among them.
func (p *survey) holdOrphans() {
	next := len(p.found)
	for id, needers := range p.needers {
		if p.givers[id] == 0 {
			p.found = append(p.found, needers...)
		}
	}
	for ; next < len(p.found); next++ {
		row := rowID{p.found[next].table.id, p.found[next].key}
		if row.key == "" {
			continue
		}
		for _, id := range p.gives[row] {
			p.givers[id]--
			if p.givers[id] == 0 {
				p.found = append(p.found, p.needers[id]...)
			}
		}
		delete(p.gives, row)
	}
}

// findChildren holds back the deletes of rows that still have children. If the foreign key would
// take those along, that is only for children whose own changes, from another split, may yet save them.
func (p *survey) findChildren(ctx context.Context, t *table, k *foreignKey, tried func(*change, patience) bool) error {
	// Where two tables refer to each other, the rows of both may have to go at once.
	mutual := !t.family[k.Child.ID] && slices.ContainsFunc(t.references, func(back *foreignKey) bool { return back.Parent.ID == k.Child.ID })
	if !k.Visible || len(t.key) == 0 || mutual && !passesOn(k.OnDelete) {
		return nil
	}
	child, _ := p.history.of(k.childName())
	var asked []string
	var leaving []*change
	returns := map[string]bool{}
	for _, ch := range slices.Backward(p.byTable[t.name]) {
		key, holds := ch.key, false
		switch {
		case ch.oldKey != "":
			key, holds = ch.oldKey, passesOn(k.OnUpdate) && ch.overtaken && !tried(ch, pastGrace)
		case ch.verb == verbDelete && passesOn(k.OnDelete):
			holds = child.comesApart(ch.record.Origin.Split) && !tried(ch, pastGrace)
		case ch.verb == verbDelete:
			holds = !returns[key] && !tried(ch, pastTimeout)
		default:
			returns[key] = true
		}
		if holds {
			asked, leaving = append(asked, key), append(leaving, ch)
		}
	}
	found, err := p.ask(ctx, t, t.key, asked, k.withChildren(t))
	for _, n := range found {
		p.found = append(p.found, leaving[n])
	}
	p.findNewChildren(t, k, leaving)
	return err
}

// findNewChildren holds back those of the leaving rows that are in their table, and to which the surveyed changes themselves give a child.
func (p *survey) findNewChildren(t *table, k *foreignKey, leaving []*change) {
	children := p.byTable[k.childName()]
	if len(leaving) == 0 || len(children) == 0 || k.acts() || !slices.Equal(t.columnsNamed(k.Parent.Columns), t.key) {
		return
	}
	columns := children[0].table.columnsNamed(k.Child.Columns)
	if columns == nil {
		return
	}
	byKey := make(map[string]*change, len(leaving))
	for _, ch := range leaving {
		byKey[ch.key] = ch
	}
	lastValues(children, columns, func(_ *change, values string) {
		if parent := byKey[values]; parent != nil && p.needers[parentID{k.ID, values}] == nil {
			p.found = append(p.found, parent)
		}
	})
}

// withChildren returns a query for ask, about keys of the parent t. Within one table, children that are asked about too do not count.
func (k *foreignKey) withChildren(t *table) string {
	var key, tied []string
	for _, at := range t.key {
		key = append(key, t.columns[at].name)
	}
	for i, column := range k.Child.Columns {
		tied = append(tied, "c."+quote(column)+" = p."+quote(k.Parent.Columns[i]))
	}
	families := fmt.Sprintf("%s p JOIN %s c ON %s", k.Parent.name().quoted(), k.childName().quoted(), strings.Join(tied, " AND "))
	if !t.family[k.Child.ID] {
		condition := equalTo("asked", "p", key)
		if k.Indexed && t.indexed {
			condition += rowByRow
		}
		return fmt.Sprintf("SELECT n FROM asked WHERE EXISTS (SELECT 1 FROM %s WHERE %s)", families, condition)
	}
	return fmt.Sprintf(`WITH RECURSIVE ties AS (SELECT a.n AS parent, b.n AS child FROM %s JOIN asked a ON %s LEFT JOIN asked b ON %s),
	held(n) AS (SELECT parent FROM ties WHERE child IS NULL UNION SELECT parent FROM ties JOIN held ON child = n) SELECT n FROM held`,
		families, equalTo("a", "p", key), equalTo("b", "c", key))
}

// equalTo takes the aliases of the values that are asked about and of a table.
func equalTo(asked, alias string, columns []string) string {
	pairs := make([]string, len(columns))
	for i, column := range columns {
		pairs[i] = fmt.Sprintf("%s.%s = %s.v%d", alias, quote(column), asked, i)
	}
	return strings.Join(pairs, " AND ")
}

// ask returns the places that a query selects from the relation asked. That has each place as n,
// and its values as v0, v1 and so on, with the types of some of a table's columns.
func (p *survey) ask(ctx context.Context, t *table, columns []int, asked []string, query string) (places []int, err error) {
	if len(asked) == 0 {
		return nil, nil
	}
	arrays := make([]fieldArray, len(columns))
	for _, values := range asked {
		var field []byte
		for i, rest := 0, []byte(values); i < len(arrays); i++ {
			field, rest = cutField(rest)
			arrays[i].add(field[:len(field)-1])
		}
	}
	var args, parameters, names, typed []string
	for i, at := range columns {
		args, parameters = append(args, arrays[i].literal()), append(parameters, fmt.Sprintf("$%d::text[]", i+1))
		names, typed = append(names, fmt.Sprint("v", i)), append(typed, fmt.Sprintf("v%d::%s AS v%[1]d", i, t.columns[at].stagedAs))
	}
	rows, err := p.link.query(ctx, sql(fmt.Sprintf("WITH asked AS (SELECT %s, n - 1 AS n FROM unnest(%s) WITH ORDINALITY u(%s, n)) SELECT n FROM (%s) found",
		strings.Join(typed, ", "), strings.Join(parameters, ", "), strings.Join(names, ", "), query), args...))
	for i := 0; i < len(rows) && err == nil; i++ {
		places = append(places, 0)
		places[i], err = strconv.Atoi(rows[i][0])
	}
	return places, err
}
