package kafkaclient

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"streamctl/engine/enginetest"
	"streamctl/internal/testkit"
)

// rowWriter is one owner of a task that writes the key "row".
type rowWriter struct {
	*Fenced
	t *testing.T
}

func newRowWriter(t *testing.T, cl *Client) rowWriter {
	topics, err := OpenCatalog(t.Context(), &LogOptions{Connection: cl.connection, TransactionalID: "job-sink-0", TransactionTimeout: time.Minute}, slog.New(slog.DiscardHandler))
	testkit.Must(t, err)
	t.Cleanup(topics.Close)
	plain, err := NewProducer(topics)
	testkit.Must(t, err)
	t.Cleanup(plain.Close)
	f := NewFenced(enginetest.Task(t), topics, plain)
	t.Cleanup(f.Close)
	return rowWriter{f, t}
}

func (w rowWriter) send(value string) error {
	return w.Send(w.t.Context(), &kgo.Record{Topic: "rows", Key: []byte("row"), Value: []byte(value)}, time.Now())
}

func (w rowWriter) write(value string) error {
	return errors.Join(w.send(value), w.Flush(w.t.Context()), w.plain.Flush(w.t.Context()))
}

func wantLastRow(t *testing.T, cl *Client, want string) {
	t.Helper()
	end, err := cl.EndOffset(t.Context(), "rows", 0, kgo.ReadUncommitted())
	testkit.Must(t, err)
	if got, err := cl.connection.LastValue(t.Context(), cl.events.log, "rows", 0, "row", end-1); err != nil || string(got) != want {
		t.Errorf("the last row is %q (%v), want %q", got, err, want)
	}
}

func TestAFormerOwnerPutsNoOldRowLast(t *testing.T) {
	_, cl := connectToFake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "rows"))
	paused, successor := newRowWriter(t, cl), newRowWriter(t, cl)
	testkit.Must(t, paused.write("first"))
	testkit.Must(t, successor.write("new"))
	if paused.write("old") == nil {
		t.Error("the former owner could write")
	}
	silent := newRowWriter(t, cl) // It was paused before its first message.
	silent.task.CheckOwner = func(context.Context) error { return errors.New("taken over") }
	testkit.WantError(t, silent.write("old"), "taken over")
	wantLastRow(t, cl, "new")
}

func TestAFencedMessageCommitsWithoutACheckpoint(t *testing.T) {
	_, cl := connectToFake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "rows"))
	testkit.Must(t, newRowWriter(t, cl).send("only"))
	if got, err := cl.connection.LastValue(t.Context(), cl.events.log, "rows", 0, "row", 0); err != nil || string(got) != "only" {
		t.Errorf("read %q (%v)", got, err)
	}
}

func TestTheLastValueIsFoundFarFromTheEnd(t *testing.T) {
	_, cl := connectToFake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "rows"))
	w := newRowWriter(t, cl)
	for _, value := range []string{"first", "second"} {
		testkit.Must(t, w.write(value))
		wantLastRow(t, cl, value)
		for range 300 {
			testkit.Must(t, w.Send(t.Context(), &kgo.Record{Topic: "rows", Key: []byte("other")}, time.Now()))
		}
		testkit.Must(t, w.Flush(t.Context()))
		wantLastRow(t, cl, value)
	}
}

func TestAUserWithoutTheTransactionalIDStillWrites(t *testing.T) {
	fake, cl := connectToFake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "rows"))
	fake.ControlKey(kmsg.InitProducerID.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		asked, _ := r.(*kmsg.InitProducerIDRequest)
		return &kmsg.InitProducerIDResponse{Version: asked.Version, ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code}, nil, asked.TransactionalID != nil
	})
	testkit.Must(t, newRowWriter(t, cl).write("plain"))
	wantLastRow(t, cl, "plain")
}
