package synxdb

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"

	"streamctl/engine"
	"streamctl/internal/recordcodec"
	"streamctl/internal/versioned"
)

const rejectsSuffix = "_rejects"

// ledger is all access to the sink's own two tables. One has a row with its progress.
// The other keeps rejected records until a checkpoint has passed them on.
type ledger struct {
	progress, rejects name
	// sink and target pick the rows.
	sink, target string
	// epoch is the fencing token that claim has drawn.
	epoch int64
	log   *slog.Logger
}

var notPlain = regexp.MustCompile(`[^a-z0-9_]+`)

func newLedger(c *config, task engine.Task) *ledger {
	n := parseName(c.ProgressTable)
	if n.table == "" {
		n.table = ownPrefix + notPlain.ReplaceAllString(fold(task.Pipeline+"_"+task.Node), "_")
		n.table = n.table[:min(len(n.table), longestName-len(rejectsSuffix))]
	}
	return &ledger{progress: n, rejects: name{n.schema, n.table + rejectsSuffix}, sink: task.Pipeline + "/" + task.Node, target: c.target(), log: task.Log}
}

func (g *ledger) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("progress table %s: %w", g.progress, err)
}

// own returns a statement on one of the tables, whose text has %s for its name, and $1 and $2 for the sink's rows.
func (g *ledger) own(table name, text string, args ...string) statement {
	return sql(fmt.Sprintf(text, table.quoted()), append([]string{g.sink, g.target}, args...)...)
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

func (s *session) exists(ctx context.Context, table name) (bool, error) {
	rows, err := s.query(ctx, sql("SELECT to_regclass($1) IS NOT NULL", table.quoted()))
	return err == nil && rows[0][0] == sqlTrue, err
}

// create asks first, so that a role which may create nothing can use tables that were made for it.
func (g *ledger) create(ctx context.Context, s *session) error {
	for table, columns := range map[name]string{
		g.progress: "epoch bigint NOT NULL, seq bigint NOT NULL, progress text, PRIMARY KEY (sink, target)",
		g.rejects:  "seq bigint NOT NULL, n integer NOT NULL, origin text NOT NULL, reason text NOT NULL, record bytea NOT NULL",
	} {
		text := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (sink text NOT NULL, target text NOT NULL, %s)", table.quoted(), columns)
		if s.greenplum {
			text += " WITH (appendonly=false) DISTRIBUTED BY (sink)"
		}
		found, err := s.exists(ctx, table)
		if err == nil && !found {
			_, err = s.run(ctx, sql(text))
		}
		if err != nil {
			return g.blame(err)
		}
	}
	return nil
}

func decodeProgress(text string) (p progress, err error) {
	if text != "" {
		err = versioned.Decode("progress", []byte(text), progressVersion, &p)
	}
	return p, err
}

// read returns the progress without taking it over. It is zero if there is none.
func (g *ledger) read(ctx context.Context, s *session) (progress, error) {
	if found, err := s.exists(ctx, g.progress); !found {
		return progress{}, g.blame(err)
	}
	rows, err := s.query(ctx, g.own(g.progress, "SELECT progress FROM %s WHERE sink = $1 AND target = $2"))
	if err != nil || len(rows) == 0 {
		return progress{}, g.blame(err)
	}
	p, err := decodeProgress(rows[0][0])
	return p, g.blame(err)
}

// claim shuts out every earlier writer, unless accept fails. It waits for a transaction
// that one has open, so accept sees its outcome. After an error, close the session.
func (g *ledger) claim(ctx context.Context, s *session, accept func(seq int64, stored progress) error) error {
	results, err := g.seize(ctx, s,
		g.own(g.progress, "INSERT INTO %[1]s (sink, target, epoch, seq) SELECT $1::text, $2::text, 0, 0 WHERE NOT EXISTS (SELECT 1 FROM %[1]s WHERE sink = $1 AND target = $2)"),
		g.own(g.progress, "UPDATE %s SET epoch = epoch + 1 WHERE sink = $1 AND target = $2 RETURNING epoch, seq, progress"))
	if err != nil {
		return g.blame(err)
	}
	if len(results[1].Rows) != 1 {
		return g.blame(errFenced)
	}
	row := results[1].Rows[0]
	epoch, epochErr := strconv.ParseInt(string(row[0]), 10, 64)
	seq, seqErr := strconv.ParseInt(string(row[1]), 10, 64)
	stored, err := decodeProgress(string(row[2]))
	if err = errors.Join(epochErr, seqErr, err); err == nil {
		err = accept(seq, stored)
	}
	if err == nil {
		g.epoch = epoch
		_, err = s.run(ctx, sql("COMMIT"))
	}
	return g.blame(err)
}

var errFenced = errors.New("another writer has taken the sink over, so this one stops; if both are meant to run, give the pipelines different names")

// settle returns the number of the last transaction. It waits for one that a lost connection has left undecided.
func (g *ledger) settle(ctx context.Context, s *session) (int64, error) {
	results, err := g.seize(ctx, s, g.own(g.progress, "UPDATE %s SET seq = seq WHERE sink = $1 AND target = $2 AND epoch = $3 RETURNING seq", number(g.epoch)))
	if err == nil {
		_, err = s.run(ctx, sql("COMMIT")) // That also waits until synchronous standbys have the last transaction.
	}
	if err != nil {
		return 0, g.blame(err)
	}
	if len(results[0].Rows) == 0 {
		return 0, g.blame(errFenced)
	}
	return strconv.ParseInt(string(results[0].Rows[0][0]), 10, 64)
}

// advance is the first statement of transaction seq. It changes no row if another writer has come between.
func (g *ledger) advance(seq int64, encoded string) statement {
	return g.own(g.progress, "UPDATE %s SET seq = $4, progress = $5 WHERE sink = $1 AND target = $2 AND epoch = $3 AND seq = $4::bigint - 1", number(g.epoch), number(seq), encoded)
}

// vacuum is for Greenplum, which by default leaves the progress row's old versions in place.
func (g *ledger) vacuum() statement { return sql("VACUUM " + g.progress.quoted()) }

func (g *ledger) keepRejects(seq int64, rejected []engine.Reject) (statements []statement) {
	storable := func(text string) string {
		return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
	}
	for n := range rejected {
		r := &rejected[n]
		statements = append(statements, g.own(g.rejects, "INSERT INTO %s (sink, target, seq, n, origin, reason, record) VALUES ($1, $2, $3, $4, $5, $6, decode($7, 'hex'))",
			number(seq), strconv.Itoa(n), storable(r.Record.Origin.String()), storable(r.Reason.Error()), hex.EncodeToString(new(recordcodec.Encoder).Append(nil, &r.Record))))
	}
	return statements
}

func (g *ledger) dropRejects(upTo int64) statement {
	return g.own(g.rejects, "DELETE FROM %s WHERE sink = $1 AND target = $2 AND seq <= $3", number(upTo))
}

func (g *ledger) rejectsAfter(ctx context.Context, s *session, seq int64) (rejected []engine.Reject, err error) {
	rows, err := s.query(ctx, g.own(g.rejects, "SELECT reason, encode(record, 'hex') FROM %s WHERE sink = $1 AND target = $2 AND seq > $3 ORDER BY seq, n", number(seq)))
	if err != nil {
		return nil, g.blame(err)
	}
	for _, row := range rows {
		data, err := hex.DecodeString(row[1])
		if err != nil {
			return nil, g.blame(err)
		}
		record, err := new(recordcodec.Decoder).Decode(string(data))
		if err != nil {
			return nil, g.blame(err)
		}
		rejected = append(rejected, engine.Reject{Record: record, Reason: errors.New(row[0])})
	}
	return rejected, nil
}
