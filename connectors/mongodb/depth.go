package mongodb

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/formats/oplog"
)

const endOfTime = oplog.Time(math.MaxUint64)

// committedThrough reads from a member's hello the last entry that it both has
// and knows to be committed. Such an entry is never rolled back, so a member
// on a dead branch cannot vouch for the live one, and terms need no comparing.
func committedThrough(hello value.Value) oplog.OpTime {
	return oplog.OpTimeOf(hello.Get("lastWrite").Get("majorityOpTime"))
}

// awaitDepth waits until enough members hold the committed entries up to t,
// and returns how far they hold them.
func (s *shard) awaitDepth(ctx context.Context, t oplog.Time) (oplog.Time, error) {
	const shortestPause, longestPause = time.Millisecond, 200 * time.Millisecond
	wanted := s.cluster.config.ReplicaDepth
	if wanted == depthMajority {
		return endOfTime, nil
	}
	var waiting stall
	for {
		roster, err := s.currentRoster(ctx)
		if err != nil {
			return 0, err
		}
		needed := int(wanted)
		if wanted == depthAll {
			needed = len(roster.members)
		}
		reached, missing := roster.depthAt(t, needed)
		if reached >= t {
			waiting.end(s.log)
			return reached, nil
		}
		waited, warn := waiting.check()
		if warn {
			warnOfDepth(s.log, strconv.Itoa(needed), hostsOf(missing), waited)
		}
		for _, m := range missing {
			s.probe(m)
		}
		if err := engine.Sleep(ctx, min(shortestPause+waited/4, longestPause)); err != nil {
			return 0, err
		}
	}
}

// stall paces the messages about a depth that is not met. The zero stall has not begun.
type stall struct {
	began    time.Time
	warnings int
}

// check begins the stall if need be, and says whether a warning is due.
func (s *stall) check() (waited time.Duration, warn bool) {
	const firstWarning, laterWarnings = 2 * time.Second, 30 * time.Second
	if s.began.IsZero() {
		s.began = time.Now()
	}
	waited = time.Since(s.began)
	if warn = waited > firstWarning+time.Duration(s.warnings)*laterWarnings; warn {
		s.warnings++
	}
	return waited, warn
}

func (s *stall) end(log *slog.Logger) {
	if s.warnings > 0 {
		log.Info("replica_depth is met again", "waited", time.Since(s.began).Round(time.Millisecond))
	}
	*s = stall{}
}

func warnOfDepth(log *slog.Logger, needed string, missing []string, waited time.Duration) {
	log.Warn("waiting for replica_depth; if this outlasts the oplog, the job will need run --rebuild, or to start over",
		"needed", needed, "missing", strings.Join(missing, ","), "waited", waited.Round(time.Second))
}

// depthAt returns the latest time that the needed number of members hold, and the members that lack t.
func (r roster) depthAt(t oplog.Time, needed int) (reached oplog.Time, missing []*member) {
	times := make([]oplog.Time, len(r.members))
	for i, m := range r.members {
		if times[i] = oplog.Time(m.holds.Load()); times[i] < t {
			missing = append(missing, m)
		}
	}
	slices.Sort(times)
	return times[len(times)-needed], missing
}

// probe asks a member how far it has come, unless the last question is still open.
func (s *shard) probe(m *member) {
	if !m.probing.CompareAndSwap(false, true) {
		return
	}
	s.cluster.probes.Go(func() {
		defer m.probing.Store(false)
		hello, err := m.hello(s.cluster.life)
		if err != nil {
			s.log.Debug("a member does not answer", "error", err)
			return
		}
		m.holds.Store(uint64(committedThrough(hello).Time))
	})
}

func hostsOf(members []*member) []string {
	hosts := make([]string, len(members))
	for i, m := range members {
		hosts[i] = m.host
	}
	return hosts
}
