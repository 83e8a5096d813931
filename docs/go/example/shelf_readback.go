package main

import (
	"bytes"
	"context"

	"streamctl/engine"
)

// shelfReader is the engine.TargetReader, by which "verify" learns what the file holds.
// The job may be at work meanwhile, so each call reads the file anew.
type shelfReader struct{ *shelf }

func (s *shelf) openTarget(context.Context, engine.Task) (*engine.Target, error) {
	return &engine.Target{TargetReader: shelfReader{s}}, nil
}

func (r shelfReader) Server() string { return r.Path.Resolved }
func (shelfReader) Close()           {}

func (r shelfReader) Places(context.Context, []engine.NameParts) ([]engine.StoredPlace, error) {
	return []engine.StoredPlace{{Name: r.Path.Given, Stores: []string{r.Path.Resolved}}}, nil
}

func (r shelfReader) Written(ctx context.Context, _ []byte) ([]engine.StoredPlace, error) {
	return r.Places(ctx, nil)
}

// held uses a row's own text as its stamp, which must change whenever the row does.
func (r shelfReader) held(c *contents, key string) engine.Held {
	return engine.Held{Address: engine.Address{Place: r.Path.Given, Key: key}, Stamp: engine.RowStamp(c.Rows[key])}
}

func (r shelfReader) Scan(_ context.Context, _ string, visit func([]engine.Held) error) error {
	c, _, err := r.load()
	if err != nil {
		return err
	}
	var rows []engine.Held
	for key := range c.Rows {
		rows = append(rows, r.held(c, key))
	}
	return visit(rows)
}

func (r shelfReader) Compare(_ context.Context, records []engine.Record) ([]engine.Comparison, error) {
	c, _, err := r.load()
	if err != nil {
		return nil, err
	}
	comparisons := make([]engine.Comparison, len(records))
	for i := range records {
		key, row, refusal := r.encode(&records[i])
		comparisons[i] = engine.Comparison{Held: r.held(c, key), Same: bytes.Equal(c.Rows[key], row), Refusal: refusal}
	}
	return comparisons, nil
}

func (r shelfReader) Stamps(_ context.Context, addresses []engine.Address) ([]engine.RowStamp, error) {
	c, _, err := r.load()
	if err != nil {
		return nil, err
	}
	stamps := make([]engine.RowStamp, len(addresses))
	for i, address := range addresses {
		stamps[i] = r.held(c, address.Key).Stamp
	}
	return stamps, nil
}
