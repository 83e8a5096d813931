package table

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamctl/internal/objects"
)

const (
	timelineFolder = ".hoodie"

	actionCommit      = "commit"
	actionDeltaCommit = "deltacommit"
	actionCompaction  = "compaction"
	actionReplace     = "replacecommit"
	actionClean       = "clean"
	actionRollback    = "rollback"
	actionSavepoint   = "savepoint"

	instantLayout = "20060102150405.000"
)

var timelineFile = regexp.MustCompile(`^(\d{14,})(?:\.([a-z]+))??(?:\.(requested|inflight))?$`)

// instant is one action on the timeline. A compaction that is completed is a commit.
type instant struct {
	time, action        string
	inflight, completed bool
	modified            time.Time
	// files has the completed file last, which is the order to delete them in.
	files []string
}

// writes reports whether the instant has added rows.
func (in *instant) writes() bool {
	return in.completed && (in.action == actionCommit || in.action == actionDeltaCommit || in.action == actionReplace)
}

// fileNames returns the requested, inflight and completed files of an action.
func fileNames(time, action string) [3]string {
	stem := timelineFolder + "/" + time + "."
	names := [3]string{stem + action + ".requested", stem + action + ".inflight", stem + action}
	switch action {
	case actionCommit:
		names[1] = stem + "inflight"
	case actionCompaction:
		names[2] = stem + actionCommit
	}
	return names
}

// timeline lists instants, oldest first.
type timeline struct {
	active []*instant
	// expired are due for archival, whatever state their files show.
	expired []*instant
	// start is the time before which every instant counts as completed.
	start     string
	savepoint bool
}

func readTimeline(ctx context.Context, store objects.Store, horizon string) (tl timeline, _ error) {
	entries, err := store.List(ctx, timelineFolder)
	if err != nil {
		return tl, err
	}
	var all []*instant
	for _, entry := range entries {
		parts := timelineFile.FindStringSubmatch(entry.Name)
		switch {
		case parts == nil || parts[2]+parts[3] == "":
			continue
		case parts[2] == actionSavepoint:
			tl.savepoint = true
			continue
		case len(all) == 0 || all[len(all)-1].time != parts[1]:
			all = append(all, &instant{time: parts[1]})
		}
		all[len(all)-1].add(entry, cmp.Or(parts[2], actionCommit), parts[3])
	}
	slices.SortFunc(all, func(a, b *instant) int { return strings.Compare(a.time, b.time) })
	cut, _ := slices.BinarySearchFunc(all, horizon, func(in *instant, time string) int { return strings.Compare(in.time, time) })
	tl.expired, tl.active, tl.start = all[:cut], all[cut:], horizon
	if writes := tl.writes(); len(writes) > 0 {
		tl.start = writes[0].time
	}
	return tl, nil
}

func (in *instant) add(entry objects.Entry, action, state string) {
	name := timelineFolder + "/" + entry.Name
	if entry.Modified.After(in.modified) {
		in.modified = entry.Modified
	}
	if state == "" {
		in.action, in.completed, in.files = action, true, append(in.files, name)
		return
	}
	if !in.completed {
		in.action = action
	}
	in.inflight, in.files = in.inflight || state == "inflight", slices.Insert(in.files, 0, name)
}

func (tl *timeline) find(time string) *instant {
	if i, found := slices.BinarySearchFunc(tl.active, time, func(in *instant, time string) int { return strings.Compare(in.time, time) }); found {
		return tl.active[i]
	}
	return nil
}

func (tl *timeline) where(keep func(*instant) bool) []*instant {
	return slices.DeleteFunc(slices.Clone(tl.active), func(in *instant) bool { return !keep(in) })
}

func (tl *timeline) writes() []*instant { return tl.where((*instant).writes) }

func (tl *timeline) pending() []*instant {
	return tl.where(func(in *instant) bool { return !in.completed })
}

// committed is the readers' rule for whether a file or a block with an instant's time holds rows.
func (tl *timeline) committed(time string) bool {
	if in := tl.find(time); in != nil {
		return in.completed
	}
	return time < tl.start
}

func (tl *timeline) newest() string {
	if len(tl.active) == 0 {
		return ""
	}
	return tl.active[len(tl.active)-1].time
}

// instantAfter returns now, unless a clock that was ahead has written a later time.
func instantAfter(newest string, now time.Time) (string, error) {
	const secondDigits, allDigits = 14, 17
	format := func(t time.Time) string { return strings.Replace(t.UTC().Format(instantLayout), ".", "", 1) }
	if format(now) > newest {
		return format(now), nil
	}
	last, err := time.Parse(instantLayout, newest[:secondDigits]+"."+(newest + "999")[secondDigits:allDigits])
	if err != nil {
		return "", fmt.Errorf("the instant %s is not a time: %w", newest, err)
	}
	return format(last.Add(time.Millisecond)), nil
}
