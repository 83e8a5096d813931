package mongodb

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

// changeStream is a change stream on the whole deployment.
type changeStream struct {
	server  *server
	session *mongo.Session
	*mongo.ChangeStream
	// listed is the time up to which the shards that have joined are known.
	listed oplog.Time
}

func (c *cluster) watch(ctx context.Context, from *position) (*changeStream, error) {
	if c.unsharded {
		// There the only such events are the inserts of cloneCollectionAsCapped. Hosted services may refuse the option.
		stream, err := c.watchWith(ctx, from, options.ChangeStream().SetCustomPipeline(bson.M{"showMigrationEvents": true}))
		if err == nil || engine.IsPassing(err) {
			return stream, err
		}
	}
	return c.watchWith(ctx, from, options.ChangeStream())
}

func (c *cluster) watchWith(ctx context.Context, from *position, opts *options.ChangeStreamOptionsBuilder) (*changeStream, error) {
	// Expanded events tell whether a rename replaced a collection, and which dots in a path are part of a name.
	opts.SetShowExpandedEvents(true).SetMaxAwaitTime(awaitData).SetBatchSize(mostPerRead)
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
	backoff := engine.NewBackoff(f.task.Log, "reading the change stream")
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
	// Before the events, which may change what a new shard has brought along.
	if f.cluster.sharded && tokenTime(stream.ResumeToken()) > stream.listed {
		if stream.listed, err = f.copyFromNewShards(ctx); err != nil {
			return false, err
		}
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
	reached := tokenTime(token)
	ended = reached > f.end || (reached == f.end && len(events) == 0 && !f.cluster.sharded)
	return ended, f.deliver(ctx, engine.Output{})
}

// copyFromNewShards returns errCopyNeeded if a shard has joined with selected collections, for which a stream has no events.
// Otherwise it returns the time as of which it has looked.
func (f *follower) copyFromNewShards(ctx context.Context) (oplog.Time, error) {
	shards, asOf, err := f.cluster.listShards(ctx)
	if withheld(err) {
		f.task.Log.Warn("this user may not list the shards, so data that a new one brings along would be missed; give the user the role clusterMonitor")
		return endOfTime, nil
	}
	if err != nil {
		return 0, err
	}
	p, names := f.position, make([]string, len(shards))
	var brought []engine.Table
	for i, info := range shards {
		names[i] = info.name
		if slices.Contains(p.Streamed, info.name) || p.Streamed == nil && info.changed <= max(p.Frontier, tokenTime(p.Token)) {
			continue
		}
		tables, err := f.cluster.broughtAlong(ctx, info)
		if err != nil {
			return 0, err
		}
		brought = append(brought, tables...)
	}
	p.Streamed = names
	for _, table := range brought {
		f.task.Log.Info("a new shard may have brought a collection along, which will be copied", "collection", table.String())
		p.copyLater(table)
	}
	if len(brought) > 0 {
		return 0, errCopyNeeded
	}
	return asOf, nil
}

// tokenTime reads the cluster time that a resume token starts with, or returns zero.
func tokenTime(token []byte) oplog.Time {
	const timestampTag, digits = "82", 16
	if token == nil {
		return 0
	}
	rest, tagged := strings.CutPrefix(document(token).Get("_data").Text(), timestampTag)
	t, err := strconv.ParseUint(rest[:min(digits, len(rest))], 16, 64)
	if !tagged || err != nil {
		return 0
	}
	return oplog.Time(t)
}
