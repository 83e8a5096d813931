package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/internal/retry"
)

// transactionBytes is the size at which a transaction ends and the next begins.
const transactionBytes = 8 << 20

// publisher sends segments in transactions, each of which also moves the sink's
// marker. After any error it starts over with a new producer: only the marker
// says whether the last commit happened.
type publisher struct {
	task    engine.Task
	topics  *catalog
	blobs   checkpoint.BlobStore
	id      string
	backoff *retry.Backoff

	// The checkpoint knows that the segments up to published are out, and knows of none after sealed.
	lineage           string
	published, sealed int64

	producer *producer
	// marker is how far publishing has come. It is nil until the current producer has read it.
	marker    *marker
	recovered bool
}

func newPublisher(task engine.Task, topics *catalog, blobs checkpoint.BlobStore, from state, pending int64) *publisher {
	return &publisher{
		task: task, topics: topics, blobs: blobs, id: topics.config.transactionalID(task), backoff: retry.New(task.Log, "publishing"),
		lineage: from.Lineage, published: from.Sealed - pending, sealed: from.Sealed,
	}
}

// open only fences. Reading the marker waits for every open transaction on the
// progress topic, and a crash may have left one of a sink that opens after this one.
func (p *publisher) open(ctx context.Context) error {
	return retry.Briefly(ctx, p.topics.config.Timeout, func() error { return p.dropOnError(p.fence(ctx)) })
}

// recover checks the marker against the checkpoint, once, before the job reads anything.
func (p *publisher) recover(ctx context.Context) error {
	if p.recovered {
		return nil
	}
	p.recovered = true
	return p.persist(ctx, func() error { return nil })
}

// persist calls work, with a producer that has read the marker, until it succeeds.
func (p *publisher) persist(ctx context.Context, work func() error) error {
	return p.backoff.Persist(ctx, func() (err error) {
		if p.producer == nil {
			err = p.fence(ctx)
		}
		if err == nil && p.marker == nil {
			err = p.claim(ctx)
		}
		if err == nil {
			err = work()
		}
		return p.dropOnError(err)
	})
}

func (p *publisher) dropOnError(err error) error {
	if err != nil {
		p.drop()
		p.topics.forget() // A topic may have been changed or deleted.
	}
	return err
}

func (p *publisher) drop() {
	if p.producer != nil {
		p.producer.Close()
	}
	p.producer, p.marker = nil, nil
}

// fence shuts out the previous producer with this id, and aborts what it left open.
func (p *publisher) fence(ctx context.Context) error {
	// Two processes would otherwise take the id from each other for ever.
	if err := p.task.CheckOwner(ctx); err != nil {
		return err
	}
	config := p.topics.config
	progress, err := p.topics.lookUp(ctx, config.ProgressTopic)
	if err == nil {
		err = progress.fitForProgress()
	}
	if err != nil {
		return err
	}
	if p.producer, err = newProducer(p.topics, kgo.TransactionalID(p.id), kgo.TransactionTimeout(config.TransactionTimeout)); err != nil {
		return err
	}
	return p.producer.ask(ctx, "taking the transactional id "+p.id, func(ctx context.Context) error {
		_, _, err := p.producer.ProducerID(ctx)
		return err
	})
}

// transact commits what fill sends, followed by the progress message that it returns.
func (p *publisher) transact(ctx context.Context, fill func(context.Context) (*kgo.Record, error)) error {
	limited, cancel := context.WithTimeout(ctx, p.topics.config.TransactionTimeout)
	defer cancel()
	if err := p.producer.BeginTransaction(); err != nil {
		return p.producer.explain("beginning a transaction", err)
	}
	progress, err := fill(limited)
	// The library would commit a transaction in which a message has failed. And
	// the progress topic joins last, because that holds up other sinks' starts.
	if err == nil {
		err = p.producer.flush(limited)
	}
	if err == nil {
		err = p.producer.send(limited, progress, time.Now())
	}
	if err == nil {
		err = p.producer.flush(limited)
	}
	if err != nil {
		p.abort(ctx)
		return err
	}
	return p.producer.explain("committing a transaction", p.producer.EndTransaction(limited, kgo.TryCommit))
}

// abort spares readers the wait for the transaction's timeout. If it fails, the next producer aborts.
func (p *publisher) abort(ctx context.Context) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	err := p.producer.AbortBufferedRecords(ctx)
	if err == nil {
		err = p.producer.EndTransaction(ctx, kgo.TryAbort)
	}
	if err != nil {
		p.task.Log.Debug("aborting a transaction failed", "error", err)
	}
}

func (p *publisher) publish(ctx context.Context, s segment, blob checkpoint.Blob) error {
	p.sealed = max(p.sealed, s.Number)
	err := p.persist(ctx, func() (err error) {
		if p.marker.Segment > s.Number {
			return nil
		}
		if p.marker.Segment < s.Number {
			return fmt.Errorf("%w: segment %d is to be published before segment %d", errProgressMismatch, s.Number, p.marker.Segment)
		}
		file, err := p.blobs.Open(ctx, blob)
		if err != nil {
			return err
		}
		return errors.Join(p.publishRest(ctx, s, newSegmentDecoder(file)), file.Close())
	})
	if err == nil {
		p.published = max(p.published, s.Number)
	} else if ctx.Err() == nil {
		err = fmt.Errorf("%w. The messages stay in the checkpoint, and the next run publishes them", err)
	}
	return err
}

func (p *publisher) publishRest(ctx context.Context, s segment, messages *segmentDecoder) error {
	for range p.marker.Messages {
		if _, _, err := messages.next(); err != nil {
			return unreadable(s, err)
		}
	}
	for p.marker.Segment == s.Number {
		next := *p.marker
		err := p.transact(ctx, func(ctx context.Context) (*kgo.Record, error) {
			if err := p.sendSome(ctx, s, messages, &next); err != nil {
				return nil, err
			}
			return p.markerMessage(next)
		})
		if err != nil {
			return err
		}
		p.marker = &next
		p.backoff.Succeeded()
	}
	return nil
}

// sendSome sends one transaction's worth of messages, and moves at behind them.
func (p *publisher) sendSome(ctx context.Context, s segment, messages *segmentDecoder, at *marker) error {
	now := time.Now()
	for bytes, topic := 0, ""; bytes < transactionBytes && at.Messages < s.Messages; at.Messages++ {
		m, size, err := messages.next()
		if err != nil {
			return unreadable(s, err)
		}
		if m.Topic != topic {
			topic = m.Topic
			if _, err := p.topics.lookUp(ctx, topic); err != nil {
				return err
			}
		}
		if err := p.producer.send(ctx, m, now); err != nil {
			return err
		}
		bytes += size
	}
	if at.Messages < s.Messages {
		return nil
	}
	at.Segment, at.Messages = s.Number+1, 0
	// Reaching the end verifies the checksum.
	if _, _, err := messages.next(); !errors.Is(err, io.EOF) {
		return unreadable(s, errors.Join(checkpoint.ErrDamaged, err))
	}
	return nil
}

func unreadable(s segment, err error) error {
	return fmt.Errorf("reading segment %d from the checkpoint store: %w", s.Number, err)
}
