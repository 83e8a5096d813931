package writers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// diary is a sink whose portions are the records' keys. It notes what its Dispatcher is given.
type diary struct {
	writers int
	// each, if set, is called by the writers for every record. An error rejects it, unless it is errBroken.
	each func(*engine.Record) error
	// stray makes each writer claim portion 0.
	stray    bool
	restored string
	entries  []string
}

var errBroken = errors.New("broken")

func (d *diary) Traits() engine.SinkTraits { return engine.SinkTraits{Writers: d.writers} }
func (*diary) Close() error                { return nil }

func (d *diary) Open(_ context.Context, _ engine.Task, from engine.Restored) (engine.Writer, error) {
	d.restored = string(from.State)
	return d, nil
}

func (*diary) Portion(_ context.Context, r *engine.Record) (uint64, error) {
	return uint64(r.Key.Int()), nil
}

func (d *diary) OpenWriter(_ context.Context, _, _ int, state map[uint64][]byte) (engine.PortionWriter, error) {
	if d.stray {
		state[0] = nil
	}
	return &scribe{diary: d, values: state}, nil
}

func (d *diary) Gather(_ context.Context, staged []checkpoint.Committable) error {
	var parts []string
	for _, part := range staged {
		parts = append(parts, string(part.Data))
	}
	d.entries = append(d.entries, "gather "+strings.Join(parts, "|"))
	return nil
}

func (d *diary) Write(_ context.Context, batch []engine.Record, _ *engine.Rejects) error {
	d.entries = append(d.entries, fmt.Sprint(len(batch), " ", batch[0].Op))
	return nil
}

func (d *diary) Prepare(context.Context, engine.Barrier, *engine.Rejects) (engine.Prepared, error) {
	d.entries = append(d.entries, "prepare")
	return engine.Prepared{State: []byte("own")}, nil
}

// scribe stages the values that it gets, and keeps all of each portion as its state.
type scribe struct {
	diary  *diary
	values map[uint64][]byte
	staged []byte
}

func (s *scribe) Write(_ context.Context, batch []engine.Record, rejects *engine.Rejects) error {
	for _, r := range batch {
		if s.diary.each != nil {
			if err := s.diary.each(&r); errors.Is(err, errBroken) {
				return err
			} else if err != nil {
				rejects.Reject(&r, err)
				continue
			}
		}
		portion := uint64(r.Key.Int())
		s.staged, s.values[portion] = fmt.Append(s.staged, r.Value.Int()), fmt.Append(s.values[portion], r.Value.Int())
	}
	return nil
}

func (s *scribe) Flush(context.Context, *engine.Rejects) ([]checkpoint.Committable, error) {
	staged := []checkpoint.Committable{{Data: s.staged}}
	s.staged = nil
	return staged, nil
}

func (s *scribe) Snapshot() (map[uint64][]byte, error) { return s.values, nil }
func (*scribe) Close() error                           { return nil }

func open(t *testing.T, d *diary, task engine.Task, from engine.Restored) engine.Writer {
	t.Helper()
	if task.RequestCheckpoint == nil {
		task.RequestCheckpoint = func() {}
	}
	_, w, err := Open(t.Context(), d, task, from)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, w.Close()) })
	return w
}

// pass writes records and prepares.
func pass(t *testing.T, w engine.Writer, lines ...string) (prepared engine.Prepared, rejects engine.Rejects, err error) {
	for _, line := range lines {
		batch := valuetest.Records(line)
		if err := w.Write(t.Context(), batch, &rejects); err != nil {
			return prepared, rejects, err
		}
		clear(batch)
	}
	prepared, err = w.Prepare(t.Context(), engine.Barrier{}, &rejects)
	return prepared, rejects, err
}

func TestAFenceComesOnceBetweenAllWritersWork(t *testing.T) {
	d := &diary{writers: 2}
	_, _, err := pass(t, open(t, d, engine.Task{}, engine.Restored{}), "insert 0 1\ninsert 1 2\ninsert 2 3\ntruncate\ninsert 1 4", "insert 1 5")
	testkit.Must(t, err)
	if want := []string{"gather 13|2", "1 truncate", "gather |45", "prepare"}; !slices.Equal(d.entries, want) {
		t.Errorf("the dispatcher saw %q, want %q", d.entries, want)
	}
}

func TestWritersWorkSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &diary{writers: 4, each: func(*engine.Record) error { time.Sleep(time.Second); return nil }}
		w, began := open(t, d, engine.Task{}, engine.Restored{}), time.Now()
		for range 10 {
			testkit.Must(t, w.Write(t.Context(), valuetest.Records("insert 0 1\ninsert 1 1\ninsert 2 1\ninsert 3 1"), new(engine.Rejects)))
		}
		accepted := time.Since(began)
		_, _, err := pass(t, w)
		if took := time.Since(began); err != nil || took != 10*time.Second || accepted != (10-queued-1)*time.Second {
			t.Errorf("40 records of a second each were accepted after %v, and written after %v (%v)", accepted, took, err)
		}
	})
}

func TestStateIsDealtAgain(t *testing.T) {
	from := engine.Restored{State: []byte("from one writer")}
	for round, count := range []int{3, 1, 4, 2} {
		d := &diary{writers: count}
		prepared, _, err := pass(t, open(t, d, engine.Task{}, from), fmt.Sprintf("insert 5 %d\ninsert %d 9", round, round))
		if err != nil || d.restored != string(from.State) {
			t.Fatalf("the dispatcher was opened with %q (%v)", d.restored, err)
		}
		from = engine.Restored{State: prepared.State, Portions: prepared.Portions}
	}
	want := map[uint64]string{0: "9", 1: "9", 2: "9", 3: "9", 5: "0123"}
	if !maps.EqualFunc(from.Portions, want, func(got []byte, want string) bool { return string(got) == want }) {
		t.Errorf("the portions hold %v", from.Portions)
	}
	_, _, err := Open(t.Context(), new(diary), engine.Task{}, from)
	testkit.WantError(t, err, "the state of several writers")
}

func TestNoFencePassesARejectThatStopsTheJob(t *testing.T) {
	for errorsRead, wantFence := range map[bool]bool{false: false, true: true} {
		d := &diary{writers: 2, each: func(*engine.Record) error { return errors.New("refused") }}
		_, rejects, err := pass(t, open(t, d, engine.Task{ErrorsRead: errorsRead}, engine.Restored{}), "insert 0 1\ninsert 1 2", "truncate")
		if err != nil || len(rejects.Rejected) != 2 || slices.Contains(d.entries, "1 truncate") != wantFence {
			t.Errorf("with errors read (%v) there are %d rejects, and the dispatcher saw %q (%v)", errorsRead, len(rejects.Rejected), d.entries, err)
		}
	}
}

func TestAWritersFaultEndsTheSink(t *testing.T) {
	for want, each := range map[string]func(*engine.Record) error{
		"broken":   func(*engine.Record) error { return errBroken },
		"panicked": func(*engine.Record) error { panic("oh no") },
	} {
		d, requested := &diary{writers: 2, each: each}, make(chan struct{})
		w := open(t, d, engine.Task{RequestCheckpoint: func() { close(requested) }}, engine.Restored{})
		if err := w.Write(t.Context(), valuetest.Records("insert 1 1"), new(engine.Rejects)); err != nil {
			testkit.WantError(t, err, want)
		}
		<-requested
		_, _, err := pass(t, w)
		if testkit.WantError(t, err, want); len(d.entries) > 0 {
			t.Errorf("the dispatcher saw %q", d.entries)
		}
	}
}

// plain has the traits of another sink, and a Writer that is no Dispatcher.
type plain struct{ *diary }

func (p plain) Open(context.Context, engine.Task, engine.Restored) (engine.Writer, error) {
	return struct{ engine.Writer }{p.diary}, nil
}

func TestMistakesOfASinkAreRefused(t *testing.T) {
	_, _, err := Open(t.Context(), plain{&diary{writers: 2}}, engine.Task{}, engine.Restored{})
	testkit.WantError(t, err, "no engine.Dispatcher")
	_, _, err = pass(t, open(t, &diary{writers: 2, stray: true}, engine.Task{}, engine.Restored{}))
	testkit.WantError(t, err, "writer 1 has state for portion 0")
}
