package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
)

func TestWhatALogLacks(t *testing.T) {
	c := newCluster(t, kfake.SeedTopics(1, "whole", "trimmed"))
	c.produce(append(messages("whole", 0, "a", "b"), messages("trimmed", 0, "a", "b")...)...)
	c.admin(func(admin *kadm.Client) error {
		cut := kadm.Offsets{}
		cut.AddOffset("trimmed", 0, 1, noEpoch)
		_, err := admin.DeleteRecords(t.Context(), cut)
		return err
	})
	for _, want := range []struct{ keys, split, position, reason string }{
		{"topics: [whole]", "whole/0", `{"version":1,"next":2}`, ""},
		{"topics: [whole]", "unselected/0", `{"version":1,"next":2}`, ""},
		{"topics: [whole, trimmed]", "whole/0", `{"version":1,"next":2}`, "trimmed/0 has dropped its messages before offset 1"},
		{"topics: [whole], start: latest", "whole/0", `{"version":1,"next":2}`, "does not start at the beginning"},
		{"topics: [whole]", "whole/0", `{"version":1,"next":2,"renewals":1}`, "made anew"},
		{"topics: [whole]", "whole/0", `{"version":1,"next":1,"topic_id":"other"}`, "made anew"},
		{"topic_pattern: wh.*", "what/0", `{"version":1,"next":1}`, "what/0 has been deleted"},
		{"topic_pattern: none", "whole/0", `{"version":1,"next":1}`, "no topic matches"},
	} {
		source := configtest.Node(t, Source, c.keys(want.keys)).Traits().History
		task := enginetest.Task(t)
		reason, err := source.Lacks(t.Context(), task, map[string][]byte{want.split: []byte(want.position)})
		if err != nil || !strings.Contains(reason, want.reason) || (reason == "") != (want.reason == "") {
			t.Errorf("%+v: got %q and %v", want, reason, err)
		}
	}
}
