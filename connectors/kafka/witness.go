package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine"
	"streamctl/engine/kit/kafkaclient"
)

// watchPause is the least time between two looks at all topics.
const watchPause = 2 * time.Second

// topicMark is what a topic was when the sink last saw it.
type topicMark struct {
	// ID is empty on brokers before 2.8.
	ID string `json:"id,omitempty"`
	// Ends is the sum of its partitions' end offsets. Neither retention nor compaction lowers that.
	Ends int64 `json:"ends,omitempty"`
}

// witness notices when a topic loses the messages that the sink has written. It is safe for concurrent use.
type witness struct {
	config *sinkConfig
	task   engine.Task
	client *kafkaclient.Client
	// blind says once that the brokers give no ids.
	blind sync.Once

	mu       sync.Mutex
	marks    map[string]topicMark
	lookedAt time.Time
}

// openWitness fails if a topic is not as its mark says, unless the user accepts that.
func openWitness(ctx context.Context, c *sinkConfig, task engine.Task, marks map[string]topicMark, accept bool) (*witness, error) {
	client, err := c.Connect(ctx, task.Log)
	if err != nil {
		return nil, err
	}
	w := &witness{config: c, task: task, client: client, marks: map[string]topicMark{}}
	maps.Copy(w.marks, marks)
	if err := engine.RetryBriefly(ctx, c.Timeout, func() error { return w.inspect(ctx, accept) }); err != nil {
		client.Close()
		return nil, err
	}
	return w, nil
}

func (w *witness) snapshot() map[string]topicMark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.marks)
}

// signature names the first topic that has a mark.
func (w *witness) signature() kafkaclient.Signature {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := kafkaclient.Signature{Writer: w.task.Stamp(), Target: w.config.Topic.String()}
	for name, m := range w.marks {
		if s.Topic == "" || name < s.Topic {
			s.Topic, s.TopicID = name, m.ID
		}
	}
	return s
}

func (w *witness) knows(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, known := w.marks[name]
	return known
}

// adopt marks a topic that exists and is about to get its first message.
func (w *witness) adopt(ctx context.Context, name string) error {
	if w.knows(name) {
		return nil
	}
	topics, err := w.client.DescribeTopics(ctx, name)
	if err != nil {
		return err
	}
	if !topics.Has(name) {
		return engine.Passing(fmt.Errorf("the brokers do not all know topic %s", name))
	}
	id := kafkaclient.TopicIDText(topics[name].ID)
	if id == "" {
		w.blind.Do(func() {
			w.task.Log.Warn("these brokers give topics no ids, so a topic that is made anew is noticed only while it has fewer messages than the old one")
		})
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.marks[name] = topicMark{ID: id}
	return nil
}

// watch inspects the topics, if that is due or urgent. An outage is left to the producer, so that it holds up no idle job.
func (w *witness) watch(ctx context.Context, urgent bool) error {
	w.mu.Lock()
	due := time.Since(w.lookedAt) >= watchPause
	w.mu.Unlock()
	if !due && !urgent {
		return nil
	}
	const patience = 5 * time.Second
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := w.inspect(limited, false)
	if (engine.IsPassing(err) || errors.Is(err, context.DeadlineExceeded)) && ctx.Err() == nil {
		w.task.Log.Debug("looking at the topics failed", "error", err)
		return nil
	}
	return err
}

// explain returns the loss that is behind a fault of the producer, or else that fault.
func (w *witness) explain(ctx context.Context, fault error) error {
	if fault == nil || ctx.Err() != nil {
		return fault
	}
	if loss, isLoss := errors.AsType[*engine.TargetError](w.watch(ctx, true)); isLoss {
		return loss
	}
	return fault
}

// inspect fails if a topic has lost messages, unless accept is set. Otherwise it brings the marks up to date.
func (w *witness) inspect(ctx context.Context, accept bool) error {
	const mostNamed = 5
	defer w.change(func() { w.lookedAt = time.Now() })
	before := w.snapshot()
	now, losses, err := w.compare(ctx, before)
	if len(losses) > 0 {
		// A broker may lag behind a new topic, and a new leader behind the old one's offsets.
		if err = engine.Sleep(ctx, watchPause/4); err == nil {
			now, losses, err = w.compare(ctx, before)
		}
	}
	if err != nil {
		return err
	}
	if len(losses) > mostNamed {
		losses = append(losses[:mostNamed], fmt.Sprintf("%d more topics have lost their messages", len(losses)-mostNamed))
	}
	if loss := strings.Join(losses, "; "); loss != "" && !accept {
		return engine.Lost(errors.New(loss))
	} else if loss != "" {
		w.task.Log.Warn("going on without the messages that are lost, as asked", "loss", loss)
	}
	w.change(func() {
		for name := range before {
			delete(w.marks, name)
		}
		maps.Copy(w.marks, now)
	})
	return nil
}

func (w *witness) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// compare returns the marks of those topics that still exist, and what has happened to any that have lost messages.
func (w *witness) compare(ctx context.Context, before map[string]topicMark) (now map[string]topicMark, losses []string, err error) {
	if len(before) == 0 {
		return nil, nil, nil
	}
	names := slices.Sorted(maps.Keys(before))
	var topics kadm.TopicDetails
	var ends kadm.ListedOffsets
	err = w.client.Ask(ctx, "looking at the sink's topics", func(ctx context.Context) (err error) {
		topics, err = w.describe(ctx, names)
		// One topic that this user may no longer see would fail the whole list.
		sound := slices.DeleteFunc(topics.Names(), func(name string) bool { return topics[name].Err != nil })
		if err != nil || len(sound) == 0 {
			return err
		}
		// A partition without a leader only leaves its topic's sum unknown.
		if ends, err = w.client.Admin.ListEndOffsets(ctx, sound...); len(ends) > 0 {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	now = make(map[string]topicMark, len(names))
	for _, name := range names {
		topic, exists := topics[name]
		was, is := before[name], topicMark{ID: kafkaclient.TopicIDText(topic.ID)}
		var loss string
		switch sum, known := sumOf(ends[name], len(topic.Partitions)); {
		case !exists:
			loss = "was deleted"
		case topic.Err != nil:
			is = was
		case is.ID != was.ID && is.ID != "" && was.ID != "":
			is.Ends, loss = sum, "was deleted and made anew"
		case !known:
			is.Ends = was.Ends
		case sum < was.Ends:
			is.Ends, loss = sum, fmt.Sprintf("has lost its last %d offsets, as after a restore or an unclean election", was.Ends-sum)
		default:
			is.Ends = sum
		}
		if exists {
			now[name] = is
		}
		if loss != "" && !w.mayGo(name) {
			losses = append(losses, "topic "+name+" "+loss)
		}
	}
	return now, losses, nil
}

func (w *witness) mayGo(name string) bool { return w.config.Topic.MayGo(&w.task, name) }

// describe leaves out the topics that do not exist. It keeps those with another fault, which says nothing of their messages.
func (w *witness) describe(ctx context.Context, names []string) (kadm.TopicDetails, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	// That also renews the library's cache, from which the admin client is answered.
	reply, err := w.client.RequestCachedMetadata(ctx, request, time.Nanosecond)
	if err != nil {
		return nil, err
	}
	topics := kadm.TopicDetails{}
	for _, found := range reply.Topics {
		if found.Topic == nil || found.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		topic := kadm.TopicDetail{Topic: *found.Topic, ID: found.TopicID, Err: kerr.ErrorForCode(found.ErrorCode), Partitions: kadm.PartitionDetails{}}
		for _, p := range found.Partitions {
			topic.Partitions[p.Partition] = kadm.PartitionDetail{}
		}
		topics[topic.Topic] = topic
	}
	return topics, nil
}

func sumOf(ends map[int32]kadm.ListedOffset, partitions int) (sum int64, known bool) {
	for _, end := range ends {
		if end.Err != nil {
			return 0, false
		}
		sum += end.Offset
	}
	return sum, len(ends) == partitions
}
