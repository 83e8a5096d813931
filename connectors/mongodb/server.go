package mongodb

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

// goodbyeTimeout bounds the courtesies of closing, which a frozen server never answers.
const goodbyeTimeout = 500 * time.Millisecond

// server is a connection to the router or to one member.
type server struct {
	name   string
	client *mongo.Client
	clock  *clock
	log    *slog.Logger
	// patience is how long one round trip may take.
	patience time.Duration

	addressAdvice, loginAdvice, rightsAdvice string
}

// clock carries the highest cluster time from any server to all others. A
// server refuses to read at a time that it has not heard of.
type clock struct {
	mu     sync.Mutex
	signed bson.Raw
	time   oplog.Time
}

func (c *clock) observe(signed bson.Raw) {
	if signed == nil {
		return
	}
	t := oplog.TimeOf(document(signed).Get("$clusterTime").Get("clusterTime"))
	c.mu.Lock()
	defer c.mu.Unlock()
	if t > c.time {
		c.signed, c.time = signed, t
	}
}

func (c *clock) latest() (oplog.Time, bson.Raw) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.time, c.signed
}

func (c *clock) now() oplog.Time {
	t, _ := c.latest()
	return t
}

// document copies a document that the driver has read.
func document(raw []byte) value.Value { return value.FromPayload(value.KindObject, string(raw)) }

func field[V any](name string, v V) bson.E { return bson.E{Key: name, Value: v} }

func timestamp(t oplog.Time) bson.Timestamp { return bson.Timestamp{T: uint32(t >> 32), I: uint32(t)} }

func majority() bson.E { return field("readConcern", bson.D{field("level", "majority")}) }

func majorityAfter(t oplog.Time) bson.E {
	return field("readConcern", bson.D{field("level", "majority"), field("afterClusterTime", timestamp(t))})
}

func snapshotAt(t oplog.Time) bson.E {
	return field("readConcern", bson.D{field("level", "snapshot"), field("atClusterTime", timestamp(t))})
}

func (s *server) startSession() (*mongo.Session, error) {
	session, err := s.client.StartSession(options.Session().SetCausalConsistency(false))
	if err != nil {
		return nil, s.explain(err)
	}
	if _, signed := s.clock.latest(); signed != nil {
		if err := session.AdvanceClusterTime(signed); err != nil {
			session.EndSession(context.Background())
			return nil, s.explain(err)
		}
	}
	return session, nil
}

// roundTrip bounds one call. It cancels instead of setting a deadline, which
// the driver would send along as a limit on the whole life of a cursor.
func (s *server) roundTrip(ctx context.Context, session *mongo.Session, call func(context.Context) error) error {
	limited, cancel := context.WithCancel(mongo.NewSessionContext(ctx, session))
	defer cancel()
	defer time.AfterFunc(s.patience, cancel).Stop()
	err := call(limited)
	s.clock.observe(session.ClusterTime())
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		return engine.Passing(fmt.Errorf("%s gave no answer in %s", s.name, s.patience))
	default:
		return s.explain(err)
	}
}

func (s *server) command(ctx context.Context, db string, command bson.D) (reply value.Value, err error) {
	session, err := s.startSession()
	if err != nil {
		return reply, err
	}
	defer session.EndSession(ctx)
	err = s.roundTrip(ctx, session, func(ctx context.Context) error {
		raw, err := s.client.Database(db).RunCommand(ctx, command).Raw()
		if err == nil {
			reply = document(raw)
		}
		return err
	})
	return reply, err
}

func (s *server) hello(ctx context.Context) (value.Value, error) {
	return s.command(ctx, "admin", bson.D{field("hello", 1)})
}

func (s *server) close() {
	s.sayGoodbye("closing a connection", s.client.Disconnect)
}

// sayGoodbye only logs a failure: the server cleans up by itself in time.
func (s *server) sayGoodbye(activity string, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	if err := call(ctx); err != nil && !errors.Is(err, mongo.ErrClientDisconnected) {
		s.log.Debug(activity+" failed", "server", s.name, "error", err)
	}
}

// cursor reads the result of a command batch by batch.
type cursor struct {
	server  *server
	session *mongo.Session
	*mongo.Cursor
}

func (s *server) query(ctx context.Context, db string, command bson.D) (*cursor, error) {
	session, err := s.startSession()
	if err != nil {
		return nil, err
	}
	c := &cursor{server: s, session: session}
	err = s.roundTrip(ctx, session, func(ctx context.Context) (err error) {
		c.Cursor, err = s.client.Database(db).RunCommandCursor(ctx, command)
		return err
	})
	if err != nil {
		session.EndSession(ctx)
		return nil, err
	}
	return c, nil
}

// batch returns the documents at hand, after at most one round trip. A tailing cursor may give none.
func (c *cursor) batch(ctx context.Context) ([]value.Value, error) {
	return c.server.readBatch(ctx, c.session, c.Cursor, &c.Current)
}

// batchSource is the driver's cursor or change stream.
type batchSource interface {
	TryNext(ctx context.Context) bool
	RemainingBatchLength() int
	Err() error
}

// readBatch empties one batch of from, which leaves each document in current.
func (s *server) readBatch(ctx context.Context, session *mongo.Session, from batchSource, current *bson.Raw) (docs []value.Value, err error) {
	err = s.roundTrip(ctx, session, func(ctx context.Context) error {
		for from.TryNext(ctx) {
			docs = append(docs, document(*current))
			if from.RemainingBatchLength() == 0 {
				break
			}
		}
		return from.Err()
	})
	return docs, err
}

func (c *cursor) exhausted() bool { return c.ID() == 0 && c.RemainingBatchLength() == 0 }

func (c *cursor) close() {
	c.server.sayGoodbye("closing a cursor", c.Close)
	c.session.EndSession(context.Background())
}

// each passes every batch of a command's result to use.
func (s *server) each(ctx context.Context, db string, command bson.D, use func(docs []value.Value) error) error {
	c, err := s.query(ctx, db, command)
	if err != nil {
		return err
	}
	defer c.close()
	for !c.exhausted() {
		docs, err := c.batch(ctx)
		if err == nil {
			err = use(docs)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) all(ctx context.Context, db string, command bson.D) (all []value.Value, err error) {
	err = s.each(ctx, db, command, func(docs []value.Value) error {
		all = append(all, docs...)
		return nil
	})
	return all, err
}
