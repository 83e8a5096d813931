package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"streamctl/engine/value"
	"streamctl/internal/mirror"
)

// suspect is a row of the target that is not known to be right.
type suspect struct {
	mirror.Address `json:"-"`
	// Stamp is the earliest that was seen.
	Stamp mirror.Stamp
	// Claim is nil unless a row of the source belongs here.
	Claim *claim `json:",omitempty"`
}

// claim leads back to a row of the source, as it was when it was first compared.
type claim struct {
	// Feed is a place in flow.feeds, and Result one among the records that the row gave.
	Feed, Result int
	KeyKind      value.Kind
	Key          []byte
	Digest       uint64
	Size         int
}

// ledger keeps the suspects on disk, in order. A row that has agreed stays, with an empty entry:
// where rows of the source share a key, the target may hold any of them.
type ledger struct {
	folder string
	db     *pebble.DB
}

func openLedger(parent string, log *slog.Logger) (*ledger, error) {
	folder, err := os.MkdirTemp(parent, "streamctl-verify-")
	if err != nil {
		return nil, fmt.Errorf("%w; set checkpoint.working_dir to a folder that this user may write to", err)
	}
	db, err := pebble.Open(folder, &pebble.Options{DisableWAL: true, NoSyncOnClose: true, MemTableSize: 16 << 20, Logger: databaseLog{log}})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	return &ledger{folder, db}, nil
}

func (l *ledger) close() error { return errors.Join(l.db.Close(), os.RemoveAll(l.folder)) }

func keyOf(a mirror.Address) []byte { return []byte(a.Place + "\x00" + a.Key) }

func (l *ledger) put(s suspect) error {
	entry, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return l.db.Set(keyOf(s.Address), entry, pebble.NoSync)
}

func (l *ledger) agree(a mirror.Address) error { return l.db.Set(keyOf(a), nil, pebble.NoSync) }

// dispute files a claim on a row that differs, unless the row has agreed with another.
func (l *ledger) dispute(row mirror.Held, c *claim) error {
	s := suspect{Address: row.Address, Stamp: row.Stamp}
	entry, closer, err := l.db.Get(keyOf(row.Address))
	switch {
	case errors.Is(err, pebble.ErrNotFound):
	case err != nil:
		return err
	case len(entry) == 0:
		return closer.Close()
	default:
		if err := errors.Join(json.Unmarshal(entry, &s), closer.Close()); err != nil {
			return err
		}
	}
	s.Claim = c
	return l.put(s)
}

// suspects passes on the rows that have not agreed, in batches whose claims stand for a bounded number of bytes.
func (l *ledger) suspects(visit func([]suspect) error) (err error) {
	entries, err := l.db.NewIter(nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, entries.Close()) }()
	var batch []suspect
	size := 0
	for more := entries.First(); more; more = entries.Next() {
		entry, err := entries.ValueAndErr()
		if err != nil {
			return err
		}
		if len(entry) == 0 {
			continue
		}
		var s suspect
		if err := json.Unmarshal(entry, &s); err != nil {
			return err
		}
		s.Place, s.Key, _ = strings.Cut(string(entries.Key()), "\x00")
		if batch = append(batch, s); s.Claim != nil {
			size += s.Claim.Size
		}
		if len(batch) == batchRows || size >= batchBytes {
			if err := visit(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return visit(batch)
}

type databaseLog struct{ log *slog.Logger }

func (d databaseLog) Infof(format string, args ...any)  { d.log.Debug(fmt.Sprintf(format, args...)) }
func (d databaseLog) Errorf(format string, args ...any) { d.log.Warn(fmt.Sprintf(format, args...)) }
func (databaseLog) Fatalf(format string, args ...any)   { panic(fmt.Sprintf(format, args...)) }
