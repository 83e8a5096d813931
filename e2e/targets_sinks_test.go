//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/connectors/hudi/huditest"
)

// mishapTarget is a sink's target, with the ways to harm it.
type mishapTarget struct {
	keys string
	// read gives the number of each row or message, and nothing if the target is gone.
	read   func() []int
	drop   func()
	backUp func() (restore func())
	// repeats says that the sink promises no more than at least once.
	repeats bool
	// removable says that the sink starts a new target in place of one that was removed.
	removable bool
}

func (x *mishapTrial) numberIn(row []byte) int {
	var parsed struct{ N int }
	must(x.t, json.Unmarshal(row, &parsed))
	return parsed.N
}

func (x *mishapTrial) numbers(texts []string) (numbers []int) {
	for _, text := range texts {
		n, err := strconv.Atoi(text)
		must(x.t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

func (x *mishapTrial) table(address string) mishapTarget {
	w := dialWarehouse(x.t, address, nil, "")
	w.schema = "test_" + strings.ToLower(rand.Text()[:8])
	w.exec(fmt.Sprintf("CREATE SCHEMA %s; SET search_path = %[1]s", w.schema))
	return mishapTarget{
		keys: fmt.Sprintf("type: synxdb, url: %q, table: t, ddl: {create_tables: true}, flush: {interval: 10ms}", w.url()),
		read: func() []int {
			if w.holds("SELECT to_regclass('t') IS NULL", "t") == nil {
				return nil
			}
			return x.numbers(w.rows("SELECT n FROM t"))
		},
		drop: func() { w.exec("DROP TABLE t") },
		backUp: func() func() {
			w.exec("CREATE TABLE backup AS TABLE t")
			return func() { w.exec("TRUNCATE t; INSERT INTO t TABLE backup") }
		},
	}
}

// messages is committed for a topic of one partition, but adds nothing to it.
func (b broker) messages(topic string) (values []string) {
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	b = dialBroker(b.t, b.addr) // Its metadata is fresh.
	topics, err := b.admin.ListTopics(ctx, topic)
	if must(b.t, err); !topics.Has(topic) {
		return nil
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.addr), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	must(b.t, err)
	defer reader.Close()
	for next, end := int64(0), b.endOffsets(topic); next < end; {
		fetches := reader.PollFetches(ctx)
		must(b.t, fetches.Err())
		for m := range fetches.RecordsAll() {
			if next = m.Offset + 1; !m.Attrs.IsControl() {
				values = append(values, string(m.Value))
			}
		}
	}
	return values
}

func (x *mishapTrial) topic(delivery string) mishapTarget {
	b := x.broker
	b.createTopic("out", 1, nil)
	drop := func() {
		_, err := b.admin.DeleteTopic(x.t.Context(), "out")
		must(x.t, err)
	}
	return mishapTarget{
		keys: fmt.Sprintf("type: kafka, brokers: %q, topic: out, delivery: %s", b.addr, delivery), repeats: delivery != "exactly_once", drop: drop,
		read: func() (numbers []int) {
			for _, text := range b.messages("out") {
				numbers = append(numbers, x.numberIn([]byte(text)))
			}
			return numbers
		},
		backUp: func() func() {
			older := b.messages("out")
			return func() {
				drop()
				fresh := dialBroker(x.t, b.addr)
				fresh.createTopic("out", 1, nil)
				fresh.produce("out", older...)
			}
		},
	}
}

// inFolder is a target that lies in the folder "target".
func (x *mishapTrial) inFolder(keys string, read func() []int) mishapTarget {
	folder, backup := x.path("target"), x.path("backup")
	drop := func() { must(x.t, os.RemoveAll(folder)) }
	return mishapTarget{
		keys: keys, drop: drop,
		read: func() []int {
			if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return read()
		},
		backUp: func() func() {
			must(x.t, os.CopyFS(backup, os.DirFS(folder)))
			return func() {
				drop()
				must(x.t, os.Rename(backup, folder))
			}
		},
	}
}

func (x *mishapTrial) lake() mishapTarget {
	return x.inFolder(fmt.Sprintf("type: hudi, path: %q, operation: append, commit_interval: 10ms", x.path("target")),
		func() []int { return x.numbers(huditest.Folder(x.t, x.path("target")).Rows("n")) })
}

func (x *mishapTrial) file() mishapTarget {
	target := x.inFolder(fmt.Sprintf("type: file, path: %q, format: value", x.path("target/lines")), func() (numbers []int) {
		data, err := os.ReadFile(x.path("target/lines"))
		if !errors.Is(err, fs.ErrNotExist) {
			must(x.t, err)
		}
		for line := range strings.Lines(string(data)) {
			numbers = append(numbers, x.numberIn([]byte(line)))
		}
		return numbers
	})
	target.removable = true
	return target
}

func (x *mishapTrial) index() mishapTarget {
	search := sharedSearch(x.t)
	ask := func(method, path, body string) []byte {
		status, reply, err := search.Do(x.t.Context(), method, path, body)
		if err != nil || status != http.StatusOK {
			x.t.Fatalf("%s %s: status %d, %s, %v", method, path, status, reply, err)
		}
		return reply
	}
	name := "test-" + strings.ToLower(rand.Text()[:8])
	type hit struct {
		ID     string          `json:"_id"`
		Source json.RawMessage `json:"_source"`
	}
	hits := func(index string) []hit {
		ask("POST", "/"+index+"/_refresh?ignore_unavailable=true", "")
		var found struct{ Hits struct{ Hits []hit } }
		must(x.t, json.Unmarshal(ask("GET", "/"+index+"/_search?ignore_unavailable=true&size=100", ""), &found))
		return found.Hits.Hits
	}
	copyIndex := func(from, to string) {
		var bulk strings.Builder
		for _, hit := range hits(from) {
			fmt.Fprintf(&bulk, "{\"index\":{\"_id\":%q}}\n%s\n", hit.ID, hit.Source)
		}
		ask("POST", "/"+to+"/_bulk", bulk.String())
	}
	drop := func() { ask("DELETE", "/"+name, "") }
	return mishapTarget{
		keys: fmt.Sprintf("type: elasticsearch, urls: %q, index: %s", search.URL, name), drop: drop,
		read: func() (numbers []int) {
			for _, hit := range hits(name) {
				numbers = append(numbers, x.numberIn(hit.Source))
			}
			return numbers
		},
		backUp: func() func() {
			copyIndex(name, name+"-backup")
			return func() {
				drop()
				copyIndex(name+"-backup", name)
			}
		},
	}
}
