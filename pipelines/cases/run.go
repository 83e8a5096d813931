package cases

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/engine/dataflow"
	"streamctl/formats/deadletter"
	"streamctl/internal/vfs"
)

// crashPortions bounds the checkpoints per source in a run with crashes. The work grows with their square.
const crashPortions = 8

// Run returns nil if the case passes. Otherwise the error says how it fails, with a diff for each sink.
func (c *Case) Run(ctx context.Context) error {
	w := newWorld(c, 1)
	err := w.run(ctx, new(fuse))
	switch {
	case c.failure != "" && err == nil:
		return fmt.Errorf("the job succeeded, but should fail with %q", c.failure)
	case c.failure != "" && strings.Contains(err.Error(), c.failure):
		return nil
	case c.failure != "":
		return fmt.Errorf("the job should fail with %q, but its message is: %w", c.failure, err)
	case err != nil:
		return fmt.Errorf("the job failed: %w", err)
	}
	return w.compare(c.output)
}

// Crash spreads the input over several checkpoints, and runs the case once for each step of the
// job. Each time it cuts the power at that step and starts the job again. The sinks must end up with
// what they get without a crash. That may differ from the case's output, because barriers end merges.
func (c *Case) Crash(ctx context.Context) (crashes int, err error) {
	if c.failure != "" {
		return 0, nil
	}
	calm := newWorld(c, crashPortions)
	if err := calm.run(ctx, new(fuse)); err != nil {
		return 0, fmt.Errorf("with checkpoints between the records, the job failed: %w", err)
	}
	want, err := calm.output()
	if err != nil {
		return 0, err
	}
	for ; ; crashes++ {
		w := newWorld(c, crashPortions)
		during, err := w.crashAt(ctx, crashes+1)
		if during == "" {
			return crashes, err
		}
		if err = w.run(ctx, new(fuse)); err == nil {
			err = w.compare(want)
		}
		if err != nil {
			return crashes, fmt.Errorf("after a crash at step %d, while %s:\n%w", crashes+1, during, err)
		}
	}
}

// world is what outlives a run of a case's job.
type world struct {
	*Case
	portions int
	disk     *vfs.Memory
	targets  map[string]*bytes.Buffer
}

func newWorld(c *Case, portions int) *world {
	w := &world{Case: c, portions: portions, disk: vfs.NewMemory(), targets: map[string]*bytes.Buffer{}}
	for _, n := range c.nodes {
		if n.Sink != nil {
			w.targets[n.ID] = new(bytes.Buffer)
		}
	}
	return w
}

// crashAt returns what the job was doing at the step, or "" if it ended before.
func (w *world) crashAt(ctx context.Context, step int) (during string, err error) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	survivor := w.disk
	f := &fuse{left: step, blow: func() {
		survivor = w.disk.AfterPowerLoss(rand.New(rand.NewPCG(uint64(step), 0)))
		kill()
	}}
	err = w.run(ctx, f)
	w.disk = survivor
	return f.blownDuring, err
}

func (w *world) run(ctx context.Context, f *fuse) error {
	nodes := slices.Clone(w.nodes)
	turn := make(chan struct{})
	close(turn)
	for i := range nodes {
		switch n := &nodes[i]; {
		case n.Source != nil:
			records := w.input[n.ID]
			s := &source{
				emits: n.Source.Traits().Emits, records: records, portion: (len(records) + w.portions - 1) / w.portions,
				fuse: f, turn: turn, done: make(chan struct{}),
			}
			n.Source, turn = s, s.done
		case n.Sink != nil:
			n.Sink = &sink{replaced: n.Sink.Traits(), fuse: f, target: w.targets[n.ID]}
		default:
			n.Operator = untimed{n.Operator}
		}
	}
	disk := vfs.Faulty{FS: w.disk, Before: func() error { return f.step("storing a checkpoint") }}
	return dataflow.NewJob(dataflow.NewPlan(nodes, 1), dataflow.Options{
		Letter:   deadletter.New,
		Pipeline: "test", Store: stores.NewFolder(disk, "store", 2), Interval: time.Hour, Timeout: time.Hour, BareLetters: true,
		Log: slog.New(slog.DiscardHandler), Stdin: strings.NewReader(""), Stdout: io.Discard,
	}).Run(ctx)
}

func (w *world) output() (map[string][]line, error) {
	output := map[string][]line{}
	for id, target := range w.targets {
		for text := range strings.Lines(target.String()) {
			l, err := parseLine(text)
			if err != nil {
				return nil, fmt.Errorf("sink %s got a record that cannot be compared: %w", id, err)
			}
			output[id] = append(output[id], l)
		}
	}
	return output, nil
}

func (w *world) compare(want map[string][]line) error {
	got, err := w.output()
	if err != nil {
		return err
	}
	var differences []error
	for _, n := range w.nodes {
		if hunks := difference(want[n.ID], got[n.ID]); hunks != "" {
			differences = append(differences, fmt.Errorf("sink %s (- expected, + got):\n%s", n.ID, strings.TrimSuffix(hunks, "\n")))
		}
	}
	return errors.Join(differences...)
}

// fuse blows at one step of a job, and fails every step from then on. The zero fuse never blows.
type fuse struct {
	mu          sync.Mutex
	left        int
	blow        func()
	blownDuring string
}

var errCrash = errors.New("crash")

func (f *fuse) step(doing string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left--; f.left == 0 {
		f.blownDuring = doing
		f.blow()
	}
	if f.blownDuring != "" {
		return errCrash
	}
	return nil
}
