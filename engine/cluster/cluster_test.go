package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/checkpoint"
	"streamctl/checkpoint/stores"
	"streamctl/connectors/file"
	"streamctl/connectors/kafka"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/dataflow"
	"streamctl/engine/kit/kafkaclient"
	"streamctl/engine/value"
	"streamctl/formats/deadletter"
	"streamctl/internal/objects"
	"streamctl/internal/testkit"
	"streamctl/internal/vfs"
)

// patience bounds every wait. No test relies on it passing.
const patience = 2 * time.Minute

var must = testkit.Must

var wantError = testkit.WantError

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// step is an operator that calls a function for each record.
type step struct {
	traits engine.OperatorTraits
	each   func(r *engine.Record, state engine.State) error
	state  engine.State
}

func (s step) Traits() engine.OperatorTraits { return s.traits }
func (step) Flush(*engine.Output) error      { return nil }

func (s step) Open(_ context.Context, _ engine.Task, state engine.State) (engine.Processor, error) {
	s.state = state
	return s, nil
}

func (s step) Process(batch []engine.Record, out *engine.Output) (err error) {
	for i := range batch {
		err = errors.Join(err, s.each(out.Emit(&batch[i]), s.state))
	}
	return err
}

// keyByText makes a message's text its key. The text "truncate" is a fence.
var keyByText = step{traits: engine.OperatorTraits{Rekeys: true, Shuffles: true}, each: func(r *engine.Record, _ engine.State) error {
	if r.Key = r.Value; r.Value.Payload() == "truncate" {
		r.Op = engine.OpTruncate
	}
	return nil
}}

// count adds to each record's text how many its key has had since the last truncate.
var count = step{traits: engine.OperatorTraits{Keyed: true, Stateful: true}, each: func(r *engine.Record, state engine.State) error {
	if r.Op.IsFence() {
		return state.Clear(r.Table)
	}
	before, err := state.Get(r.Table, r.Key)
	r.Value = value.Raw(fmt.Sprint(r.Key.Payload(), " ", before.Int()+1))
	return errors.Join(err, state.Put(r.Table, r.Key, value.Int64(before.Int()+1)))
}}

// site is a stand-in for Kafka and a shared folder, with a job that counts the texts in topic "in" into a file.
type site struct {
	t      *testing.T
	fake   *kfake.Cluster
	client *kgo.Client
	broker string
	dir    string
	sent   int
}

const partitions, keyCount = 3, 20

func newSite(t *testing.T) *site {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in"), kfake.GroupMinSessionTimeout(time.Second))
	must(t, err)
	t.Cleanup(fake.Close)
	s := &site{t: t, fake: fake, broker: fake.ListenAddrs()[0], dir: t.TempDir()}
	s.client, err = kgo.NewClient(kgo.SeedBrokers(s.broker), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	t.Cleanup(s.client.Close)
	return s
}

func (s *site) definition(slots int, once bool) Definition {
	folder := filepath.Join(s.dir, "store")
	store := stores.NewFolder(vfs.Disk{}, folder, 3)
	return Definition{
		Settings: &Settings{
			Connection: kafkaclient.Connection{Brokers: []string{s.broker}, Timeout: patience},
			Slots:      slots, SessionTimeout: 3 * time.Second, TransactionTimeout: 2 * patience, // No successor may wait for that.
		},
		Nodes: []dataflow.Node{
			{ID: "in", Type: "kafka", Source: configtest.Node(s.t, kafka.Source, fmt.Sprintf("{brokers: %q, topics: in}", s.broker))},
			{ID: "by_text", Type: "step", Operator: keyByText, Inputs: inputs("in")},
			{ID: "count", Type: "step", Operator: count, Inputs: inputs("by_text")},
			{ID: "out", Type: "file", Sink: configtest.Node(s.t, file.Sink, fmt.Sprintf("{path: %q}", filepath.Join(s.dir, "out"))), Inputs: inputs("count")},
		},
		Parallelism: 2, Store: store, Location: objects.Location{Folder: folder}, Keys: map[string]string{"sources.in.topics": "in"},
		Options: dataflow.Options{
			Letter:   deadletter.New,
			Pipeline: "test", Store: store, Interval: 100 * time.Millisecond, Timeout: time.Hour, Once: once,
			Log: slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})), Stdout: io.Discard,
		},
	}
}

func (s *site) produce(partition int, texts ...string) {
	var messages []*kgo.Record
	for _, text := range texts {
		messages = append(messages, &kgo.Record{Topic: "in", Partition: int32(partition), Value: []byte(text)})
	}
	must(s.t, s.client.ProduceSync(s.t.Context(), messages...).FirstErr())
}

// send gives each key one more message in each partition.
func (s *site) send() {
	texts := make([]string, keyCount)
	for key := range texts {
		texts[key] = fmt.Sprint("key", key)
	}
	for partition := range partitions {
		s.produce(partition, texts...)
	}
	s.sent += partitions
}

func (s *site) lines() []string {
	data, err := os.ReadFile(filepath.Join(s.dir, "out"))
	if !errors.Is(err, os.ErrNotExist) {
		must(s.t, err)
	}
	return slices.Collect(strings.Lines(string(data)))
}

func (s *site) awaitAll() {
	s.t.Helper()
	eventually(s.t, "every record has arrived", func() bool { return len(s.lines()) >= s.sent*keyCount })
}

func (s *site) wantEachCountOnceInOrder() {
	s.t.Helper()
	counts := map[string]int{}
	for _, line := range s.lines() {
		key := strings.Split(line, `"`)[7]
		if counts[key]++; !strings.Contains(line, fmt.Sprintf(`"%s %d"`, key, counts[key])) {
			s.t.Fatalf("got %s as number %d of its key", line, counts[key])
		}
	}
	if got := len(s.lines()); got != s.sent*keyCount {
		s.t.Fatalf("got %d records, want %d", got, s.sent*keyCount)
	}
}

type running struct {
	*Worker
	kill context.CancelFunc
	done chan error
}

func (s *site) start(definition Definition) running {
	ctx, kill := context.WithCancel(s.t.Context())
	w := running{NewWorker(definition), kill, make(chan error, 1)}
	go func() {
		w.done <- w.Run(ctx)
		close(w.done)
	}()
	s.t.Cleanup(func() { <-w.done }) //nolint:errcheck // The test has looked at the outcome, if it cares.
	return w
}

func (w running) local() (jobs []*dataflow.Job) {
	for _, t := range w.Tasks() {
		if t.Job != nil && t.Job.Status().State == dataflow.Running {
			jobs = append(jobs, t.Job)
		}
	}
	return jobs
}

func (w running) stop() error {
	w.Drain()
	return <-w.done
}

func (s *site) runAlone() error {
	d := s.definition(1, true)
	return dataflow.NewJob(d.plan(), d.Options).Run(s.t.Context())
}

func TestWorkersComeAndGo(t *testing.T) {
	const tasks = 2 + 2 + 1
	s := newSite(t)
	first := s.start(s.definition(2, false))
	s.send()
	s.awaitAll()
	before := first.local()

	second := s.start(s.definition(2, false))
	s.send()
	eventually(t, "both workers run their share", func() bool { return len(second.local()) == tasks/2 && len(first.local()) == tasks-tasks/2 })
	for _, job := range first.local() {
		if !slices.Contains(before, job) || job.Status().Restarts > 0 {
			t.Error("a task that did not move was started again")
		}
	}
	s.send()
	first.kill()
	wantError(t, <-first.done, "canceled")
	s.send()
	s.awaitAll()

	d := s.definition(2, false)
	eventually(t, "one worker has all tasks", func() bool {
		stored, err := d.Inspect(t.Context())
		must(t, err)
		return len(stored) == tasks && !slices.ContainsFunc(stored, func(t StoredTask) bool { return t.Owner == "" || len(t.Checkpoints) != 1 })
	})
	eventually(t, "the topics between the stages are trimmed", func() bool {
		starts, err := kadm.NewClient(s.client).ListStartOffsets(t.Context())
		must(t, err)
		trimmed := 0
		starts.Each(func(start kadm.ListedOffset) {
			if strings.Contains(start.Topic, "_stage") && start.Offset > 0 {
				trimmed++
			}
		})
		return trimmed == 2+1
	})
	must(t, second.stop())
	s.wantEachCountOnceInOrder()
}

func TestMovesKeepTheState(t *testing.T) {
	s := newSite(t)
	s.send()
	must(t, s.runAlone())

	s.send()
	must(t, <-s.start(s.definition(3, true)).done)
	s.wantEachCountOnceInOrder()
	wantError(t, s.runAlone(), "spread over a cluster", "streamctl drain")

	// With no checkpoint before the last, the first stage's records are still between the stages when the worker stops.
	s.send()
	slow := s.definition(2, false)
	slow.Options.Interval, slow.Options.Metered = time.Hour, true
	w := s.start(slow)
	eventually(t, "the source has read them", func() bool { return w.Status().Read == partitions*keyCount && len(w.local()) == 5 })
	must(t, w.stop())
	if len(s.lines()) == s.sent*keyCount {
		t.Fatal("nothing is left to drain")
	}
	_, err := slow.Drain(t.Context())
	must(t, err)
	s.wantEachCountOnceInOrder()

	s.send()
	must(t, s.runAlone())
	s.wantEachCountOnceInOrder()
	topics, err := kadm.NewClient(s.client).ListTopics(t.Context())
	must(t, err)
	folders, err := os.ReadDir(filepath.Join(s.dir, "store"))
	if must(t, err); len(topics) != 1 || len(folders) != 1 {
		t.Errorf("the topics %v and the folders %v are left", topics.Names(), folders)
	}
}

func TestTruncatePassesEveryStageOnce(t *testing.T) {
	s := newSite(t)
	s.produce(0, "a", "b", "c", "d", "a", "truncate", "a", "b", "c", "d")
	must(t, <-s.start(s.definition(3, true)).done)
	var texts []string
	for _, line := range s.lines() {
		texts = append(texts, strings.Split(line, `"`)[11])
	}
	at := max(slices.Index(texts, "truncate"), 0)
	slices.Sort(texts[:at])
	slices.Sort(texts[at+1:])
	if got, want := strings.Join(texts, ","), "a 1,a 2,b 1,c 1,d 1,truncate,a 1,b 1,c 1,d 1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// While a worker is out of the group, the others may change the job.
func TestWorkerThatDropsOutEntersAfresh(t *testing.T) {
	s := newSite(t)
	w := s.start(s.definition(2, false))
	s.send()
	s.awaitAll()
	run := func() string {
		stored, err := s.definition(2, false).Store.Retained(t.Context(), dataflow.WholeTask)
		must(t, err)
		d, err := deploymentIn(stored[len(stored)-1].Manifest)
		must(t, err)
		return d.Run
	}
	before := run()
	w.mu.Lock()
	id, _ := w.membership.consumer.GroupMetadata()
	w.mu.Unlock()
	leave := kmsg.LeaveGroupRequest{Group: groupOf("test"), Members: []kmsg.LeaveGroupRequestMember{{MemberID: id}}}
	_, err := leave.RequestWith(t.Context(), s.client)
	must(t, err)
	eventually(t, "the worker has begun a new run", func() bool { return run() != before })
	s.send()
	s.awaitAll()
	must(t, w.stop())
	s.wantEachCountOnceInOrder()
}

// A real broker answers so until it has made the topic of the groups.
func TestFirstWorkerWaitsForACoordinator(t *testing.T) {
	s, refusals := newSite(t), 3
	s.fake.ControlKey(int16(kmsg.FindCoordinator), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if refusals--; refusals < 0 {
			return nil, nil, false
		}
		s.fake.KeepControl()
		asked, _ := request.(*kmsg.FindCoordinatorRequest)
		return &kmsg.FindCoordinatorResponse{Version: asked.Version, Coordinators: []kmsg.FindCoordinatorResponseCoordinator{
			{Key: asked.CoordinatorKeys[0], ErrorCode: kerr.CoordinatorNotAvailable.Code},
		}}, nil, true
	})
	s.send()
	must(t, <-s.start(s.definition(1, true)).done)
	s.wantEachCountOnceInOrder()
}

func TestOtherJobsAreRefused(t *testing.T) {
	s := newSite(t)
	first := s.start(s.definition(2, false))
	eventually(t, "the first worker runs", func() bool { return len(first.local()) == 5 })

	edited, elsewhere := s.definition(3, false), s.definition(2, false)
	edited.Keys = map[string]string{"sources.in.topics": "other", "sources.in.group": "g"}
	elsewhere.Location.Folder = t.TempDir()
	elsewhere.Store = stores.NewFolder(vfs.Disk{}, elsewhere.Location.Folder, 1)
	for _, d := range []*Definition{&edited, &elsewhere} {
		d.Settings.SessionTimeout = -time.Hour // They need not wait for the first to be gone.
	}
	wantError(t, <-s.start(edited).done, "cluster.slots is 3 here, but 2 there", `sources.in.topics is "other" here, but "in" there`, `sources.in.group is "g" here, but not set there`)
	wantError(t, <-s.start(elsewhere).done, "storage that all workers share")
	_, err := edited.Drain(t.Context())
	wantError(t, err, "stop them all first")
	must(t, first.stop())
	wantError(t, <-s.start(elsewhere).done, "already have a job of this name", "storage that all workers share")

	recut := s.definition(2, false)
	recut.Nodes = slices.Delete(recut.Nodes, 2, 3)
	recut.Nodes[2].Inputs = inputs("by_text")
	wantError(t, <-s.start(recut).done, "streamctl drain")
}

func TestReplacedOwnerStoresNothing(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	definition := s.definition(2, false)
	session, err := definition.connect(ctx)
	must(t, err)
	defer session.client.Close()
	var d *deployed
	must(t, session.withHome(ctx, func(h *home, _ *deployment) (err error) {
		d, err = session.spread(ctx, h)
		return err
	}))
	folder := d.folderOf(d.layout.tasks()[1])
	acquire := func() checkpoint.Lease {
		lease, err := d.store(nil).Acquire(ctx, folder)
		must(t, err)
		t.Cleanup(func() { must(t, lease.Close()) })
		return lease
	}
	old := acquire()
	must(t, old.Commit(ctx, &checkpoint.Manifest{ID: 10}))
	must(t, old.Check(ctx))
	// This one is paused between its check and its commit.
	paused, err := (&authority{deployed: d}).Take(ctx, folder)
	must(t, err)
	next := acquire()
	if err := old.Check(ctx); !errors.Is(err, checkpoint.ErrFenced) {
		t.Errorf("the old owner's check gives %v", err)
	}
	if paused.Confirm(ctx, []stores.Ref{paused.Ref(11)}) == nil {
		t.Error("the paused owner has committed")
	}
	must(t, paused.Close())
	if last := acquire(); last.Latest().Manifest.ID != 10 || next.Owner() <= paused.Owner() || last.Owner() <= next.Owner() {
		t.Errorf("the owners are %d, %d and %d, and the last finds %+v", paused.Owner(), next.Owner(), last.Owner(), last.Latest())
	}
}

// The samples must never be rewritten.
func TestFormat1(t *testing.T) {
	data, err := os.ReadFile("testdata/deployment-v1.json")
	must(t, err)
	stored, err := deploymentIn(&checkpoint.Manifest{Cluster: data})
	must(t, err)
	d, err := (&session{Definition: &Definition{Nodes: graph("kafka rekey keep table"), Parallelism: 1}}).deploy(stored)
	must(t, err)
	must(t, d.admit(2, false, map[string]string{"sources.kafka.topics.0": "in"}))
	last := d.layout.tasks()[3]
	got := fmt.Sprint(d.Group, " ", d.tasksTopic(), " ", d.progressTopic(), " ", d.topicOf(last.stage), " ", d.folderOf(last))
	if want := "streamctl-cluster-shop _streamctl_shop_abcdefgh_tasks _streamctl_shop_abcdefgh_progress _streamctl_shop_abcdefgh_stage2 abcdefgh-stage2-slot1"; got != want {
		t.Errorf("got %s", got)
	}
	data, err = os.ReadFile("testdata/pointer-v1.json")
	must(t, err)
	if refs, err := decodePointer(data); err != nil || !slices.Equal(refs, []stores.Ref{{ID: 12, Owner: 31}}) {
		t.Errorf("got %v, %v", refs, err)
	}
}
