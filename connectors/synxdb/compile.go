package synxdb

import (
	"bytes"
	"slices"
	"strconv"

	"streamctl/connectors/synxdb/internal/coltype"
	"streamctl/engine"
)

// action says what happens to a staged row.
type action uint8

const (
	// actDelete removes the row with its key.
	actDelete action = iota
	// actReplace does that and inserts it.
	actReplace
	// actUpsert sets its columns in the row with its key, or inserts it if there is none.
	actUpsert
	// actRenew has the result of actReplace, but updates a row that exists, since other rows refer to it.
	actRenew
	// actPatch is actUpsert for a row that must exist.
	actPatch
	// actMove gives its key to the row that has the key of the step's actMoveFrom.
	actMove
	actMoveFrom
)

// shape is what some staged rows have in common.
type shape struct {
	action action
	uses   uses
}

// step is rows for one table that are loaded together: straight into the table, or into its stage.
type step struct {
	table *table
	rows  []byte
	count int64

	// For rows that are appended: their columns, and the change that each came from.
	columns []int
	changes []*change
	// packed, unless empty, holds the same rows in COPY's binary format.
	packed []byte

	// For staged rows, which start with the place of their shape. The key follows, then the other columns.
	shapes []shape
	// inexact says that two of the keys may be spelled differently and yet be equal.
	inexact bool
	// replacements are whole rows, the key first, that go straight into the table once the stage is applied. That deletes any rows in their way.
	replacements []byte
	replaced     int64

	phase phase
	// vacates says that the rows are not applied, but only give up the unique values that a later step changes.
	vacates bool
	// cycle, unless zero, is shared by steps whose tables refer to each other. They are applied in one statement.
	cycle int
	// followers are the foreign keys whose rows a move must take along by itself.
	followers []*foreignKey
}

func (s *step) staged() bool { return s.shapes != nil }

func (s *step) moves() bool { return len(s.shapes) > 0 && s.shapes[0].action == actMoveFrom }

// compiler turns changes into steps: encode works out what each does, and arrange merges and orders them.
type compiler struct {
	upsert  bool
	history *history
	row     row
	// before holds the key that a row had.
	before  row
	encoder coltype.Encoder
	scratch []byte
	columns []int
	uses    map[uses]uses

	// The outcome of encode.
	fields  []byte
	fitting []*change
	trails  map[name]*trail
	// hasMoves says that a change is one half of a move, and mayCascade that a foreign key may pass one on.
	hasMoves, mayCascade bool

	arrangement
	// The first draft and the first step reuse this memory, which is all of it for a stream of one table.
	window window
	first  *step
	spare  step
}

// arrangement is the steps so far. Those of the drafts may still be put in any order.
type arrangement struct {
	steps  []*step
	drafts map[name]*draft
	// direct aims at the rows' last states, once the database has refused the way there. Rows give up
	// their unique values first, and changes whose order means nothing are merged across all that would part them.
	direct bool
	// cascading says that the drafts hold a delete that a foreign key passes on.
	cascading bool
	// deletedFrom holds the tables with such a key that have had a delete of their own.
	deletedFrom map[name]bool
	cycles      int
}

// draft is one table's steps so far. Either appends or window is open, never both.
type draft struct {
	table *table
	steps []*step
	// appends has a step for each set of columns that are left to their defaults.
	appends map[uses]*step
	window  *window
}

func newCompiler(c *config, h *history) *compiler {
	return &compiler{upsert: c.Upsert, history: h, uses: map[uses]uses{}, trails: map[name]*trail{}, row: row{lenient: c.UnknownFields == policyIgnore, addsColumns: c.DDL.AddColumns}}
}

// compile returns the steps for changes of which none can wait, and the changes that do not fit.
func (c *compiler) compile(changes []change) ([]*step, []engine.Reject) {
	fitting, misfits := c.encode(changes)
	return c.arrange(fitting, false), misfits
}

// arrange returns the steps in the order in which to load them. They are valid until it is called again.
func (c *compiler) arrange(changes []*change, direct bool) []*step {
	if c.first != nil {
		c.spare, c.first = *c.first, nil
	}
	c.arrangement = arrangement{drafts: map[name]*draft{}, direct: direct, deletedFrom: map[name]bool{}}
	var d *draft
	for _, ch := range changes {
		if d == nil || d.table != ch.table {
			d = c.draftOf(ch.table)
		}
		if ch.verb == verbAppend {
			c.addAppend(d, ch)
		} else {
			c.addKeyed(d, ch)
		}
	}
	c.closeDrafts()
	return c.steps
}

func (c *compiler) draftOf(t *table) *draft {
	d := c.drafts[t.name]
	if d == nil {
		d = &draft{table: t, appends: map[uses]*step{}, window: &c.window}
		if len(c.drafts) > 0 {
			d.window = new(window)
		}
		c.drafts[t.name] = d
	}
	return d
}

func (c *compiler) newStep(d *draft, p phase) *step {
	s := &step{table: d.table, phase: p}
	if c.first == nil {
		c.first, s.rows, s.changes = s, c.spare.rows[:0], c.spare.changes[:0]
		s.packed, s.replacements = c.spare.packed[:0], c.spare.replacements[:0]
	}
	d.steps = append(d.steps, s)
	return s
}

// cut keeps a table's later changes from passing the earlier ones, and those of the tables that it is tied to.
func (c *compiler) cut(d *draft) {
	if d.table.referenced() {
		c.closeDrafts()
		return
	}
	clear(d.appends)
	c.closeWindow(d)
}

func (c *compiler) addKeyed(d *draft, ch *change) {
	t := d.table
	free := c.direct && (ch.unordered || !t.referenced())
	if len(d.appends) > 0 || t.referenced() && !free && c.mustFollowOthers(d, ch) {
		c.cut(d)
	}
	if ch.oldKey != "" {
		c.leaveOldKey(d, ch, free)
	}
	if !d.window.merge(t, &ch.edit, free) {
		c.cut(d)
		d.window.merge(t, &ch.edit, free)
	}
	if ch.verb == verbDelete && t.cascades {
		c.cascading, c.deletedFrom[t.name] = true, true
	}
}

// leaveOldKey deals with a change of the key. Unless the new row can stand in for the old one, the old
// one gets the new key in a step of its own. If it is free to, that goes ahead of the merged changes.
func (c *compiler) leaveOldKey(d *draft, ch *change, free bool) {
	t := d.table
	switch {
	case ch.verb == verbPut && t.isReplacedBy(ch.uses) && !t.looseKey && !ch.inexact:
		d.window.merge(t, &edit{verb: verbDelete, key: ch.oldKey}, free)
	case free && len(d.steps) == 0 && !ch.inexact:
		d.window.rename(ch.oldKey, ch.key)
		c.steps = append(c.steps, c.moveStep(ch))
	default:
		c.cut(d)
		d.steps = append(d.steps, c.moveStep(ch))
		c.cut(d)
	}
}

func (c *compiler) moveStep(ch *change) *step {
	t := ch.table
	s := &step{table: t, shapes: []shape{{action: actMoveFrom}, {action: actMove}}}
	s.stage(0, ch.oldKey, nil)
	s.stage(1, ch.key, nil)
	for _, k := range t.referrers {
		if _, written := c.history.of(k.childName()); written && k.forbidsMoving(t) {
			s.followers = append(s.followers, k)
		}
	}
	return s
}

// closeWindow makes steps of the changes that have been merged.
func (c *compiler) closeWindow(d *draft) {
	t := d.table
	var steps [phases]*step
	var places [phases]map[shape]int
	for sl := range d.window.all {
		p, sh, fields := phaseWrite, shape{sl.action(t), sl.uses}, sl.fields
		if sh.action == actDelete && t.referenced() {
			p = phaseDelete
		}
		if steps[p] == nil {
			steps[p], places[p] = c.newStep(d, p), map[shape]int{}
		}
		s := steps[p]
		if sh == (shape{action: actReplace}) && t.copies {
			s.replacements = endLine(append(append(s.replacements, sl.key...), fields...))
			s.replaced++
			sh.action, fields = actDelete, nil
		}
		place := len(s.shapes) - 1
		if place < 0 || s.shapes[place] != sh {
			var known bool
			if place, known = places[p][sh]; !known {
				place, places[p][sh], s.shapes = len(s.shapes), len(s.shapes), append(s.shapes, sh)
			}
		}
		s.stage(place, sl.key, fields)
		s.inexact = s.inexact || sl.inexact
	}
	d.window.reset()
	if c.direct && len(t.contested) > 0 {
		d.vacateBefore(slices.DeleteFunc(steps[:], func(s *step) bool { return s == nil }))
	}
}

// vacateBefore takes the draft's last steps, and puts one in front of them for each, in which the same rows give up their unique values.
func (d *draft) vacateBefore(last []*step) {
	at := len(d.steps) - len(last)
	for _, s := range last {
		d.steps = slices.Insert(d.steps, at, &step{table: s.table, rows: s.rows, count: s.count, shapes: s.shapes, phase: phaseWrite, vacates: true})
	}
}

// stage adds a row. Without fields, its other columns are null.
func (s *step) stage(place int, key string, fields []byte) {
	s.rows = append(append(append(strconv.AppendInt(s.rows, int64(place), 10), '\t'), key...), fields...)
	if len(fields) == 0 {
		for range s.table.others {
			s.rows = append(s.rows, coltype.NullField+"\t"...)
		}
	}
	s.rows = endLine(s.rows)
	s.count++
}

// endLine takes rows whose last field ends with a tab.
func endLine(rows []byte) []byte {
	rows[len(rows)-1] = '\n'
	return rows
}

// lines yields a staged step's rows without their shapes.
func (s *step) lines(yield func([]byte) bool) {
	for line := range bytes.Lines(s.rows) {
		if _, rest := cutField(line); !yield(rest) {
			return
		}
	}
}
