//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/e2e/internal/servers"
)

// threeBrokersVariable must be set for the test that needs four JVMs and some minutes.
const threeBrokersVariable = "STREAMCTL_KAFKA_CLUSTER"

func TestKafkaOnThreeBrokers(t *testing.T) {
	if os.Getenv(threeBrokersVariable) == "" {
		t.Skipf("set %s=1 to run it", threeBrokersVariable)
	}
	b, k := startKafka(t, servers.KafkaOptions{Replicated: true, Properties: map[string]string{
		"group.min.session.timeout.ms": "1000", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
	}})
	b.replicas = 3
	kafkaCases(t, b)
	g := &grantor{kafka: k}
	b.subtest(t, "a broker is lost for good", g.brokerIsLost)
	for _, role := range kafkaRoles {
		b.subtest(t, "the rights of "+role.name, func(t *testing.T, b broker) { g.checkRights(t, b, role) })
	}
}

// right is an operation on a resource. NAME stands for the job's name, and * makes a prefix.
type right struct {
	kind      kmsg.ACLResourceType
	name      string
	operation kadm.ACLOperation
}

func rightsOn(kind kmsg.ACLResourceType, name string, operations ...kadm.ACLOperation) (rights []right) {
	for _, operation := range operations {
		rights = append(rights, right{kind, name, operation})
	}
	return rights
}

// The rights as docs/reference/kafka.md and docs/reference/cluster.md list them.
var (
	sourceRights = slices.Concat(
		rightsOn(kmsg.ACLResourceTypeTopic, "NAME-in", kadm.OpRead),
		rightsOn(kmsg.ACLResourceTypeGroup, "NAME", kadm.OpRead))
	sinkRights = rightsOn(kmsg.ACLResourceTypeTopic, "NAME-out*", kadm.OpWrite, kadm.OpDescribeConfigs, kadm.OpCreate)
	idRights   = rightsOn(kmsg.ACLResourceTypeTransactionalId, "NAME-out-*", kadm.OpWrite)
	onceRights = slices.Concat(idRights,
		rightsOn(kmsg.ACLResourceTypeTopic, "NAME-progress", kadm.OpWrite, kadm.OpDescribeConfigs, kadm.OpCreate, kadm.OpRead))
	clusterRights = slices.Concat(
		rightsOn(kmsg.ACLResourceTypeTopic, "_streamctl_NAME_*", kadm.OpCreate, kadm.OpDelete, kadm.OpDescribeConfigs, kadm.OpRead, kadm.OpWrite),
		rightsOn(kmsg.ACLResourceTypeTransactionalId, "_streamctl_NAME_*", kadm.OpWrite),
		rightsOn(kmsg.ACLResourceTypeGroup, "streamctl-cluster-NAME", kadm.OpRead))
)

const (
	rightsPipeline = `
name: NAME
checkpoint: {interval: 200ms}
x-login: &login {brokers: %q, sasl: {mechanism: plain, username: %q, password: %q}}
sources:
  in: {<<: *login, type: kafka, topics: NAME-in, group: NAME}
operators:
  parsed: {type: convert, inputs: [in], from: json}
  by_account: {type: key_by, inputs: [parsed], fields: [account]}
sinks:
`
	plainSink     = "  out: {<<: *login, type: kafka, inputs: [by_account], topic: NAME-out}\n"
	onceSink      = "  out: {<<: *login, type: kafka, inputs: [by_account], topic: NAME-out, delivery: exactly_once, progress_topic: NAME-progress, transaction_timeout: 10s}\n"
	compactedSink = "  out: {<<: *login, type: kafka, inputs: [by_account], topic: NAME-out, compression: lz4}\n"
	clusterKeys   = `cluster: {<<: *login, slots: 2, transaction_timeout: 10s, worker_name: "${WORKER:-}"}`
)

// kafkaRole is the end of a pipeline, which needs some rights besides those of the roles before it.
type kafkaRole struct {
	name, rest     string
	earlier, needs []right
}

var kafkaRoles = []kafkaRole{
	{"a source", "  out: {type: print, inputs: [by_account]}", nil, sourceRights},
	{"a sink", plainSink, sourceRights, sinkRights},
	{"an exactly-once sink", onceSink, slices.Concat(sourceRights, sinkRights), onceRights},
	{"a cluster", onceSink + clusterKeys, slices.Concat(sourceRights, sinkRights, onceRights), clusterRights},
	{"a cluster's sink to a compacted topic", compactedSink + clusterKeys, slices.Concat(sourceRights, sinkRights, clusterRights), idRights},
}

// grantor gives each job a user of its own.
type grantor struct {
	kafka *servers.Kafka
	users int
}

// newJob returns a job whose user has just these rights, and the feeder of its source, whose topic names the job.
func (g *grantor) newJob(b broker, rest string, rights []right) (*job, *clusterPayments) {
	user := servers.KafkaUser(g.users)
	g.users++
	request := kmsg.NewPtrCreateACLsRequest()
	for _, r := range rights {
		name, isPrefix := strings.CutSuffix(strings.ReplaceAll(r.name, "NAME", user.Username), "*")
		acl := kmsg.CreateACLsRequestCreation{
			ResourceType: r.kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:" + user.Username, Host: "*", Operation: r.operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		if isPrefix {
			acl.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		}
		request.Creations = append(request.Creations, acl)
	}
	reply, err := request.RequestWith(b.t.Context(), b.client)
	must(b.t, err)
	for _, result := range reply.Results {
		if result.ErrorCode != 0 {
			b.t.Fatalf("granting a right failed with code %d", result.ErrorCode)
		}
	}
	if strings.HasPrefix(rest, compactedSink) {
		b.createTopic(user.Username+"-out", 3, map[string]*string{"cleanup.policy": new("compact")})
	}
	// A broker that leads a partition of the later topic has heard of the rights.
	payments := &clusterPayments{broker: b, topic: user.Username + "-in"}
	b.createTopic(payments.topic, 6, nil)
	must(b.t, payments.feed(b.t.Context(), 100))
	return newJob(b.t, strings.ReplaceAll(rightsPipeline+rest, "NAME", user.Username), g.kafka.LoginAddr, user.Username, user.Password), payments
}

// checkRights shows that a role's rights are enough, and that the lack of any one is reported.
func (g *grantor) checkRights(t *testing.T, b broker, role kafkaRole) {
	commands := [][]string{{"validate", "--connect"}, {"run", "--once"}, {"run", "--once"}}
	if strings.Contains(role.rest, "cluster:") {
		commands = append(commands, []string{"drain"})
	}
	// complaint returns the first warning or error that speaks of rights.
	complaint := func(j *job) string {
		for _, command := range commands {
			p := j.spawn(nil, command[0], command[1:]...)
			eventually(j.t, func() error {
				if p.running() && !strings.Contains(p.stderr.String(), "this user") {
					return fmt.Errorf("%s neither ends nor says what it lacks", command)
				}
				return nil
			})
			for line := range strings.Lines(p.stdout.String() + p.stderr.String()) {
				if strings.Contains(line, "this user") {
					return line
				}
			}
			p.wantExit(0)
		}
		return ""
	}
	j, payments := g.newJob(b, role.rest, slices.Concat(role.earlier, role.needs))
	if said := complaint(j); said != "" {
		t.Fatalf("with all the rights the job says: %s", said)
	}
	name := strings.TrimSuffix(payments.topic, "-in")
	if strings.Contains(role.rest, "type: kafka") {
		clusterWantInOrder(t, b, name+"-out", payments.sent())
	}
	if strings.Contains(role.rest, "exactly_once") {
		b.wantReplicated(name + "-progress")
	}
	for i, lacking := range role.needs {
		b.subtest(t, fmt.Sprint("without ", lacking.operation, " on ", lacking.kind, " ", lacking.name), func(t *testing.T, b broker) {
			j, _ := g.newJob(b, role.rest, slices.Concat(role.earlier, role.needs[:i], role.needs[i+1:]))
			said := complaint(j)
			if t.Log(said); said == "" {
				t.Error("the job does not need this right")
			}
		})
	}
}

// wantReplicated checks the topics with a prefix, of which there must be one.
func (b broker) wantReplicated(prefix string) {
	b.t.Helper()
	topics, err := b.admin.ListTopics(b.t.Context())
	must(b.t, err)
	names := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	if len(names) == 0 {
		b.t.Fatalf("no topic begins with %s", prefix)
	}
	described, err := b.admin.DescribeTopicConfigs(b.t.Context(), names...)
	must(b.t, err)
	for _, topic := range described {
		inSync := topic.Configs[slices.IndexFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "min.insync.replicas" })].MaybeValue()
		if replicas := topics[topic.Name].Partitions.NumReplicas(); replicas != 3 || inSync != "2" {
			b.t.Errorf("%s has %d replicas, of which %s must be in sync", topic.Name, replicas, inSync)
		}
	}
}

// brokerIsLost kills a broker under two workers that shuffle records into an exactly-once topic, and under a plain sink. It stays down.
func (g *grantor) brokerIsLost(t *testing.T, b broker) {
	j, payments := g.newJob(b, onceSink+clusterKeys, slices.Concat(sourceRights, sinkRights, onceRights, clusterRights))
	plain, plainPayments := g.newJob(b, plainSink, slices.Concat(sourceRights, sinkRights))
	name, plainName := strings.TrimSuffix(payments.topic, "-in"), strings.TrimSuffix(plainPayments.topic, "-in")
	b.createTopic(name+"-out", 6, nil)
	b.createTopic(plainName+"-out", 6, nil)
	c := &crew{job: j, broker: b, pipeline: name}
	c.awaitMembers(c.hire(), c.hire())
	b.wantReplicated("_streamctl_" + name + "_")
	running := plain.start()
	stop, stopPlain := payments.flow(), plainPayments.flow()
	defer stop()
	defer stopPlain()
	// awaitOutput waits until the source's group, which follows the checkpoints, is past what has been sent so far.
	awaitOutput := func() {
		goal := int64(payments.sent())
		c.await(func() error {
			offsets, err := b.admin.FetchOffsets(t.Context(), name)
			var read int64
			offsets.Each(func(o kadm.OffsetResponse) { read += o.At })
			if err == nil && read <= goal {
				err = fmt.Errorf("the job has stored %d of %d records", read, goal)
			}
			return err
		})
	}
	awaitOutput()
	must(t, g.kafka.KillBroker(3))
	awaitOutput()
	awaitOutput()
	stop()
	stopPlain()
	c.drainAll()
	running.drain()

	j.once()
	j.spawn(nil, "drain").wantExit(0)
	clusterWantInOrder(t, b, name+"-out", payments.sent())
	plain.once()
	delivered := map[string]bool{}
	for _, m := range b.committed(plainName + "-out") {
		delivered[string(m.Value)] = true
	}
	if len(delivered) != plainPayments.sent() {
		t.Errorf("the plain sink has delivered %d of %d records", len(delivered), plainPayments.sent())
	}
}
