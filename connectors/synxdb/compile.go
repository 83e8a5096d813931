package synxdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/merge"
)

var errNoKey = errors.New("the table has no primary key; give it one, or give the sink a key")

// change is a record and where it goes.
type change struct {
	record engine.Record
	// table is nil if the record has none to go to, and then unroutable says why.
	table      *table
	unroutable error
}

// action says what happens to a staged row.
type action uint8

const (
	// actDelete removes the row with its key.
	actDelete action = iota
	// actReplace does that and inserts it.
	actReplace
	// actUpsert sets its columns in the row with its key, or inserts it if there is none.
	actUpsert
	// actPatch is actUpsert for a row that must exist.
	actPatch
	// actMove gives its key to the row that has the key of the step's actMoveFrom.
	actMove
	actMoveFrom
)

// shape is what some staged rows have in common.
type shape struct {
	action action
	// columns are those outside the key that the rows have.
	columns []int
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
	// replacements are whole rows, the key first, that go straight into the table once the stage is applied. That holds a delete for each.
	replacements []byte
	replaced     int64
}

func (s *step) staged() bool { return s.shapes != nil }

// compiler turns changes into steps. What it returns is valid until it is used again.
type compiler struct {
	upsert bool
	row    row
	// before holds the key that a row had.
	before  row
	encoder encoder
	// strict tries to encode each change before it is merged, so that a failure has a record to blame.
	strict bool

	drafts  map[*table]*draft
	scratch []byte
	// The first draft and the first step reuse this memory, which is all of it for a stream of one table.
	window merge.Window
	first  *step
	spare  step
}

// draft is one table's steps so far. Either appends or window is open, never both.
type draft struct {
	table *table
	steps []*step
	// appends has a step for each set of columns that are left to their defaults.
	appends map[string]*step
	// textRows is the one of them that has every column, if those all take a string as it is.
	textRows *step
	window   *merge.Window
	inexact  bool
	// written holds the keys whose rows exist by the end of the window. It is kept only for a frozen table.
	written map[value.Value]bool
}

func newCompiler(c *config) *compiler {
	return &compiler{upsert: c.Upsert, row: row{lenient: c.UnknownFields == policyIgnore, addsColumns: c.DDL.AddColumns}}
}

// errMergedRow reports that a row failed to encode after it was merged.
var errMergedRow = errors.New("a merged row cannot be encoded")

// compile returns the steps in the order in which to load them, and the changes that do not fit.
func (c *compiler) compile(changes []change) (steps []*step, misfits []engine.Reject, err error) {
	c.strict = false
	if steps, misfits, err = c.attempt(changes); errors.Is(err, errMergedRow) {
		c.strict = true
		steps, misfits, err = c.attempt(changes)
	}
	return steps, misfits, err
}

func (c *compiler) attempt(changes []change) (steps []*step, misfits []engine.Reject, err error) {
	if c.first != nil {
		c.spare, c.first = *c.first, nil
	}
	if c.window.Changes() > 0 {
		c.window = merge.Window{}
	}
	c.drafts = map[*table]*draft{}
	var d *draft
	cascading := false
	for i := range changes {
		ch := &changes[i]
		if ch.table == nil {
			misfits = append(misfits, engine.Reject{Record: ch.record, Reason: ch.unroutable})
			continue
		}
		// Which rows a delete takes along depends on the changes around it, so none but a delete may pass it.
		if next := ch.record.Op == engine.OpDelete && (cascading || ch.table.cascades); next != cascading {
			if steps, err = c.closeDrafts(steps); err != nil {
				return nil, nil, err
			}
			d, cascading = nil, next
		}
		if d == nil || d.table != ch.table {
			d = c.draftOf(ch.table)
		}
		if err := c.add(d, ch); errors.Is(err, errMergedRow) {
			return nil, nil, err
		} else if err != nil {
			misfits = append(misfits, engine.Reject{Record: ch.record, Reason: d.table.blame(err)})
		}
	}
	steps, err = c.closeDrafts(steps)
	return steps, misfits, err
}

// closeDrafts appends the steps of all drafts, in the order of their tables' names.
func (c *compiler) closeDrafts(earlier []*step) ([]*step, error) {
	var steps []*step
	for _, d := range c.drafts {
		if err := c.closeWindow(d); err != nil {
			return nil, err
		}
		steps = append(steps, d.steps...)
	}
	steps = slices.DeleteFunc(steps, func(s *step) bool { return s.count == 0 })
	// One order of locking for all writers.
	slices.SortStableFunc(steps, func(a, b *step) int { return cmp.Compare(a.table.name.quoted(), b.table.name.quoted()) })
	clear(c.drafts)
	return append(earlier, steps...), nil
}

func (c *compiler) draftOf(t *table) *draft {
	d := c.drafts[t]
	if d == nil {
		d = &draft{table: t, appends: map[string]*step{}, written: map[value.Value]bool{}, window: &c.window}
		if len(c.drafts) > 0 {
			d.window = new(merge.Window)
		}
		c.drafts[t] = d
	}
	return d
}

func (c *compiler) newStep(d *draft) *step {
	s := &step{table: d.table}
	if c.first == nil {
		c.first, s.rows, s.changes = s, c.spare.rows[:0], c.spare.changes[:0]
		s.packed, s.replacements = c.spare.packed[:0], c.spare.replacements[:0]
	}
	d.steps = append(d.steps, s)
	return s
}

func (c *compiler) add(d *draft, ch *change) error {
	t, r := d.table, &ch.record
	adds := r.Op == engine.OpAppend || r.Op == engine.OpRead || r.Op == engine.OpInsert
	switch {
	case t.unfit != nil:
		return t.unfit
	case len(t.key) == 0 && !adds:
		return fmt.Errorf("the %s needs a key, but %w", r.Op, errNoKey)
	case r.Op == engine.OpDelete:
		return c.addDelete(d, r)
	}
	appended := len(t.key) == 0 || r.Op == engine.OpAppend && !c.upsert
	if appended && d.addTextRow(ch) {
		return nil
	}
	if err := c.row.read(t, r); err != nil {
		return err
	}
	if appended {
		return c.addAppend(d, ch)
	}
	return c.addUpsert(d, r)
}

// appendCells appends some of a row's cells, each followed by a tab.
func (c *compiler) appendCells(dst []byte, r *row, columns []int) (_ []byte, err error) {
	for _, at := range columns {
		column := &r.table.columns[at]
		if dst, err = c.encoder.appendField(dst, r.cells[at], column.valueType); err != nil {
			return dst, column.blame(err)
		}
		dst = append(dst, '\t')
	}
	return dst, nil
}

// keyOf returns a row's key as it is staged.
func (c *compiler) keyOf(d *draft, r *row) (_ value.Value, err error) {
	c.scratch = c.scratch[:0]
	for i, at := range d.table.key {
		start := len(c.scratch)
		if c.scratch, err = c.appendCells(c.scratch, r, d.table.key[i:i+1]); err != nil {
			return value.Value{}, err
		}
		d.inexact = d.inexact || !soleSpelling(d.table.columns[at].valueType, c.scratch[start:len(c.scratch)-1])
	}
	return value.Raw(string(c.scratch)), nil
}

// soleSpelling reports whether no other field for which it holds can be the same value.
func soleSpelling(t valueType, field []byte) bool {
	if t != (valueType{class: classInteger}) {
		// A varchar drops the spaces that exceed its length.
		return t == valueType{class: classText} && !bytes.HasSuffix(field, []byte{' '})
	}
	for i, c := range field {
		leading := i == 0 || field[i-1] == '-'
		if (c < '0' || c > '9') && (c != '-' || i > 0) || c == '0' && leading && len(field) > 1 {
			return false
		}
	}
	return true
}

func (c *compiler) addDelete(d *draft, r *engine.Record) error {
	if !c.before.readKey(d.table, r.Before, r.Key) {
		return fmt.Errorf("neither the delete's key nor its value before has a value for all of %s; put a key_by in front, or have the source send whole rows", d.table.names("", d.table.key))
	}
	key, err := c.keyOf(d, &c.before)
	if err != nil {
		return err
	}
	d.closeAppends()
	delete(d.written, key)
	return d.window.Merge(&engine.Record{Op: engine.OpDelete, Key: key})
}

func (c *compiler) addUpsert(d *draft, r *engine.Record) (err error) {
	if column := c.row.nullKey(); column != nil && !c.row.completeKey(r.Before, r.Key) {
		return column.blame(errors.New("it is part of the key, but has no value"))
	}
	merged := engine.Record{Op: engine.OpUpdate, Value: r.Value}
	if merged.Key, err = c.keyOf(d, &c.row); err != nil {
		return err
	}
	if c.strict {
		if c.scratch, err = c.appendCells(c.scratch[:0], &c.row, d.table.others); err != nil {
			return err
		}
	}
	if d.written[merged.Key] {
		c.row.dropFrozen()
	}
	whole := r.Op != engine.OpPatch && c.row.whole()
	if r.Op == engine.OpPatch {
		merged.Op, merged.Value = engine.OpPatch, c.row.patch()
	} else if !c.row.verbatim {
		merged.Value = c.row.object()
	}
	d.closeAppends()
	if (r.Op == engine.OpUpdate || r.Op == engine.OpPatch) && !r.Before.Missing() && c.before.readKey(d.table, r.Before) {
		if err := c.leaveOldKey(d, merged.Key, whole); err != nil {
			return err
		}
	}
	if r.Op == engine.OpPatch {
		err = d.window.Merge(&merged)
	} else {
		err = d.window.Overlay(&merged)
	}
	if err == nil && d.table.frozen {
		d.written[merged.Key] = true
	}
	return err
}

// leaveOldKey deals with an update that changes the key. Unless the new row can
// stand in for the old one, the old one gets the new key in a step of its own.
func (c *compiler) leaveOldKey(d *draft, key value.Value, whole bool) error {
	old, err := c.keyOf(d, &c.before)
	if err != nil || old == key {
		return err
	}
	if whole && !d.table.reacts && !d.table.frozen {
		return d.window.Merge(&engine.Record{Op: engine.OpDelete, Key: old})
	}
	inexact := d.inexact
	if err := c.closeWindow(d); err != nil {
		return err
	}
	s := c.newStep(d)
	s.shapes, d.inexact = []shape{{action: actMoveFrom}, {action: actMove}}, inexact
	c.row.reset(d.table)
	return errors.Join(c.stage(s, 0, old), c.stage(s, 1, key))
}

// closeWindow makes a step of the changes that have been merged.
func (c *compiler) closeWindow(d *draft) error {
	if d.window.Changes() == 0 {
		return nil
	}
	// The caller may be in the middle of a row.
	current := c.row.cells
	defer func() { c.row.cells = current }()
	c.row.cells = nil

	t, s, places := d.table, c.newStep(d), map[string]int{}
	s.inexact, d.inexact = d.inexact, false
	clear(d.written)
	for r := range d.window.Drain() {
		act, err := c.readMerged(t, r)
		if err == nil && act == actReplace && t.copies && c.row.whole() {
			act, err = actDelete, c.addReplacement(s, r.Key)
		}
		if err == nil {
			err = c.stage(s, c.placeOf(s, places, act), r.Key)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errMergedRow, t.blame(err))
		}
	}
	return nil
}

func (c *compiler) readMerged(t *table, r *engine.Record) (action, error) {
	switch r.Op {
	case engine.OpDelete:
		c.row.reset(t)
		return actDelete, nil
	case engine.OpPatch:
		return actPatch, c.row.readPatch(t, r.Value)
	default:
		err := c.row.readObject(t, r.Value)
		leavesOut := slices.ContainsFunc(t.others, func(at int) bool { return c.row.cells[at].Missing() })
		// The window gives an insert for a row that follows a delete.
		if r.Op != engine.OpInsert && (leavesOut || t.reacts || t.frozen) {
			return actUpsert, err
		}
		return actReplace, err
	}
}

// addReplacement moves the current row into a step's replacements, and leaves it empty.
func (c *compiler) addReplacement(s *step, key value.Value) (err error) {
	s.replacements, err = c.appendLine(s.replacements, key)
	s.replaced++
	c.row.reset(s.table)
	return err
}

// placeOf returns the place of the current row's shape among the step's, which it adds if need be.
func (c *compiler) placeOf(s *step, places map[string]int, act action) int {
	c.scratch = append(c.scratch[:0], byte(act))
	for _, at := range s.table.others {
		if c.row.cells[at].Missing() {
			c.scratch = append(c.scratch, byte(at), byte(at>>8))
		}
	}
	place, known := places[string(c.scratch)]
	if !known {
		place, places[string(c.scratch)] = len(s.shapes), len(s.shapes)
		present := slices.DeleteFunc(slices.Clone(s.table.others), func(at int) bool { return c.row.cells[at].Missing() })
		s.shapes = append(s.shapes, shape{act, present})
	}
	return place
}

// stage adds the current row to a step.
func (c *compiler) stage(s *step, place int, key value.Value) (err error) {
	s.rows, err = c.appendLine(append(strconv.AppendInt(s.rows, int64(place), 10), '\t'), key)
	s.count++
	return err
}

// appendLine appends a key and the current row's other columns.
func (c *compiler) appendLine(dst []byte, key value.Value) ([]byte, error) {
	dst, err := c.appendCells(append(dst, key.Payload()...), &c.row, c.row.table.others)
	if err == nil {
		dst[len(dst)-1] = '\n'
	}
	return dst, err
}
