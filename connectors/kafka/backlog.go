package kafka

import (
	"context"
	"slices"
	"time"

	"streamctl/engine"
)

// backlogInterval is how often a reader whose job goes by event time asks which partitions have no backlog.
const backlogInterval = engine.CaughtUpFor / 4

// reportBacklogs asks the brokers, because a partition that gives no message may be empty, or only starved or unreachable.
func (r *reader) reportBacklogs(ctx context.Context, out *engine.Output) error {
	defer func() { r.backlogsAt = time.Now() }() // Slow brokers must leave time for reading.
	var read []*partition
	for _, p := range r.partitions {
		if p.dormant {
			out.Report(p.split, engine.Finished)
		} else {
			read = append(read, p)
		}
	}
	return r.eachEnd(ctx, read, func(p *partition, end int64) { p.report(end, out) })
}

// report states the partition's backlog, given the end of its log.
func (p *partition) report(end int64, out *engine.Output) {
	switch {
	case p.Next >= end:
		out.Report(p.split, engine.CaughtUp)
	case p.finished():
		out.Report(p.split, engine.Unknown) // This run leaves its backlog, so no other partition may wait for it.
	default:
		out.Report(p.split, engine.Behind)
	}
}

// Pace implements engine.PacedReader. The partitions of a merge are read by a client of their own, in the order of their times.
func (r *reader) Pace(ahead []string) {
	pause, resume := map[string][]int32{}, map[string][]int32{}
	for _, p := range r.unfinished() {
		list := resume
		if _, isAhead := slices.BinarySearch(ahead, p.split); isAhead {
			list = pause
		}
		list[p.topic] = append(list[p.topic], p.number)
	}
	r.client.PauseFetchPartitions(pause)
	r.client.ResumeFetchPartitions(resume)
}
