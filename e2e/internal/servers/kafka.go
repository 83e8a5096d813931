//go:build unix

package servers

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of both the broker and Kafka Connect.
const KafkaVersion = "4.4.0"

// The roles of the two processes. Each names its process's settings, data folder and log.
const (
	brokerRole     = "broker"
	controllerRole = "controller"
)

const (
	brokerID, controllerID = "1", "2"
	// brokerSession is how long the controller counts on a silent broker.
	brokerSession = 1500 * time.Millisecond
)

// KafkaOptions describes a broker. The zero value is one with a plaintext listener on a free port.
type KafkaOptions struct {
	// Properties add to the settings of both the broker and the controller, and override them.
	Properties map[string]string
	// Port fixes the port of the plaintext listener. The default is a free one.
	Port int
	// Security adds the listeners of Kafka.Secure.
	Security bool
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	Dir string
}

// Kafka is a running cluster of one broker. Its controller is a process of its own, which only
// Stop ends: see Restart.
// As in Kafka's defaults, a client may create a topic, of one partition, by asking for it.
type Kafka struct {
	// Addr is the host and port of the plaintext listener.
	Addr string
	// Secure is zero without the option Security.
	Secure KafkaSecurity

	java       JavaRuntime
	dir        string
	port       int
	controller *process
	broker     atomic.Pointer[process] // The latest run; nil before the first.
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
	k := &Kafka{}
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
	return k.controller.withLog(ctx, k.runBroker(ctx))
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
	data := filepath.Join(k.dir, brokerRole)
	if err := os.Mkdir(data, 0o755); err != nil {
		return err
	}
	return writeProperties(data, "meta.properties", map[string]string{"version": "1", "cluster.id": clusterID, "node.id": brokerID})
}

// configure picks the ports and writes the settings.
func (k *Kafka) configure(ctx context.Context, opts KafkaOptions) (err error) {
	if k.port, err = pickPort(ctx, opts.Port); err != nil {
		return err
	}
	k.Addr = address(k.port)
	controllerPort, err := pickPort(ctx, 0)
	if err != nil {
		return err
	}
	listeners := []kafkaListener{{"PLAINTEXT", "PLAINTEXT", k.Addr}}
	controller := map[string]string{"node.id": controllerID, "listeners": "CONTROLLER://" + address(controllerPort)}
	broker := map[string]string{
		"node.id": brokerID,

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
			return err
		}
		listeners = append(listeners, k.Secure.listeners()...)
		maps.Copy(broker, k.Secure.properties())
	}
	var urls []string
	protocols := []string{"CONTROLLER:PLAINTEXT"}
	for _, listener := range listeners {
		urls = append(urls, listener.name+"://"+listener.addr)
		protocols = append(protocols, listener.name+":"+listener.protocol)
	}
	broker["listeners"] = strings.Join(urls, ",")
	broker["listener.security.protocol.map"] = strings.Join(protocols, ",")

	for role, properties := range map[string]map[string]string{brokerRole: broker, controllerRole: controller} {
		maps.Copy(properties, map[string]string{
			"process.roles":                role,
			"log.dirs":                     filepath.Join(k.dir, role),
			"controller.quorum.voters":     controllerID + "@" + address(controllerPort),
			"controller.listener.names":    "CONTROLLER",
			"broker.session.timeout.ms":    strconv.FormatInt(brokerSession.Milliseconds(), 10),
			"broker.heartbeat.interval.ms": "250",
		})
		maps.Copy(properties, opts.Properties)
		if err := writeProperties(k.dir, role+".properties", properties); err != nil {
			return err
		}
	}
	return nil
}

func (k *Kafka) startRole(ctx context.Context, role string) (*process, error) {
	cmd := k.java.Command(context.WithoutCancel(ctx), "kafka.Kafka", role+".properties")
	cmd.Dir = k.dir
	return startProcess("the "+role, filepath.Join(k.dir, role+".log"), cmd)
}

// runBroker starts the broker and waits until it serves.
func (k *Kafka) runBroker(ctx context.Context) error {
	proc, err := k.startRole(ctx, brokerRole)
	if err != nil {
		return err
	}
	k.broker.Store(proc)
	// A client that finds the port closed backs off for seconds.
	if err := proc.await(ctx, "to listen", func(ctx context.Context) error { return dialPort(ctx, k.port) }); err != nil {
		return err
	}
	return proc.await(ctx, "to be ready", k.checkReady)
}

// checkReady succeeds if the broker is part of the cluster and leads every partition.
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
	if len(metadata.Brokers) == 0 {
		return errors.New("the cluster has no broker yet")
	}
	var errs []error
	metadata.Topics.EachPartition(func(partition kadm.PartitionDetail) { errs = append(errs, partition.Err) })
	return errors.Join(errs...)
}

// Kill ends the broker with SIGKILL and waits for it. The data stays.
func (k *Kafka) Kill() error { return k.broker.Load().kill() }

// Restart kills the broker if it runs and starts it on the same ports and data. It returns once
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
	return k.runBroker(ctx)
}

// Stop kills both processes and deletes the data. It may be called again.
func (k *Kafka) Stop() error { return errors.Join(k.Kill(), k.controller.kill(), os.RemoveAll(k.dir)) }
