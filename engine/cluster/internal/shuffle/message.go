// Package shuffle carries records from one stage of a cluster's job to the next,
// exactly once, through a Kafka topic that has a partition for each slot of the later stage.
package shuffle

import (
	"encoding/binary"
	"errors"
	"fmt"

	"streamctl/engine"
	"streamctl/engine/kit/recordcodec"
	"streamctl/engine/schema"
)

// A batch of records travels as one message, or as several if it is large. A
// message's value is: the format's version; the sender's stage, slot and number of
// slots; the message's place in the batch, and how many follow; and its piece of the batch.
//
// A batch holds, per record: 1 if every slot of the sender's stage sends a copy
// of it, else 0; a length; and the record, as package recordcodec writes it.
// Numbers are unsigned varints.
const messageVersion = 1

var errMalformed = errors.New("it is malformed")

// sender is a task that writes to a topic.
type sender struct {
	Stage int `json:"stage"`
	Slot  int `json:"slot"`
}

type header struct {
	sender
	slots           int
	piece, toFollow int
}

func (h header) append(dst []byte) []byte {
	for _, n := range [...]int{messageVersion, h.Stage, h.Slot, h.slots, h.piece, h.toFollow} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func parseMessage(data []byte) (h header, piece []byte, err error) {
	var version int
	for _, field := range [...]*int{&version, &h.Stage, &h.Slot, &h.slots, &h.piece, &h.toFollow} {
		n, size := binary.Uvarint(data)
		if size <= 0 || n > 1<<20 {
			return h, nil, errMalformed
		}
		if *field, data = int(n), data[size:]; version != messageVersion {
			return h, nil, fmt.Errorf("it has format %d, but this streamctl reads format %d; run the release that wrote it", version, messageVersion)
		}
	}
	if h.Slot >= h.slots {
		return h, nil, errMalformed
	}
	return h, data, nil
}

// batchWriter gathers the records for one partition.
type batchWriter struct {
	encoder      recordcodec.Encoder
	data, record []byte
}

func (b *batchWriter) add(r *engine.Record, shared bool) {
	mark := byte(0)
	if shared {
		mark = 1
	}
	b.record = b.encoder.Append(b.record[:0], r)
	b.data = append(binary.AppendUvarint(append(b.data, mark), uint64(len(b.record))), b.record...)
}

func (b *batchWriter) reset() {
	if b.encoder, b.data = (recordcodec.Encoder{}), b.data[:0]; cap(b.data) > 2*pieceBytes {
		b.data, b.record = nil, nil
	}
}

// batchReader decodes batches. It gives equal schemas one address, on which nodes key their caches.
type batchReader struct {
	schemas map[string]*schema.Schema
	// met maps the current batch's schemas to those.
	met map[*schema.Schema]*schema.Schema
}

// each visits a batch's records, which share its memory.
func (b *batchReader) each(batch string, visit func(index int, r *engine.Record, shared bool) error) (err error) {
	var decoder recordcodec.Decoder
	var r engine.Record
	clear(b.met)
	for index := 0; batch != ""; index++ {
		size, n := binary.Uvarint([]byte(batch[1:min(len(batch), 1+binary.MaxVarintLen64)]))
		if n <= 0 || size > uint64(len(batch)-1-n) || batch[0] > 1 {
			return errMalformed
		}
		shared, end := batch[0] == 1, 1+n+int(size)
		if r, err = decoder.Decode(batch[1+n : end]); err != nil {
			return err
		}
		if r.Schema, err = b.known(r.Schema); err != nil {
			return err
		}
		if r.KeySchema, err = b.known(r.KeySchema); err != nil {
			return err
		}
		if err := visit(index, &r, shared); err != nil {
			return err
		}
		batch = batch[end:]
	}
	return nil
}

func (b *batchReader) known(s *schema.Schema) (*schema.Schema, error) {
	if s == nil || b.met[s] != nil {
		return b.met[s], nil
	}
	const mostSchemas = 10_000
	if b.schemas == nil || len(b.schemas) > mostSchemas {
		b.schemas, b.met = map[string]*schema.Schema{}, map[*schema.Schema]*schema.Schema{}
	}
	encoded := encodeAlone(&engine.Record{Schema: s})
	if b.schemas[encoded] == nil {
		// A copy, which does not keep the batch in memory.
		own, err := new(recordcodec.Decoder).Decode(encoded)
		if err != nil {
			return nil, err
		}
		b.schemas[encoded] = own.Schema
	}
	b.met[s] = b.schemas[encoded]
	return b.met[s], nil
}

func encodeAlone(r *engine.Record) string { return string(new(recordcodec.Encoder).Append(nil, r)) }
