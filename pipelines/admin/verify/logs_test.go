package verify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/dataflow"
	"streamctl/engine/rows"
	"streamctl/engine/value/valuetest"
	"streamctl/operators/cdcmerge"
	"streamctl/operators/filter"
	"streamctl/operators/keyby"
	"streamctl/operators/mapping"
	"streamctl/operators/throttle"
)

// topic is a log that is its own reader. It has one split, unless a record names another.
type topic struct {
	engine.Source
	records []engine.Record
	next    int
	lacks   string
	// failAt is the offset before which a poll fails once.
	failAt int
}

func newTopic(lines string) *topic { return &topic{records: valuetest.Records(lines), failAt: -1} }

func (l *topic) Traits() engine.SourceTraits {
	return engine.SourceTraits{TopicsApart: true, History: l}
}

func (*topic) Discover(context.Context, engine.Task) ([]string, error)    { return []string{"all"}, nil }
func (l *topic) Open(context.Context, engine.Task) (engine.Reader, error) { return l, nil }
func (*topic) Close() error                                               { return nil }
func (*topic) Compare(_, _ engine.Split) (engine.Distance, error) {
	return engine.Distance{}, errors.ErrUnsupported
}

func (*topic) Seek(context.Context, engine.Task, []engine.Split, engine.Goal) ([]engine.Split, error) {
	return nil, errors.ErrUnsupported
}

func (l *topic) Lacks(context.Context, engine.Task, map[string][]byte) (string, error) {
	return l.lacks, nil
}

func (*topic) Describe(split engine.Split) (engine.ShownPosition, error) {
	return engine.ShownPosition{Next: uint64(len(split.Position))}, nil
}

func (l *topic) Add(_ context.Context, splits []engine.Split) error {
	l.next = len(splits[0].Position)
	return nil
}

func (l *topic) Snapshot() ([]engine.Split, error) {
	return []engine.Split{{ID: "all", Position: make([]byte, l.next)}}, nil
}

func (l *topic) Poll(_ context.Context, out *engine.Output) error {
	switch l.next {
	case len(l.records):
		return io.EOF
	case l.failAt:
		l.failAt = -1
		return engine.Passing(errors.New("the broker is away"))
	}
	r := out.Emit(&l.records[l.next])
	if r.Origin.Topic, r.Origin.Position = "changes", uint64(l.next); r.Origin.Split == "" {
		r.Origin.Split = "all"
	}
	l.next++
	return nil
}

// logScene is a scene whose source is a topic, and whose job has stopped at its end.
type logScene struct {
	*scene
	topic     *topic
	operators []engine.Operator
}

func newLogScene(changes, target string) *logScene {
	s := &logScene{scene: newScene("", target), topic: newTopic(changes)}
	s.job = func(n uint64) *checkpoint.Manifest { return s.stoppedAt(n, len(s.topic.records)) }
	return s
}

func (*logScene) stoppedAt(id uint64, offset int) *checkpoint.Manifest {
	latest := checkpointAt(id, strings.Repeat(".", offset), 0)
	latest.Drained = true
	return latest
}

func (s *logScene) want(t *testing.T, repair bool, report, failure string) {
	t.Helper()
	nodes := []dataflow.Node{{ID: "in", Source: s.topic}}
	behind := func() []dataflow.Input { return []dataflow.Input{{Node: nodes[len(nodes)-1].ID}} }
	for n, operator := range s.operators {
		nodes = append(nodes, dataflow.Node{ID: fmt.Sprint("step", n), Operator: operator, Inputs: behind()})
	}
	s.check(t, append(nodes, dataflow.Node{ID: "out", Sink: s.sink, Inputs: behind()}), repair, report, failure)
}

func (s *logScene) wantRows(t *testing.T, text string) {
	t.Helper()
	if want := newScene("", text).sink.rows; !maps.Equal(s.sink.rows, want) {
		t.Errorf("the sink holds %v, want %v", s.sink.rows, want)
	}
}

func TestRepairGivesWhatChangesAddUpTo(t *testing.T) {
	for name, c := range map[string]struct{ by, changes, rows string }{
		"changes": {
			changes: "insert 1 {\"v\":1}\ninsert 2 {\"v\":1}\nupdate 1 {\"v\":2}\ndelete 2", rows: `1={"v":2}`,
		},
		"keyed events and tombstones": {
			changes: "append 1 {\"v\":1}\nappend 2 {\"v\":1}\nappend 1 {\"w\":2}\nappend 2", rows: `1={"w":2}`,
		},
		"events that set columns": {
			by:      "id",
			changes: "append 1 {\"id\":1,\"v\":1}\nappend 2 {\"id\":2}\nappend 1 {\"id\":1,\"w\":2}\nappend 2", rows: `1={"id":1,"v":1,"w":2}`,
		},
		"a tombstone whose key is not the table's": {
			by: "id", changes: "append 7 {\"id\":1}\nappend 1", rows: `1={"id":1}`,
		},
		"partial rows without keys": {
			by: "id",
			changes: `insert+loose - {"id":1,"v":1,"w":1}
				insert+loose - {"id":2,"v":1}
				update+loose+partial - {"id":1,"v":2}
				update+loose+partial - {"id":3} {"id":1}
				delete+loose - - {"id":"2"}`,
			rows: `3={"id":3,"v":2,"w":1}`,
		},
		"patches": {
			changes: "insert 1 {\"v\":1,\"w\":1}\npatch 1 [{\"op\":\"set\",\"path\":\"/v\",\"value\":2}]", rows: `1={"v":2,"w":1}`,
		},
		"a truncate": {
			changes: "insert 1 {\"v\":1}\ninsert 2 {\"v\":1}\ntruncate\ninsert 2 {\"v\":2}", rows: `2={"v":2}`,
		},
		"a target with another key": {
			by: "v", changes: "insert 1 {\"v\":1}\nupdate 1 {\"v\":5}", rows: `5={"v":5}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLogScene(c.changes, "1=x 2=x stray=x")
			s.sink.by = c.by
			s.want(t, true, " repaired\n", "")
			s.wantRows(t, c.rows)
			s.want(t, false, "none differs\n", "")
		})
	}
}

func TestChangesPassTheOperatorsWithTheirState(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var changes strings.Builder
	present := map[int][2]int{}
	for range 2000 {
		id, row := random.IntN(50), [2]int{random.IntN(3), random.IntN(4)}
		if row[1] == 3 {
			fmt.Fprintf(&changes, "delete {\"id\":%d}\n", id)
			delete(present, id)
			continue
		}
		row[0] += 3 * id
		fmt.Fprintf(&changes, "update {\"id\":%d} {\"sku\":%d,\"n\":%d}\n", id, row[0], row[1])
		present[id] = row
	}
	var want []string
	for _, row := range present {
		if row[1] > 0 {
			want = append(want, fmt.Sprintf(`%d={"sku":%[1]d,"n":%d}`, row[0], row[1]))
		}
	}
	var everyKey strings.Builder
	for sku := range 150 {
		everyKey.WriteString(strconv.Itoa(sku) + "=x ")
	}
	s := newLogScene(changes.String(), everyKey.String())
	s.topic.failAt = 1000
	s.operators = []engine.Operator{
		configtest.Node(t, filter.Operator, "where: value.n > 0"), &rows.Operator{Fields: []string{"sku"}}, configtest.Node(t, keyby.Operator, "fields: [sku]"),
	}
	s.want(t, true, "150 repaired\n", "")
	s.wantRows(t, strings.Join(want, " "))
}

func TestOperatorsThatHoldRecordsBackAreKnownByTheirTraits(t *testing.T) {
	s := newLogScene("insert 1 \"a\"\nupdate 1 \"b\"\ninsert 2 \"c\"", "1=a 3=d")
	s.operators = []engine.Operator{configtest.Node(t, throttle.Operator, "rate: 0.001"), configtest.Node(t, cdcmerge.Operator, "")}
	s.want(t, true, "3 repaired\n", "")
	s.wantRows(t, "1=b 2=c")

	for _, traits := range []engine.OperatorTraits{{}, {Stateful: true, Timers: true}, {Stateful: true, ReadsClock: true}} {
		s.operators = []engine.Operator{described{traits: traits}}
		s.want(t, false, "what operator step0 gives depends on the clock or on earlier records\n", "no sink of this pipeline can be verified")
	}
}

// described is an operator that cannot be opened.
type described struct {
	engine.Operator
	traits engine.OperatorTraits
}

func (d described) Traits() engine.OperatorTraits { return d.traits }

func TestATopicWithoutItsBeginningHasNothingDeleted(t *testing.T) {
	s := newLogScene("update 1 {\"v\":2}\nupdate+partial 4 {\"v\":2}\ndelete 2", "1=x 2=x 3=x")
	s.topic.lacks = "it was trimmed"
	s.want(t, true, `stale      out  items  1  repaired
left over  out  items  2  not repaired: nothing is deleted, because it was trimmed
missing    out  items  4  not repaired: `+errOnlyPart.Error()+`
unproven   out  1 rows that the source does not tell of: it was trimmed
out: 2 compared, 1 missing, 1 stale, 1 left over, 1 repaired, 1 unproven
`, "keys that still differ: 2")
	s.wantRows(t, `1={"v":2} 2=x 3=x`)

	s = newLogScene("insert 1 1\nupdate 2 2", "1=1 2=2 3=3")
	s.want(t, true, "does not begin with a copy of all rows\nout: 2 compared, none differs, 1 unproven\n", ErrUnproven.Error()+": keys that were not judged: 1")
	s.wantRows(t, "1=1 2=2 3=3")
}

func TestRowsOfRejectedMessagesStay(t *testing.T) {
	s := newLogScene("insert 1 {\"v\":1}\ninsert 2 {\"v\":1}\nupdate 1 {\"v\":\"bad\"}", `1={"v":7} 2={"v":1} 3=x`)
	s.operators = []engine.Operator{configtest.Node(t, mapping.Operator, "cast: {v: int}")}
	s.want(t, true, "out: 2 compared, 1 left over, 1 refused, 1 rejected by operators\n", "keys that still differ: 2")
	s.wantRows(t, `1={"v":7} 2={"v":1} 3=x`)
}

func TestWhatTheChangesLeaveOpenIsNotRepaired(t *testing.T) {
	for reason, prepare := range map[error]func() *logScene{
		errUnknownRow: func() *logScene { return newLogScene(`patch 1 [{"op":"set","path":"/v","value":2}]`, "1=x") },
		errRedefined:  func() *logScene { return newLogScene("insert 1 1\nddl - {}", "1=x") },
		errContested: func() *logScene {
			s := newLogScene("append 7 {\"id\":1,\"v\":1}\nappend 8 {\"id\":1,\"v\":2}", "1=x")
			s.sink.by, s.topic.records[1].Origin.Split = "id", "other"
			return s
		},
	} {
		s := prepare()
		s.want(t, true, "none differs, 1 unproven\n", ErrUnproven.Error()+": keys that were not judged: 1")
		if s.sink.rows["1"] != "x" {
			t.Errorf("the row was written although %v", reason)
		}
	}
}

func TestChangesThatAStoppedJobHasYetToDeliverAreLeftToIt(t *testing.T) {
	s := newLogScene("insert 1 1\ninsert 2 2", "")
	s.job = func(n uint64) *checkpoint.Manifest { return s.stoppedAt(n, 1) }
	s.want(t, true, errUndelivered.Error()+"\nout: 2 compared, 2 missing, 1 repaired\n", "keys that still differ: 1")
	s.adjust = func(o *Options) { o.Filled = true }
	s.want(t, true, "out: 2 compared, 1 missing, 1 left to the job\n", "")
	s.wantRows(t, "1=1")
}

func TestARepairThatCrossesTheJobsDeleteIsUndone(t *testing.T) {
	s := newLogScene("insert 1 1", "")
	s.sink.afterRepair = func() { s.topic.records = valuetest.Records("insert 1 1\ndelete 1") }
	s.want(t, true, "out: 1 compared, 1 missing, 1 left over, 1 repaired, 1 left to the job\n", "")
	s.wantRows(t, "")
}
