package mongodbtest

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Transaction is one whose changes are in the oplog before it ends. It ends with Commit or Abort.
type Transaction struct {
	d       *Deployment
	session bson.D
	changes []Change
	// first and last are its entries on each shard that it has written to.
	first, last map[*shard]bson.Timestamp
	// prepared is the time at which it will take effect, or zero if it has not been prepared.
	prepared bson.Timestamp
}

// Begin logs each change in an entry of its own, as the parts of a large transaction are.
func (d *Deployment) Begin(changes ...Change) *Transaction {
	d.mu.Lock()
	defer d.mu.Unlock()
	x := &Transaction{d: d, session: doc("id", bson.NewObjectID()), changes: changes, first: map[*shard]bson.Timestamp{}, last: map[*shard]bson.Timestamp{}}
	for _, c := range changes {
		x.log(d.shardOf(c), doc("applyOps", bson.A{c.operation()}, "partialTxn", true))
	}
	d.open = append(d.open, x)
	return x
}

// Prepare must precede the commit of a transaction on several shards. That takes effect as of now.
func (x *Transaction) Prepare() {
	x.d.mu.Lock()
	defer x.d.mu.Unlock()
	x.logEverywhere(doc("applyOps", bson.A{}, "prepare", true))
	x.prepared = x.d.clock
}

// Commit applies the changes.
func (x *Transaction) Commit() {
	x.d.mu.Lock()
	defer x.d.mu.Unlock()
	if x.prepared.IsZero() {
		x.end(doc("applyOps", bson.A{}, "count", len(x.changes)))
		x.d.apply(x.d.clock, x.changes...)
		return
	}
	x.end(doc("commitTransaction", 1, "commitTimestamp", x.prepared))
	x.d.apply(x.prepared, x.changes...)
}

// Abort drops the changes.
func (x *Transaction) Abort() {
	x.d.mu.Lock()
	defer x.d.mu.Unlock()
	x.end(doc("abortTransaction", 1))
}

func (x *Transaction) end(command bson.D) {
	x.logEverywhere(command)
	x.d.open = slices.DeleteFunc(x.d.open, func(other *Transaction) bool { return other == x })
}

func (x *Transaction) logEverywhere(command bson.D) {
	for _, s := range x.d.shards {
		if _, involved := x.first[s]; involved {
			x.log(s, command)
		}
	}
}

func (x *Transaction) log(s *shard, command bson.D) {
	x.last[s] = x.d.log(s, doc("lsid", x.session, "txnNumber", int64(1), "op", "c", "ns", "admin.$cmd", "o", command, "prevOpTime", opTime(x.last[s])))
	if _, begun := x.first[s]; !begun {
		x.first[s] = x.last[s]
	}
}
