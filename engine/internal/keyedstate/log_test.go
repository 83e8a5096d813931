package keyedstate

import (
	"errors"
	"io"
	"os"
	"testing"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/value"
	"streamctl/internal/vfs"
)

func (o *operator) blobOf(data []byte) checkpoint.Blob {
	w, err := o.blobs.Create(o.t.Context())
	must(o.t, err)
	_, err = w.Write(data)
	must(o.t, err)
	blob, err := w.Seal()
	must(o.t, err)
	return blob
}

// The sample must never be rewritten. It puts keys 1 and 2 of a and key 1 of b, removes key 2 of a, and clears b.
func TestReadsTheLogOfFormat2(t *testing.T) {
	data, err := os.ReadFile("testdata/log-v2.bin")
	must(t, err)
	o := newOperator(t)
	o.stored = []checkpoint.KeyedState{{Last: keys.Groups - 1, Blob: o.blobOf(data), Uncopied: 100}}
	o.start(t.TempDir(), 2, 1<<20)
	defer o.stop()
	if o.get("a", 1) != value.Raw("one") || !o.get("a", 2).Missing() || !o.get("b", 1).Missing() {
		t.Errorf("got %v, %v and %v", o.get("a", 1), o.get("a", 2), o.get("b", 1))
	}
}

// The first release wrote this store, which must never be rewritten. One subtask filled tables a and b. Two then
// changed a and cleared b, and stopped in the middle of a pass, so that they still share the first one's blob.
func TestOpensTheReleasedStoreAtAnyParallelism(t *testing.T) {
	for _, subtasks := range []int{1, 2, 3, 7, keys.Groups} {
		folder := t.TempDir()
		must(t, os.CopyFS(folder, os.DirFS("testdata/store-v2")))
		lease, err := stores.NewFolder(vfs.Disk{}, folder, 1).Acquire(t.Context(), "main")
		must(t, err)
		found := lease.Latest().Manifest
		o := &operator{t: t, lease: lease, blobs: lease.Blobs(), id: found.ID, stored: found.Nodes["op"].Keyed}
		// The second start reads the released blobs together with a new one.
		for round, memory := range []int{1 << 30, 10 << 10} {
			o.start(t.TempDir(), subtasks, memory)
			for key := range 500 {
				a, b := text(key, 200), value.Value{}
				switch key % 25 {
				case 0:
					a = value.Value{}
				case 1:
					a = value.Int64(int64(key - 1))
				}
				if key == 3 {
					b = value.Null()
				}
				if o.get("a", key) != a || o.get("b", key) != b {
					t.Fatalf("with %d subtasks, key %d has %v and %v", subtasks, key, o.get("a", key), o.get("b", key))
				}
			}
			state, key := o.owner(2)
			if got, err := state.Named("a").Get(key, nil); err != nil || got.Missing() != (round == 0) {
				t.Errorf("in round %d, the named entry is %v with %v", round, got, err)
			}
			must(t, state.Named("a").Put(key, nil, key))
			o.checkpoint()
		}
		o.stop()
		must(t, lease.Close())
	}
}

// useEverything reads all that a state holds, and has it copied.
func useEverything(state *State) (err error) {
	for _, l := range state.labels {
		named := state.Named(l.table.Name)
		err = errors.Join(err, named.Keys(func(key value.Value) (bool, error) {
			return true, named.Reverse(key, nil, nil, func(_ []byte, v value.Value) (bool, error) { return true, v.Validate() })
		}))
	}
	for domain := range engine.TimeDomain(domains) {
		state.Advance(domain, second(2))
		for _, set := state.NextTimer(domain); set && err == nil; _, set = state.NextTimer(domain) {
			_, err = state.PopTimer(domain)
		}
	}
	_, saveErr := state.Save()
	return errors.Join(err, saveErr, state.await())
}

// FuzzLog wants a blob to be refused as damaged, or else to give a state that can be used without a panic.
func FuzzLog(f *testing.F) {
	f.Add([]byte("\x00\x00\x01a\x02\x01k\x02\x41v\x01l\x00\x00\x00\x01a\x00"))
	o := newOperator(f)
	o.start(f.TempDir(), 1, 1<<30)
	state, key := o.owner(1)
	must(f, errors.Join(
		state.Named("n").Put(key, []byte("sub"), key), state.Named("n").PutUntil(key, nil, key, engine.ClockTime, second(1)),
		state.SetTimer(engine.Timer{At: second(1), Key: key, Tag: "t"})))
	o.checkpoint()
	must(f, useEverything(state))
	o.stop()
	seed, err := o.blobs.Open(f.Context(), o.stored[0].Blob)
	must(f, err)
	data, err := io.ReadAll(seed)
	must(f, errors.Join(err, seed.Close()))
	f.Add(data)

	f.Fuzz(func(t *testing.T, data []byte) {
		o := newOperator(t)
		state, err := open(t.Context(), Setup{
			Groups: Share(0, 1), Blobs: o.blobs, Stored: []checkpoint.KeyedState{{Last: keys.Groups - 1, Blob: o.blobOf(data)}},
			Count: func(string, int64) {},
		}, smallBudget(1<<30))
		if err == nil {
			err = errors.Join(useEverything(state), state.Close())
		}
		if err != nil && !errors.Is(err, checkpoint.ErrDamaged) && !errors.Is(err, value.ErrTooDeep) {
			t.Error(err)
		}
	})
}
