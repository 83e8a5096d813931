package synxdb

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// shapeColumn is the first column of a stage.
const shapeColumn = ownPrefix + "shape"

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

// sameKey returns the condition that two aliases have one key. Keys are never null.
func (t *table) sameKey(left, right string) string {
	return t.pairs(left+".", right+".", t.key, " AND ")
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
	return fmt.Sprintf("EXISTS (SELECT 1 FROM %s t WHERE %s)", t.name.quoted(), t.sameKey("t", alias))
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

// lookUpByIndex returns the statements that go before and after the joins with a table. Left alone, PostgreSQL
// hashes the whole of a small or middling table for each batch. A table with triggers gets none, since their queries would inherit the settings.
func (d dialect) lookUpByIndex(t *table) (before, after []statement) {
	if d.greenplum || !t.indexed || t.reacts {
		return nil, nil
	}
	for _, join := range []string{"enable_hashjoin", "enable_mergejoin"} {
		before, after = append(before, sql("SET LOCAL "+join+" = off")), append(after, sql("SET LOCAL "+join+" = DEFAULT"))
	}
	return before, after
}

// deleteByArray returns statements that do without a stage, if the step's rows are all deletes that one pass
// over the primary key can find. The array's type is the key's without its length, so no key is cut short.
func (s *step) deleteByArray() []statement {
	t := s.table
	if !t.copies || !t.indexed || len(t.key) > 1 || s.inexact || s.having("s", actDelete) != "true" {
		return nil
	}
	key, array := &t.columns[t.key[0]], []byte{'{'}
	if key.array || key.class != classInteger && key.class != classText {
		return nil // Other types mean something else without their length.
	}
	for line := range bytes.Lines(s.rows) {
		_, line, _ = bytes.Cut(line, []byte{'\t'})
		field := line[:bytes.IndexAny(line, "\t\n")]
		if bytes.ContainsAny(field, `\"`) {
			return nil // An array escapes otherwise than COPY does.
		}
		array = append(append(append(array, '"'), field...), '"', ',')
	}
	array[len(array)-1] = '}'
	itemType, _, _ := strings.Cut(key.stagedAs, "(")
	// The subquery keeps the planner from weighing each key. It then expects few, and would scan a small table for them.
	text := fmt.Sprintf("DELETE FROM %s WHERE %s = ANY ((SELECT $1::%s[])::%[3]s[])", t.name.quoted(), quote(key.name), itemType)
	return []statement{sql("SET LOCAL enable_seqscan = off"), sql(text, string(array)), sql("SET LOCAL enable_seqscan = DEFAULT")}
}

// apply returns the statements that carry a stage's rows over to the table.
func (d dialect) apply(s *step, stage string) (statements []statement) {
	t, target := s.table, s.table.name.quoted()
	add := func(format string, args ...any) { statements = append(statements, sql(fmt.Sprintf(format, args...))) }
	if doomed := s.having("s", actDelete, actReplace); doomed != "" {
		add("DELETE FROM %s t USING %s s WHERE %s AND %s", target, stage, doomed, t.sameKey("t", "s"))
	}
	for place, sh := range s.shapes {
		chosen := "true"
		if len(s.shapes) > 1 {
			chosen = fmt.Sprintf("s.%s = %d", shapeColumn, place)
		}
		written := slices.Concat(t.key, sh.columns)
		insert := fmt.Sprintf("%s SELECT %s FROM %s s WHERE %s", d.insertInto(t.withColumns(written)), t.names("s.", written), stage, chosen)
		changed := slices.DeleteFunc(slices.Clone(sh.columns), func(at int) bool { return !t.columns[at].updatable })
		if (sh.action == actUpsert || sh.action == actPatch) && len(changed) > 0 {
			add("UPDATE %s t SET %s FROM %s s WHERE %s AND %s", target, t.pairs("", "s.", changed, ", "), stage, chosen, t.sameKey("t", "s"))
		}
		switch sh.action {
		case actReplace:
			add("%s", insert)
		case actUpsert:
			add("%s AND NOT %s", insert, t.has("s"))
		case actMove:
			both := fmt.Sprintf("%[1]s s, %[1]s o WHERE %s AND %s AND NOT (%s)", stage, chosen, s.having("o", actMoveFrom), t.sameKey("o", "s"))
			add("DELETE FROM %s t USING %s AND %s AND %s", target, both, t.sameKey("t", "s"), t.has("o"))
			add("UPDATE %s t SET %s FROM %s AND %s", target, t.pairs("", "s.", t.key, ", "), both, t.sameKey("t", "o"))
		case actDelete, actPatch, actMoveFrom:
		}
	}
	return statements
}
