package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"streamctl/engine"
	"streamctl/internal/retry"
)

// defaultMessageBytes is the brokers' default for max.message.bytes.
const defaultMessageBytes = 1_048_588

// topic is what a sink must know of a topic to tell whether a message can be written to it.
type topic struct {
	name       string
	partitions int
	// settings is empty if this user may not see them.
	settings map[string]string
	// mostBytes is the largest batch that the topic, and a producer's buffer, take.
	mostBytes int
	compacted bool
	// A timestamp may lie so many milliseconds from the broker's clock.
	mostBefore, mostAfter int64
}

func newTopic(name string, partitions int, settings map[string]string) *topic {
	number := func(setting string, otherwise int64) int64 {
		if n, err := strconv.ParseInt(settings[setting], 10, 64); err == nil {
			return n
		}
		return otherwise
	}
	const leastBatch = 512 // The library takes no smaller limit.
	t := &topic{
		name: name, partitions: partitions, settings: settings,
		mostBytes:  int(min(max(number("max.message.bytes", defaultMessageBytes), leastBatch), bufferedBytes)),
		compacted:  strings.Contains(settings["cleanup.policy"], "compact"),
		mostBefore: math.MaxInt64, mostAfter: math.MaxInt64,
	}
	if settings["message.timestamp.type"] != "LogAppendTime" {
		either := number("message.timestamp.difference.max.ms", math.MaxInt64)
		t.mostBefore, t.mostAfter = number("message.timestamp.before.max.ms", either), number("message.timestamp.after.max.ms", either)
	}
	return t
}

func (t *topic) fitForProgress() error {
	if policy := t.settings["cleanup.policy"]; t.partitions != 1 || policy != "compact" {
		return fmt.Errorf("the progress topic %s has %d partitions and cleanup.policy %q, so it could lose a marker; it needs one partition and the policy compact alone, which this user must be allowed to see",
			t.name, t.partitions, policy)
	}
	return nil
}

// inspect returns nil if the topic does not exist.
func (cl *client) inspect(ctx context.Context, name string) (*topic, error) {
	topics, err := cl.describeTopics(ctx, name)
	if err != nil || !topics.Has(name) {
		return nil, err
	}
	settings := map[string]string{}
	err = cl.ask(ctx, "reading the settings of "+name, func(ctx context.Context) error {
		described, err := cl.admin.DescribeTopicConfigs(ctx, name)
		for _, resource := range described {
			err = errors.Join(err, resource.Err)
			for _, setting := range resource.Configs {
				settings[setting.Key] = setting.MaybeValue()
			}
		}
		return err
	})
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		cl.events.log.Warn("this user may not see a topic's settings, so messages are checked against Kafka's defaults", "topic", name)
		err = nil
	}
	return newTopic(name, len(topics[name].Partitions), settings), err
}

func missingTopic(name string) error {
	return fmt.Errorf("there is no topic %s; create it, or set create_topics: true", name)
}

func (cl *client) checkWritable(ctx context.Context, name string, mayCreate bool) error {
	topics, err := cl.describeTopics(kadm.WithAuthorizedOps(ctx), name)
	switch allowed := topics[name].AuthorizedOperations; {
	case err != nil:
		return err
	case topics.Has(name) && len(allowed) > 0 && !slices.Contains(allowed, kadm.OpWrite) && !slices.Contains(allowed, kadm.OpAll):
		return cl.explain("writing to "+name, kerr.TopicAuthorizationFailed)
	case topics.Has(name):
		return nil
	case !mayCreate:
		return missingTopic(name)
	}
	return cl.ask(ctx, "trying whether "+name+" can be created", func(ctx context.Context) error {
		replies, err := cl.admin.ValidateCreateTopics(ctx, -1, -1, nil, name)
		return errors.Join(err, replies.Error())
	})
}

// catalog knows the topics that a sink writes to. It is safe for concurrent use.
type catalog struct {
	config *sinkConfig
	client *client
	log    *slog.Logger

	mu     sync.Mutex
	topics map[string]*topic
}

func openCatalog(ctx context.Context, config *sinkConfig, log *slog.Logger) (*catalog, error) {
	cl, err := config.connect(ctx, log)
	if err != nil {
		return nil, err
	}
	c := &catalog{config: config, client: cl, log: log, topics: map[string]*topic{}}
	if config.Topic.IsFixed() {
		err = retry.Briefly(ctx, config.Timeout, func() error {
			_, err := c.lookUp(ctx, config.Topic.String())
			return err
		})
	}
	if err != nil {
		cl.Close()
		return nil, err
	}
	return c, nil
}

func (c *catalog) known(name string) *topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.topics[name]
}

// forget makes the next lookUp of each topic ask again.
func (c *catalog) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.topics)
}

// batchLimit is asked by a producer when it first meets a topic.
func (c *catalog) batchLimit(name string) int32 {
	if t := c.known(name); t != nil {
		return int32(t.mostBytes)
	}
	return defaultMessageBytes
}

// lookUp creates a missing topic, if the config allows.
func (c *catalog) lookUp(ctx context.Context, name string) (t *topic, err error) {
	if t = c.known(name); t != nil {
		return t, nil
	}
	if name == c.config.ProgressTopic {
		// Small segments, because only closed ones are compacted and each start reads the whole topic.
		t, err = c.inspectOrCreate(ctx, name, 1, map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("16777216")})
	} else {
		t, err = c.inspectOrCreate(ctx, name, -1, nil)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.topics[name] = t
	return t, nil
}

func (c *catalog) inspectOrCreate(ctx context.Context, name string, partitions int32, settings map[string]*string) (*topic, error) {
	if t, err := c.client.inspect(ctx, name); t != nil || err != nil {
		return t, err
	}
	if !c.config.CreateTopics && name != c.config.ProgressTopic {
		return nil, missingTopic(name)
	}
	err := c.client.ask(ctx, "creating topic "+name, func(ctx context.Context) error {
		_, err := c.client.admin.CreateTopic(ctx, partitions, -1, settings, name)
		if err == nil {
			c.log.Info("created a topic", "topic", name)
		}
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var t *topic
	err = retry.Briefly(ctx, c.config.Timeout, func() (err error) {
		if t, err = c.client.inspect(ctx, name); t == nil && err == nil {
			return engine.Passing(fmt.Errorf("the brokers do not know the new topic %s yet", name))
		}
		return err
	})
	return t, err
}
