package kafka

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

const (
	growingKeys = 300
	growing     = "topics: growing"
)

var javaPartitioner = partitioners[0]

func ownPartitioner(key []byte, partitions int) int {
	return int(crc32.Checksum(key, crc32.MakeTable(crc32.Castagnoli))>>7) % partitions
}

// growingTopic gets rounds of one message per key, whose value begins with the number of its round.
type growingTopic struct {
	*reading
	partitioner        kgo.PartitionerHasher
	partitions, rounds int
	// next is the round that each key must be read with next.
	next map[string]int
}

func newGrowingTopic(t *testing.T, partitioner kgo.PartitionerHasher, partitions int) *growingTopic {
	c := newCluster(t, kfake.SeedTopics(int32(partitions), "growing"))
	return &growingTopic{reading: &reading{cluster: c}, partitioner: partitioner, partitions: partitions, next: map[string]int{}}
}

func (g *growingTopic) growTo(partitions int) {
	if partitions > g.partitions {
		g.admin(func(admin *kadm.Client) error {
			_, err := admin.UpdatePartitions(g.t.Context(), partitions, "growing")
			return err
		})
	}
	g.partitions = partitions
}

// round writes in batches that are small enough for a partition to need several fetches.
func (g *growingTopic) round() {
	var all []*kgo.Record
	for i := range growingKeys {
		key := fmt.Append(nil, "key ", i)
		all = append(all, &kgo.Record{
			Topic: "growing", Key: key, Partition: int32(g.partitioner(key, g.partitions)),
			Value: fmt.Append(nil, g.rounds, " ", strings.Repeat("x", 5000)), Timestamp: time.Unix(1_700_000_000, 0).Add(time.Duration(g.rounds*growingKeys+i) * time.Millisecond),
		})
	}
	g.with(func(cl *kgo.Client) { must(g.t, cl.ProduceSync(g.t.Context(), all...).FirstErr()) },
		kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
	g.rounds++
}

// read takes at least n messages, and returns how many came out of their key's order.
func (g *growingTopic) read(reader engine.Reader, n int) (disordered int) {
	g.t.Helper()
	_, err := g.poll(reader, n)
	must(g.t, err)
	for _, r := range g.records {
		if !strings.HasPrefix(r.Value.Payload(), fmt.Sprint(g.next[r.Key.Payload()], " ")) {
			disordered++
		}
		g.next[r.Key.Payload()]++
	}
	return disordered
}

func (g *growingTopic) unread() int {
	n := g.rounds * growingKeys
	for _, read := range g.next {
		n -= read
	}
	return n
}

// run reads at least n messages, and stops with a checkpoint.
func (g *growingTopic) run(keys string, n int) (disordered int) {
	g.t.Helper()
	reader, err := g.open(keys, true)
	must(g.t, err)
	disordered = g.read(reader, n)
	g.position, err = reader.Snapshot()
	must(g.t, errors.Join(err, reader.Close()))
	return disordered
}

func (g *growingTopic) wantEntangled(want bool) {
	g.t.Helper()
	source := configtest.Node(g.t, Source, g.keys(growing)).Traits()
	splits := g.position
	for number := len(splits); number < g.partitions; number++ {
		splits = append(splits, engine.Split{ID: fmt.Sprint("growing/", number)})
	}
	sets, err := source.Entangled(g.t.Context(), enginetest.Task(g.t), splits)
	must(g.t, err)
	if got := len(sets) > 0; got != want || got && len(sets[0]) != g.partitions {
		g.t.Fatalf("the entangled sets are %v; want all partitions in one: %v", sets, want)
	}
}

func TestGrownTopicKeepsEachKeysOrder(t *testing.T) {
	for name, c := range map[string]struct {
		partitioner kgo.PartitionerHasher
		sizes       []int
	}{
		"doubled":                   {javaPartitioner, []int{2, 4, 4}},
		"from one partition":        {javaPartitioner, []int{1, 1, 2}},
		"keys move among old ones":  {javaPartitioner, []int{2, 3}},
		"several times":             {javaPartitioner, []int{2, 3, 5, 8, 8}},
		"written by librdkafka":     {partitioners[1], []int{3, 4}},
		"written by Sarama":         {partitioners[2], []int{3, 4}},
		"by an unknown partitioner": {ownPartitioner, []int{2, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGrowingTopic(t, c.partitioner, c.sizes[0])
			for _, size := range c.sizes {
				g.growTo(size)
				g.round()
			}
			g.wantEntangled(true)
			perRun := 100
			if name == "by an unknown partitioner" {
				perRun = g.unread()
			}
			for g.unread() > 0 {
				if disordered := g.run(growing, perRun); disordered > 0 {
					t.Fatalf("%d messages are out of order", disordered)
				}
			}
			g.round()
			g.wantEntangled(false)
		})
	}
}

func TestIgnoredGrowth(t *testing.T) {
	g := newGrowingTopic(t, javaPartitioner, 2)
	g.round()
	g.growTo(4)
	g.round()
	if g.run(growing+", ignore_growth: true", g.unread()) == 0 {
		t.Error("the order is kept without a merge, so the other tests show nothing")
	}
}

func TestTopicThatNeverGrewIsNotEntangled(t *testing.T) {
	for _, partitioner := range append(partitioners, ownPartitioner) {
		g := newGrowingTopic(t, partitioner, 4)
		g.round()
		g.round()
		g.wantEntangled(false)
	}
}

// The new partitions are still empty when they are found, and fill while the old ones have a backlog.
func TestTopicGrowsUnderAReader(t *testing.T) {
	g := newGrowingTopic(t, javaPartitioner, 2)
	for range 6 {
		g.round()
	}
	reader, err := g.open(growing, false)
	must(t, err)
	defer func() { must(t, reader.Close()) }()
	disordered := g.read(reader, 1)
	g.growTo(3)
	must(t, reader.Add(t.Context(), []engine.Split{{ID: "growing/2"}}))
	disordered += g.read(reader, 1)
	g.round()
	if disordered += g.read(reader, g.unread()); disordered > 0 {
		t.Fatalf("%d messages are out of order", disordered)
	}
}

func TestSlotStopsBehindAGrownTopic(t *testing.T) {
	for name, behind := range map[string]bool{"behind": true, "caught up": false} {
		t.Run(name, func(t *testing.T) {
			g := newGrowingTopic(t, javaPartitioner, 2)
			for range 8 {
				g.round()
			}
			task := enginetest.Task(t)
			task.Slots = 4
			slot, err := configtest.Node(t, Source, g.keys(growing)).Open(t.Context(), task)
			must(t, err)
			defer func() { must(t, slot.Close()) }()
			must(t, slot.Add(t.Context(), []engine.Split{{ID: "growing/1"}}))
			read := int(g.PartitionInfo("growing", 1).HighWatermark)
			if behind {
				read = 1
			}
			g.read(slot, read)
			r, ok := slot.(*reader)
			if !ok {
				t.Fatalf("the reader is a %T", slot)
			}
			check := func() error {
				return engine.RetryBriefly(t.Context(), patience, func() error {
					if topics, err := r.client.DescribeTopics(t.Context(), "growing"); err != nil || len(topics["growing"].Partitions) < g.partitions {
						return engine.Passing(errors.Join(errors.New("the client has not seen the new partitions"), err))
					}
					return r.checkTopics(t.Context())
				})
			}
			g.growTo(4)
			must(t, check())
			g.round()
			if err := check(); behind {
				wantError(t, err, "topic growing", "start over")
			} else {
				must(t, err)
			}
		})
	}
}

func TestNewClusterRefusesAGrownBacklog(t *testing.T) {
	g := newGrowingTopic(t, javaPartitioner, 2)
	start := func(keys string) error {
		task := enginetest.Task(t)
		task.Slots = 4
		reader, err := configtest.Node(t, Source, g.keys(keys)).Open(t.Context(), task)
		must(t, err)
		return errors.Join(reader.Add(t.Context(), []engine.Split{{ID: "growing/1"}}), reader.Close())
	}
	// To the Java client, this one key of librdkafka's would have been written while there was one partition.
	for i := 0; ; i++ {
		if key := fmt.Append(nil, i); partitioners[1](key, 2) == 0 && javaPartitioner(key, 2) == 1 {
			g.produce(&kgo.Record{Topic: "growing", Key: key})
			break
		}
	}
	must(t, start(growing))
	must(t, g.DeleteRecords("growing", 0, 1))
	g.round()
	must(t, start(growing))
	g.growTo(4)
	g.round()
	wantError(t, start(growing), "topic growing lie as if it had been given more partitions", "no cluster")
	must(t, start(growing+", start: latest"))
	must(t, start(growing+", ignore_growth: true"))
}
