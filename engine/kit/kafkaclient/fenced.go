package kafkaclient

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

// fencedCommitDelay is how long a transaction stays open, and so how much later read_committed readers see a message.
const fencedCommitDelay = 200 * time.Millisecond

// Fenced delivers at least once for a task that can move to another process. It sends in short transactions, only so
// that the brokers refuse a former owner's messages: in a compacted topic, an old one that came last would stay for good.
// Only one goroutine at a time may use it.
type Fenced struct {
	task   engine.Task
	topics *Catalog
	// plain sends instead if denied, which says that this user may not have the transactional id.
	plain  *Producer
	denied bool

	// life ends at Close. It bounds the commits that due makes.
	life context.Context
	end  context.CancelFunc

	mu sync.Mutex
	// producer is nil until the first message, and due while no transaction is open.
	producer *Transactor
	due      *time.Timer
	failure  error
}

// NewFenced does not call a broker. The caller still flushes and closes plain.
func NewFenced(task engine.Task, topics *Catalog, plain *Producer) *Fenced {
	f := &Fenced{task: task, topics: topics, plain: plain}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Send is that of Producer.
func (f *Fenced) Send(ctx context.Context, m *kgo.Record, now time.Time) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil && f.due == nil && !f.denied {
		f.failure = f.begin(ctx)
	}
	switch {
	case f.failure != nil:
		return f.failure
	case f.denied:
		return f.plain.Send(ctx, m, now)
	default:
		return f.producer.Send(ctx, m, now)
	}
}

func (f *Fenced) begin(ctx context.Context) error {
	if f.producer == nil {
		if err := f.fence(ctx); err != nil || f.denied {
			return err
		}
	}
	if err := f.producer.BeginTransaction(); err != nil {
		return f.producer.Explain("beginning a transaction", err)
	}
	f.due = time.AfterFunc(fencedCommitDelay, func() { f.commit(f.life) })
	return nil
}

func (f *Fenced) fence(ctx context.Context) (err error) {
	f.producer, err = Fence(ctx, f.topics, ReportOutages(f.task.Monitor))
	if f.denied = errors.Is(err, kerr.TransactionalIDAuthorizationFailed); f.denied {
		f.task.Log.Warn("a worker that wakes from a pause could put old messages last in a compacted topic; give this user Write on the transactional id",
			"id", f.topics.config.TransactionalID)
		return nil
	}
	if err != nil {
		return err
	}
	// Asked afterwards, so that whoever takes the task over after the answer takes the id too.
	return f.task.CheckOwner(ctx)
}

// commit leaves its error in failure.
func (f *Fenced) commit(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due == nil || f.failure != nil {
		return
	}
	f.due.Stop()
	f.due = nil
	limited, cancel := context.WithTimeout(ctx, f.topics.config.TransactionTimeout)
	defer cancel()
	if f.failure = f.producer.Flush(limited); f.failure == nil {
		f.failure = f.producer.Explain("committing a transaction", f.producer.EndTransaction(limited, kgo.TryCommit))
	}
}

// Flush returns nil only if every message so far is committed.
func (f *Fenced) Flush(ctx context.Context) error {
	defer context.AfterFunc(ctx, f.end)() // It may be waiting for a commit that came due.
	f.commit(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure
}

// Close gives up what is not committed.
func (f *Fenced) Close() {
	f.end()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due != nil {
		f.due.Stop()
		f.due = nil
	}
	if f.producer != nil {
		f.producer.abort(f.life)
		f.producer.Close()
	}
}
