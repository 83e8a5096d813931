package synxdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"streamctl/connectors/synxdb/internal/copybinary"
	"streamctl/connectors/synxdb/internal/ddl"
)

// generated stands in table.index for a column whose value the database computes.
const generated = -1

// table is a table's definition at one time. It is immutable.
type table struct {
	name name
	// fingerprint changes whenever the table does, in a way that matters here.
	fingerprint string
	// columns are those that can be written, in the table's order. Other fields refer to them by their place.
	columns []column
	index   map[string]int
	// declared lists the generated columns too.
	declared []ddl.Column
	key      []int
	// indexed says that key is the primary key, and so has an index.
	indexed bool
	// others are the columns outside the key.
	others []int
	// unfit, if set, says why the config does not suit the table.
	unfit error

	// reacts says that triggers or foreign keys would notice a delete that is only half of an update.
	reacts bool
	// cascades says that a foreign key carries a delete over to other rows.
	cascades bool
	// copies says that whole rows can skip the stage: the server is PostgreSQL, and COPY does there what INSERT would.
	copies bool
	// frozen says that update_columns leaves some column out.
	frozen       bool
	distribution string
}

type column struct {
	name string
	valueType
	// stagedAs is the column's type, or a domain's base type, which takes the nulls of a delete.
	stagedAs string
	// packs is nil if the column's type has to be sent as text.
	packs     copybinary.Type
	defaulted bool
	updatable bool
}

// find returns the column of a field: the one spelled the same, else the one spelled in lower case.
func (t *table) find(field string) (at int, found bool) {
	if at, found = t.index[field]; !found {
		var room [longestName]byte
		at, found = t.index[string(appendFolded(room[:0], field))]
	}
	return at, found
}

// names returns the quoted names of some columns, each after a prefix, as a list.
func (t *table) names(prefix string, columns []int) string {
	names := make([]string, len(columns))
	for i, at := range columns {
		names[i] = prefix + quote(t.columns[at].name)
	}
	return strings.Join(names, ", ")
}

// cascadesIn is the condition for table.cascades, of the row c of pg_class. Only a table with triggers is worth the search.
const cascadesIn = `(c.relhastriggers AND EXISTS (SELECT 1 FROM pg_constraint WHERE confrelid = c.oid AND confdeltype IN ('c', 'n', 'd')))`

// copiesIn returns the condition for table.copies, likewise. COPY ignores rules, refuses row security, and miscounts if a partition has a trigger.
func (d dialect) copiesIn() string {
	if d.greenplum || d.version < versionRowSecurity {
		return "false"
	}
	return "(c.relkind = 'r' AND NOT (c.relhastriggers OR c.relhasrules OR c.relrowsecurity))"
}

func (d dialect) fingerprintOf(n name) statement {
	return sql(`SELECT concat_ws(' ', c.oid, c.relhastriggers, `+cascadesIn+`, `+d.copiesIn()+`,
	(SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
	(SELECT string_agg(concat_ws(' ', attname, atttypid, atttypmod, atthasdef), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0))
FROM pg_class c WHERE c.oid = $1::text::regclass`, n.quoted())
}

// verify takes the result of fingerprintOf.
func (t *table) verify(result *pgconn.Result) error {
	if len(result.Rows) == 0 || string(result.Rows[0][0]) != t.fingerprint {
		return errTableChanged
	}
	return nil
}

// findTable returns the catalog's spelling of a table's name, if there is such a table.
func (s *session) findTable(ctx context.Context, n name) (_ name, found bool, err error) {
	rows, err := s.query(ctx, sql(`SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND c.relname IN ($3::name, $4::name)
	AND CASE WHEN $1::name = '' THEN n.nspname = ANY (current_schemas(false)) ELSE n.nspname IN ($1::name, $2::name) END
ORDER BY n.nspname = $1::name DESC, c.relname = $3::name DESC, pg_table_is_visible(c.oid) DESC LIMIT 1`, n.schema, fold(n.schema), n.table, fold(n.table)))
	if err != nil || len(rows) == 0 {
		return n, false, err
	}
	return name{rows[0][0], rows[0][1]}, true, nil
}

// findSchema returns the catalog's spelling of a schema's name, or the current schema for the empty name. It is empty if there is none.
func (s *session) findSchema(ctx context.Context, schema string) (string, error) {
	rows, err := s.query(ctx, sql(`SELECT nspname FROM pg_namespace WHERE nspname IN ($1::name, $2::name) OR $1::name = '' AND nspname = current_schema()
ORDER BY nspname = $1::name DESC LIMIT 1`, schema, fold(schema)))
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

// describe reads the definition of a table that findTable has named.
func (s *session) describe(ctx context.Context, n name) (*table, error) {
	identity, computed, distribution := "false", "false", "''"
	if s.version >= versionIdentity {
		identity = "a.attidentity <> ''"
	}
	if s.version >= versionGenerated {
		computed = "a.attgenerated <> ''"
	}
	if s.greenplum {
		distribution = "pg_get_table_distributedby(c.oid)"
	}
	// The fingerprint comes first: if the table changes in between, the first batch notices.
	results, err := s.run(ctx, s.fingerprintOf(n),
		sql("SELECT c.relhastriggers, "+distribution+", "+cascadesIn+", "+s.copiesIn()+" FROM pg_class c WHERE c.oid = $1::text::regclass", n.quoted()),
		sql(`SELECT a.attname, format_type(a.atttypid, a.atttypmod),
	format_type(base.oid, CASE WHEN own.typtype = 'd' THEN own.typtypmod ELSE a.atttypmod END), base.typname, item.typname,
	a.atthasdef OR own.typdefault IS NOT NULL OR `+identity+`, `+computed+`,
	EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = a.attrelid AND contype = 'p' AND a.attnum = ANY (conkey)), a.atttypid
FROM pg_attribute a JOIN pg_type own ON own.oid = a.atttypid
	JOIN pg_type base ON base.oid = CASE WHEN own.typtype = 'd' THEN own.typbasetype ELSE own.oid END
	LEFT JOIN pg_type item ON item.oid = base.typelem AND base.typcategory = 'A'
WHERE a.attrelid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, n.quoted()))
	if err != nil {
		return nil, err
	}
	about := results[1].Rows[0]
	t := &table{
		name: n, fingerprint: string(results[0].Rows[0][0]), index: map[string]int{},
		reacts: string(about[0]) == sqlTrue, distribution: string(about[1]), cascades: string(about[2]) == sqlTrue, copies: string(about[3]) == sqlTrue,
	}
	for _, row := range results[2].Rows {
		field, declared, stagedAs, typeName, itemName := string(row[0]), string(row[1]), string(row[2]), string(row[3]), string(row[4])
		defaulted, isComputed, inKey := string(row[5]) == sqlTrue, string(row[6]) == sqlTrue, string(row[7]) == sqlTrue
		t.declared = append(t.declared, ddl.Column{Name: field, Type: declared})
		if isComputed {
			if t.index[field] = generated; inKey {
				t.unfit = fmt.Errorf("the primary key holds the generated column %q; give the sink a key", field)
			}
			continue
		}
		if t.index[field] = len(t.columns); inKey {
			t.key = append(t.key, len(t.columns))
		}
		t.columns = append(t.columns, column{
			name: field, valueType: valueType{classes[cmp.Or(itemName, typeName)], itemName != ""}, stagedAs: stagedAs, packs: copybinary.TypeOf(string(row[8])), defaulted: defaulted,
		})
	}
	return t, nil
}

// adopt completes a definition with the config's choice of columns.
func (t *table) adopt(c *config) {
	// A primary key with a generated column has made the table unfit, and key then holds only its other columns.
	primary, whole := slices.Sorted(slices.Values(t.key)), t.unfit == nil
	if len(c.Key) > 0 {
		t.unfit = nil
		t.key = t.listed("key", c.Key)
	}
	t.indexed = whole && len(primary) > 0 && slices.Equal(primary, slices.Sorted(slices.Values(t.key)))
	updatable := t.listed("update_columns", c.UpdateColumns)
	for at := range t.columns {
		if !slices.Contains(t.key, at) {
			t.others = append(t.others, at)
			t.columns[at].updatable = len(updatable) == 0 || slices.Contains(updatable, at)
			t.frozen = t.frozen || !t.columns[at].updatable
		}
	}
	if c.Upsert && len(t.key) == 0 && t.unfit == nil {
		t.unfit = fmt.Errorf("upsert needs a key, but %w", errNoKey)
	}
}

func (t *table) listed(key string, fields []string) (columns []int) {
	for _, field := range fields {
		if at, found := t.find(field); !found || at == generated {
			t.unfit = fmt.Errorf("%s lists %s, which is no column that can be written", key, strconv.Quote(field))
		} else if !slices.Contains(columns, at) {
			columns = append(columns, at)
		}
	}
	return columns
}

// blame names the table in an error.
func (t *table) blame(err error) error { return fmt.Errorf("table %s: %w", t.name, err) }
