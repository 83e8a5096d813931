package generate

import (
	"streamctl/engine"
	"streamctl/engine/value"
)

var (
	table    = engine.Table{DB: "demo", Name: "orders"}
	statuses = [...]string{"new", "paid", "packed", "shipped"}
)

// stream is an endless series of rounds, each of which changes every key once.
// A change follows from its number alone, so a reader can start anywhere and
// needs to remember nothing about the keys.
type stream struct {
	Seed int64  `json:"seed"`
	Keys uint64 `json:"keys"`
}

// emit adds the changes that follow the first done, up to number end. Their
// keys and rows share one allocation.
func (s stream) emit(done, end uint64, b *value.Builder, out *engine.Output) {
	first := len(out.Records)
	b.BeginObject("")
	for n := done; n < end; n++ {
		id, round := n%s.Keys+1, n/s.Keys
		r := out.Emit(&engine.Record{
			Op:      s.op(id, round),
			Table:   table,
			Version: n + 1,
			Origin:  engine.Origin{Split: splitID, Topic: table.Name, Position: n + 1},
		})
		b.BeginObject("")
		b.AddInt64("id", int64(id))
		b.End()
		if r.Op != engine.OpDelete {
			dice := s.dice(id, round)
			b.BeginObject("")
			b.AddInt64("id", int64(id))
			b.AddString("status", statuses[dice>>8%uint64(len(statuses))])
			b.AddInt64("amount", int64(dice>>16%10000))
			b.AddInt64("seq", int64(n+1))
			b.End()
		}
	}
	records := out.Records[first:]
	for _, part := range b.Finish().Fields() {
		r := &records[0]
		if r.Key.Missing() {
			r.Key = part
		} else {
			r.Value = part
		}
		if r.Op == engine.OpDelete || !r.Value.Missing() {
			records = records[1:]
		}
	}
}

func (s stream) op(id, round uint64) engine.Op {
	switch {
	case round == 0 || s.deletes(id, round-1):
		return engine.OpInsert
	case s.deletes(id, round):
		return engine.OpDelete
	default:
		return engine.OpUpdate
	}
}

// deletes is true for the first of a run of unlucky rounds, so never twice in a row.
func (s stream) deletes(id, round uint64) bool {
	return s.unlucky(id, round) && !s.unlucky(id, round-1)
}

func (s stream) unlucky(id, round uint64) bool { return round > 0 && s.dice(id, round)%8 == 0 }

// dice returns 64 well-mixed bits for one change, by the SplitMix64 algorithm.
func (s stream) dice(id, round uint64) uint64 {
	x := uint64(s.Seed) + (round*s.Keys+id)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
