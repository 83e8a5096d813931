package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/dataflow"
	"streamctl/internal/deadletter"
	"streamctl/internal/seek"
	"streamctl/internal/suggest"
)

// sorter deals the letters to passes.
type sorter struct {
	*session
	reader deadletter.Reader
	routes map[[2]string]*route
}

// route is how the records of one source go back to one node.
type route struct {
	entry *dataflow.Step
	// source is nil unless its rows can be read again for entry.
	source *dataflow.Step
	// versioned says that all that keeps rows from entry on goes by their versions.
	versioned bool
	// doubtful are versioned changes, which are safe unless their row has been deleted since: a target forgets the version of that.
	doubtful []engine.Record
	rows     seek.RowReader
}

const rereadBatch = 100

// sort reads all letters that exist now, before any node can add to them.
func (s *session) sort(ctx context.Context) error {
	st := &sorter{session: s, routes: map[[2]string]*route{}}
	defer func() {
		for _, r := range st.routes {
			if r.rows != nil {
				r.rows.Close()
			}
		}
	}()
	err := s.eachLetter(ctx, func(r *engine.Record) error {
		if err := st.take(ctx, r.Value.Payload()); err != nil {
			return fmt.Errorf("%s, position %d: %w", r.Origin.Split, r.Origin.Position, err)
		}
		return nil
	})
	for _, r := range st.routes {
		if err == nil {
			err = st.settle(ctx, r)
		}
	}
	if err != nil {
		err = errors.Join(fmt.Errorf("%w. Nothing was replayed", err), s.closePasses())
		s.passes = nil
	}
	return err
}

func (s *session) closePasses() (err error) {
	for _, p := range s.passes {
		err = errors.Join(err, p.letters.close())
	}
	return err
}

func (s *session) eachLetter(ctx context.Context, visit func(*engine.Record) error) (err error) {
	source := s.request.Letters
	plan := dataflow.NewPlan([]dataflow.Node{{ID: feedID, Source: source}}, 1)
	task := dataflow.NewJob(plan, s.Options).TaskOf(plan.Steps[0], "")
	task.Once = true
	ids, err := source.Discover(ctx, task)
	if err != nil {
		return err
	}
	reader, err := source.Open(ctx, task)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	splits := make([]engine.Split, len(ids))
	for i, id := range ids {
		splits[i].ID = id
	}
	for end := reader.Add(ctx, splits); end != io.EOF; { //nolint:errorlint // A wrapped EOF is a broken connection.
		if err := errors.Join(end, ctx.Err()); err != nil {
			return err
		}
		var out engine.Output
		if end = reader.Poll(ctx, &out); len(out.Rejected) > 0 {
			return out.Rejected[0].Reason
		}
		for i := range out.Records {
			if err := visit(&out.Records[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (st *sorter) take(ctx context.Context, text string) error {
	letter, err := st.reader.Read(text)
	if err != nil {
		return err
	}
	if st.request.Node != "" {
		letter.Node = st.request.Node
	}
	record := &letter.Record
	r, err := st.routeOf(record.Origin.Source, letter.Node)
	if err != nil {
		return err
	}
	switch {
	case r.source == nil || !isRowChange(record) || !canReread(r.source, record):
	case !r.versioned || record.Version == 0 || record.Op == engine.OpPatch:
		return st.add(r.entry, r.source, record)
	case record.Op != engine.OpDelete:
		if err := checkShape(r.entry, record); err != nil {
			return err
		}
		if r.doubtful = append(r.doubtful, *record); len(r.doubtful) < rereadBatch {
			return nil
		}
		return st.settle(ctx, r)
	}
	if err := checkShape(r.entry, record); err != nil {
		return err
	}
	return st.add(r.entry, nil, record)
}

func canReread(source *dataflow.Step, r *engine.Record) bool {
	rereader, rereads := source.Source.(seek.Rereader)
	return rereads && rereader.CanReread(r)
}

func isRowChange(r *engine.Record) bool { return r.Op != engine.OpAppend && !r.Op.IsFence() }

// settle sends each doubtful change as its letter has it if its row still exists.
func (st *sorter) settle(ctx context.Context, r *route) (err error) {
	if len(r.doubtful) == 0 {
		return nil
	}
	if r.rows == nil {
		if r.rows, err = st.openRereader(ctx, r.source); err != nil {
			return err
		}
	}
	current, err := r.rows.Reread(ctx, r.doubtful)
	if err != nil {
		return fmt.Errorf("source %s: %w", r.source.ID, err)
	}
	for i := range current {
		var rereadFrom *dataflow.Step
		if current[i].Op == engine.OpDelete {
			rereadFrom = r.source
		}
		if err := st.add(r.entry, rereadFrom, &r.doubtful[i]); err != nil {
			return err
		}
	}
	r.doubtful = nil
	return nil
}

func (s *session) openRereader(ctx context.Context, source *dataflow.Step) (seek.RowReader, error) {
	rereader, rereads := source.Source.(seek.Rereader)
	if !rereads {
		return nil, fmt.Errorf("source %s cannot read rows again", source.ID)
	}
	rows, err := rereader.OpenRereader(ctx, s.whole.TaskOf(source, ""), s.splitsOf(source.ID))
	if err != nil {
		return nil, fmt.Errorf("source %s, from which rows are read again: %w", source.ID, err)
	}
	return rows, nil
}

func (st *sorter) routeOf(sourceID, nodeID string) (*route, error) {
	if r := st.routes[[2]string{sourceID, nodeID}]; r != nil {
		return r, nil
	}
	plan := st.whole.Plan()
	r := &route{entry: plan.Step(nodeID)}
	if r.entry == nil {
		var ids []string
		for _, step := range plan.Steps {
			ids = append(ids, step.ID)
		}
		return nil, fmt.Errorf("the pipeline has no node %q (--node chooses where the letters enter); %s", nodeID, suggest.Advice(nodeID, ids))
	}
	if _, screens := r.entry.Source.(seek.Screener); r.entry.Source != nil && !screens {
		return nil, fmt.Errorf("source %s cannot take a record back; correct the data where it is kept, or name a node behind the source with --node", nodeID)
	}
	if source := plan.Step(sourceID); source != nil && !st.request.Force {
		_, rereads := source.Source.(seek.Rereader)
		path := between(plan, source, r.entry)
		rekeys := func(s *dataflow.Step) bool { return s != r.entry && s.Operator != nil && s.Operator.Traits().Rekeys }
		if rereads && len(path) > 0 && !slices.ContainsFunc(path, rekeys) {
			r.source = source
		}
	}
	r.versioned = !slices.ContainsFunc(append(plan.Downstream(r.entry), r.entry), func(s *dataflow.Step) bool {
		return keepsRows(s) || s.Sink != nil && s.Sink.Traits().Guarantee != engine.Converges
	})
	st.routes[[2]string{sourceID, nodeID}] = r
	return r, nil
}

// between returns the steps after source that its records pass on their way to entry, entry included.
func between(plan *dataflow.Plan, source, entry *dataflow.Step) []*dataflow.Step {
	return slices.DeleteFunc(plan.Downstream(source), func(s *dataflow.Step) bool {
		return s != entry && !slices.Contains(plan.Downstream(s), entry)
	})
}

// checkShape catches a correction that would hand bytes to a node which takes structure, or the reverse.
func checkShape(entry *dataflow.Step, r *engine.Record) error {
	var needs engine.Shape
	if entry.Sink != nil {
		needs = entry.Sink.Traits().Needs
	} else if entry.Operator != nil {
		needs = entry.Operator.Traits().Needs
	}
	switch isBytes := r.Value.Kind() == value.KindRaw; {
	case r.Value.Missing() || r.Op.IsFence():
	case needs == engine.Structured && isBytes:
		return fmt.Errorf(`%s takes structure, but the record's value is bytes; write it as JSON, with "value_encoding":"json"`, entry.ID)
	case needs == engine.Bytes && !isBytes:
		return fmt.Errorf(`%s takes bytes, but the record's value is structure; write it as a string, with "value_encoding":"text"`, entry.ID)
	}
	return nil
}

// add puts a record in the pass that enters at entry, by way of rereadFrom unless that is nil.
func (s *session) add(entry, rereadFrom *dataflow.Step, r *engine.Record) error {
	i := slices.IndexFunc(s.passes, func(p *pass) bool { return p.entry == entry && p.rereadFrom == rereadFrom })
	if i < 0 {
		letters, err := newSpool(s.Options.WorkingDir)
		if err != nil {
			return err
		}
		p := &pass{Pass: Pass{Node: entry.ID}, entry: entry, rereadFrom: rereadFrom, letters: letters}
		if rereadFrom != nil {
			p.RereadFrom = rereadFrom.ID
		}
		i, s.passes = len(s.passes), append(s.passes, p)
	}
	s.passes[i].Letters++
	return s.passes[i].letters.add(r)
}
