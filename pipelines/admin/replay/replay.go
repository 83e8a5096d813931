// Package replay sends dead letters through a stopped job's nodes again.
//
// A replay is a short run of part of the job, under the job's own lease and from its own checkpoint.
// So sinks go on with their markers and operators with their state, while the sources stay where
// they are. The letters are first read and sorted into passes, one for each place where some enter.
// A pass takes no checkpoint between its first letter and its last.
//
// This package is not a stable API.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"streamctl/checkpoint"
	"streamctl/engine"
	"streamctl/engine/dataflow"
)

// Replayer is a pipeline that has touched nothing yet.
type Replayer struct {
	Nodes       []dataflow.Node
	Parallelism int
	Options     dataflow.Options
}

// Request says what to replay.
type Request struct {
	// Letters emits the JSON text of each letter.
	Letters engine.Source
	// Node, if set, takes every letter, in place of the node that rejected it.
	Node string
	// Force reads no row again, and sends each record even where it could undo a newer change.
	Force bool
	// SkipOperators sends each record straight to its node, whichever operators it has passed.
	SkipOperators bool
	// DryRun only reads and checks the letters.
	DryRun bool
}

// Report is what a replay has done, as far as it came.
type Report struct {
	DryRun bool   `json:"dry_run"`
	Passes []Pass `json:"passes"`
}

// Pass is the letters that enter at one place.
type Pass struct {
	Node string `json:"node"`
	// EntersAt, if set, is the first operator in front of Node that the letters have yet to pass.
	EntersAt string `json:"enters_at,omitempty"`
	// RereadFrom, if set, is the source whose rows are read again and take the letters' place.
	RereadFrom string `json:"reread_from,omitempty"`
	Letters    int64  `json:"letters"`
	// Done says that the pass is in the job's checkpoint.
	Done bool `json:"done"`
	// Rejected counts the new dead letters. Withheld are those of them that could have undone a newer change.
	Rejected int64 `json:"rejected"`
	Withheld int64 `json:"withheld"`
	// Outdated counts the writes that a target skipped, because it holds a newer version.
	Outdated int64 `json:"outdated"`
}

// Rejected returns how many new dead letters the replay has written.
func (r Report) Rejected() (n int64) {
	for _, p := range r.Passes {
		n += p.Rejected
	}
	return n
}

func (r Report) String() string {
	if len(r.Passes) == 0 {
		return "There are no dead letters.\n"
	}
	var out strings.Builder
	for _, p := range r.Passes {
		line := fmt.Sprintf("%s: %d", p.Node, p.Letters)
		switch {
		case r.DryRun:
			line += " to replay"
		case p.Done:
			line += " replayed"
		default:
			line += " not replayed"
		}
		if p.EntersAt != "" {
			line += " by way of " + p.EntersAt
		}
		if p.RereadFrom != "" {
			line += " as source " + p.RereadFrom + " has them now, and not as the dead letters have them"
		}
		if p.Outdated > 0 {
			line += fmt.Sprintf(", %d skipped for a newer version in the target", p.Outdated)
		}
		if p.Rejected > 0 {
			line += fmt.Sprintf(", %d rejected again", p.Rejected)
		}
		if p.Withheld > 0 {
			line += fmt.Sprintf(" (%d could undo a newer change, and need --force)", p.Withheld)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// session is one replay.
type session struct {
	*Replayer
	request Request
	// whole is never run. It supplies the plan and the nodes' tasks.
	whole *dataflow.Job
	lease checkpoint.Lease
	// latest is the job's checkpoint, with the highest id in use.
	latest *checkpoint.Manifest
	passes []*pass
}

// Run changes nothing unless every letter can be read, and never changes the letters.
func (j *Replayer) Run(ctx context.Context, request Request) (report Report, err error) {
	s := &session{Replayer: j, request: request, whole: dataflow.NewJob(dataflow.NewPlan(j.Nodes, j.Parallelism), j.Options)}
	defer func() {
		report = Report{DryRun: request.DryRun, Passes: []Pass{}}
		for _, p := range s.passes {
			report.Passes = append(report.Passes, p.Pass)
		}
		err = errors.Join(err, s.closePasses())
	}()
	if request.DryRun {
		return report, s.sort(ctx)
	}
	s.lease, err = j.Options.Store.Acquire(ctx, dataflow.WholeTask)
	if errors.Is(err, checkpoint.ErrLocked) {
		return report, fmt.Errorf("the job is running: checkpoint store %s is %w; stop it for the replay", j.Options.Store, checkpoint.ErrLocked)
	}
	if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, s.release()) }()
	if err := s.restore(ctx); err != nil {
		return report, err
	}
	if err := s.sort(ctx); err != nil {
		return report, err
	}
	// What is read again is the newest, so it goes last.
	slices.SortStableFunc(s.passes, func(a, b *pass) int { return strings.Compare(a.RereadFrom, b.RereadFrom) })
	for _, p := range s.passes {
		if err := s.run(ctx, p); err != nil {
			return report, err
		}
	}
	return report, nil
}

// release gives up the lease, unless that has been done.
func (s *session) release() error {
	lease := s.lease
	if s.lease = nil; lease == nil {
		return nil
	}
	return lease.Close()
}

// restore insists on a clean stop. After a crash, the job would write its latest dead letters a second time.
func (s *session) restore(ctx context.Context) (err error) {
	switch found := s.lease.Latest(); {
	case found.Manifest == nil:
	case found.Manifest.Cluster != nil:
		return errors.New(`the job is spread over a cluster; stop the workers, and run "streamctl drain" first`)
	case found.Damage != nil, !found.Manifest.Drained && len(found.Manifest.Nodes) > 0:
		return errors.New(`the job did not stop cleanly; run "streamctl drain" first`)
	}
	s.latest, err = s.whole.Restore(ctx, s.lease)
	return err
}

// splitsOf returns a source's positions in the checkpoint. A dry run has none.
func (s *session) splitsOf(source string) (splits []engine.Split) {
	if s.latest != nil {
		for id, position := range s.latest.Nodes[source].Splits {
			splits = append(splits, engine.Split{ID: id, Position: position})
		}
	}
	return splits
}
