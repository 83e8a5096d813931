package pipelines

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestJobThatReadsItsOwnOutputIsRefused(t *testing.T) {
	dir := t.TempDir()
	const kafka = "kafka, brokers: ['localhost:9092'], "
	for _, c := range []struct {
		source, sink string
		loops        bool
	}{
		{"file, paths: '*.jsonl'", "file, path: out.jsonl", true},
		{"file, paths: '**/*.jsonl'", "file, path: '" + filepath.Join(dir, "a", "out.jsonl") + "'", true},
		{"file, paths: a/../in.txt", "file, path: ./in.txt", true},
		{"file, paths: app.log, follow: true", "file, path: app.log.1", true},
		{"file, paths: '*.jsonl'", "file, path: out/a.jsonl", false},
		{"file, paths: '**/*.jsonl'", "file, path: .out/a.jsonl", false},
		{"file, paths: '**'", "file, path: ../out", false},
		{kafka + "topics: [a, b]", "kafka, brokers: ['127.0.0.1:9092'], topic: b", true},
		{kafka + "topics: a", kafka + "topic: '{{topic}}'", true},
		{kafka + `topic_pattern: 'logs|shop\.[a-z.]+'`, kafka + "topic: '{{topic}}.copy'", true},
		{kafka + `topic_pattern: 'shop\..*'`, kafka + "topic: 'shop.{{table}}'", true},
		{kafka + "topics: [a, a.copy]", kafka + "topic: '{{topic}}.copy'", false},
		{kafka + `topic_pattern: 'shop\..*'`, kafka + "topic: 'copy.{{topic}}'", false},
		{kafka + "topics: a", "kafka, brokers: ['localhost:9093'], topic: a", false},
	} {
		text := fmt.Sprintf("sources: {in: {type: %s}}\noperators: {slow: {type: throttle, rate: 9, inputs: in}}\nsinks: {out: {inputs: slow, type: %s}}", c.source, c.sink)
		_, err := Loader{}.Parse(filepath.Join(dir, "p.yaml"), []byte(text))
		if c.loops != (err != nil) || err != nil && !strings.Contains(err.Error(), "source in would read the ") {
			t.Errorf("%s into %s: %v", c.source, c.sink, err)
		}
	}
}

func TestOneSourceMayReadWhatAnotherFeedsUnlessItComesBack(t *testing.T) {
	for last, loops := range map[string]bool{"c": false, "a": true} {
		_, err := Loader{}.Parse(filepath.Join(t.TempDir(), "p.yaml"), []byte(`
sources: {first: {type: file, paths: a}, second: {type: file, paths: b}}
sinks: {between: {type: file, path: b, inputs: first}, last: {type: file, inputs: second, path: `+last+"}}"))
		if loops != (err != nil) {
			t.Errorf("into %s: %v", last, err)
		}
	}
}
