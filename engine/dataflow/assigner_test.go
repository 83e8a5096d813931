package dataflow

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/engine"
	"streamctl/engine/value/valuetest"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

// entangledList has the splits old and new, which are entangled until new has been read.
type entangledList struct {
	*listSource
	opened []*listReader
}

func (s *entangledList) Open(context.Context, engine.Task) (engine.Reader, error) {
	s.opened = append(s.opened, &listReader{source: s.listSource, next: map[string]int{}})
	return s.opened[len(s.opened)-1], nil
}

func (s *entangledList) Traits() engine.SourceTraits {
	traits := s.listSource.Traits()
	traits.Entangled = s.entangled
	return traits
}

func (*entangledList) entangled(_ context.Context, _ engine.Task, splits []engine.Split) ([][]string, error) {
	if slices.ContainsFunc(splits, func(s engine.Split) bool { return s.ID == "new" && s.Position == nil }) {
		return [][]string{{"old", "new"}}, nil
	}
	return nil, nil
}

func TestEntangledSplitsShareAReaderForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := &entangledList{listSource: &listSource{
			splits: map[string][]engine.Record{"old": valuetest.Records("insert 1"), "new": valuetest.Records("update 1")},
			hidden: map[string]bool{"new": true}, endless: true, traits: engine.SourceTraits{Parallel: true, Rediscover: time.Minute},
		}}
		target, options := newLedger(), eagerOptions(vfs.NewMemory())
		options.Interval = time.Second
		job, wait := background(t, options, 2, source("in", in), sink("out", target, "in"))
		in.mu.Lock()
		in.hidden = nil
		in.mu.Unlock()
		time.Sleep(10 * time.Minute)
		job.Drain()
		testkit.Must(t, wait())
		wantLines(t, target, "insert 1", "update 1")
		var shares [][]string
		for _, reader := range in.opened {
			shares = append(shares, slices.Sorted(maps.Keys(reader.next)))
		}
		if want := [][]string{{"old"}, nil, {"new", "old"}, nil, {"new"}, {"old"}}; !slices.EqualFunc(shares, want, slices.Equal) {
			t.Errorf("the readers had the splits %v, want %v", shares, want)
		}
	})
}
