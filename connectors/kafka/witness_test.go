package kafka

import (
	"errors"
	"net"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine"
	"streamctl/engine/value"
)

func wantFault(t *testing.T, err error, fault engine.TargetFault, part string, more ...string) {
	t.Helper()
	wantError(t, err, part, more...)
	if found, ok := errors.AsType[*engine.TargetError](err); !ok || found.Fault != fault {
		t.Fatalf("%v is no target error of fault %d", err, fault)
	}
}

// stop takes the last checkpoint of a run.
func (w *writing) stop() error {
	prepared, err := w.writer.Prepare(w.t.Context(), engine.Barrier{Final: true}, nil)
	if err == nil {
		w.stored.State = prepared.State
	}
	return err
}

func TestLostTopics(t *testing.T) {
	for loss, harm := range map[string]func(*writing){
		"was deleted": func(w *writing) { must(w.t, w.DeleteTopic("out")) },
		"made anew": func(w *writing) {
			must(w.t, w.DeleteTopic("out"))
			must(w.t, w.CreateTopic("out", 1, nil))
			w.produce(messages("out", 0, strings.Fields("a b c d e")...)...)
		},
	} {
		t.Run(loss, func(t *testing.T) {
			eachDelivery(t, func(t *testing.T, delivery string) {
				w, keys := newWriting(newCluster(t)), "topic: out"+delivery
				must(t, w.start(keys))
				w.publish("a")
				harm(w)
				wantFault(t, w.stop(), engine.TargetLost, "topic out", loss)
				wantFault(t, w.start(keys), engine.TargetLost, "topic out", loss)
				if exists := w.PartitionInfos("out") != nil; exists != (loss == "made anew") {
					t.Error("the topic was created again")
				}
				w.stored.AcceptGap = true
				must(t, w.start(keys))
				w.stored.AcceptGap = false
				must(t, w.start(keys))
			})
		})
	}
}

func TestTopicWithFewerOffsets(t *testing.T) {
	w := newWriting(newCluster(t))
	must(t, w.start("topic: out"))
	w.publish("a", "b")
	must(t, w.stop())
	w.stored.State = []byte(strings.Replace(string(w.stored.State), `"ends":2`, `"ends":5`, 1))
	wantFault(t, w.start("topic: out"), engine.TargetLost, "has lost its last 3 offsets")
}

func TestTopicsThatMayGo(t *testing.T) {
	w := newWriting(newCluster(t))
	must(t, w.start("topic: unused"))
	must(t, w.DeleteTopic("unused"))
	must(t, w.start(`topic: "{{table}}"`))
	w.stage(engine.Record{Table: engine.Table{Name: "logs-2026-05"}, Value: value.Raw("a")})
	must(t, w.DeleteTopic("logs-2026-05"))
	must(t, w.stop())
	w.task.GetsLetters = true
	must(t, w.start("topic: letters"))
	w.publish("a")
	must(t, w.DeleteTopic("letters"))
	must(t, w.start("topic: letters"))
}

// Brokers do not tell a user without rights whether a topic exists.
func TestTopicThatHasGoneWithItsACLs(t *testing.T) {
	const keys = `topic: "{{table}}"`
	w := newWriting(newCluster(t))
	must(t, w.start(keys))
	w.stage(engine.Record{Table: engine.Table{Name: "logs-2026-05"}, Value: value.Raw("a")})
	must(t, w.stop())
	host, port, err := net.SplitHostPort(w.ListenAddrs()[0])
	must(t, err)
	number, err := strconv.ParseInt(port, 10, 32)
	must(t, err)
	w.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		w.KeepControl()
		asked, _ := r.(*kmsg.MetadataRequest)
		if len(asked.Topics) != 1 {
			return nil, nil, false
		}
		return &kmsg.MetadataResponse{
			Version: asked.Version, Brokers: []kmsg.MetadataResponseBroker{{Host: host, Port: int32(number)}},
			Topics: []kmsg.MetadataResponseTopic{{Topic: asked.Topics[0].Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code}},
		}, nil, true
	})
	must(t, w.start(keys))
	must(t, w.stop())
}

func TestFirstStartHeedsOtherMarkers(t *testing.T) {
	feed, other := engine.Feed{Sources: "file", Operators: "filter"}, engine.Feed{Sources: "file", Operators: "other"}
	for name, c := range map[string]struct {
		job, topic     string
		feed           engine.Feed
		reset, deleted bool
		refusal        string
	}{
		"a lost store":                     {job: "test", topic: "out", feed: feed, refusal: "the same records"},
		"a renamed file":                   {job: "renamed", topic: "out", feed: feed, refusal: "the same records"},
		"a namesake":                       {job: "test", topic: "out", feed: other, refusal: "these may repeat"},
		"a reset":                          {job: "test", topic: "out", feed: feed, reset: true},
		"a lost store and a deleted topic": {job: "test", topic: "out", feed: feed, deleted: true},
		"another job":                      {job: "other", topic: "out", feed: other},
		"a namesake with its own topic":    {job: "test", topic: "own", feed: feed},
	} {
		t.Run(name, func(t *testing.T) {
			first := newWriting(newCluster(t))
			first.task.Feed = feed
			must(t, first.start(once))
			first.publish("a")
			if first.close(); c.deleted {
				must(t, first.DeleteTopic("out"))
			}
			second, keys := newWriting(first.cluster), "delivery: exactly_once, topic: "+c.topic
			second.task.Pipeline, second.task.Lineage, second.task.Feed, second.task.Resumed = c.job, "new", c.feed, c.reset
			if err := second.start(keys); c.refusal != "" {
				wantFault(t, err, engine.TargetTaken, "sink node of the job test", c.refusal)
			} else {
				must(t, err)
				second.publish("b")
				must(t, second.start(keys))
			}
			if second.close(); !c.reset && !c.deleted {
				must(t, first.start(once))
			}
		})
	}
}

func TestStoredFormat2(t *testing.T) {
	data, err := os.ReadFile("testdata/state-v2.json")
	must(t, err)
	got, err := new(sinkConfig).decodeState(data)
	want := sinkState{2, []byte(`{"version":1,"lineage":"L","sealed":3,"apart":true}`), map[string]topicMark{"out": {"xDbAJ2w3Rk6bW0n1mE0a8Q==", 42}}}
	if must(t, err); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
