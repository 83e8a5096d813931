package verify

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/dataflow"
	"streamctl/internal/durable"
	"streamctl/internal/mirror"
)

var items = engine.Table{Name: "items"}

// shop is a source of one table. A job has caught up with it once its position is "now".
type shop struct {
	engine.Source
	rows   map[string]string
	tables []engine.Table
}

func (*shop) Traits() engine.SourceTraits                                          { return engine.SourceTraits{} }
func (s *shop) Afresh() (engine.Source, error)                                     { return s, nil }
func (s *shop) OpenContents(context.Context, engine.Task) (mirror.Contents, error) { return s, nil }
func (s *shop) Tables(context.Context) ([]engine.Table, error)                     { return s.tables, nil }
func (*shop) Estimate(context.Context, engine.Table) (int64, error)                { return 0, nil }
func (*shop) Ceiling(version uint64) uint64                                        { return version }
func (*shop) Emitted(at map[string][]byte) (bool, error)                           { return string(at["all"]) == "now", nil }
func (*shop) Close()                                                               {}

func (s *shop) record(key string) engine.Record {
	r := engine.Record{Op: engine.OpRead, Table: items, Key: value.String(key)}
	if content, found := s.rows[key]; found {
		r.Value = value.String(content)
	}
	return r
}

func (s *shop) Scan(_ context.Context, _ engine.Table, visit func([]engine.Record) error) error {
	var rows []engine.Record
	for key := range s.rows {
		rows = append(rows, s.record(key))
	}
	return visit(rows)
}

func (s *shop) Fetch(_ context.Context, _ engine.Table, keys []value.Value) (rows []engine.Record, _ error) {
	for _, key := range keys {
		rows = append(rows, s.record(key.Text()))
	}
	return rows, nil
}

// shelf is a sink with one place.
type shelf struct {
	engine.Sink
	rows   map[string]string
	writes map[string]int
	// beforeRepair runs when Repair is called, and afterRepair when it has written.
	beforeRepair, afterRepair func()
}

func (s *shelf) OpenTarget(context.Context, engine.Task) (mirror.Target, error) { return s, nil }
func (*shelf) Server() string                                                   { return "here" }
func (*shelf) Places(context.Context, []engine.Table) ([]string, error) {
	return []string{"items"}, nil
}
func (*shelf) Close() {}

func (s *shelf) put(key, content string) { s.rows[key], s.writes[key] = content, s.writes[key]+1 }

func (s *shelf) held(key string) mirror.Held {
	row := mirror.Held{Address: mirror.Address{Place: "items", Key: key}}
	if _, found := s.rows[key]; found {
		row.Stamp = mirror.Stamp(strconv.Itoa(s.writes[key]))
	}
	return row
}

func (s *shelf) Scan(_ context.Context, _ string, visit func([]mirror.Held) error) error {
	var rows []mirror.Held
	for key := range s.rows {
		rows = append(rows, s.held(key))
	}
	return visit(rows)
}

func (s *shelf) Compare(_ context.Context, records []engine.Record) (found []mirror.Comparison, _ error) {
	if len(records) > batchRows {
		return nil, fmt.Errorf("a batch has %d records", len(records))
	}
	for _, r := range records {
		found = append(found, mirror.Comparison{Held: s.held(r.Key.Text()), Same: s.rows[r.Key.Text()] == r.Value.Text()})
	}
	return found, nil
}

func (s *shelf) Stamps(_ context.Context, addresses []mirror.Address) (stamps []mirror.Stamp, _ error) {
	for _, a := range addresses {
		stamps = append(stamps, s.held(a.Key).Stamp)
	}
	return stamps, nil
}

func (s *shelf) Repair(_ context.Context, fixes []*mirror.Fix, refresh func() error) error {
	s.beforeRepair()
	defer s.afterRepair()
	if err := refresh(); err != nil {
		return err
	}
	for _, fix := range fixes {
		switch {
		case fix.Obsolete, fix.Stamp != s.held(fix.Key).Stamp:
		case fix.Record == nil:
			delete(s.rows, fix.Key)
		default:
			s.put(fix.Key, fix.Record.Value.Text())
		}
	}
	return nil
}

// scene is a source and a sink, whose rows are written as key=content.
type scene struct {
	*shop
	sink *shelf
	// job gives the nth checkpoint that is asked for. Without it, the job has stopped.
	job     func(n uint64) *durable.Manifest
	sinkIDs []string
}

func newScene(source, target string) *scene {
	parse := func(text string) map[string]string {
		rows := map[string]string{}
		for row := range strings.FieldsSeq(text) {
			key, content, _ := strings.Cut(row, "=")
			rows[key] = content
		}
		return rows
	}
	return &scene{
		shop:    &shop{rows: parse(source), tables: []engine.Table{items}},
		sink:    &shelf{rows: parse(target), writes: map[string]int{}, beforeRepair: func() {}, afterRepair: func() {}},
		job:     func(uint64) *durable.Manifest { return &durable.Manifest{Drained: true} },
		sinkIDs: []string{"out"},
	}
}

func (s *scene) want(t *testing.T, repair bool, report, failure string) {
	t.Helper()
	nodes := []dataflow.Node{{ID: "in", Source: s.shop}}
	for _, id := range s.sinkIDs {
		nodes = append(nodes, dataflow.Node{ID: id, Sink: s.sink, Inputs: []dataflow.Input{{Node: "in"}}})
	}
	var printed strings.Builder
	var asked uint64
	dir := t.TempDir()
	err := Run(t.Context(), dataflow.NewPlan(nodes, 1), Options{
		Repair: repair, WorkingDir: dir, Report: &printed, Progress: func(string) {}, Log: slog.New(slog.DiscardHandler), Settle: time.Millisecond,
		Latest: func(context.Context) (*durable.Manifest, error) { asked++; return s.job(asked), nil },
	})
	if !strings.HasSuffix(printed.String(), report) || fmt.Sprint(err) != cmp.Or(failure, "<nil>") {
		t.Errorf("got %v and\n%.2000s\nwant %q and\n%s", err, printed.String(), failure, report)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func checkpointAt(id uint64, position string, staged int) *durable.Manifest {
	return &durable.Manifest{ID: id, Nodes: map[string]durable.Node{
		"in":  {Splits: map[string][]byte{"all": []byte(position)}},
		"out": {Pending: make([]checkpoint.Committable, staged)},
	}}
}

func TestAJobThatIsBehindRaisesNoAlarm(t *testing.T) {
	s := newScene("new=1 changed=2 lost=1", "changed=1 deleted=1")
	s.job = func(n uint64) *durable.Manifest {
		switch n {
		case 1:
			return checkpointAt(n, "earlier", 0)
		case 2: // It has read everything, but only staged it.
		default:
			s.sink.put("new", "1")
			s.sink.put("changed", "2")
			delete(s.sink.rows, "deleted")
		}
		return checkpointAt(n, "now", 1)
	}
	s.want(t, false, "missing    out  items  lost\nout: 3 compared, 1 missing\n", "keys that differ: 1; --repair mends them")
}

func TestKeysThatAreWrittenMeanwhileAreNotJudged(t *testing.T) {
	s := newScene("again=2 gone=2 toggled=2", "again=1 gone=1 toggled=1 back=1")
	s.job = func(n uint64) *durable.Manifest {
		s.rows["again"], s.rows["back"] = "3", "1"
		delete(s.rows, "gone")
		s.sink.put("toggled", "1")
		s.sink.put("back", "1")
		return checkpointAt(n, "now", 0)
	}
	s.want(t, true, "out: 3 compared, none differs, 4 changed meanwhile and not judged\n", "")
}

func TestAJobThatIsDownIsNotWaitedFor(t *testing.T) {
	for _, latest := range []*durable.Manifest{nil, checkpointAt(7, "earlier", 0), {Cluster: []byte("{}")}} {
		s := newScene("a=2", "a=1")
		s.job = func(uint64) *durable.Manifest { return latest }
		s.want(t, false, "out: 1 compared, 1 stale\n", "keys that differ: 1; --repair mends them")
	}
}

func TestRepairLeavesNewerChangesAlone(t *testing.T) {
	s := newScene("deleted=1 plain=2 undone=2", "back=1 plain=1 undone=1")
	s.sink.beforeRepair = func() {
		delete(s.rows, "deleted")
		s.sink.put("back", "2")
	}
	s.sink.afterRepair = func() { s.sink.put("undone", "1") }
	s.want(t, true, `left over  out  items  back  left to the job, since it has changed
missing    out  items  deleted  left to the job, since it has changed
stale      out  items  plain  repaired
stale      out  items  undone  not repaired: `+errStillDiffers.Error()+`
out: 3 compared, 1 missing, 2 stale, 1 left over, 1 repaired, 2 left to the job
`, "keys that still differ: 1")
	if want := map[string]string{"back": "2", "plain": "2", "undone": "1"}; !maps.Equal(s.sink.rows, want) {
		t.Errorf("the sink holds %v, want %v", s.sink.rows, want)
	}
}

func TestRepairDoesNotEmptyATargetOnADoubt(t *testing.T) {
	s := newScene("", "a=1")
	s.tables = nil
	s.want(t, true, errNoTables.Error()+"\nout: 0 compared, 1 left over\n", "keys that still differ: 1")
	s.tables, s.sinkIDs = []engine.Table{items}, []string{"out", "other"}
	s.want(t, true, "other: 0 compared, none differs\n", "")
	if len(s.sink.rows) != 1 {
		t.Error("the row was deleted")
	}
}

func TestManyKeysGoInBatches(t *testing.T) {
	s := newScene("", "")
	for n := range 2*batchRows + 1 {
		s.rows[fmt.Sprint("new", n)], s.sink.rows[fmt.Sprint("old\x00", n)] = "1", "1"
	}
	s.want(t, true, `"old\x00999"  repaired`+"\nout: 2001 compared, 2001 missing, 2001 left over, 4002 repaired\n", "")
	if !slices.Equal(slices.Sorted(maps.Keys(s.sink.rows)), slices.Sorted(maps.Keys(s.rows))) {
		t.Error("the keys differ")
	}
}
