package synxdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"streamctl/connectors/synxdb/internal/gpfdist"
	"streamctl/engine"
)

var (
	errNoRowToPatch = errors.New("the change sets only some columns of a row that the table does not have; load the earlier changes first")
	errKeysCollide  = errors.New("two spellings of one key are in the batch")
	errRejectLimit  = errors.New("reject_limit is reached")
)

// link is a session with its temporary tables, through which steps are loaded.
// The tables are reused, because creating them for each batch would bloat the catalog.
type link struct {
	*session
	// server is nil if rows travel by COPY.
	server *gpfdist.Server
	// rejectLimit lets external tables skip the appended rows that they cannot parse.
	rejectLimit int
	sessionID   string

	// Both are indexed by the definitions of their columns.
	stages    map[string]*stage
	externals map[string]*external
}

type stage struct {
	name string
	// used says that the current transaction may have left rows in it.
	used bool
}

type external struct {
	name     string
	location *gpfdist.Location
}

func newLink(s *session, rejectLimit int) *link {
	return &link{session: s, rejectLimit: rejectLimit, stages: map[string]*stage{}, externals: map[string]*external{}}
}

func (l *link) close() {
	for _, e := range l.externals {
		e.location.Close()
	}
	l.session.close()
}

// useGpfdist makes later steps travel through a server.
func (l *link) useGpfdist(ctx context.Context, server *gpfdist.Server) error {
	rows, err := l.query(ctx, sql("SELECT current_setting('gp_session_id')"))
	if err == nil {
		l.server, l.sessionID = server, rows[0][0]
	}
	return err
}

// prepare creates the temporary tables that steps need. A rollback would remove them, so it precedes the transaction.
func (l *link) prepare(ctx context.Context, steps []*step) error {
	for _, st := range l.stages {
		st.used = false
	}
	for _, s := range steps {
		if s.staged() {
			if _, err := l.stageOf(ctx, s); err != nil {
				return s.table.blame(err)
			}
		}
		if l.server != nil {
			if _, err := l.externalOf(ctx, s); err != nil {
				return s.table.blame(err)
			}
		}
	}
	return nil
}

func (l *link) stageOf(ctx context.Context, s *step) (*stage, error) {
	id := s.definitions() + s.table.distribution
	if l.stages[id] == nil {
		name := fmt.Sprint(ownPrefix, "stage_", len(l.stages))
		if _, err := l.run(ctx, sql(l.createStage(name, s))); err != nil {
			return nil, fmt.Errorf("creating a temporary table: %w", err)
		}
		l.stages[id] = &stage{name: "pg_temp." + name}
	}
	return l.stages[id], nil
}

func (l *link) externalOf(ctx context.Context, s *step) (*external, error) {
	if s.staged() {
		// A staged row may stand for many records, so the loader must find the one to blame.
		return l.external(ctx, s.definitions(), 0)
	}
	return l.external(ctx, s.definitions(), l.rejectLimit)
}

func (l *link) external(ctx context.Context, definitions string, rejectLimit int) (*external, error) {
	if l.externals[definitions] == nil {
		name, location := fmt.Sprint(ownPrefix, "external_", len(l.externals)), l.server.NewLocation()
		l.externals[definitions] = &external{"pg_temp." + name, location}
		if _, err := l.run(ctx, sql(createExternal(name, definitions, location.URL(), rejectLimit))); err != nil {
			return nil, fmt.Errorf("creating an external table: %w", redacted{err})
		}
	}
	return l.externals[definitions], nil
}

// redacted hides the path of an external table in an error's text.
type redacted struct{ error }

func (r redacted) Error() string { return gpfdist.Redact(r.error.Error()) }
func (r redacted) Unwrap() error { return r.error }

// load applies a step within the open transaction, and returns the rows that an external table skipped.
// alone says that the step comes from one record.
func (l *link) load(ctx context.Context, s *step, alone bool) (_ []engine.Reject, err error) {
	if !s.staged() {
		return l.send(ctx, s, s.table.withColumns(s.columns))
	}
	// For one record, the stage is worth its cost: the error of a COPY names the column.
	if deletes := s.deleteByArray(); deletes != nil && !alone {
		_, err = l.run(ctx, deletes...)
	} else {
		err = l.applyStaged(ctx, s, alone)
	}
	if t := s.table; s.replaced > 0 && err == nil {
		err = l.copyIn(ctx, &step{table: t, rows: s.replacements, count: s.replaced}, t.withColumns(slices.Concat(t.key, t.others)))
	}
	return nil, err
}

func (l *link) applyStaged(ctx context.Context, s *step, alone bool) error {
	st, err := l.stageOf(ctx, s)
	if err != nil {
		return err
	}
	if st.used {
		if _, err := l.run(ctx, sql("DELETE FROM "+st.name)); err != nil {
			return err
		}
	}
	st.used = true
	if _, err := l.send(ctx, s, st.name); err != nil {
		return err
	}
	before, after := l.lookUpByIndex(s.table)
	if len(before) > 0 {
		_, err = l.run(ctx, before...)
	}
	if s.inexact && !alone && err == nil {
		err = l.refuseIf(ctx, s.findCollision(st.name), errKeysCollide)
	}
	if orphans := s.findOrphan(st.name); orphans != "" && err == nil {
		err = l.refuseIf(ctx, orphans, errNoRowToPatch)
	}
	if statements := append(l.apply(s, st.name), after...); len(statements) > 0 && err == nil {
		_, err = l.run(ctx, statements...)
	}
	return err
}

func (l *link) refuseIf(ctx context.Context, query string, refusal error) error {
	rows, err := l.query(ctx, sql(query))
	if len(rows) > 0 {
		return refusal
	}
	return err
}

func (l *link) send(ctx context.Context, s *step, target string) ([]engine.Reject, error) {
	if l.server == nil {
		return nil, l.copyIn(ctx, s, target)
	}
	e, err := l.externalOf(ctx, s)
	if err != nil {
		return nil, err
	}
	sent, loaded, err := l.fetch(ctx, e, s.rows, l.insertInto(target)+" SELECT * FROM "+e.name)
	if err != nil {
		return nil, err
	}
	var skipped []engine.Reject
	if loaded < s.count && !s.staged() && l.rejectLimit > 0 {
		if skipped, err = l.readErrorLog(ctx, s, e); err != nil {
			return nil, err
		}
	}
	// Every way in which the protocol can lose or repeat rows breaks this sum.
	return skipped, engine.Passing(sent.Check(loaded, int64(len(skipped))))
}

// fetch offers rows for as long as the statement that reads them runs, and returns the count that it reports.
func (l *link) fetch(ctx context.Context, e *external, rows []byte, text string) (sent gpfdist.Sent, loaded int64, err error) {
	sent, err = e.location.Serve(gpfdist.Batch{Name: "batch", Rows: rows, Session: l.sessionID}, func() error {
		results, err := l.run(ctx, sql(text))
		if err == nil {
			loaded = results[0].CommandTag.RowsAffected()
		}
		return err
	})
	return sent, loaded, err
}

// readErrorLog also empties the log, which no rollback would.
func (l *link) readErrorLog(ctx context.Context, s *step, e *external) (skipped []engine.Reject, err error) {
	results, err := l.run(ctx, sql("SELECT linenum, errmsg FROM gp_read_error_log($1) ORDER BY linenum", e.name), sql("SELECT gp_truncate_error_log($1)", e.name))
	if err != nil {
		return nil, err
	}
	for _, row := range results[0].Rows {
		line, err := strconv.Atoi(string(row[0]))
		if err != nil || line < 1 || line > len(s.changes) || len(skipped)+1 >= l.rejectLimit {
			return nil, errRejectLimit // The loader then finds the rows by itself.
		}
		skipped = append(skipped, engine.Reject{Record: s.changes[line-1].record, Reason: s.table.blame(errors.New(gpfdist.Redact(string(row[1]))))})
	}
	return skipped, nil
}

func (l *link) copyIn(ctx context.Context, s *step, target string) error {
	ctx, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	rows, text := s.rows, "COPY "+target+" FROM STDIN"
	if len(s.packed) > 0 {
		rows, text = s.packed, text+" (FORMAT binary)"
	}
	tag, err := l.conn.CopyFrom(ctx, bytes.NewReader(rows), text)
	if err != nil {
		return classify(err)
	}
	// A trigger may send a row elsewhere.
	if tag.RowsAffected() != s.count && (s.staged() || !s.table.reacts) {
		return fmt.Errorf("%d rows were sent, but the database loaded %d", s.count, tag.RowsAffected())
	}
	if len(s.packed) == 0 {
		return nil
	}
	// Until COPY locked the table, a column could take another type, which would read the same bytes as another value.
	results, err := l.run(ctx, recurring(l.fingerprintOf(s.table.name)))
	if err != nil {
		return err
	}
	return s.table.verify(results[0])
}

// chooseTransport returns the gpfdist server to load through, or nil for COPY.
func (c *config) chooseTransport(ctx context.Context, task engine.Task) (*gpfdist.Server, error) {
	if c.Transport == transportCopy {
		return nil, nil
	}
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	l := newLink(s, 0)
	defer l.close()
	if !s.greenplum && c.Transport == transportAuto {
		task.Log.Info("loading through COPY, because the server is plain PostgreSQL")
		return nil, nil
	}
	server, err := l.tryGpfdist(ctx, c, task)
	switch {
	case err == nil:
		task.Log.Info("loading through gpfdist, because the segments fetched a trial batch", "address", server.Address())
	case c.Transport == transportAuto && ctx.Err() == nil:
		task.Log.Warn("loading through COPY, because gpfdist does not work", "error", err)
		return nil, nil
	}
	return server, err
}

func (l *link) tryGpfdist(ctx context.Context, c *config, task engine.Task) (*gpfdist.Server, error) {
	if !l.greenplum {
		return nil, errors.New("the server is plain PostgreSQL, which has no external tables; set transport to auto or copy")
	}
	rows, err := l.query(ctx, sql("SELECT rolsuper OR rolcreaterextgpfd, rolname FROM pg_roles WHERE rolname = current_user"))
	if err != nil {
		return nil, err
	}
	if rows[0][0] != sqlTrue {
		return nil, fmt.Errorf("the role may not create external tables; run ALTER ROLE %s CREATEEXTTABLE (type='readable', protocol='gpfdist')", quote(rows[0][1]))
	}
	server, err := gpfdist.Listen(ctx, &c.Gpfdist, l.conn.Conn().LocalAddr(), task.Log)
	if err != nil {
		return nil, err
	}
	if err := l.fetchTrial(ctx, server); err != nil {
		return nil, errors.Join(fmt.Errorf("the segments could not fetch a trial batch from %s; check the firewall, or set gpfdist.listen and gpfdist.advertise: %w", server.Address(), err), server.Close())
	}
	return server, nil
}

func (l *link) fetchTrial(ctx context.Context, server *gpfdist.Server) error {
	const trialTimeout = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	if err := l.useGpfdist(ctx, server); err != nil {
		return err
	}
	e, err := l.external(ctx, "trial integer", 0)
	if err != nil {
		return err
	}
	sent, loaded, err := l.fetch(ctx, e, []byte("1\n2\n3\n"), "SELECT * FROM "+e.name)
	if err != nil {
		return err
	}
	return sent.Check(loaded, 0)
}
