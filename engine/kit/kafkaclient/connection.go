// Package kafkaclient connects to Kafka, and writes to it at least once or
// exactly once. The kafka connector and the cluster mode share it.
//
// This package is not a stable API.
package kafkaclient

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
	"streamctl/engine/kit/tlsconfig"
	"streamctl/internal/secret"
)

// Connection is the keys that say how to reach a cluster.
type Connection struct {
	Brokers []string      `yaml:"brokers" required:"true" doc:"Addresses of one or more brokers of the cluster, as host:port."`
	TLS     tlsSettings   `yaml:"tls" doc:"TLS settings. Setting any of them turns TLS on."`
	SASL    saslSettings  `yaml:"sasl" doc:"How to log in."`
	Timeout time.Duration `yaml:"timeout" default:"15s" min:"1s" doc:"How long the brokers may take to answer a request before they count as unreachable."`
}

type tlsSettings struct {
	Enabled          bool `yaml:"enabled" doc:"Use TLS with the system's certificate authorities."`
	tlsconfig.Config `yaml:",inline"`
}

// Problems returns what is wrong with the keys.
func (c *Connection) Problems() (problems []engine.Problem) {
	for i, broker := range c.Brokers {
		if err := secret.CheckHostPort(broker); err != nil {
			problems = append(problems, engine.Problem{Key: fmt.Sprintf("brokers.%d", i), Message: err.Error()})
		}
	}
	return problems
}

// Client is a connection to a cluster.
type Client struct {
	*kgo.Client
	Admin      *kadm.Client
	connection *Connection
	events     *events
}

// Dial does not wait for a broker.
func (c *Connection) Dial(log *slog.Logger, more ...kgo.Opt) (*Client, error) {
	e := &events{log: log}
	opts := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("streamctl"), kgo.DialTimeout(c.Timeout), kgo.WithLogger(e), kgo.WithHooks(e),
		// Answers about topics come from a cache of this age, which must not hide one that was just created.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}
	if c.TLS.Enabled || c.TLS.IsSet() {
		loaded, err := c.TLS.Load()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(loaded))
	}
	if mechanism := c.SASL.mechanism(); mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	}
	cl, err := kgo.NewClient(append(opts, more...)...)
	if err != nil {
		return nil, err
	}
	return &Client{cl, kadm.NewClient(cl), c, e}, nil
}

// Connect returns a client once a broker has answered. Without that, a wrong password would only make polls hang.
func (c *Connection) Connect(ctx context.Context, log *slog.Logger, more ...kgo.Opt) (*Client, error) {
	cl, err := c.Dial(log, more...)
	if err != nil {
		return nil, err
	}
	if err := cl.Ask(ctx, "connecting", cl.Ping); err != nil {
		cl.Close()
		return nil, err
	}
	return cl, nil
}

// Ask bounds a question by the timeout, and explains its failure.
func (cl *Client) Ask(ctx context.Context, doing string, question func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, cl.connection.Timeout)
	defer cancel()
	err := question(limited)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return cl.Explain(doing, err)
}

// events passes on what the library does by itself. It reconnects without end, and would do so in silence.
type events struct {
	log      *slog.Logger
	warning  atomic.Bool
	warnedAt atomic.Int64
}

func (e *events) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (e *events) Log(_ kgo.LogLevel, message string, pairs ...any) { e.log.Debug(message, pairs...) }

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (e *events) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	const interval = 30 * time.Second
	last := e.warnedAt.Load()
	if err != nil && e.warning.Load() && time.Since(time.Unix(last, 0)) > interval && e.warnedAt.CompareAndSwap(last, time.Now().Unix()) {
		e.log.Warn("connecting to a broker failed; trying again", "broker", fmt.Sprintf("%s:%d", broker.Host, broker.Port), "error", err)
	}
}

// WarnOfOutages is for those who let the library retry for them.
func (cl *Client) WarnOfOutages() { cl.events.warning.Store(true) }

// Close ends the connections. It leaves an open transaction open.
func (cl *Client) Close() {
	cl.events.warning.Store(false)
	cl.Client.Close()
}
