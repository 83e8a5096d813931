package synxdb

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamctl/connectors/synxdb/internal/coltype"
)

// shapeColumn is the first column of a stage.
const shapeColumn = ownPrefix + "shape"

var (
	// deferConstraints lets the statements of a batch pass through states that its source never had.
	deferConstraints = sql("SET CONSTRAINTS ALL DEFERRED")
	checkConstraints = sql("SET CONSTRAINTS ALL IMMEDIATE")
)

// definitions lists the columns of a step's rows with their types.
func (s *step) definitions() string {
	var list []string
	columns := s.columns
	if s.staged() {
		list, columns = append(list, shapeColumn+" integer"), slices.Concat(s.table.key, s.table.others)
	}
	for _, at := range columns {
		list = append(list, quote(s.table.columns[at].name)+" "+s.table.columns[at].stagedAs)
	}
	return strings.Join(list, ", ")
}

// createStage distributes the stage like its table, so that joining them moves no rows between segments.
func (d dialect) createStage(stage string, s *step) string {
	text := fmt.Sprintf("CREATE TEMP TABLE %s (%s) ON COMMIT DELETE ROWS", stage, s.definitions())
	switch {
	case !d.greenplum:
		return text
	case strings.HasPrefix(s.table.distribution, "DISTRIBUTED BY"):
		return text + " " + s.table.distribution
	}
	return text + " DISTRIBUTED RANDOMLY"
}

// createExternal returns the definition of an external table. A rejectLimit of zero tolerates no bad row.
func createExternal(external, definitions, location string, rejectLimit int) string {
	text := fmt.Sprintf("CREATE READABLE EXTERNAL TEMP TABLE %s (%s) LOCATION ('%s') FORMAT 'TEXT' (NEWLINE 'LF') ENCODING 'UTF8'", external, definitions, location)
	if rejectLimit > 0 {
		text += fmt.Sprintf(" LOG ERRORS SEGMENT REJECT LIMIT %d ROWS", rejectLimit)
	}
	return text
}

// insertInto starts a statement that writes the given values even to identity columns, as COPY does.
func (d dialect) insertInto(target string) string {
	if d.version >= versionIdentity {
		return "INSERT INTO " + target + " OVERRIDING SYSTEM VALUE"
	}
	return "INSERT INTO " + target
}

// withColumns names a table and some of its columns, as INSERT and COPY take them.
func (t *table) withColumns(columns []int) string {
	return t.name.quoted() + " (" + t.names("", columns) + ")"
}

// sameKey returns the condition that the target, as t, and another alias have one key. Keys are never null.
func (t *table) sameKey(alias string) string {
	return t.pairs("t.", alias+".", t.key, " AND ")
}

func (t *table) pairs(left, right string, columns []int, separator string) string {
	pairs := make([]string, len(columns))
	for i, at := range columns {
		column := quote(t.columns[at].name)
		pairs[i] = left + column + " = " + right + column
	}
	return strings.Join(pairs, separator)
}

// having returns the condition that a staged row has one of some actions, or nothing if none has.
func (s *step) having(alias string, actions ...action) string {
	var places []string
	for place, sh := range s.shapes {
		if slices.Contains(actions, sh.action) {
			places = append(places, strconv.Itoa(place))
		}
	}
	switch len(places) {
	case 0:
		return ""
	case len(s.shapes):
		return "true" // A stage has no statistics, so any other condition makes the planner expect too few rows.
	}
	return fmt.Sprintf("%s.%s IN (%s)", alias, shapeColumn, strings.Join(places, ", "))
}

// has returns the condition that the table has a row with the key of an alias.
func (t *table) has(alias string) string {
	return fmt.Sprintf("EXISTS (SELECT 1 FROM %s t WHERE %s)", t.name.quoted(), t.sameKey(alias))
}

// findCollision returns a query that gives a row if the database takes two staged keys for one.
func (s *step) findCollision(stage string) string {
	return fmt.Sprintf("SELECT 1 FROM %s GROUP BY %s HAVING count(*) > 1 LIMIT 1", stage, s.table.names("", s.table.key))
}

// findOrphan returns a query that gives a row if a staged patch has no row to change. It is empty if there is no patch.
func (s *step) findOrphan(stage string) string {
	patches := s.having("s", actPatch)
	if patches == "" {
		return ""
	}
	return fmt.Sprintf("SELECT 1 FROM %s s WHERE %s AND NOT %s LIMIT 1", stage, patches, s.table.has("s"))
}

// findFolded returns a query that gives a row if a staged key finds a row that is spelled otherwise, and is not the one that moves.
func (s *step) findFolded(stage string) string {
	t := s.table
	spelledAs := func(alias string) string {
		return t.eachKeyColumn(alias+`.%[1]s::text COLLATE "C" = t.%[1]s::text COLLATE "C"`, " AND ")
	}
	known := spelledAs("s")
	if s.moves() {
		known = fmt.Sprintf("EXISTS (SELECT 1 FROM %s o WHERE %s)", stage, spelledAs("o"))
	}
	return fmt.Sprintf("SELECT 1 FROM %s s, %s t WHERE %s AND NOT (%s) LIMIT 1", stage, t.name.quoted(), t.sameKey("s"), known)
}

// findOtherIdentity returns a query that gives a row if an UPDATE would have to change an identity column. It is empty if none can.
func (s *step) findOtherIdentity(stage string) string {
	t := s.table
	var differences []string
	for place, sh := range s.shapes {
		for _, at := range sh.changed(t) {
			if t.columns[at].alwaysIdentity && sh.uses.of(at) == useValue && !t.rewrites(sh) {
				differences = append(differences, fmt.Sprintf("s.%s = %d AND t.%[3]s IS DISTINCT FROM s.%[3]s", shapeColumn, place, quote(t.columns[at].name)))
			}
		}
	}
	if len(differences) == 0 {
		return ""
	}
	return fmt.Sprintf("SELECT 1 FROM %s s, %s t WHERE %s AND (%s) LIMIT 1", stage, t.name.quoted(), t.sameKey("s"), strings.Join(differences, " OR "))
}

// lookUpByIndex returns the statements that go before and after the joins with a table. Left alone, PostgreSQL
// hashes the whole of a small or middling table for each batch. A table with triggers gets none, since their queries would inherit the settings.
func (d dialect) lookUpByIndex(t *table) (before, after []statement) {
	if d.greenplum || !t.indexed || t.triggers {
		return nil, nil
	}
	for _, join := range []string{"enable_hashjoin", "enable_mergejoin"} {
		before, after = append(before, sql("SET LOCAL "+join+" = off")), append(after, sql("SET LOCAL "+join+" = DEFAULT"))
	}
	return before, after
}

// byArray returns statements that do without a stage: they run one that starts with some text on the rows with the step's keys,
// if one pass over the primary key can find those. The array's type is the key's without its length, so no key is cut short.
func (s *step) byArray(start string) []statement {
	t := s.table
	if !t.copies || !t.indexed || len(t.key) > 1 || s.inexact || t.looseKey {
		return nil
	}
	key := &t.columns[t.key[0]]
	if key.Array || key.Class != coltype.Integer && key.Class != coltype.Text {
		return nil // Other types mean something else without their length.
	}
	keys := make(fieldArray, 0, 16*s.count)
	for line := range s.lines {
		keys.add(keyField(line))
	}
	itemType, _, _ := strings.Cut(key.stagedAs, "(")
	// The subquery keeps the planner from weighing each key. It then expects few, and would scan a small table for them.
	text := fmt.Sprintf("%s FROM %s WHERE %s = ANY ((SELECT $1::%s[])::%[4]s[])", start, t.name.quoted(), quote(key.name), itemType)
	return []statement{sql("SET LOCAL enable_seqscan = off"), sql(text, keys.literal()), sql("SET LOCAL enable_seqscan = DEFAULT")}
}

// keyField returns the first field of a line.
func keyField(line []byte) []byte { return line[:bytes.IndexAny(line, "\t\n")] }

// changed returns the columns that a shape sets in a row that exists: to a value, or else to the default.
func (sh shape) changed(t *table) []int {
	if sh.action != actUpsert && sh.action != actPatch && sh.action != actRenew {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.others), func(at int) bool {
		return sh.action != actRenew && (sh.uses.of(at) == useKeep || !t.columns[at].updatable)
	})
}

// rewrites reports whether a shape's rows are read, deleted and inserted again, because an UPDATE might be refused.
func (t *table) rewrites(sh shape) bool {
	columns := sh.uses.valued(sh.changed(t))
	if sh.action == actMove {
		columns = t.key
	}
	return !t.reacts() && (t.pinsRows || slices.ContainsFunc(columns, func(at int) bool { return t.columns[at].alwaysIdentity }))
}

// script is the statements that carry a stage's rows over to the table.
type script struct {
	dialect
	step          *step
	target, stage string
	texts         []string
}

func (d dialect) apply(s *step, stage string) []string {
	t := s.table
	sc := &script{dialect: d, step: s, target: t.name.quoted(), stage: stage}
	if doomed := s.having("s", actDelete, actReplace); doomed != "" && !s.vacates {
		sc.add("DELETE FROM %s t USING %s s WHERE %s AND %s", sc.target, stage, doomed, t.sameKey("s"))
	}
	for place, sh := range s.shapes {
		chosen := "true"
		if len(s.shapes) > 1 || t.rewrites(sh) {
			chosen = fmt.Sprintf("s.%s = %d", shapeColumn, place)
		}
		if s.vacates {
			sc.vacate(sh, chosen)
			continue
		}
		sc.update(place, chosen)
		switch insert := sc.insert(sh.uses.valued(t.others), chosen); sh.action {
		case actReplace:
			sc.add("%s", insert)
		case actUpsert, actRenew:
			sc.add("%s AND NOT %s", insert, t.has("s"))
		case actMove:
			sc.move(place, chosen)
		case actDelete, actPatch, actMoveFrom:
		}
	}
	return sc.texts
}

func (sc *script) add(format string, args ...any) {
	sc.texts = append(sc.texts, fmt.Sprintf(format, args...))
}

func (sc *script) insert(others []int, chosen string) string {
	t := sc.step.table
	written := slices.Concat(t.key, others)
	return fmt.Sprintf("%s SELECT %s FROM %s s WHERE %s", sc.insertInto(t.withColumns(written)), t.names("s.", written), sc.stage, chosen)
}

func (sc *script) update(place int, chosen string) {
	t, sh := sc.step.table, sc.step.shapes[place]
	changed, found := sh.changed(t), fmt.Sprintf("%s s WHERE %s AND %s", sc.stage, chosen, t.sameKey("s"))
	if len(changed) > 0 && t.rewrites(sh) {
		sc.rewrite(place, changed, found)
		return
	}
	var assignments []string
	for _, at := range changed {
		switch column := quote(t.columns[at].name); {
		case sh.uses.of(at) != useValue:
			assignments = append(assignments, column+" = DEFAULT")
		case !t.columns[at].alwaysIdentity:
			assignments = append(assignments, column+" = s."+column)
		}
	}
	if len(assignments) > 0 {
		sc.add("UPDATE %s t SET %s FROM %s", sc.target, strings.Join(assignments, ", "), found)
	}
}

// rewrite does what an UPDATE of some columns would. The completed rows pass through the stage, under a shape below zero.
func (sc *script) rewrite(place int, changed []int, found string) {
	t, sh := sc.step.table, sc.step.shapes[place]
	values, kept := []string{strconv.Itoa(-1 - place), t.names("s.", t.key)}, []int(nil)
	for _, at := range t.others {
		from := "t."
		if slices.Contains(changed, at) {
			from = "s."
		}
		values = append(values, from+quote(t.columns[at].name))
		if from == "t." || sh.uses.of(at) == useValue {
			kept = append(kept, at)
		}
	}
	sc.add("INSERT INTO %s SELECT %s FROM %s t, %s", sc.stage, strings.Join(values, ", "), sc.target, found)
	sc.add("DELETE FROM %s t USING %s", sc.target, found)
	sc.add("%s", sc.insert(kept, fmt.Sprintf("s.%s = %d", shapeColumn, -1-place)))
}

func (sc *script) move(place int, chosen string) {
	s, t := sc.step, sc.step.table
	both := fmt.Sprintf("%[1]s s, %[1]s o WHERE %s AND %s", sc.stage, chosen, s.having("o", actMoveFrom))
	sc.add("DELETE FROM %s t USING %s AND %s AND NOT (%s) AND %s", sc.target, both, t.sameKey("s"), t.sameKey("o"), t.has("o"))
	found := both + " AND " + t.sameKey("o")
	if t.rewrites(s.shapes[place]) {
		sc.rewrite(place, nil, found)
		return
	}
	var texts []string
	for _, k := range s.followers {
		var assignments, tied []string
		for i, column := range k.Child.Columns {
			assignments = append(assignments, quote(column)+" = s."+quote(k.Parent.Columns[i]))
			tied = append(tied, "c."+quote(column)+" = o."+quote(k.Parent.Columns[i]))
		}
		texts = append(texts, fmt.Sprintf("UPDATE %s c SET %s FROM %s AND %s", k.childName().quoted(), strings.Join(assignments, ", "), both, strings.Join(tied, " AND ")))
	}
	sc.add("%s", asOne(append(texts, fmt.Sprintf("UPDATE %s t SET %s FROM %s", sc.target, t.pairs("", "s.", t.key, ", "), found))))
}

// vacate gives a passing value to the unique columns that are about to change or to go.
// An index checks each row by itself, so two rows could otherwise never swap their values.
func (sc *script) vacate(sh shape, chosen string) {
	t := sc.step.table
	for _, at := range t.contested {
		column := &t.columns[at]
		passing := column.passingValue()
		if passing != "" && (sh.action == actDelete && t.referenced() || slices.Contains(sh.changed(t), at)) {
			sc.add("UPDATE %s t SET %s = %s FROM %s s WHERE %s AND %s AND t.%[2]s::text IS DISTINCT FROM s.%[2]s::text",
				sc.target, quote(column.name), passing, sc.stage, chosen, t.sameKey("s"))
		}
	}
}

// passingValue returns an expression for a value that no other row than t is likely to have, if the type has one.
func (c *column) passingValue() string {
	offsets := map[string]string{"smallint": "16384", "integer": "1073741824", "bigint": "4611686018427387904"}
	switch offset := offsets[c.stagedAs]; {
	case c.alwaysIdentity:
		return ""
	case offset != "":
		return fmt.Sprintf("t.%s # %s", quote(c.name), offset)
	case c.Class == coltype.Text && !c.Array, c.stagedAs == "uuid", strings.HasSuffix(c.stagedAs, "citext"):
		return fmt.Sprintf("md5(t.%s::text)::%s", quote(c.name), c.stagedAs)
	}
	return "NULL"
}

// asOne joins statements that change different rows, so that foreign keys are checked after them all.
func asOne(texts []string) string {
	last := len(texts) - 1
	if last == 0 {
		return texts[0]
	}
	parts := make([]string, last)
	for i, text := range texts[:last] {
		parts[i] = fmt.Sprintf("%spart_%d AS (%s)", ownPrefix, i, text)
	}
	return "WITH " + strings.Join(parts, ", ") + " " + texts[last]
}
