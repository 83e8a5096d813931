package cluster

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine"
	"streamctl/engine/config/configtest"
)

// A killed worker's tasks wait for its session to end, and for the heartbeat that tells another
// worker. No other timeout is in the way, which the failovers of the other tests show.
func TestDefaultsAllowAFailoverIn15Seconds(t *testing.T) {
	const promised, toRestore = 15 * time.Second, 5 * time.Second
	s, asked := newSite(t), make(chan time.Duration, 1)
	s.fake.ControlKey(int16(kmsg.JoinGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
		join, _ := request.(*kmsg.JoinGroupRequest)
		s.fake.DropControl()
		asked <- time.Duration(join.SessionTimeoutMillis) * time.Millisecond
		return nil, nil, false
	})
	d := s.definition(1, true)
	d.Settings = configtest.Node(t, engine.Type[*Settings]{Name: "cluster", New: func() *Settings { return new(Settings) }}, "brokers: "+s.broker)
	must(t, <-s.start(d).done)
	if session := <-asked; session+session/heartbeatsPerSession+toRestore > promised {
		t.Errorf("a session of %s leaves less than %s of %s to restore the tasks", session, toRestore, promised)
	}
}
