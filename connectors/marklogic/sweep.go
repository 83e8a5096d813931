package marklogic

import (
	"context"
	"fmt"
	"time"
)

// sweep emits the rows of a request that are not among the emitted ones, and adds them there. It is for rows that
// no bound can follow. each sees every row first. more says that the limit has cut the result short.
func (p *poller) sweep(ctx context.Context, r request, emitted *digests, each func(*row) error) (more bool, err error) {
	skip, received, limit := emitted.counts(), 0, p.config.RowLimit+emitted.len()
	if p.config.RowLimit > 0 {
		r.then("limit", number(limit))
	}
	err = p.fetch(ctx, r, func(next row) error {
		received++
		if err := each(&next); err != nil {
			return err
		}
		d := identity(&next)
		if skip[d] > 0 {
			skip[d]--
			return nil
		}
		*emitted = emitted.with(d)
		return p.emit(ctx, next)
	})
	return err == nil && p.config.RowLimit > 0 && received >= limit, err
}

// readUnvalued emits the rows that have no value in the constraint column, each once.
func (p *poller) readUnvalued(ctx context.Context) (more bool, err error) {
	var r request
	var present digests
	name := p.config.Constraint.Column
	r.then("where", op("not", op("isDefined", column(name))))
	more, err = p.sweep(ctx, r, &p.at.Unvalued, func(next *row) error {
		if present = present.with(identity(next)); present.len() > mostRemembered {
			return fmt.Errorf("more than %d rows have no value in %s, too many to remember; give them one, or leave them out of the query with where(op.isDefined(...))", mostRemembered, name)
		}
		return nil
	})
	if err == nil && !more && present.len() < p.at.Unvalued.len() {
		p.at.Unvalued = present
	}
	return more, err
}

// pace spaces out a sweep, which fetches the same rows again and again. The zero pace is due.
type pace struct{ next time.Time }

// run calls sweep if it is due. That is with each poll, unless it would take more than a twentieth of the time.
func (s *pace) run(ctx context.Context, pollInterval time.Duration, sweep func(context.Context) (more bool, err error)) (more bool, err error) {
	const rest, longestRest = 19, 5 * time.Minute
	began := time.Now()
	if began.Before(s.next) {
		return false, nil
	}
	if more, err = sweep(ctx); err == nil && !more {
		s.next = time.Now().Add(max(min(rest*time.Since(began), longestRest), pollInterval))
	}
	return more, err
}
