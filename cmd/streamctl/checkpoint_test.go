package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/connectors/hudi/huditest"
	"streamctl/connectors/marklogic/marklogictest"
)

// TestPositions gives each script a Kafka with the topic "in" of two partitions, and a MarkLogic with the rows 1 to 3.
func TestPositions(t *testing.T) {
	marklogic := marklogictest.StartForTest(t, marklogictest.Options{})
	orders := marklogic.CreateView("shop", "orders", marklogictest.Column{Name: "id", Type: "long"})
	for _, id := range []string{"1", "2", "3"} {
		orders.Insert(marklogictest.Row{id})
	}
	testscript.Run(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.SeedTopics(2, "in"))
			if err != nil {
				return err
			}
			env.Defer(kafka.Close)
			env.Setenv("BROKER", kafka.ListenAddrs()[0])
			env.Setenv("MARKLOGIC", marklogic.URL)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Dir:                 "testdata/positions",
		RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "produce": produce, "compacted": createCompacted, "drop-own-topics": dropOwnTopics, "await": awaitOutput, "holds": holds,
			// rows FOLDER COLUMN prints that column of a Hudi table.
			"rows": func(ts *testscript.TestScript, _ bool, args []string) {
				_, err := fmt.Fprintln(ts.Stdout(), strings.Join(huditest.Folder(t, ts.MkAbs(args[0])).Rows(args[1]), " "))
				ts.Check(err)
			},
		},
	})
}

func kafkaOf(ts *testscript.TestScript) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(ts.Getenv("BROKER")), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	ts.Check(err)
	ts.Defer(client.Close)
	return client
}

// produce is the script command "produce PARTITION VALUE...", for the topic "in".
func produce(ts *testscript.TestScript, _ bool, args []string) {
	partition, err := strconv.ParseInt(args[0], 10, 32)
	ts.Check(err)
	client := kafkaOf(ts)
	for _, value := range args[1:] {
		ts.Check(client.ProduceSync(context.Background(), &kgo.Record{Topic: "in", Partition: int32(partition), Value: []byte(value)}).FirstErr())
	}
}

// createCompacted is the script command "compacted TOPIC".
func createCompacted(ts *testscript.TestScript, _ bool, args []string) {
	_, err := kadm.NewClient(kafkaOf(ts)).CreateTopic(context.Background(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, args[0])
	ts.Check(err)
}

func dropOwnTopics(ts *testscript.TestScript, _ bool, _ []string) {
	admin := kadm.NewClient(kafkaOf(ts))
	topics, err := admin.ListTopics(context.Background())
	ts.Check(err)
	_, err = admin.DeleteTopics(context.Background(), slices.DeleteFunc(topics.Names(), func(name string) bool { return name[0] != '_' })...)
	ts.Check(err)
}

// awaitOutput is the script command "await TEXT PROGRAM ARG...", which runs the program until it prints TEXT.
func awaitOutput(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); ts.Exec(args[1], args[2:]...) != nil || !strings.Contains(ts.ReadFile("stdout"), args[0]); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("it never printed %q", args[0])
		}
	}
}

// holds is the script command "holds FILE LINE...", which compares whole lines in order.
func holds(ts *testscript.TestScript, _ bool, args []string) {
	if got := strings.Fields(ts.ReadFile(args[0])); !slices.Equal(got, args[1:]) {
		ts.Fatalf("%s holds %q, want %q", args[0], got, args[1:])
	}
}
