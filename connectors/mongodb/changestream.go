package mongodb

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/oplog"
	"streamctl/internal/retry"
)

// changeStream is a change stream on the whole deployment.
type changeStream struct {
	server  *server
	session *mongo.Session
	*mongo.ChangeStream
}

func (c *cluster) watch(ctx context.Context, from *position) (*changeStream, error) {
	// Expanded events tell whether a rename replaced a collection, and which dots in a path are part of a name.
	opts := options.ChangeStream().SetShowExpandedEvents(true).SetMaxAwaitTime(awaitData).SetBatchSize(mostPerRead)
	if from.Token != nil {
		opts.SetStartAfter(bson.Raw(from.Token))
	} else {
		first := timestamp(from.Frontier + 1)
		opts.SetStartAtOperationTime(&first)
	}
	trim := bson.D{field("fullDocument", unlessHuge("$fullDocument")), field("updateDescription", "$$REMOVE")}
	if c.config.Emit == emitPatches {
		trim[1].Value = unlessHuge("$updateDescription")
	}
	session, err := c.router.startSession()
	if err != nil {
		return nil, err
	}
	s := &changeStream{server: c.router, session: session}
	err = c.router.roundTrip(ctx, session, func(ctx context.Context) (err error) {
		s.ChangeStream, err = c.router.client.Watch(ctx, mongo.Pipeline{{field("$set", trim)}}, opts)
		return err
	})
	if err != nil {
		session.EndSession(ctx)
		return nil, explainLostStream(err)
	}
	return s, nil
}

// unlessHuge leaves a large field to a lookup: an event above 16 MiB would fail the stream on every try.
func unlessHuge(path string) bson.D {
	const huge = 8 << 20
	return bson.D{field("$cond", bson.A{bson.D{field("$gt", bson.A{bson.D{field("$bsonSize", path)}, huge})}, "$$REMOVE", path})}
}

func explainLostStream(err error) error {
	if hasCode(err, codeChangeStreamHistoryLost, codeChangeStreamFatal, codeInvalidResumeToken) {
		return fmt.Errorf("%w: %w. %s", errHistoryLost, err, startOver)
	}
	return err
}

func (s *changeStream) close() {
	s.server.sayGoodbye("closing the change stream", s.Close)
	s.session.EndSession(context.Background())
}

func (s *changeStream) batch(ctx context.Context) ([]value.Value, error) {
	events, err := s.server.readBatch(ctx, s.session, s.ChangeStream, &s.Current)
	if err == nil && len(events) == 0 && s.ID() == 0 {
		err = engine.Passing(fmt.Errorf("%s closed the change stream", s.server.name))
	}
	return events, explainLostStream(err)
}

// followChangeStream returns nil at the follower's end.
func (f *follower) followChangeStream(ctx context.Context) error {
	if f.position.Token == nil && f.position.Frontier >= f.end {
		return nil
	}
	backoff := retry.New(f.task.Log, "reading the change stream")
	return backoff.Persist(ctx, func() error {
		stream, err := f.cluster.watch(ctx, f.position)
		if err != nil {
			return err
		}
		defer stream.close()
		for {
			if ended, err := f.followBatch(ctx, stream); err != nil || ended {
				return err
			}
			backoff.Succeeded()
		}
	})
}

func (f *follower) followBatch(ctx context.Context, stream *changeStream) (ended bool, err error) {
	events, err := stream.batch(ctx)
	if err != nil {
		return false, err
	}
	var changes []change
	for _, event := range events {
		if ended = oplog.TimeOf(event.Get("clusterTime")) > f.end; ended {
			break
		}
		if changes, err = appendEvent(changes, event, f.position.has); err != nil {
			return false, err
		}
	}
	err = f.emit(ctx, changes, func(last *change) {
		f.position.Token = last.token
		f.position.advance(last.Time)
	})
	token := stream.ResumeToken()
	if err != nil || ended || token == nil {
		return ended, err
	}
	// The token moves on while the stream is idle, which keeps it from falling off the oplog.
	f.position.Token = append([]byte(nil), token...)
	// A router may still hold events of the token's own time, for a shard that has not got past it.
	reached := tokenTime(document(token))
	ended = reached > f.end || (reached == f.end && len(events) == 0 && !f.cluster.sharded)
	return ended, f.deliver(ctx, engine.Output{})
}

// tokenTime reads the cluster time that a resume token starts with, or returns zero.
func tokenTime(token value.Value) oplog.Time {
	const timestampTag, digits = "82", 16
	rest, tagged := strings.CutPrefix(token.Get("_data").Text(), timestampTag)
	t, err := strconv.ParseUint(rest[:min(digits, len(rest))], 16, 64)
	if !tagged || err != nil {
		return 0
	}
	return oplog.Time(t)
}
