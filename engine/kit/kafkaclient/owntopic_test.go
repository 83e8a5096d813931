package kafkaclient

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine"
	"streamctl/internal/testkit"
)

func connectToFake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, *Client) {
	fake, err := kfake.NewCluster(opts...)
	testkit.Must(t, err)
	t.Cleanup(fake.Close)
	cl, err := (&Connection{Brokers: fake.ListenAddrs(), Timeout: time.Minute}).Connect(t.Context(), slog.New(slog.DiscardHandler))
	testkit.Must(t, err)
	t.Cleanup(cl.Close)
	return fake, cl
}

func TestOwnTopicsAreAsSafeAsTheBrokersAllow(t *testing.T) {
	for name, c := range map[string]struct {
		brokers int
		// refuses is the brokers' policy, on requests as want spells them.
		refuses func(asked string) bool
		want    string
	}{
		"one broker":          {1, nil, "replicas=1 compact insync=1 segment=52428800"},
		"two brokers":         {2, nil, "replicas=2 compact insync=1 segment=52428800"},
		"five brokers":        {5, nil, "replicas=3 compact insync=2 segment=52428800"},
		"segments are fixed":  {3, func(asked string) bool { return !strings.HasSuffix(asked, "segment=") }, "replicas=3 compact insync=2 segment="},
		"nothing may be set":  {3, func(asked string) bool { return !strings.HasSuffix(asked, "insync= segment=") }, "replicas=3 compact insync= segment="},
		"the default is best": {3, func(asked string) bool { return !strings.HasPrefix(asked, "replicas=-1") }, "replicas=-1 compact insync= segment="},
	} {
		t.Run(name, func(t *testing.T) {
			fake, cl := connectToFake(t, kfake.NumBrokers(c.brokers))
			requests := make(chan string, 10)
			fake.ControlKey(kmsg.CreateTopics.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				create, _ := r.(*kmsg.CreateTopicsRequest)
				topic, settings := create.Topics[0], map[string]string{}
				for _, setting := range topic.Configs {
					settings[setting.Name] = *setting.Value
				}
				asked := fmt.Sprintf("replicas=%d %s insync=%s segment=%s", topic.ReplicationFactor, settings["cleanup.policy"], settings["min.insync.replicas"], settings["segment.bytes"])
				requests <- asked
				refusal := &kmsg.CreateTopicsResponse{Version: create.Version, Topics: []kmsg.CreateTopicsResponseTopic{{Topic: topic.Topic, ErrorCode: kerr.PolicyViolation.Code}}}
				return refusal, nil, c.refuses != nil && c.refuses(asked)
			})
			testkit.Must(t, cl.CreateOwn(t.Context(), OwnTopic{Name: "own", Partitions: 1, Settings: Compacted()}))
			var last string
			for len(requests) > 0 {
				last = <-requests
			}
			if last != c.want {
				t.Errorf("the topic was made with %s, want %s", last, c.want)
			}
		})
	}
}

// Under ZooKeeper, brokers refuse more replicas than there are brokers up.
func TestOwnTopicsWaitForABrokerThatIsDown(t *testing.T) {
	fake, cl := connectToFake(t, kfake.NumBrokers(2))
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), cl)
	testkit.Must(t, err)
	metadata.Topics = []kmsg.MetadataResponseTopic{{Topic: new("other"), Partitions: []kmsg.MetadataResponseTopicPartition{{Replicas: []int32{0, 1, 2}}}}}
	fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		return metadata, nil, true
	})
	err = cl.CreateOwn(t.Context(), OwnTopic{Name: "own", Partitions: 1})
	if testkit.WantError(t, err, "only 2 of the 3 brokers are up"); !engine.IsPassing(err) {
		t.Error("the job would stop")
	}
}

func TestBatchesLeaveRoomForTheTopicsOwnCodec(t *testing.T) {
	for codec, want := range map[string]int{"producer": 64_000, "uncompressed": 64_000, "snappy": 62_936, "zstd": 62_936, "": 62_936} {
		if got := newTopic("t", 1, map[string]string{"max.message.bytes": "64000", "compression.type": codec}).MostBytes; got != want {
			t.Errorf("with compression.type %q a batch may have %d bytes, want %d", codec, got, want)
		}
	}
}
