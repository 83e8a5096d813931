package keyedstate

import (
	"context"
	"log/slog"

	"streamctl/checkpoint"
)

// Space opens the states of one operator.
type Space struct{ setup Setup }

// NewSpace returns a space that makes its folder in parent, once it needs one.
func NewSpace(parent string, _, _ int, log *slog.Logger) *Space {
	return &Space{Setup{WorkingDir: parent, Log: log, Count: func(string, int64) {}}}
}

// Open returns the state of a range of key groups.
func (s *Space) Open(ctx context.Context, groups Groups, blobs checkpoint.BlobStore, stored []checkpoint.KeyedState) (*State, error) {
	setup := s.setup
	setup.Groups, setup.Blobs, setup.Stored = groups, blobs, stored
	return Open(ctx, setup)
}

// Close does nothing: each state gives back its own memory and disk.
func (*Space) Close() error { return nil }

// Save is Snapshot, and waits for the state to be written.
func (s *State) Save() ([]checkpoint.KeyedState, error) {
	saving, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	return saving()
}
