package align

import (
	"slices"
	"strings"
)

// path is a channel, or several together.
type path struct {
	// origins names, in order, the subtasks that have given the path's records their event time.
	origins  []string
	progress func() Progress
}

// merge makes one path of several.
//
// A path that is idle holds nothing back, unless another has the same origins. Those two carry the same watermarks, so
// the one that is behind has records still to come, however idle it was when it last spoke.
func merge(paths []path) (merged path) {
	var kin [][]path
	places := map[string]int{}
	for _, p := range paths {
		key := strings.Join(p.origins, "\n")
		if _, known := places[key]; !known {
			places[key], kin, merged.origins = len(kin), append(kin, nil), append(merged.origins, p.origins...)
		}
		kin[places[key]] = append(kin[places[key]], p)
	}
	slices.Sort(merged.origins)
	merged.origins = slices.Compact(merged.origins)
	merged.progress = func() Progress {
		all := Progress{Activity: Ended}
		for _, paths := range kin {
			slowest := Progress{Activity: Ended}
			for _, p := range paths {
				slowest = slower(slowest, p.progress())
			}
			all = all.With(slowest)
		}
		return all
	}
	return merged
}

// slower returns the progress of two paths that have the same origins.
func slower(p, q Progress) Progress {
	switch {
	case p.Activity == Ended && q.Activity == Ended:
		return p.With(q)
	case p.Activity == Ended:
		return q
	case q.Activity == Ended:
		return p
	case q.Watermark.Before(p.Watermark):
		p.Watermark = q.Watermark
	}
	p.Activity = min(p.Activity, q.Activity)
	return p
}

// whole returns the path of all channels. Those of one input come together first, since each may carry only a part of its origins.
func (a *Aligner) whole() path {
	if a.merged.progress == nil {
		var inputs []path
		for _, channels := range a.inputs {
			inputs = append(inputs, merge(channels))
		}
		a.merged = merge(inputs)
	}
	return a.merged
}
