package convert

import (
	"fmt"
	"log/slog"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/engine/value/extjson"
	"streamctl/formats/oplog"
)

// The entries of open transactions are kept under one key, as an object of arrays named by stream.
var (
	heldTable = engine.Table{Name: "open transactions"}
	heldKey   = value.Int64(1) // the version of that layout
)

// oplogReader turns oplog entries into changes. Each split is the log of one replica set.
type oplogReader struct {
	log      *slog.Logger
	state    engine.State
	parser   extjson.Parser
	writer   engine.Processor
	decoders map[string]*oplog.Decoder
	changes  []oplog.Change
	records  []engine.Record
	// held is the number of entries in the state.
	held int
}

func openOplog(s *setup, writer engine.Processor) (engine.Processor, error) {
	o := &oplogReader{log: s.task.Log, state: s.state, writer: writer, decoders: map[string]*oplog.Decoder{}}
	stored, err := o.state.Get(heldTable, heldKey)
	if err != nil {
		return nil, err
	}
	for stream, entries := range stored.Fields() {
		for _, doc := range entries.Fields() {
			if err := o.decode(stream, doc); err != nil {
				return nil, fmt.Errorf("restoring an open transaction: %w", err)
			}
			o.held++
		}
	}
	return o, nil
}

func (o *oplogReader) decode(stream string, doc value.Value) error {
	entry, err := oplog.ParseEntry(doc)
	if err != nil {
		return err
	}
	if o.decoders[stream] == nil {
		o.decoders[stream] = oplog.NewDecoder(func(engine.Table) bool { return true }, 0)
	}
	o.changes, err = o.decoders[stream].Decode(o.changes[:0], &entry)
	return err
}

func (o *oplogReader) Process(batch []engine.Record, out *engine.Output) error {
	for i := range batch {
		r := &batch[i]
		if r.Op.IsFence() {
			out.Emit(r)
			continue
		}
		if err := o.read(r); err != nil {
			out.Reject(r, err)
		} else if err := o.emitChanges(r, out); err != nil {
			return err
		}
	}
	return nil
}

func (o *oplogReader) read(r *engine.Record) (err error) {
	var doc value.Value
	if !r.Value.Missing() {
		if r.Value.Kind() != value.KindRaw {
			return errStructured
		}
		if doc, err = parseJSON(o.parser.Parse, r.Value.Payload()); err != nil {
			return err
		}
	}
	return o.decode(r.Origin.Source+"/"+r.Origin.Split, doc)
}

func (o *oplogReader) emitChanges(from *engine.Record, out *engine.Output) error {
	o.records = o.records[:0]
	for i := range o.changes {
		change := &o.changes[i]
		if change.Kind == oplog.Command {
			continue
		}
		r, err := change.Record()
		r.Origin, r.Headers = from.Origin, from.Headers
		r.Origin.Index = change.Index
		if err != nil {
			// The entry at hand may be only the commit, so reject the operation itself.
			r.Op, r.Value = engine.OpAppend, change.Entry()
			out.Reject(&r, err)
			continue
		}
		o.records = append(o.records, r)
	}
	return o.writer.Process(o.records, out)
}

func (o *oplogReader) Flush(*engine.Output) error {
	var b value.Builder
	b.BeginObject("")
	held := 0
	for stream, decoder := range o.decoders {
		b.BeginArray(stream)
		for _, entry := range decoder.Held() {
			b.Add("", entry.Doc)
			held++
		}
		b.End()
	}
	o.held = held
	if held == 0 {
		return o.state.Clear(heldTable)
	}
	return o.state.Put(heldTable, heldKey, b.Finish())
}

func (o *oplogReader) Close() error {
	if o.held > 0 {
		o.log.Warn("some oplog entries belong to transactions whose commit has not been read; the checkpoint keeps them", "entries", o.held)
	}
	return nil
}
