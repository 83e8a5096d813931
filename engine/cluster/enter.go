package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/checkpoint"
	"streamctl/internal/retry"
)

const pollInterval = 200 * time.Millisecond

// enter agrees with the other workers on the job, and calls join while no other can start a run.
func (s *session) enter(ctx context.Context, join func(*deployed) error) error {
	return s.patiently(ctx, func() error {
		return s.withHome(ctx, func(h *home, stored *deployment) error {
			group := groupOf(s.Options.Pipeline)
			if stored != nil {
				group = stored.Group
			}
			members, err := s.members(ctx, group)
			if err != nil {
				return err
			}
			var d *deployed
			if len(members) == 0 {
				d, err = s.beginRun(ctx, h, stored)
			} else {
				d, err = s.follow(stored, members)
			}
			if err != nil {
				return err
			}
			return join(d)
		})
	})
}

// patiently calls try again while another process holds the store for a moment,
// and while the workers that are in the way may only be killed ones that the group has yet to drop.
func (s *session) patiently(ctx context.Context, try func() error) error {
	const lockPatience, groupSlack = time.Minute, 2 * time.Second
	for began, told := time.Now(), false; ; told = true {
		err, waited := try(), time.Since(began)
		mayPass := errors.Is(err, checkpoint.ErrLocked) && waited < lockPatience || errors.Is(err, errMismatch) && waited < s.Settings.SessionTimeout+groupSlack
		if !mayPass {
			return err
		}
		if !told && errors.Is(err, errMismatch) {
			s.log.Info("waiting to see whether the other workers are gone", "reason", err)
		}
		if err := retry.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func (s *session) beginRun(ctx context.Context, h *home, stored *deployment) (d *deployed, err error) {
	if stored != nil {
		if d, err = s.deploy(stored); err != nil {
			return nil, err
		}
	}
	if d != nil && (d.Slots != s.Settings.Slots || d.outdated) {
		s.log.Info("draining, to change the stages or the number of slots", "from", d.Slots, "to", s.Settings.Slots)
		if err := s.gather(ctx, h, stored); err != nil {
			return nil, err
		}
		d = nil
	}
	if d == nil {
		d, err = s.spread(ctx, h)
	} else if err = d.checkTopics(ctx); err == nil {
		err = d.checkEdits(ctx)
	}
	if err != nil {
		return nil, err
	}
	d.Run, d.Once, d.Keys = rand.Text(), s.Options.Once, s.Keys
	return d, h.announce(ctx, d.deployment)
}

func (s *session) follow(stored *deployment, members []kadm.DescribedGroupMember) (*deployed, error) {
	if err := s.checkSameStore(stored, members); err != nil {
		return nil, err
	}
	if err := stored.admit(s.Settings.Slots, s.Options.Once, s.Keys); err != nil {
		return nil, err
	}
	d, err := s.deploy(stored)
	if err == nil && d.outdated {
		return nil, fmt.Errorf("%w with an earlier release, which cuts it into other stages; stop them all first", errMismatch)
	}
	return d, err
}

// checkSameStore fails if a member works from another store, in which case each would copy every record. stored may be nil.
func (s *session) checkSameStore(stored *deployment, members []kadm.DescribedGroupMember) error {
	strangers := slices.DeleteFunc(slices.Clone(members), func(m kadm.DescribedGroupMember) bool {
		// During a rebalance the group does not tell.
		joined, told := m.Join.AsConsumer()
		return stored != nil && (!told || len(joined.Topics) == 0 || slices.Contains(joined.Topics, stored.tasksTopic()))
	})
	if len(strangers) == 0 {
		return nil
	}
	return fmt.Errorf("%w (%s), but not from the checkpoints in %s; point checkpoint.store at storage that all workers share, or give this job another name",
		errMismatch, namesOf(strangers), s.Store)
}

func namesOf(members []kadm.DescribedGroupMember) string {
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.ClientID
	}
	return strings.Join(names, ", ")
}
