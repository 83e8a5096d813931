package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamctl/connectors/file"
	"streamctl/connectors/generate"
	"streamctl/connectors/kafka"
	"streamctl/connectors/stdout"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/dataflow"
	"streamctl/engine/rows"
	"streamctl/engine/value"
)

// The connectors that need a server are in the end-to-end tests.

// crashOnce runs a job until it has written something, and lets another worker finish it.
func (s *site) crashOnce(definition func() Definition, meanwhile func(), done func() bool) {
	first := s.start(definition())
	eventually(s.t, "the first worker has written", func() bool { return len(s.lines()) > 0 })
	first.kill()
	wantError(s.t, <-first.done, "canceled")
	meanwhile()
	second := s.start(definition())
	eventually(s.t, "the second worker has written the rest", done)
	must(s.t, second.stop())
}

func TestSourcesWithOneReaderFailOver(t *testing.T) {
	const total = 200
	numbered := func(from, to int) (text string) {
		for seq := from; seq <= to; seq++ {
			text += fmt.Sprintf("{\"seq\":%d}\n", seq)
		}
		return text
	}
	for name, open := range map[string]func(*testing.T) (source engine.Source, meanwhile func()){
		"generate": func(t *testing.T) (engine.Source, func()) {
			return configtest.Node(t, generate.Source, fmt.Sprintf("{keys: %d, rate: 100}", total)), func() {}
		},
		"file": func(t *testing.T) (engine.Source, func()) {
			dir := t.TempDir()
			must(t, os.WriteFile(filepath.Join(dir, "a.log"), []byte(numbered(1, total/2)), 0o600))
			return configtest.Node(t, file.Source, fmt.Sprintf("{paths: %q, follow: true}", filepath.Join(dir, "*.log"))), func() {
				must(t, os.WriteFile(filepath.Join(dir, "b.log"), []byte(numbered(total/2+1, total)), 0o600))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			source, meanwhile := open(t)
			last := regexp.MustCompile(fmt.Sprintf(`"seq\\?":%d}`, total))
			s.crashOnce(func() Definition {
				d := s.definition(2, false)
				out := d.Nodes[3]
				out.Inputs = inputs("in")
				d.Nodes = []dataflow.Node{{ID: "in", Type: name, Source: source}, out}
				return d
			}, meanwhile, func() bool { return slices.ContainsFunc(s.lines(), last.MatchString) })
			seq := regexp.MustCompile(`"seq\\?":(\d+)}`)
			for i, line := range s.lines()[:total] {
				if found := seq.FindStringSubmatch(line); found == nil || found[1] != strconv.Itoa(i+1) {
					t.Fatalf("line %d is %s", i+1, line)
				}
			}
		})
	}
}

func TestAtLeastOnceSinksRunInEverySlot(t *testing.T) {
	s := newSite(t)
	admin := kadm.NewClient(s.client)
	_, err := admin.CreateTopic(t.Context(), 1, 1, nil, "copy")
	must(t, err)
	s.send()
	var printed strings.Builder
	d := s.definition(partitions, true)
	d.Options.Stdout = &printed
	d.Nodes = []dataflow.Node{
		d.Nodes[0],
		{ID: "console", Type: "print", Sink: configtest.Node(t, stdout.Sink, "{}"), Inputs: inputs("in")},
		{ID: "copy", Type: "kafka", Sink: configtest.Node(t, kafka.Sink, fmt.Sprintf("{brokers: %q, topic: copy}", s.broker)), Inputs: inputs("in")},
	}
	if stages := NewLayout(d.plan(), partitions).Stages; len(stages) != 1 || stages[0].Slots != partitions {
		t.Fatalf("the stages are %+v", stages)
	}
	must(t, <-s.start(d).done)
	ends, err := admin.ListEndOffsets(t.Context(), "copy")
	if must(t, err); ends["copy"][0].Offset != partitions*keyCount {
		t.Errorf("the topic has %d messages, want %d", ends["copy"][0].Offset, partitions*keyCount)
	}
	for key := range keyCount {
		if n := strings.Count(printed.String(), fmt.Sprintf(`"key%d"`, key)); n != partitions {
			t.Errorf("key%d was printed %d times, want %d", key, n, partitions)
		}
	}
}

// byPartition gives each partition's messages a table of their own, and one key.
var byPartition = step{each: func(r *engine.Record, _ engine.State) error {
	r.Table.Name, r.Key = r.Origin.Split, value.Raw("1")
	return nil
}}

func TestSlotsOfASinkAgreeOnItsTables(t *testing.T) {
	s := newSite(t)
	_, err := kadm.NewClient(s.client).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "copy")
	must(t, err)
	s.send()
	d := s.definition(partitions, true)
	d.Nodes = []dataflow.Node{
		d.Nodes[0],
		{ID: "tables", Type: "step", Operator: byPartition, Inputs: inputs("in")},
		{ID: "copy", Type: "kafka", Sink: configtest.Node(t, kafka.Sink, fmt.Sprintf("{brokers: %q, topic: copy}", s.broker)), Inputs: inputs("tables")},
	}
	wantError(t, <-s.start(d).done, "merge_tables")
}

func TestAJobThatGainsAKeeperIsSpreadAnew(t *testing.T) {
	s := newSite(t)
	s.send()
	must(t, <-s.start(s.definition(2, true)).done)
	s.send()
	d := s.definition(2, true)
	keeper := dataflow.Node{ID: "in.rows", Type: rows.OperatorType, Operator: &rows.Operator{Whole: true}, Inputs: inputs("in"), Added: true}
	d.Nodes[1].Inputs, d.Nodes = []dataflow.Input{{Node: keeper.ID}}, append(d.Nodes, keeper)
	must(t, <-s.start(d).done)
	s.wantEachCountOnceInOrder()
}
