package dataflow

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"streamctl/engine"
)

// Status is a job's progress in this process.
type Status struct {
	// Read counts what sources emitted, Written what sinks were given, and Rejected what any node refused.
	Read, Written, Rejected int64
	// Lag is the largest that a source reports. HasLag is false if none does.
	Lag    time.Duration
	HasLag bool
	// CopyDone and CopyTotal are the rows of the first copies that are running. The total is an estimate.
	CopyDone, CopyTotal int64
	// CheckpointID is zero before the first checkpoint.
	CheckpointID   uint64
	CheckpointTime time.Time
	// Counters are the nodes' own, keyed by "<node>.<name>".
	Counters map[string]int64
}

type meters struct {
	read, written, rejected atomic.Int64
	nodes                   map[string]*nodeMeter

	mu             sync.Mutex
	checkpointID   uint64
	checkpointTime time.Time
}

func newMeters(plan *Plan) *meters {
	m := &meters{nodes: map[string]*nodeMeter{}}
	for _, step := range plan.Steps {
		m.nodes[step.ID] = &nodeMeter{lags: map[int]time.Duration{}, counters: map[string]int64{}}
	}
	return m
}

func (m *meters) checkpointed(id uint64, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checkpointID, m.checkpointTime = id, at
}

// noteRejects counts records that went to an errors output, and logs one of them
// now and then. A fence is always logged, since it stands for a whole table.
func (j *Job) noteRejects(node string, rejected []engine.Reject) {
	const logInterval = 30 * time.Second
	j.meters.rejected.Add(int64(len(rejected)))
	shown := max(slices.IndexFunc(rejected, func(r engine.Reject) bool { return r.Record.Op.IsFence() }), 0)
	m := j.meters.nodes[node]
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.rejectLoggedAt) >= logInterval || rejected[shown].Record.Op.IsFence() {
		m.rejectLoggedAt = time.Now()
		j.options.Log.Warn("records are going to "+node+".errors", "such_as", describe(&rejected[shown].Record), "reason", rejected[shown].Reason)
	}
}

// Status returns the job's progress.
func (j *Job) Status() Status {
	m := j.meters
	status := Status{Read: m.read.Load(), Written: m.written.Load(), Rejected: m.rejected.Load(), Counters: map[string]int64{}}
	m.mu.Lock()
	status.CheckpointID, status.CheckpointTime = m.checkpointID, m.checkpointTime
	m.mu.Unlock()
	for id, node := range m.nodes {
		node.addTo(&status, id)
	}
	return status
}

// summary returns arguments for a log call.
func (s Status) summary(took time.Duration) []any {
	args := []any{"read", s.Read, "written", s.Written, "rejected", s.Rejected, "took", took.Round(time.Millisecond)}
	for _, name := range slices.Sorted(maps.Keys(s.Counters)) {
		args = append(args, slog.Int64(name, s.Counters[name]))
	}
	return args
}

type nodeMeter struct {
	mu                  sync.Mutex
	lags                map[int]time.Duration // per subtask
	copyDone, copyTotal int64
	counters            map[string]int64
	rejectLoggedAt      time.Time
}

// subtaskMeter implements engine.Monitor.
type subtaskMeter struct {
	*nodeMeter
	subtask int
}

func (m subtaskMeter) SetLag(lag time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lags[m.subtask] = lag
}

func (m subtaskMeter) SetSplitLag(_ string, lag time.Duration) { m.SetLag(lag) }
func (subtaskMeter) SetHeadroom(string, time.Duration)         {}
func (subtaskMeter) DropSplit(string)                          {}
func (subtaskMeter) SetFault(error)                            {}

func (m *nodeMeter) SetCopy(done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copyDone, m.copyTotal = done, total
}

func (m *nodeMeter) Count(name string, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counters[name] += n
}

func (m *nodeMeter) addTo(status *Status, id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, lag := range m.lags {
		status.Lag, status.HasLag = max(status.Lag, lag), true
	}
	status.CopyDone += m.copyDone
	status.CopyTotal += m.copyTotal
	for name, n := range m.counters {
		status.Counters[id+"."+name] = n
	}
}
