// Package mongodbtest stands in for a MongoDB replica set or sharded cluster. It speaks the wire protocol, answers the few
// kinds of read that following an oplog takes, and shares no code with the source. It is not a stable API.
//
// There is one collection, shop.orders, of documents {_id, n} with integers in both. Each replica set has one
// member, so every entry is committed at once. A document lives on the shard that its _id gives modulo their number.
package mongodbtest

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	database, collection = "shop", "orders"
	namespace            = database + "." + collection
)

// Deployment is the servers and their data. It is safe for concurrent use.
type Deployment struct {
	// URI is the connection string of the router, or of the replica set.
	URI string

	mu sync.Mutex
	// changed is closed and replaced whenever an entry is logged.
	changed chan struct{}
	clock   bson.Timestamp
	shards  []*shard
	// versions holds each document's states, oldest first. Those before horizon cannot be read.
	versions map[int][]version
	horizon  bson.Timestamp
	open     []*Transaction

	cursors    map[int64]*cursor
	lastCursor int64
	intercept  func(Request) Fault
}

type shard struct {
	name, host string
	setID      bson.ObjectID
	oplog      []entry
}

type entry struct {
	ts  bson.Timestamp
	doc bson.D
}

type version struct {
	since bson.Timestamp
	Change
}

// ReplicaSet starts a replica set, which stops with the test.
func ReplicaSet(t testing.TB) *Deployment {
	d := start(t, 1)
	d.URI = "mongodb://" + d.shards[0].host
	return d
}

// Sharded starts a router and its shards, which stop with the test.
func Sharded(t testing.TB, shards int) *Deployment {
	d := start(t, shards)
	d.URI = "mongodb://" + d.listen(t, nil)
	return d
}

func start(t testing.TB, shards int) *Deployment {
	d := &Deployment{
		changed: make(chan struct{}), clock: bson.Timestamp{T: uint32(time.Now().Unix())},
		versions: map[int][]version{}, cursors: map[int64]*cursor{}, intercept: func(Request) Fault { return 0 },
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range shards {
		s := &shard{name: fmt.Sprint("rs", i), setID: bson.NewObjectID()}
		s.host, d.shards = d.listen(t, s), append(d.shards, s)
		d.logNoOp(s, "initiating set")
	}
	return d
}

// Change is a write to one document.
type Change struct {
	op    string
	id, n int
}

// Insert makes a document.
func Insert(id, n int) Change { return Change{"i", id, n} }

// Set is an update that is logged as a diff, so that the whole document takes a lookup.
func Set(id, n int) Change { return Change{"u", id, n} }

// Delete removes a document.
func Delete(id int) Change { return Change{op: "d", id: id} }

func (c Change) key() bson.D { return doc("_id", c.id) }

func (c Change) document() bson.D { return doc("_id", c.id, "n", c.n) }

func (c Change) operation() bson.D {
	switch head := doc("op", c.op, "ns", namespace); c.op {
	case "i":
		return append(head, doc("o", c.document(), "o2", c.key())...)
	case "u":
		return append(head, doc("o", doc("$v", 2, "diff", doc("u", doc("n", c.n))), "o2", c.key())...)
	default:
		return append(head, doc("o", c.key())...)
	}
}

// Write applies and logs each change by itself.
func (d *Deployment) Write(changes ...Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range changes {
		d.apply(d.log(d.shardOf(c), c.operation()), c)
	}
}

// Documents returns n by _id, as they are now.
func (d *Deployment) Documents() map[int]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	present := map[int]int{}
	for _, c := range d.documentsAt(d.clock) {
		present[c.id] = c.n
	}
	return present
}

// TrimOplogs leaves each oplog with nothing but one new entry.
func (d *Deployment) TrimOplogs() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.shards {
		s.oplog = nil
		d.logNoOp(s, "periodic noop")
	}
}

// ForgetVersions makes every read as of an earlier time fail, as a server does after five minutes.
func (d *Deployment) ForgetVersions() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.horizon = d.clock
}

func (d *Deployment) shardOf(c Change) *shard { return d.shards[c.id%len(d.shards)] }

func (d *Deployment) apply(at bson.Timestamp, changes ...Change) {
	for _, c := range changes {
		d.versions[c.id] = append(d.versions[c.id], version{at, c})
	}
}

// documentsAt returns the last change of each document that exists at a time, by _id.
func (d *Deployment) documentsAt(at bson.Timestamp) (found []Change) {
	for _, versions := range d.versions {
		for _, v := range slices.Backward(versions) {
			if v.since.After(at) {
				continue
			}
			if v.op != "d" {
				found = append(found, v.Change)
			}
			break
		}
	}
	slices.SortFunc(found, func(a, b Change) int { return a.id - b.id })
	return found
}

func (d *Deployment) log(s *shard, operation bson.D) bson.Timestamp {
	d.clock.I++
	s.oplog = append(s.oplog, entry{d.clock, slices.Concat(operation, opTime(d.clock), doc("v", int64(2), "wall", time.Now()))})
	close(d.changed)
	d.changed = make(chan struct{})
	return d.clock
}

func (d *Deployment) logNoOp(s *shard, message string) {
	d.log(s, doc("op", "n", "ns", "", "o", doc("msg", message)))
}

func (s *shard) last() bson.Timestamp { return s.oplog[len(s.oplog)-1].ts }

func opTime(ts bson.Timestamp) bson.D { return doc("ts", ts, "t", int64(1)) }

// doc makes a document of names and values in turn.
func doc(pairs ...any) bson.D {
	d := bson.D{}
	for pair := range slices.Chunk(pairs, 2) {
		d = append(d, bson.E{Key: fmt.Sprint(pair[0]), Value: pair[1]})
	}
	return d
}
