package verify

import (
	"cmp"
	"context"
	"errors"

	"streamctl/engine"
	"streamctl/engine/value"
	"streamctl/internal/mirror"
)

// verdict is what a look at a suspect has shown.
type verdict string

const (
	agrees verdict = "agree"
	// moving is a row that differs, but was written meanwhile in the source or the target.
	moving   verdict = "moving"
	missing  verdict = "missing"
	stale    verdict = "stale"
	leftOver verdict = "left over"
	refused  verdict = "refused"
)

// finding is a suspect as it is now.
type finding struct {
	mirror.Fix
	claim   *claim
	verdict verdict
}

var (
	errNoTables     = errors.New("the source shows no collection at all; check its uri and include")
	errStillDiffers = errors.New("it still differs after it was written; something in the target changes it, such as an ingest pipeline or a trigger")
)

// settle judges suspects, mends them if asked to, and reports those that are wrong.
func (c *check) settle(ctx context.Context, suspects []suspect) error {
	findings := make([]*finding, len(suspects))
	for i, s := range suspects {
		findings[i] = &finding{Fix: mirror.Fix{Held: mirror.Held{Address: s.Address, Stamp: s.Stamp}}, claim: s.Claim}
	}
	now, err := c.look(ctx, findings)
	if err != nil {
		return err
	}
	var wrong []*finding
	for i, f := range findings {
		switch f.verdict = f.judge(now[i]); f.verdict {
		case agrees:
		case moving:
			c.tally.moving++
		default:
			f.Failure, wrong = now[i].Refusal, append(wrong, f)
		}
	}
	if c.Repair {
		if err := c.repair(ctx, wrong); err != nil {
			return err
		}
	}
	return c.report(wrong)
}

func (f *finding) judge(now mirror.Comparison) verdict {
	switch {
	case now.Same:
		return agrees
	case f.Obsolete, now.Stamp != f.Stamp:
		return moving
	case now.Refusal != nil:
		return refused
	case f.claim == nil:
		return leftOver
	case now.Stamp == "":
		return missing
	default:
		return stale
	}
}

// refetch reads the claimed rows again, and sets each finding's Record, Ceiling and Obsolete.
func (c *check) refetch(ctx context.Context, findings []*finding) error {
	byFeed := map[int][]*finding{}
	for _, f := range findings {
		if f.claim != nil {
			byFeed[f.claim.Feed] = append(byFeed[f.claim.Feed], f)
		}
	}
	for n, own := range byFeed {
		from, keys := c.flow.feeds[n], make([]value.Value, len(own))
		for i, f := range own {
			keys[i] = value.FromPayload(f.claim.KeyKind, string(f.claim.Key))
		}
		contents := c.flow.contents[from.Source]
		rows, err := contents.Fetch(ctx, from.Table, keys)
		if err != nil {
			return err
		}
		for i, f := range own {
			var results []engine.Record
			if !rows[i].Value.Missing() {
				if results, _, err = c.flow.pass(from.Source, rows[i]); err != nil {
					return err
				}
			}
			if f.Record = nil; f.claim.Result < len(results) {
				f.Record = &results[f.claim.Result]
			}
			f.Ceiling, f.Obsolete = contents.Ceiling(rows[i].Version), f.Obsolete || f.Record == nil || digestOf(&rows[i]) != f.claim.Digest
		}
	}
	return nil
}

// look reads the source and then the target. A row that should not exist is Same if it does not.
func (c *check) look(ctx context.Context, findings []*finding) ([]mirror.Comparison, error) {
	if err := c.refetch(ctx, findings); err != nil {
		return nil, err
	}
	var records []engine.Record
	var addresses []mirror.Address
	for _, f := range findings {
		if f.Record != nil {
			records = append(records, *f.Record)
		} else if f.claim == nil {
			addresses = append(addresses, f.Address)
		}
	}
	comparisons, err := c.target.Compare(ctx, records)
	if err != nil {
		return nil, err
	}
	stamps, err := c.target.Stamps(ctx, addresses)
	if err != nil {
		return nil, err
	}
	now := make([]mirror.Comparison, len(findings))
	for i, f := range findings {
		if f.Record != nil {
			now[i], comparisons = comparisons[0], comparisons[1:]
		} else if f.claim == nil {
			now[i].Stamp, now[i].Same, stamps = stamps[0], stamps[0] == "", stamps[1:]
		}
	}
	return now, nil
}

// repair leaves a Failure on each finding that is still wrong.
func (c *check) repair(ctx context.Context, wrong []*finding) error {
	var mendable []*finding
	var fixes []*mirror.Fix
	for _, f := range wrong {
		if len(c.flow.feeds) == 0 {
			f.Failure = errNoTables
		}
		if f.Failure == nil {
			mendable, fixes = append(mendable, f), append(fixes, &f.Fix)
		}
	}
	if err := c.target.Repair(ctx, fixes, func() error { return c.refetch(ctx, mendable) }); err != nil {
		return err
	}
	now, err := c.look(ctx, mendable)
	if err != nil {
		return err
	}
	for i, f := range mendable {
		// A left-over with another stamp is one that the job has written since.
		switch f.Obsolete = !now[i].Same && (f.Obsolete || f.claim == nil && now[i].Stamp != f.Stamp); {
		case now[i].Same, f.Obsolete:
			f.Failure = nil
		default:
			f.Failure = cmp.Or(f.Failure, errStillDiffers)
		}
	}
	return nil
}
