package keyedstate

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"

	"streamctl/engine/value"
)

const shelfBytes = 5

// diskRows is one subtask's rows in a database that it shares with the others.
// A key there is the subtask's number, the shelf and the canonical key; a value is its kind and its payload.
type diskRows struct {
	db      *pebble.DB
	subtask byte
	stored  keyFilter
	key     []byte
}

// prefix returns a buffer that the next call overwrites.
func (d *diskRows) prefix(at shelf) []byte {
	d.key = append(binary.BigEndian.AppendUint32(append(d.key[:0], d.subtask), uint32(at>>8)), byte(at))
	return d.key
}

func (d *diskRows) get(at shelf, key []byte) (value.Value, error) {
	if d.key = append(d.prefix(at), key...); !d.stored.mayHave(d.key) {
		return value.Value{}, nil
	}
	stored, closer, err := d.db.Get(d.key)
	if errors.Is(err, pebble.ErrNotFound) {
		return value.Value{}, nil
	}
	if err != nil {
		return value.Value{}, err
	}
	v := value.FromPayload(value.Kind(stored[0]), string(stored[1:]))
	return v, closer.Close()
}

// apply writes in the order of the keys, in which the database takes them fastest.
func (d *diskRows) apply(changes *memoryRows) error {
	const batchBytes = 256 << 10 // A batch of 1 MiB or more would not keep its buffer.
	batch := d.db.NewBatch()
	var encoded []byte
	var sorted []string
	var err error
	for _, at := range slices.Sorted(maps.Keys(changes.shelves)) {
		rows := changes.shelves[at]
		delete(changes.shelves, at) // The rows' memory is freed while the database's fills.
		sorted = slices.AppendSeq(sorted[:0], maps.Keys(rows))
		slices.Sort(sorted)
		for _, key := range sorted {
			d.key = append(d.prefix(at), key...)
			if v := rows[key]; v.Missing() {
				err = batch.Delete(d.key, nil)
			} else {
				encoded = append(append(encoded[:0], byte(v.Kind())), v.Payload()...)
				d.stored.add(d.key)
				err = batch.Set(d.key, encoded, nil)
			}
			if err == nil && batch.Len() >= batchBytes {
				err = batch.Commit(pebble.NoSync)
				batch.Reset()
			}
			if err != nil {
				return errors.Join(err, batch.Close())
			}
		}
	}
	return errors.Join(batch.Commit(pebble.NoSync), batch.Close())
}

func (d *diskRows) remove(shelves []shelf) error {
	start := slices.Clone(d.prefix(shelves[0]))
	return d.db.DeleteRange(start, d.prefix(shelves[len(shelves)-1]+1), pebble.NoSync)
}

func (d *diskRows) each(at shelf, visit func(key string, v value.Value) error) error {
	rows, err := d.db.NewIter(&pebble.IterOptions{LowerBound: slices.Clone(d.prefix(at)), UpperBound: slices.Clone(d.prefix(at + 1))})
	if err != nil {
		return err
	}
	for more := rows.First(); more && err == nil; more = rows.Next() {
		var stored []byte
		if stored, err = rows.ValueAndErr(); err == nil {
			err = visit(borrow(rows.Key()[1+shelfBytes:]), value.FromPayload(value.Kind(stored[0]), borrow(stored[1:])))
		}
	}
	return errors.Join(err, rows.Close())
}

// borrow returns a string that is valid only until b changes.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
