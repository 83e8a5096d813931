//go:build unix

package servers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// A Role is the part that a member plays in its replica set.
type Role int

const (
	// Electable members hold data and can become the primary.
	Electable Role = iota
	// Hidden members hold data and vote, but drivers do not discover them.
	Hidden
	// Arbiter members vote and hold no data.
	Arbiter
)

// A MemberIndex stands for Mongo.Shards[Shard].Members[Member].
type MemberIndex struct {
	Shard  int
	Member int
}

// A Shard is a replica set.
type Shard struct {
	// Name is the name of both the replica set and the shard.
	Name string
	// URI reaches the set without the router. It includes a user that can log in there.
	URI string
	// Members includes hidden members and arbiters. The first one starts as the primary.
	Members []*Member
}

// newShard lays out the cluster's next shard.
func (m *Mongo) newShard(ctx context.Context, members int) (*Shard, error) {
	return m.newDataSet(ctx, "shard"+strconv.Itoa(len(m.Shards)), members, m.ShardRoot, "--shardsvr")
}

// newDataSet lays out the next element of m.Shards as the options ask.
func (m *Mongo) newDataSet(ctx context.Context, name string, members int, login Credentials, args ...string) (*Shard, error) {
	if members < 1 {
		return nil, fmt.Errorf("replica set %s needs at least one member, not %d", name, members)
	}
	roles := make([]Role, members)
	for at, role := range m.opts.Roles {
		if at.Shard != len(m.Shards) {
			continue
		}
		if at.Member < 0 || at.Member >= members {
			return nil, fmt.Errorf("option Roles names member %d of shard %d, which has %d", at.Member, at.Shard, members)
		}
		roles[at.Member] = role
	}
	oplog := []string{"--oplogSize", strconv.Itoa(cmp.Or(m.opts.OplogMB, defaultOplogMB))}
	return m.newSet(ctx, name, roles, login, slices.Concat(args, oplog, m.opts.MongodArgs)...)
}

// newSet picks the ports and folders of a replica set or, without a name, a standalone server.
func (m *Mongo) newSet(ctx context.Context, name string, roles []Role, login Credentials, args ...string) (*Shard, error) {
	set, query := &Shard{Name: name}, url.Values{}
	if name != "" {
		args = append(args, "--replSet", name)
		query.Set("replicaSet", name)
	}
	for i, role := range roles {
		memberName := cmp.Or(name, "standalone") + "-" + strconv.Itoa(i)
		data := filepath.Join(m.dir, memberName)
		if err := os.MkdirAll(data, 0o700); err != nil {
			return nil, err
		}
		storage := []string{"--dbpath", data, "--wiredTigerCacheSizeGB", "0.25"}
		member, err := m.newMember(ctx, memberName, "mongod", 0, slices.Concat(storage, args)...)
		if err != nil {
			return nil, err
		}
		member.Role = role
		set.Members = append(set.Members, member)
	}
	set.URI = m.uri(login, query, set.hosts()...)
	return set, nil
}

// hosts returns the addresses of the members that clients are meant to use.
func (s *Shard) hosts() []string {
	var hosts []string
	for _, member := range s.Members {
		if member.Role == Electable {
			hosts = append(hosts, member.Addr)
		}
	}
	return hosts
}

// seedList returns the set's address in the form that mongos takes.
func (s *Shard) seedList() string { return s.Name + "/" + strings.Join(s.hosts(), ",") }

// start returns once the first member is the primary and the others have joined it.
func (s *Shard) start(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, member := range s.Members {
		group.Go(func() error { return member.start(groupCtx) })
	}
	if err := group.Wait(); err != nil || s.Name == "" {
		return err
	}
	first := s.Members[0]
	if err := first.setUp(ctx, bson.D{{Key: "replSetInitiate", Value: s.config()}}); err != nil {
		return err
	}
	for _, member := range s.Members {
		if err := member.awaitReady(ctx); err != nil {
			return err
		}
	}
	return first.proc.Load().await(ctx, "to become the primary", func(ctx context.Context) error {
		state, err := first.hello(ctx)
		if err != nil || state.IsWritablePrimary {
			return err
		}
		// Left alone, the set would sit out an election timeout and then pick any member.
		return errors.Join(errors.New("not writable yet"), first.run(ctx, bson.D{{Key: "replSetStepUp", Value: 1}}))
	})
}

func (s *Shard) config() bson.M {
	members := make([]bson.M, len(s.Members))
	for i, member := range s.Members {
		members[i] = bson.M{"_id": i, "host": member.Addr, "hidden": member.Role == Hidden, "arbiterOnly": member.Role == Arbiter}
		if member.Role != Electable {
			members[i]["priority"] = 0
		}
	}
	return bson.M{
		"_id":     s.Name,
		"members": members,
		// Short enough for quick failovers, long enough not to cause them on a busy machine.
		"settings": bson.M{"electionTimeoutMillis": 8000, "heartbeatIntervalMillis": 500},
	}
}

// Primary waits for a member that accepts writes. It passes over frozen and killed members.
func (s *Shard) Primary(ctx context.Context) (*Member, error) {
	return s.primaryOtherThan(ctx, nil)
}

func (s *Shard) primaryOtherThan(ctx context.Context, old *Member) (*Member, error) {
	var primary *Member
	err := poll(ctx, "a primary of "+s.Name, func(ctx context.Context) error {
		var latest bson.ObjectID
		errs := []error{errors.New("no member accepts writes")}
		for _, member := range s.Members {
			if member == old || !member.awake() {
				continue
			}
			state, err := member.hello(ctx)
			errs = append(errs, err)
			// A primary that was just thawed may not know yet that it has been replaced.
			if state.IsWritablePrimary && bytes.Compare(state.ElectionID[:], latest[:]) >= 0 {
				primary, latest = member, state.ElectionID
			}
		}
		if primary == nil {
			return errors.Join(errs...)
		}
		return nil
	})
	return primary, err
}

// StepDown makes the primary resign and returns once another member accepts writes.
// The set needs a second electable member.
func (s *Shard) StepDown(ctx context.Context) error {
	if len(s.hosts()) < 2 {
		return fmt.Errorf("step down: %s has no other electable member", s.Name)
	}
	old, err := s.Primary(ctx)
	if err != nil {
		return err
	}
	if err := old.run(ctx, bson.D{{Key: "replSetStepDown", Value: 60}}); err != nil {
		return err
	}
	if _, err := s.primaryOtherThan(ctx, old); err != nil {
		return err
	}
	// Let it stand again at once, rather than after those 60 seconds.
	return old.run(ctx, bson.D{{Key: "replSetFreeze", Value: 0}})
}
