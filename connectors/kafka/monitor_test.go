package kafka

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func openMonitored(t *testing.T, c cluster, keys string) (engine.Reader, *enginetest.Monitor) {
	task, monitor := enginetest.Task(t), new(enginetest.Monitor)
	task.Monitor = monitor
	reader, err := enginetest.OpenReader(t, configtest.Node(t, Source, c.keys(keys)), task, nil)
	must(t, err)
	t.Cleanup(func() { must(t, reader.Close()) })
	return reader, monitor
}

func TestLagIsStatedPerPartition(t *testing.T) {
	c := newCluster(t, kfake.SeedTopics(2, "two"))
	backlog := messages("two", 0, make([]string, 2*pollRecords)...)
	for _, m := range backlog {
		m.Timestamp = time.Now().Add(-time.Hour)
	}
	c.produce(backlog...)
	reader, monitor := openMonitored(t, c, "topics: two")
	r := &reading{cluster: c}

	first, err := r.poll(reader, 1)
	must(t, err)
	if lag, _ := monitor.Lag("two/0"); lag < time.Hour {
		t.Errorf("the lag behind messages of an hour ago is %s", lag)
	}
	_, err = r.poll(reader, len(backlog)-len(first))
	must(t, err)
	for _, split := range []string{"two/0", "two/1"} {
		if lag, stated := monitor.Lag(split); lag != 0 || !stated {
			t.Errorf("%s is read to its end, but its lag is %s (stated: %t)", split, lag, stated)
		}
	}
}

func TestOutageIsAFaultUntilABrokerAnswers(t *testing.T) {
	c := newCluster(t)
	reader, monitor := openMonitored(t, c, "topics: in")
	await := func(failing bool) {
		t.Helper()
		for deadline := time.Now().Add(patience); (monitor.Fault() != nil) != failing; {
			if time.Now().After(deadline) {
				t.Fatalf("the fault is %v", monitor.Fault())
			}
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			err := reader.Poll(ctx, new(engine.Output))
			cancel()
			must(t, err)
		}
	}
	port := netip.MustParseAddrPort(c.ListenAddrs()[0]).Port()
	c.Close()
	await(true)
	wantError(t, monitor.Fault(), "connecting to the broker")
	newCluster(t, kfake.Ports(int(port)))
	await(false)
}
