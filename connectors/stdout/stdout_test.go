package stdout_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"streamctl/connectors/stdout"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/enginetest"
	"streamctl/engine/value/jsonvalue"
)

func TestAcceptance(t *testing.T) {
	enginetest.Sink(t, func(t *testing.T) enginetest.SinkCase {
		var printed strings.Builder
		return enginetest.SinkCase{
			Sink:   configtest.Node(t, stdout.Sink, "format: value"),
			Stdout: &printed,
			Seqs: func() (seqs []int64) {
				for line := range strings.Lines(printed.String()) {
					row, err := new(jsonvalue.Parser).Parse(line)
					if err != nil {
						t.Fatal(err)
					}
					seqs = append(seqs, row.Get("seq").Int())
				}
				return seqs
			},
		}
	})
}

func TestFailedWriteIsReported(t *testing.T) {
	task := enginetest.Task(t)
	reading, writing := io.Pipe()
	task.Stdout = writing
	writer, err := configtest.Node(t, stdout.Sink, "{}").Open(t.Context(), task, engine.Restored{})
	if err := errors.Join(err, reading.Close()); err != nil {
		t.Fatal(err)
	}
	if err := writer.Write(t.Context(), []engine.Record{{}}, new(engine.Rejects)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("Write returned %v", err)
	}
}
