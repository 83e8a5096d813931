package keyedstate

import "streamctl/engine/value"

// span is the keys that are at least from and less than to, and the direction in which they are read. An empty to is open.
type span struct {
	from, to string
	reverse  bool
	// partition, if set, is how every key of the span begins, up to the zero after a partition key.
	partition string
}

// beyond returns the part of the span that is read after a key, which is not empty.
func (s span) beyond(key string) span {
	if s.reverse {
		s.to = key
	} else {
		s.from = key + "\x00"
	}
	return s
}

func (s span) isEmpty() bool { return s.to != "" && s.from >= s.to }

// window is the next few rows of one layer. It grows while a cursor goes on, since most stop after a row or two.
type window struct {
	rows []row
	// read is how many of the rows are used up. ended says that the layer has no others.
	read  int
	ended bool
	// most and bytes are the limit and the size of the last filling.
	most, bytes int
}

const mostWindowRows, mostWindowBytes = 256, 256 << 10

// begin readies the window for calls of add.
func (w *window) begin() {
	*w = window{rows: w.rows[:0], ended: true, most: min(max(4*w.most, 2), mostWindowRows)}
}

// add reports whether there is room for another row.
func (w *window) add(key string, v value.Value) bool {
	w.rows, w.bytes = append(w.rows, row{key, v}), w.bytes+len(key)+len(v.Payload())
	w.ended = len(w.rows) < w.most && w.bytes < mostWindowBytes
	return w.ended
}

func (w *window) forget() { *w = window{rows: w.rows[:0]} }

// The layers that a cursor merges, of which the first that has a key decides it.
const (
	inChanged = iota
	inFrozen
	inBase
	layers
)

// cursor reads the live rows of a sorted shelf. It holds no iterator between its steps, so the state may change at any of them.
type cursor struct {
	state  *State
	at     shelf
	within span
	// last is the key of the last row that was passed, if any. No sorted row has an empty key.
	last string
	// passed is about how many removed or expired rows were passed.
	passed  int
	windows [layers]window
	// frozen stays right for the whole epoch, also after it has been merged into the base.
	frozen        *layer
	writes, epoch uint64
}

func (s *State) cursor(at shelf, within span) cursor {
	return cursor{state: s, at: at, within: within, epoch: s.epoch - 1}
}

// next returns a row with a missing value at the end.
func (c *cursor) next() (row, error) {
	c.forgetChanged()
	for {
		var first *row
		for i := range c.windows {
			w := &c.windows[i]
			if w.read == len(w.rows) && !w.ended {
				if err := c.fill(i); err != nil {
					return row{}, err
				}
			}
			if w.read < len(w.rows) && (first == nil || c.precedes(w.rows[w.read].key, first.key)) {
				first = &w.rows[w.read]
			}
		}
		if first == nil {
			return row{}, nil
		}
		c.last = first.key
		for i := range c.windows {
			if w := &c.windows[i]; w.read < len(w.rows) && w.rows[w.read].key == c.last {
				w.read++
			}
		}
		if v := c.state.now.live(first.value); !v.Missing() {
			return row{c.last, v}, nil
		}
		c.passed++
	}
}

func (c *cursor) precedes(key, other string) bool {
	if c.within.reverse {
		return key > other
	}
	return key < other
}

// forgetChanged empties the windows whose layers have changed since they were filled.
func (c *cursor) forgetChanged() {
	s := c.state
	if c.epoch != s.epoch {
		for i := range c.windows {
			c.windows[i].forget()
		}
		s.base.locked(func() { c.frozen = s.base.frozen })
		cleared := s.changed.cleared[c.at.rack()]
		c.windows[inFrozen].ended = cleared || c.frozen == nil
		c.windows[inBase].ended = cleared || c.frozen != nil && c.frozen.cleared[c.at.rack()]
	} else if c.writes != s.writes {
		c.windows[inChanged].forget()
	}
	c.writes, c.epoch = s.writes, s.epoch
}

func (c *cursor) fill(layer int) error {
	w, rest := &c.windows[layer], c.within
	if c.last != "" {
		rest = rest.beyond(c.last)
	}
	switch w.begin(); {
	case rest.isEmpty():
	case layer == inChanged:
		c.state.changed.scan(c.at, rest, w.add)
	case layer == inFrozen:
		c.frozen.scan(c.at, rest, w.add)
	default:
		passed, err := c.state.base.read(c.at, rest, w)
		c.passed += passed
		return err
	}
	return nil
}
