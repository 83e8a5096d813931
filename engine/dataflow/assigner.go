package dataflow

import (
	"context"
	"maps"
	"slices"
	"time"

	"streamctl/engine"
	"streamctl/internal/retry"
)

// assigner deals a source's splits to its readers, each split once.
type assigner struct {
	attempt  *attempt
	step     *Step
	readers  []*sourceNode
	assigned map[string]bool
	// entangled holds the sets of splits that each went to one reader.
	entangled [][]string
}

// start hands every reader its first splits.
func (s *assigner) start(ctx context.Context, task engine.Task, ids []string, positions map[string][]byte) (err error) {
	all := s.readers
	if s.step.Source.Traits().Entangled != nil && !s.attempt.job.canRestart() {
		s.readers = all[:1] // The splits could not be dealt anew.
	}
	splits := s.takeNew(ids, positions)
	if s.entangled, err = s.entangledAmong(ctx, task, splits); err != nil {
		return err
	}
	shares := append(s.deal(splits), make([][]engine.Split, len(all)-len(s.readers))...)
	for i, n := range all {
		if err := n.add(ctx, shares[i]); err != nil {
			return err
		}
	}
	return nil
}

// takeNew returns the splits among ids that are this slot's and have not been taken before.
func (s *assigner) takeNew(ids []string, positions map[string][]byte) (splits []engine.Split) {
	for _, id := range ids {
		if !s.assigned[id] && s.attempt.job.options.Share.reads(s.step, id) {
			splits = append(splits, engine.Split{ID: id, Position: positions[id]})
			s.assigned[id] = true
		}
	}
	return splits
}

// deal returns each reader's share of the splits that were taken last.
func (s *assigner) deal(splits []engine.Split) [][]engine.Split {
	readerOf := map[string]int{}
	for i, set := range s.entangled {
		for _, id := range set {
			readerOf[id] = i
		}
	}
	shares := make([][]engine.Split, len(s.readers))
	for i, split := range splits {
		turn, fixed := readerOf[split.ID]
		if !fixed {
			turn = len(s.assigned) - len(splits) + i
		}
		shares[turn%len(shares)] = append(shares[turn%len(shares)], split)
	}
	return shares
}

// entangledAmong sorts its answer, so that two can be compared.
func (s *assigner) entangledAmong(ctx context.Context, task engine.Task, splits []engine.Split) ([][]string, error) {
	entangled := s.step.Source.Traits().Entangled
	if entangled == nil || len(s.readers) == 1 {
		return nil, nil
	}
	sets, err := entangled(ctx, task, splits)
	for _, set := range sets {
		slices.Sort(set)
	}
	slices.SortFunc(sets, slices.Compare)
	return sets, err
}

// lastPositions returns every split that was taken, as of its reader's last snapshot.
func (s *assigner) lastPositions() (splits []engine.Split) {
	positions := map[string][]byte{}
	for _, n := range s.readers {
		if snapshot := n.lastSnapshot.Load(); snapshot != nil {
			maps.Copy(positions, splitMap(*snapshot))
		}
	}
	for id := range s.assigned {
		splits = append(splits, engine.Split{ID: id, Position: positions[id]})
	}
	return splits
}

func (s *assigner) rediscover(ctx context.Context, task engine.Task, every time.Duration) error {
	backoff := retry.New(task.Log, "looking for new splits")
	for {
		if err := retry.Sleep(ctx, every); err != nil {
			return err
		}
		var found []engine.Split
		entangled := s.entangled
		err := backoff.Persist(ctx, func() error {
			ids, err := s.step.Source.Discover(ctx, task)
			if found = append(found, s.takeNew(ids, nil)...); err == nil && len(found)+len(s.entangled) > 0 {
				entangled, err = s.entangledAmong(ctx, task, s.lastPositions())
			}
			return err
		})
		if err != nil {
			return err
		}
		if !slices.EqualFunc(entangled, s.entangled, slices.Equal) {
			task.Log.Info("the job drains and starts again, to deal the source's splits anew", "read_together", entangled)
			signal(s.attempt.redeal)
			return nil
		}
		for i, share := range s.deal(found) {
			if n := s.readers[i]; len(share) > 0 {
				n.subtask.worker.post(func() error {
					return s.step.call(func() error { return n.add(ctx, share) })
				})
			}
		}
	}
}
