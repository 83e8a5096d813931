//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/e2e/internal/servers"
)

// broker is a running Kafka, or its stand-in, as one test sees it.
type broker struct {
	t      testing.TB
	addr   string
	client *kgo.Client
	admin  *kadm.Client
	// replicas is how many each new topic gets.
	replicas int16
	// kill ends the broker at once, and revive starts it on the same data.
	kill, revive func()
}

func dialBroker(t testing.TB, addr string) broker {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.MetadataMinAge(50*time.Millisecond))
	must(t, err)
	t.Cleanup(client.Close)
	return broker{t: t, addr: addr, client: client, admin: kadm.NewClient(client), replicas: 1}
}

func startKafka(t testing.TB, options servers.KafkaOptions) (broker, *servers.Kafka) {
	k, err := servers.StartKafka(t.Context(), options)
	requireStarted(t, err)
	t.Cleanup(func() { must(t, k.Stop()) })
	b := dialBroker(t, k.Addr)
	b.kill, b.revive = func() { must(t, k.Kill()) }, func() { must(t, k.Restart(t.Context())) }
	return b, k
}

func (b broker) subtest(t *testing.T, name string, test func(*testing.T, broker)) {
	t.Run(name, func(t *testing.T) {
		b.t = t
		test(t, b)
	})
}

func (b broker) createTopic(name string, partitions int32, settings map[string]*string) {
	b.t.Helper()
	_, err := b.admin.CreateTopic(b.t.Context(), partitions, b.replicas, settings, name)
	must(b.t, err)
	eventually(b.t, func() error {
		ends, err := b.admin.ListEndOffsets(b.t.Context(), name)
		if err != nil {
			return err
		}
		return ends.Error()
	})
}

func (b broker) produce(topic string, values ...string) {
	b.t.Helper()
	var messages []*kgo.Record
	for _, v := range values {
		messages = append(messages, &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(v)})
	}
	must(b.t, b.client.ProduceSync(b.t.Context(), messages...).FirstErr())
}

// endOffsets returns the sum of the end offsets of the topics' partitions.
func (b broker) endOffsets(topics ...string) (sum int64) {
	ends, err := b.admin.ListEndOffsets(b.t.Context(), topics...)
	must(b.t, err)
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum
}

// committed returns what a read_committed reader finds in a topic that nobody writes to any more.
func (b broker) committed(topic string) (found []*kgo.Record) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(b.t, err)
	defer reader.Close()
	// A last message in each partition shows when all before it have been read.
	const last = "the end"
	topics, err := b.admin.ListTopics(ctx, topic)
	must(b.t, err)
	open := len(topics[topic].Partitions)
	for partition := range int32(open) {
		must(b.t, reader.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(last)}).FirstErr())
	}
	for open > 0 {
		fetches := reader.PollFetches(ctx)
		must(b.t, fetches.Err())
		for m := range fetches.RecordsAll() {
			if string(m.Key) == last {
				open--
			} else {
				found = append(found, m)
			}
		}
	}
	return found
}

const kafkaPrinting = `
checkpoint: {interval: 50ms}
sources:
  in: {type: kafka, brokers: %q, %s}
sinks:
  console: {type: print, inputs: [in]}
`

func (b broker) printing(keys string) *job { return newJob(b.t, kafkaPrinting, b.addr, keys) }

func TestKafka(t *testing.T) {
	t.Parallel()
	b, k := startKafka(t, servers.KafkaOptions{Security: true, Properties: map[string]string{"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500"}})
	b.subtest(t, "logins", func(t *testing.T, b broker) { kafkaLogins(t, b, k.Secure) })
	b.subtest(t, "logins from Connect files", func(t *testing.T, b broker) { connectLogins(t, b, k.Secure) })
	kafkaCases(t, b)
}

// kafkaCases need no login.
func kafkaCases(t *testing.T, b broker) {
	b.subtest(t, "an end behind aborted messages", kafkaEnd)
	b.subtest(t, "new topics and partitions", kafkaDiscovery)
	b.subtest(t, "a topic that grows", kafkaGrowth)
	b.subtest(t, "a group's offsets", kafkaGroup)
	b.subtest(t, "gaps", kafkaGaps)
	b.subtest(t, "bad messages", kafkaBadMessages)
	b.subtest(t, "a topic that compresses again", kafkaRecompression)
	b.subtest(t, "exactly once", kafkaExactlyOnce)
}

func kafkaLogins(t *testing.T, b broker, secure servers.KafkaSecurity) {
	b.createTopic("secure", 1, nil)
	b.produce("secure", "hello")
	j := newJob(t, "")
	must(t, os.WriteFile(j.path("token"), []byte(secure.Token(time.Now().Add(time.Hour))+"\n"), 0o600))
	trust := fmt.Sprintf("tls: {ca_file: %q}", secure.CAFile)
	login := func(mechanism, password string) string {
		return fmt.Sprintf("%s, sasl: {mechanism: %s, username: %q, password: %q}", trust, mechanism, secure.User.Username, password)
	}

	successes := 0
	for _, c := range []struct{ addr, keys, failure string }{
		{secure.TLSAddr, trust, ""},
		{secure.MutualTLSAddr, fmt.Sprintf("tls: {ca_file: %q, cert_file: %q, key_file: %q}", secure.CAFile, secure.CertFile, secure.KeyFile), ""},
		{secure.SASLAddr, login("plain", secure.User.Password), ""},
		{secure.SASLAddr, login("scram-sha-256", secure.User.Password), ""},
		{secure.SASLAddr, login("scram-sha-512", secure.User.Password), ""},
		{secure.SASLAddr, trust + ", sasl: {mechanism: oauthbearer, token_file: token}", ""},
		{secure.SASLAddr, login("plain", secretMark), "check the credentials"},
		{secure.SASLAddr, login("scram-sha-512", secretMark), "check the credentials"},
		{secure.SASLAddr, trust + ", sasl: {mechanism: oauthbearer, token: " + secretMark + "}", "check the credentials"},
		{secure.SASLAddr, trust, "tls and sasl match"},
		{secure.TLSAddr, "", "tls endpoint"},
		{secure.TLSAddr, "tls: {enabled: true}", "tls.ca_file"},
		{secure.MutualTLSAddr, trust, "tls"},
		{freeAddress(t).String(), "", "check that the broker runs"},
	} {
		j.rewrite(`
name: login%d
x-kafka: &kafka {type: kafka, brokers: %q, timeout: 5s, %s}
sources:
  in: {<<: *kafka, topics: secure}
sinks:
  out: {<<: *kafka, inputs: [in], topic: secure.copy, delivery: exactly_once}
`, successes, c.addr, c.keys)
		if c.failure != "" {
			failed := j.wantFailure(c.addr, c.failure)
			t.Log(failed.stderr.String())
			wantNoSecret(t, failed)
			continue
		}
		j.spawn(nil, "validate", "--connect").wantExit(0)
		j.once()
		successes++
	}
	if got := len(b.committed("secure.copy")); got != successes {
		t.Errorf("%d logins have copied %d messages", successes, got)
	}
}

func kafkaEnd(t *testing.T, b broker) {
	b.createTopic("ends", 1, nil)
	begin := func(value string) (end func(kgo.TransactionEndTry)) {
		producer, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.TransactionalID(value))
		must(t, err)
		t.Cleanup(producer.Close)
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "ends", Value: []byte(value)}).FirstErr())
		return func(how kgo.TransactionEndTry) { must(t, producer.EndTransaction(t.Context(), how)) }
	}
	// A broker writes a transaction's markers after it has answered.
	awaitStable := func(offset int64) {
		eventually(t, func() error {
			stable, err := b.admin.ListCommittedOffsets(t.Context(), "ends")
			if got := stable["ends"][0].Offset; err == nil && got != offset {
				err = fmt.Errorf("the last stable offset is %d, want %d", got, offset)
			}
			return err
		})
	}
	begin("kept")(kgo.TryCommit)
	awaitStable(2)
	endAborted, endLate := begin("aborted"), begin("late")
	endAborted(kgo.TryAbort)
	awaitStable(3)
	j := b.printing("topics: ends")
	wantRecords(t, j.once(), `append  "kept"`)
	endLate(kgo.TryCommit)
	awaitStable(6)
	wantRecords(t, j.once(), `append  "late"`)
}

func kafkaDiscovery(t *testing.T, b broker) {
	p := b.printing("topic_pattern: found.*, start: latest, discovery_interval: 100ms").start()
	b.createTopic("found1", 1, nil)
	b.produce("found1", "in a new topic")
	p.awaitRecords(1)
	_, err := b.admin.CreatePartitions(t.Context(), 1, "found1")
	must(t, err)
	manual, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond))
	must(t, err)
	defer manual.Close()
	eventually(t, func() error {
		manual.ForceMetadataRefresh()
		return manual.ProduceSync(t.Context(), &kgo.Record{Topic: "found1", Partition: 1, Value: []byte("in a new partition")}).FirstErr()
	})
	p.awaitRecords(2)
	wantRecords(t, p.drain(), `append  "in a new topic"`, `append  "in a new partition"`)
}

func kafkaGroup(t *testing.T, b broker) {
	b.createTopic("grouped", 1, nil)
	b.produce("grouped", "a", "b")
	wantOffset := func(group string, want int64) {
		t.Helper()
		offsets, err := b.admin.FetchOffsets(t.Context(), group)
		if got, _ := offsets.Lookup("grouped", 0); err != nil || got.At != want {
			t.Errorf("group %s is at %d, %v; want %d", group, got.At, err, want)
		}
	}
	wantRecords(t, b.printing("topics: grouped, group: fresh").once(), `append  "a"`, `append  "b"`)
	wantOffset("fresh", 2)

	member, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.ConsumerGroup("connect-old"), kgo.ConsumeTopics("grouped"), kgo.DisableAutoCommit())
	must(t, err)
	must(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))
	j := b.printing("topics: grouped, group: connect-old")
	j.wantFailure("group connect-old has 1 active members")
	member.Close()
	wantRecords(t, j.once("--print"), `append  "b"`)
	wantOffset("connect-old", 1)
	wantRecords(t, j.once(), `append  "b"`)
	wantOffset("connect-old", 2)
}

func kafkaGaps(t *testing.T, b broker) {
	b.createTopic("gappy", 1, nil)
	b.produce("gappy", "a")
	trimmed, recreated := b.printing("topics: gappy"), b.printing("topics: gappy")
	trimmed.once()
	b.produce("gappy", "b", "c", "d")
	recreated.once()
	_, err := b.admin.DeleteRecords(t.Context(), kadm.Offsets{"gappy": {0: {Topic: "gappy", At: 3}}})
	must(t, err)
	trimmed.wantFailure("partition gappy/0", "offsets 1 to 2 were removed")
	trimmed.rewrite(kafkaPrinting, b.addr, "topics: gappy, on_gap: skip")
	wantRecords(t, trimmed.once(), `append  "d"`)

	running := b.printing("topic_pattern: gappy, discovery_interval: 100ms").start()
	running.awaitRecords(1)
	_, err = b.admin.DeleteTopic(t.Context(), "gappy")
	must(t, err)
	b.createTopic("gappy", 1, nil)
	dialBroker(t, b.addr).produce("gappy", "1", "2", "3", "4", "5")
	recreated.wantFailure("partition gappy/0", "deleted and created again")
	running.wantExit(1)
	running.awaitLog("messages are lost in partition gappy/0")
	wantRecords(t, running.records(), `append  "d"`)
}

func kafkaBadMessages(t *testing.T, b broker) {
	const pipeline = `
x-kafka: &kafka {type: kafka, brokers: %q}
sources:
  in: {<<: *kafka, topics: mixed}
operators:
  parsed: {type: convert, inputs: [in], from: json}
sinks:
  out: {<<: *kafka, inputs: [parsed], topic: small, delivery: exactly_once, compression: none}
  %s
`
	b.createTopic("mixed", 1, nil)
	b.createTopic("small", 1, map[string]*string{"max.message.bytes": new("1000")})
	largest := `"` + strings.Repeat("x", 901) + `"`
	b.produce("mixed", `{"ok":1}`, `{"broken":`, "\x00\x00\x00\x00\x01framed", largest, `"x`+largest[1:], `{"ok":2}`)
	j := newJob(t, pipeline, b.addr, "")
	j.wantFailure("mixed/0, position 1", "invalid JSON", "parsed.errors")

	j.rewrite(pipeline, b.addr, "rejected: {type: print, inputs: [parsed.errors, out.errors], format: value}")
	p := j.spawn(nil, "run", "--once")
	p.wantExit(0)
	reasons := map[string]string{"1": "invalid JSON", "2": "egistry", "4": "max.message.bytes"}
	for line := range strings.Lines(p.stdout.String()) {
		var letter struct {
			Reason string
			Origin struct{ Topic, Split, Position string }
		}
		must(t, json.Unmarshal([]byte(line), &letter))
		if want := reasons[letter.Origin.Position]; want == "" || !strings.Contains(letter.Reason, want) || letter.Origin.Topic != "mixed" || letter.Origin.Split != "mixed/0" {
			t.Errorf("got the dead letter %+v", letter)
		}
		delete(reasons, letter.Origin.Position)
	}
	if published := len(b.committed("small")); len(reasons) > 0 || published != 3 {
		t.Errorf("%d messages are published, want 3; these dead letters are missing: %v", published, reasons)
	}
}

// Random bytes grow when the broker compresses them, so a batch that is filled to the limit would be refused.
func kafkaRecompression(t *testing.T, b broker) {
	values := make([]string, 500)
	for i := range values {
		random := make([]byte, 100+i)
		_, err := rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(random)
		must(t, err)
		values[i] = string(random)
	}
	b.createTopic("random", 1, nil)
	b.produce("random", values...)
	pipeline := fmt.Sprintf("x-kafka: &kafka {type: kafka, brokers: %q}\nsources:\n  in: {<<: *kafka, topics: random}\nsinks:\n", b.addr)
	codecs := []string{"gzip", "snappy", "lz4", "zstd"}
	for _, codec := range codecs {
		b.createTopic("random."+codec, 1, map[string]*string{"compression.type": &codec, "max.message.bytes": new("2000")})
		pipeline += fmt.Sprintf("  %s: {<<: *kafka, inputs: [in], topic: random.%[1]s}\n", codec)
	}
	newJob(t, "%s", pipeline).once()
	for _, codec := range codecs {
		if got := b.endOffsets("random." + codec); got != int64(len(values)) {
			t.Errorf("the topic with %s has %d of %d messages", codec, got, len(values))
		}
	}
}
