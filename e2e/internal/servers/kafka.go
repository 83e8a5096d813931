//go:build unix

package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of both the broker and Kafka Connect.
const KafkaVersion = "4.4.0"

// The roles of the processes. They name each one's settings, data folder and log.
const (
	brokerRole     = "broker"
	controllerRole = "controller"
)

const controllerID = "100"

// brokerSession is how long the controller counts on a silent broker. A busy machine can hold up a few heartbeats.
const brokerSession = 5 * time.Second

// KafkaOptions describes a broker. The zero value is one with a plaintext listener on a free port.
type KafkaOptions struct {
	// Properties add to the settings of both the broker and the controller, and override them.
	Properties map[string]string
	// Port fixes the port of the plaintext listener. The default is a free one.
	Port int
	// Security adds the listeners of Kafka.Secure.
	Security bool
	// Replicated makes it three brokers with small heaps, which keep three replicas of their own topics and enforce ACLs.
	// The plaintext listeners let anyone do anything. It cannot go with Security.
	Replicated bool
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	Dir string
}

// Kafka is a running cluster, by default of one broker. Its controller is a process of its own, which only
// Stop ends: see Restart.
// As in Kafka's defaults, a client may create a topic, of one partition, by asking for it.
type Kafka struct {
	// Addr is the host and port of the first broker's plaintext listener.
	Addr string
	// Secure is zero without the option Security.
	Secure KafkaSecurity
	// LoginAddr is set with the option Replicated. There the users of KafkaUser log in, by PLAIN and without TLS.
	LoginAddr string

	java       JavaRuntime
	dir        string
	heap       []string
	controller *process
	brokers    []*kafkaBroker
}

type kafkaBroker struct {
	id, name string
	port     int
	run      atomic.Pointer[process] // The latest; nil before the first.
}

// A kafkaListener is a port of the broker.
type kafkaListener struct {
	name     string
	protocol string
	addr     string
}

// StartKafka installs Kafka if need be and returns once the broker can take topics.
// After a failure nothing is left running.
func StartKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	k, brokers := &Kafka{}, 1
	if opts.Replicated {
		k.heap, brokers = []string{"-Xms128m", "-Xmx256m"}, 3
	}
	for i := range brokers {
		id := strconv.Itoa(i + 1)
		k.brokers = append(k.brokers, &kafkaBroker{id: id, name: brokerRole + id})
	}
	if err := k.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Kafka: %w", err), k.Stop())
	}
	return k, nil
}

func (k *Kafka) start(ctx context.Context, opts KafkaOptions) (err error) {
	k.java, err = installRuntime(ctx, "Kafka "+KafkaVersion, "org.apache.kafka:kafka_2.13:"+KafkaVersion, consoleLogger)
	if err != nil {
		return err
	}
	if k.dir, err = newDataDir(opts.Dir, "kafka"); err != nil {
		return err
	}
	if err := k.configure(ctx, opts); err != nil {
		return err
	}
	if err := k.format(ctx, opts); err != nil {
		return err
	}
	if k.controller, err = k.startRole(ctx, controllerRole); err != nil {
		return err
	}
	return k.controller.withLog(ctx, k.runBrokers(ctx, k.brokers...))
}

// format creates the data folders.
func (k *Kafka) format(ctx context.Context, opts KafkaOptions) error {
	clusterID := base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
	args := []string{"kafka.tools.StorageTool", "format", "--config", controllerRole + ".properties", "--cluster-id", clusterID}
	if opts.Security {
		args = append(args, k.Secure.scramArgs()...)
	}
	cmd := k.java.Command(ctx, args...)
	cmd.Dir = k.dir
	if err := runTool(cmd); err != nil {
		return err
	}
	// A broker needs only this file, which spares a second run of the tool.
	for _, b := range k.brokers {
		data := filepath.Join(k.dir, b.name)
		if err := os.Mkdir(data, 0o755); err != nil {
			return err
		}
		if err := writeProperties(data, "meta.properties", map[string]string{"version": "1", "cluster.id": clusterID, "node.id": b.id}); err != nil {
			return err
		}
	}
	return nil
}

// configure picks the ports and writes the settings.
func (k *Kafka) configure(ctx context.Context, opts KafkaOptions) error {
	controllerPort, err := FreePort(ctx)
	if err != nil {
		return err
	}
	write := func(role, name string, properties map[string]string) error {
		maps.Copy(properties, map[string]string{
			"process.roles":                role,
			"log.dirs":                     filepath.Join(k.dir, name),
			"controller.quorum.voters":     controllerID + "@" + address(controllerPort),
			"controller.listener.names":    "CONTROLLER",
			"broker.session.timeout.ms":    strconv.FormatInt(brokerSession.Milliseconds(), 10),
			"broker.heartbeat.interval.ms": "500",
		})
		if opts.Replicated {
			maps.Copy(properties, replicatedProperties())
		}
		maps.Copy(properties, opts.Properties)
		return writeProperties(k.dir, name+".properties", properties)
	}
	for i, b := range k.brokers {
		properties, err := k.configureBroker(ctx, b, opts)
		if err != nil {
			return err
		}
		if err := write(brokerRole, b.name, properties); err != nil {
			return err
		}
		if i == 0 {
			k.Addr, opts.Port = address(b.port), 0
		}
	}
	return write(controllerRole, controllerRole, map[string]string{"node.id": controllerID, "listeners": "CONTROLLER://" + address(controllerPort)})
}

// configureBroker picks a broker's ports, and returns the settings that only brokers have.
func (k *Kafka) configureBroker(ctx context.Context, b *kafkaBroker, opts KafkaOptions) (_ map[string]string, err error) {
	if b.port, err = pickPort(ctx, opts.Port); err != nil {
		return nil, err
	}
	listeners := []kafkaListener{{"PLAINTEXT", "PLAINTEXT", address(b.port)}}
	broker := map[string]string{
		"node.id": b.id,

		"offsets.topic.replication.factor":                 "1",
		"offsets.topic.num.partitions":                     "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"transaction.state.log.num.partitions":             "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
		"group.initial.rebalance.delay.ms":                 "0",
		// The default takes a quarter of the heap.
		"log.cleaner.dedupe.buffer.size": "8388608",
	}
	if opts.Security {
		if k.Secure, err = newKafkaSecurity(ctx, k.dir); err != nil {
			return nil, err
		}
		listeners = append(listeners, k.Secure.listeners()...)
		maps.Copy(broker, k.Secure.properties())
	}
	if opts.Replicated {
		port, err := FreePort(ctx)
		if err != nil {
			return nil, err
		}
		listeners, k.LoginAddr = append(listeners, kafkaListener{"LOGIN", "SASL_PLAINTEXT", address(port)}), cmp.Or(k.LoginAddr, address(port))
	}
	var urls []string
	protocols := []string{"CONTROLLER:PLAINTEXT"}
	for _, listener := range listeners {
		urls = append(urls, listener.name+"://"+listener.addr)
		protocols = append(protocols, listener.name+":"+listener.protocol)
	}
	broker["listeners"] = strings.Join(urls, ",")
	broker["listener.security.protocol.map"] = strings.Join(protocols, ",")
	return broker, nil
}

func (k *Kafka) startRole(ctx context.Context, name string) (*process, error) {
	cmd := k.java.Command(context.WithoutCancel(ctx), slices.Concat(k.heap, []string{"kafka.Kafka", name + ".properties"})...)
	cmd.Dir = k.dir
	return startProcess("the "+name, filepath.Join(k.dir, name+".log"), cmd)
}

// runBrokers starts brokers and waits until they serve.
func (k *Kafka) runBrokers(ctx context.Context, brokers ...*kafkaBroker) error {
	for _, b := range brokers {
		proc, err := k.startRole(ctx, b.name)
		if err != nil {
			return err
		}
		b.run.Store(proc)
	}
	for _, b := range brokers {
		// A client that finds the port closed backs off for seconds.
		if err := b.run.Load().await(ctx, "to listen", func(ctx context.Context) error { return dialPort(ctx, b.port) }); err != nil {
			return err
		}
	}
	return brokers[0].run.Load().await(ctx, "to be ready", k.checkReady)
}

// checkReady succeeds if every broker is part of the cluster and every partition has a leader.
func (k *Kafka) checkReady(ctx context.Context) error {
	// A client that is kept would answer from its cache.
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).Metadata(ctx)
	if err != nil {
		return err
	}
	if len(metadata.Brokers) < len(k.brokers) {
		return fmt.Errorf("the cluster has only %d brokers yet", len(metadata.Brokers))
	}
	var errs []error
	metadata.Topics.EachPartition(func(partition kadm.PartitionDetail) { errs = append(errs, partition.Err) })
	return errors.Join(errs...)
}

// Kill ends the first broker with SIGKILL and waits for it. The data stays.
func (k *Kafka) Kill() error { return k.KillBroker(1) }

// KillBroker does the same to any broker. Their ids count from 1.
func (k *Kafka) KillBroker(id int32) error { return k.brokers[id-1].run.Load().kill() }

// Restart kills the first broker if it runs and starts it on the same ports and data. It returns once
// every partition has a leader again.
func (k *Kafka) Restart(ctx context.Context) error {
	if err := k.Kill(); err != nil {
		return err
	}
	// The controller must give up on the old broker first. A broker that starts sooner acts on
	// its old leaderships, and as it loses them it can complete a transaction without writing
	// the markers. A node that is its own controller cannot avoid that.
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(brokerSession):
	}
	return k.runBrokers(ctx, k.brokers[0])
}

// Stop kills every process and deletes the data. It may be called again.
func (k *Kafka) Stop() (err error) {
	for _, b := range k.brokers {
		err = errors.Join(err, b.run.Load().kill())
	}
	return errors.Join(err, k.controller.kill(), os.RemoveAll(k.dir))
}
