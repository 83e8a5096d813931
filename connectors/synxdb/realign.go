package synxdb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"streamctl/engine"
)

// Realign implements engine.PositionKeeper. A state with the database's own number of transactions counts
// for more than the progress table, so the next batch carries the new positions there.
func (c *config) Realign(ctx context.Context, task engine.Task, stored []byte, change engine.Realignment) (realigned engine.Realigned, err error) {
	if change.Repeats {
		realigned.Effects = []string{"loads repeated records again: changes and upserts replace their rows, and plain rows are added a second time or refused by a primary key"}
	}
	ours, err := restoreState(task, engine.Restored{State: stored, Drained: change.Drained})
	if err != nil {
		return realigned, err
	}
	if stored != nil && !task.Repeatable && !ours.leavesOffsets && len(ours.Loaded) == 0 {
		realigned.State = stored // Segments are counted on, whatever they hold.
		return realigned, nil
	}
	s, err := c.connect(ctx)
	if err != nil {
		return realigned, err
	}
	defer s.close()
	task = c.narrow(task)
	task.Resumed = change.Reset // That is the user's word for taking another job's place.
	g, err := c.ledgerOf(ctx, s, task, &ours)
	if err != nil {
		return realigned, err
	}
	seq, inTarget, err := g.settled(ctx, s)
	if err != nil {
		return realigned, err
	}
	switch {
	case stored != nil:
		if err := ours.catchUp(ctx, task, s, g, seq, inTarget); err != nil {
			return realigned, err
		}
	case !change.Reset && task.Repeatable && inTarget.Mode == modeOffsets:
		ours.Progress = inTarget.progress
	}
	ours.Seq = seq
	if change.Reset {
		ours.ResetAt = seq
	}
	if task.Repeatable {
		ours.moveTo(change.Moved)
		realigned.Effects = append(realigned.Effects, fmt.Sprintf("goes by the new positions, which replace the offsets in %s with its next batch", g.progress))
	}
	for _, m := range change.Moved {
		if m.Direction != engine.Skips {
			ours.Loaded.remove(m.Source, m.Split)
		}
	}
	realigned.State, err = json.Marshal(ours)
	return realigned, err
}

// catchUp takes over what the database has had since the checkpoint.
func (s *state) catchUp(ctx context.Context, task engine.Task, session *session, g *ledger, seq int64, inTarget storedProgress) (err error) {
	if s.Progress, err = s.follow(task, seq, inTarget); err != nil || seq == s.Seq {
		return g.blame(err)
	}
	rejected, err := g.rejectsAfter(ctx, session, s.Seq)
	if err == nil && len(rejected) > 0 {
		err = errors.New(`the database holds rejected records that have not reached the errors output; run "streamctl drain" first`)
	}
	return err
}

// moveTo makes each split's new position the end of what has been loaded.
func (s *state) moveTo(moved []engine.MovedSplit) {
	if s.Progress.Offsets == nil {
		s.Progress.Offsets = offsets{}
	}
	if s.Seen == nil {
		s.Seen = offsets{}
	}
	for _, m := range moved {
		at := offset{Next: m.Next}
		s.Seen.set(m.Source, m.Split, at)
		// After a crash the database may be beyond the end of a skip, which is no reason to load those rows twice.
		if m.Direction != engine.Skips || s.Progress.Offsets[m.Source][m.Split].Next < m.Next {
			s.Progress.Offsets.set(m.Source, m.Split, at)
		}
	}
}

// settled returns the number of the last transaction and the progress, without taking them
// over. It waits for a transaction that a killed writer has left undecided.
func (g *ledger) settled(ctx context.Context, s *session) (seq int64, p storedProgress, err error) {
	if found, err := s.exists(ctx, g.progress); !found {
		return 0, p, g.blame(err)
	}
	rows, err := s.query(ctx, g.own(g.progress, "SELECT seq, progress FROM %s WHERE sink = $1 AND target = $2 FOR UPDATE"))
	if err != nil || len(rows) == 0 {
		return 0, p, g.blame(err)
	}
	seq, seqErr := strconv.ParseInt(rows[0][0], 10, 64)
	stored, err := decodeProgress(rows[0][1])
	return seq, stored, g.blame(errors.Join(seqErr, err))
}
