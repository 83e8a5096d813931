package synxdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/mirror"
	"streamctl/internal/nametemplate"
	"streamctl/internal/retry"
)

// stampOf sums up the rows t of one key. Append-optimized tables have no xmin, but every table has a ctid.
const stampOf = `string_agg(t.ctid::text || md5(ROW(t.*)::text), ',' ORDER BY t.ctid::text || md5(ROW(t.*)::text))`

var _ mirror.Sink = (*config)(nil)

// readBack compares and mends the sink's tables, and never touches its progress. Records are staged
// as for a load, so that the database converts them as it would then. A key is its columns as COPY takes them.
type readBack struct {
	server   string
	planner  *planner
	compiler *compiler
	backoff  *retry.Backoff
	// tables holds those that addresses have named.
	tables map[string]*table
	// link shares the planner's session. It is nil between a fault and the next attempt.
	link *link
}

// OpenTarget implements mirror.Sink.
func (c *config) OpenTarget(ctx context.Context, task engine.Task) (mirror.Target, error) {
	settings, err := c.connection()
	if err != nil {
		return nil, err
	}
	b := &readBack{
		server:  fmt.Sprintf("%s:%d/%s", settings.Host, settings.Port, settings.Database),
		planner: newPlanner(c, task), compiler: newCompiler(c), backoff: retry.New(task.Log, "reading the tables"), tables: map[string]*table{},
	}
	if err := b.attempt(ctx, func() error { return nil }); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *readBack) Server() string { return b.server }

func (b *readBack) Close() {
	b.planner.disconnect()
	b.link = nil
}

// attempt calls work with a link, which it gives up after an error, with any open transaction.
func (b *readBack) attempt(ctx context.Context, work func() error) error {
	if b.link == nil {
		s, err := b.planner.connect(ctx)
		if err != nil {
			return err
		}
		b.link = newLink(s, 0)
	}
	err := work()
	if err != nil {
		b.Close()
	}
	return err
}

func (b *readBack) persist(ctx context.Context, work func() error) error {
	return b.backoff.Persist(ctx, func() error { return b.attempt(ctx, work) })
}

func (b *readBack) route(ctx context.Context, parts nametemplate.Parts) (to route, err error) {
	err = b.persist(ctx, func() error {
		to, err = b.planner.route(ctx, parts)
		return err
	})
	switch t := to.table; {
	case err != nil, t == nil:
		return to, err
	case t.unfit != nil:
		return to, mirror.Unfit(t.blame(t.unfit).Error())
	case len(t.key) == 0:
		return to, mirror.Unfit(t.blame(errNoKey).Error())
	default:
		b.tables[t.name.String()] = t
		return to, nil
	}
}

func (b *readBack) Places(ctx context.Context, tables []engine.Table) (places []string, err error) {
	if template := &b.planner.config.Table; template.IsSet() && template.IsFixed() {
		tables = []engine.Table{{}}
	}
	for _, source := range tables {
		to, err := b.route(ctx, nametemplate.Parts{Table: source})
		if err != nil {
			return nil, err
		}
		if to.table != nil {
			places = append(places, to.table.name.String())
		}
	}
	slices.Sort(places)
	return slices.Compact(places), nil
}

// eachKeyColumn fills each quoted name of the key into a format, and joins the results.
func (t *table) eachKeyColumn(format, separator string) string {
	parts := make([]string, len(t.key))
	for i, at := range t.key {
		parts[i] = fmt.Sprintf(format, quote(t.columns[at].name))
	}
	return strings.Join(parts, separator)
}

// held reads a stamp, which the texts of the key's columns follow.
func (t *table) held(fields []string) (_ mirror.Held, err error) {
	var key []byte
	for _, text := range fields[1:] {
		if key, err = appendEscaped(key, text); err != nil {
			return mirror.Held{}, t.blame(err)
		}
		key = append(key, '\t')
	}
	return mirror.Held{Address: mirror.Address{Place: t.name.String(), Key: string(key[:len(key)-1])}, Stamp: mirror.Stamp(fields[0])}, nil
}

func (b *readBack) Scan(ctx context.Context, place string, visit func([]mirror.Held) error) error {
	t := b.tables[place]
	return b.attempt(ctx, func() error {
		_, err := b.link.run(ctx, sql("BEGIN READ ONLY"), sql(fmt.Sprintf("DECLARE held NO SCROLL CURSOR FOR SELECT %s, %s FROM %s t WHERE %s GROUP BY %s",
			stampOf, t.eachKeyColumn("min(t.%s::text)", ", "), t.name.quoted(), t.eachKeyColumn("t.%s IS NOT NULL", " AND "), t.names("t.", t.key))))
		if err != nil {
			return t.blame(err)
		}
		for {
			rows, err := b.link.query(ctx, sql("FETCH 5000 FROM held"))
			if err != nil {
				return t.blame(err)
			}
			if len(rows) == 0 {
				_, err := b.link.run(ctx, sql("COMMIT"))
				return err
			}
			found := make([]mirror.Held, len(rows))
			for i, fields := range rows {
				if found[i], err = t.held(fields); err != nil {
					return err
				}
			}
			if err := visit(found); err != nil {
				return err
			}
		}
	})
}

// match is what a table holds under the key of a staged row.
type match struct {
	mirror.Held
	// differs has a 1 for each of the other columns that is not as staged. It is empty unless there is exactly one row.
	differs string
}

// newProbe returns a step whose rows are numbered from zero, in the place of their shapes.
func newProbe(t *table) *step { return &step{table: t, shapes: []shape{}} }

// matchWithin stages a probe in the open transaction, and returns a match per row.
func (b *readBack) matchWithin(ctx context.Context, probe *step) ([]match, error) {
	t := probe.table
	st, err := b.link.stageOf(ctx, probe)
	if err != nil {
		return nil, err
	}
	st.used = true
	if err := b.link.copyIn(ctx, probe, st.name); err != nil {
		return nil, err
	}
	// As text, because json and some other types have no equality, and others a loose one.
	differs := "'='"
	for _, at := range t.others {
		differs += fmt.Sprintf(` || (t.%[1]s::text COLLATE "C" IS DISTINCT FROM s.%[1]s::text COLLATE "C")::int::text`, quote(t.columns[at].name))
	}
	if _, err := b.link.run(ctx, sql(fmt.Sprintf("ANALYZE %s (%s)", st.name, t.names("", t.key)))); err != nil {
		return nil, err
	}
	rows, err := b.link.query(ctx, sql(fmt.Sprintf(
		"SELECT CASE count(t.ctid) WHEN 1 THEN min(%s) END, %s, %s FROM %s s LEFT JOIN %s t ON %s GROUP BY s.%[7]s ORDER BY s.%[7]s",
		differs, stampOf, t.eachKeyColumn("coalesce(min(t.%[1]s::text), min(s.%[1]s::text))", ", "), st.name, t.name.quoted(), t.sameKey("t", "s"), shapeColumn)))
	if err != nil {
		return nil, err
	}
	matches := make([]match, len(rows))
	for i, fields := range rows {
		if matches[i].Held, err = t.held(fields[1:]); err != nil {
			return nil, err
		}
		matches[i].differs = fields[0]
	}
	return matches, nil
}

func (b *readBack) match(ctx context.Context, probe *step) (matches []match, err error) {
	err = b.persist(ctx, func() error {
		if err := b.link.prepare(ctx, []*step{probe}); err != nil {
			return err
		}
		if _, err := b.link.run(ctx, sql("BEGIN")); err != nil {
			return err
		}
		if matches, err = b.matchWithin(ctx, probe); err == nil {
			_, err = b.link.run(ctx, sql("COMMIT"))
		}
		return err
	})
	return matches, err
}

// stageKeys adds rows that hold only a key. shapeOf gives the first column of each.
func (b *readBack) stageKeys(s *step, keys []string, shapeOf func(i int) int) error {
	b.compiler.row.reset(s.table)
	for i, key := range keys {
		if err := b.compiler.stage(s, shapeOf(i), value.Raw(key+"\t")); err != nil {
			return err
		}
	}
	return nil
}

func numbered(i int) int { return i }

func (b *readBack) Stamps(ctx context.Context, addresses []mirror.Address) (stamps []mirror.Stamp, err error) {
	for len(addresses) > 0 {
		place := addresses[0].Place
		var keys []string
		for ; len(addresses) > 0 && addresses[0].Place == place; addresses = addresses[1:] {
			keys = append(keys, addresses[0].Key)
		}
		probe := newProbe(b.tables[place])
		if err := b.stageKeys(probe, keys, numbered); err != nil {
			return nil, err
		}
		matches, err := b.match(ctx, probe)
		if err != nil {
			return nil, probe.table.blame(err)
		}
		for _, m := range matches {
			stamps = append(stamps, m.Stamp)
		}
	}
	return stamps, nil
}

// claim is a record on its way through Compare.
type claim struct {
	record *engine.Record
	*mirror.Comparison
	// compared lists, by their place among the other columns, those that the record decides.
	compared []int
}

func (b *readBack) Compare(ctx context.Context, records []engine.Record) ([]mirror.Comparison, error) {
	comparisons, claims := make([]mirror.Comparison, len(records)), map[*table][]*claim{}
	for i := range records {
		to, err := b.route(ctx, nametemplate.PartsOf(&records[i]))
		if err != nil {
			return nil, err
		}
		if comparisons[i].Refusal = to.unroutable; to.table != nil {
			claims[to.table] = append(claims[to.table], &claim{record: &records[i], Comparison: &comparisons[i]})
		}
	}
	for t, own := range claims {
		if err := b.compare(ctx, t, own); err != nil {
			return nil, t.blame(err)
		}
	}
	return comparisons, nil
}

// compare halves the claims until it has found those that the database refuses.
func (b *readBack) compare(ctx context.Context, t *table, claims []*claim) error {
	probe := newProbe(t)
	var staged []*claim
	for _, c := range claims {
		if b.stageClaim(probe, c) {
			staged = append(staged, c)
		}
	}
	if len(staged) == 0 {
		return nil
	}
	matches, err := b.match(ctx, probe)
	switch {
	case isRefusal(err) && len(staged) > 1:
		if err := b.compare(ctx, t, staged[:len(staged)/2]); err != nil {
			return err
		}
		return b.compare(ctx, t, staged[len(staged)/2:])
	case isRefusal(err) && staged[0].Refusal == nil:
		staged[0].Refusal = err
		return b.compare(ctx, t, staged)
	case isRefusal(err):
		return nil // Its key is refused too, so it has no address.
	case err != nil:
		return err
	}
	for i, c := range staged {
		differs, alone := strings.CutPrefix(matches[i].differs, "=")
		c.Held = matches[i].Held
		c.Same = alone && c.Refusal == nil && !slices.ContainsFunc(c.compared, func(n int) bool { return differs[n] == '1' })
	}
	return nil
}

// stageClaim reports whether it has added a row. Of a refused record it adds the key, whose row is then not taken for a left-over.
func (b *readBack) stageClaim(probe *step, c *claim) bool {
	t, r := probe.table, &b.compiler.row
	add := func() error {
		line, err := b.compiler.appendCells(append(strconv.AppendInt(probe.rows, probe.count, 10), '\t'), r, slices.Concat(t.key, t.others))
		if err == nil {
			line[len(line)-1] = '\n'
			probe.rows, probe.count = line, probe.count+1
		}
		return err
	}
	if c.Refusal == nil {
		c.Refusal = r.read(t, c.record)
	}
	if c.Refusal == nil && r.nullKey() != nil && !r.completeKey(c.record.Key) {
		c.Refusal = r.nullKey().blame(errors.New("it is part of the key, but has no value"))
	}
	if c.Refusal == nil {
		c.Refusal = add()
	}
	if c.Refusal != nil {
		return r.readKey(t, c.record.Value, c.record.Key) && add() == nil
	}
	c.compared = c.compared[:0]
	for n, at := range t.others {
		if !r.cells[at].Missing() && t.columns[at].updatable {
			c.compared = append(c.compared, n)
		}
	}
	return true
}
