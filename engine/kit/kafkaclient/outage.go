package kafkaclient

import (
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

// ReportOutages makes a node count as failing from a failed connection until any broker answers.
// So the loss of one broker, whose work the others take over, is no lasting fault.
func ReportOutages(monitor engine.Monitor) kgo.Opt { return kgo.WithHooks(&outage{monitor: monitor}) }

type outage struct {
	monitor engine.Monitor

	mu              sync.Mutex
	failing, closed bool
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (o *outage) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && !o.closed {
		o.failing = true
		o.monitor.SetFault(fmt.Errorf("connecting to the broker %s:%d: %w", broker.Host, broker.Port, err))
	}
}

// OnBrokerRead implements kgo.HookBrokerRead.
func (o *outage) OnBrokerRead(_ kgo.BrokerMetadata, _ int16, _ int, _, _ time.Duration, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.end()
	}
}

// OnClientClosed implements kgo.HookClientClosed.
func (o *outage) OnClientClosed(*kgo.Client) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.end()
}

func (o *outage) end() {
	if o.failing {
		o.failing = false
		o.monitor.SetFault(nil)
	}
}
