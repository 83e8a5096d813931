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
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of both the broker and Kafka Connect.
const KafkaVersion = "4.4.0"

const brokerConfig = "server.properties"

// KafkaOptions describes a broker. The zero value is one with a plaintext listener on a free port.
type KafkaOptions struct {
	// Properties add to the broker's settings, and override them.
	Properties map[string]string
	// Port fixes the port of the plaintext listener. The default is a free one.
	Port int
	// Security adds the listeners of Kafka.Secure.
	Security bool
	// Dir is where the folder for data and logs is created. The default is os.TempDir.
	Dir string
}

// Kafka is a running cluster of one node, which is both broker and controller.
// As in Kafka's defaults, a client may create a topic, of one partition, by asking for it.
type Kafka struct {
	// Addr is the host and port of the plaintext listener.
	Addr string
	// Secure is zero without the option Security.
	Secure KafkaSecurity

	java JavaRuntime
	dir  string
	port int
	proc atomic.Pointer[process] // The latest run; nil before the first.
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
	clusterID := base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
	format := []string{"kafka.tools.StorageTool", "format", "--config", filepath.Join(k.dir, brokerConfig), "--cluster-id", clusterID}
	if opts.Security {
		format = append(format, k.Secure.scramArgs()...)
	}
	if err := runTool(k.java.Command(ctx, format...)); err != nil {
		return err
	}
	return k.run(ctx)
}

// configure picks the ports and writes the broker's settings.
func (k *Kafka) configure(ctx context.Context, opts KafkaOptions) (err error) {
	if k.port, err = pickPort(ctx, opts.Port); err != nil {
		return err
	}
	k.Addr = address(k.port)
	controllerPort, err := pickPort(ctx, 0)
	if err != nil {
		return err
	}
	listeners := []kafkaListener{{"PLAINTEXT", "PLAINTEXT", k.Addr}, {"CONTROLLER", "PLAINTEXT", address(controllerPort)}}
	properties := map[string]string{
		"process.roles":              "broker,controller",
		"node.id":                    "1",
		"controller.quorum.voters":   "1@" + address(controllerPort),
		"controller.listener.names":  "CONTROLLER",
		"inter.broker.listener.name": "PLAINTEXT",
		"log.dirs":                   filepath.Join(k.dir, "data"),

		"offsets.topic.replication.factor":                 "1",
		"offsets.topic.num.partitions":                     "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"transaction.state.log.num.partitions":             "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
		"group.initial.rebalance.delay.ms":                 "0",
		// After a SIGKILL the broker cannot register again until its old session has run out.
		"broker.session.timeout.ms":    "2000",
		"broker.heartbeat.interval.ms": "250",
		// The default takes a quarter of the heap.
		"log.cleaner.dedupe.buffer.size": "8388608",
	}
	if opts.Security {
		if k.Secure, err = newKafkaSecurity(ctx, k.dir); err != nil {
			return err
		}
		listeners = append(listeners, k.Secure.listeners()...)
		maps.Copy(properties, k.Secure.properties())
	}
	var urls, protocols []string
	for _, listener := range listeners {
		urls = append(urls, listener.name+"://"+listener.addr)
		protocols = append(protocols, listener.name+":"+listener.protocol)
	}
	properties["listeners"] = strings.Join(urls, ",")
	properties["listener.security.protocol.map"] = strings.Join(protocols, ",")
	maps.Copy(properties, opts.Properties)
	return writeProperties(k.dir, brokerConfig, properties)
}

// run starts the process and waits until it serves.
func (k *Kafka) run(ctx context.Context) error {
	cmd := k.java.Command(context.WithoutCancel(ctx), "kafka.Kafka", filepath.Join(k.dir, brokerConfig))
	cmd.Dir = k.dir
	proc, err := startProcess("kafka", filepath.Join(k.dir, "server.log"), cmd)
	if err != nil {
		return err
	}
	k.proc.Store(proc)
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

// Freeze suspends the process. Its connections stay open and silent, as behind a cut cable.
func (k *Kafka) Freeze() error { return k.proc.Load().signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (k *Kafka) Thaw() error { return k.proc.Load().signal(syscall.SIGCONT) }

// Kill ends the process, frozen or not, with SIGKILL and waits for it. The data stays.
func (k *Kafka) Kill() error { return k.proc.Load().kill() }

// Restart kills the broker if it runs and starts it on the same ports and data. It returns once
// every partition has a leader again.
func (k *Kafka) Restart(ctx context.Context) error {
	if err := k.Kill(); err != nil {
		return err
	}
	return k.run(ctx)
}

// Stop kills the broker and deletes its data. It may be called again.
func (k *Kafka) Stop() error { return errors.Join(k.Kill(), os.RemoveAll(k.dir)) }
