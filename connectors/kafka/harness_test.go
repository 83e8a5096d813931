package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

// patience bounds every wait. No test relies on it passing.
const patience = 30 * time.Second

// The stand-in's goroutines, which it starts per connection and transaction.
var standIn = []goleak.Option{
	goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*clientConn).read"),
	goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*clientConn).write"),
	goleak.IgnoreAnyFunction("github.com/twmb/franz-go/pkg/kfake.(*group).manage"),
}

var must = testkit.Must

var wantError = testkit.WantError

func wantTexts(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// cluster is a stand-in for Kafka with the topic "in", of one partition.
type cluster struct {
	*kfake.Cluster
	t *testing.T
}

func newCluster(t *testing.T, opts ...kfake.Opt) cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.SeedTopics(1, "in")}, opts...)...)
	must(t, err)
	t.Cleanup(fake.Close)
	return cluster{fake, t}
}

func (c cluster) keys(more string) string {
	return fmt.Sprintf("{brokers: %q, %s}", c.ListenAddrs()[0], more)
}

// with calls use with a client that is closed afterwards.
func (c cluster) with(use func(*kgo.Client), opts ...kgo.Opt) {
	cl, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(c.t, err)
	defer cl.Close()
	use(cl)
}

func messages(topic string, partition int32, values ...string) (all []*kgo.Record) {
	for _, v := range values {
		all = append(all, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(v)})
	}
	return all
}

func (c cluster) produce(all ...*kgo.Record) {
	c.with(func(cl *kgo.Client) { must(c.t, cl.ProduceSync(c.t.Context(), all...).FirstErr()) })
}

// begin leaves a transaction open, and returns the function that ends it.
func (c cluster) begin(id string, all ...*kgo.Record) (end func(commit bool)) {
	cl, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.TransactionalID(id), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(c.t, err)
	c.t.Cleanup(cl.Close)
	must(c.t, cl.BeginTransaction())
	must(c.t, cl.ProduceSync(c.t.Context(), all...).FirstErr())
	return func(commit bool) { must(c.t, cl.EndTransaction(c.t.Context(), kgo.TransactionEndTry(commit))) }
}

// committed returns what a read_committed reader finds in a topic, up to a message that it adds to each partition.
func (c cluster) committed(topic string) (found []*kgo.Record) {
	const end = "the end"
	partitions := len(c.PartitionInfos(topic))
	for p := range int32(partitions) {
		c.produce(&kgo.Record{Topic: topic, Partition: p, Key: []byte(end)})
	}
	ends := map[int32]int64{}
	for _, info := range c.PartitionInfos(topic) {
		ends[info.Partition] = info.HighWatermark - 1
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	c.with(func(cl *kgo.Client) {
		for partitions > 0 {
			fetches := cl.PollFetches(ctx)
			must(c.t, fetches.Err())
			for m := range fetches.RecordsAll() {
				if string(m.Key) != end {
					found = append(found, m)
				} else if m.Offset == ends[m.Partition] {
					partitions--
				}
			}
		}
	}, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return found
}

func (c cluster) values(topic string) (values []string) {
	for _, m := range c.committed(topic) {
		values = append(values, string(m.Value))
	}
	return values
}

func (c cluster) admin(use func(*kadm.Client) error) {
	c.with(func(cl *kgo.Client) { must(c.t, use(kadm.NewClient(cl))) })
}

// reading is a source that goes on from where its last run ended.
type reading struct {
	cluster
	position []engine.Split
	records  []engine.Record
}

func (r *reading) open(keys string, once bool) (engine.Reader, error) {
	task := enginetest.Task(r.t)
	task.Once = once
	return enginetest.OpenReader(r.t, configtest.Node(r.t, Source, r.keys(keys)), task, r.position)
}

// poll reads until it has n values, the reader ends, or it fails.
func (r *reading) poll(reader engine.Reader, n int) (values []string, err error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	var out engine.Output
	for len(out.Records) < n && err == nil && ctx.Err() == nil {
		err = reader.Poll(ctx, &out)
	}
	for _, record := range out.Records {
		values = append(values, record.Value.Payload())
	}
	if r.records = out.Records; errors.Is(err, io.EOF) {
		err = nil
	}
	return values, errors.Join(err, ctx.Err())
}

// once runs as with --once.
func (r *reading) once(keys string) (values []string, err error) {
	reader, err := r.open(keys, true)
	if err != nil {
		return nil, err
	}
	defer func() { must(r.t, reader.Close()) }()
	if values, err = r.poll(reader, 1<<30); err != nil {
		return values, err
	}
	if r.position, err = reader.Snapshot(); err == nil {
		if durable, ok := reader.(engine.DurableReader); ok {
			durable.Durable(r.t.Context(), r.position)
		}
	}
	return values, err
}

func (r *reading) want(keys string, values ...string) {
	r.t.Helper()
	got, err := r.once(keys)
	must(r.t, err)
	slices.Sort(got)
	wantTexts(r.t, got, values...)
}

func (r *reading) wantFailure(keys, part string, more ...string) {
	r.t.Helper()
	got, err := r.once(keys)
	wantError(r.t, err, part, more...)
	wantTexts(r.t, got)
}
