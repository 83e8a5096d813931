package elasticsearch

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"streamctl/connectors/elasticsearch/internal/standin"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
)

func TestReplacedOwnerSendsNothing(t *testing.T) {
	errReplaced := errors.New("the task has another owner")
	var replaced atomic.Bool
	o, task := observe(t)
	task.CheckOwner = func(context.Context) error {
		if replaced.Load() {
			return errReplaced
		}
		return nil
	}
	server := standin.Start(t, standin.Options{})
	w, err := configtest.Node(t, Sink, "index: items\nurls: "+server.URL).Open(t.Context(), task, engine.Restored{})
	if err != nil {
		t.Fatal(err)
	}
	h := &harness{observer: o, t: t, server: server, writer: w}
	h.deliver(put(1, 1, "in time"))

	replaced.Store(true)
	_, err = h.try(put(1, 2, "late"), put(2, 2, "late"))
	if err = errors.Join(err, w.Close()); !errors.Is(err, errReplaced) {
		t.Errorf("got the error %v", err)
	}
	h.wantDocuments("items", map[string]string{"1": source("in time")})
}

func TestAnOwnerThatWasPausedDoesNotFinishItsRequest(t *testing.T) {
	errReplaced := errors.New("the task has another owner")
	transport := &ownedTransport{checkOwner: func() error { return errReplaced }, checkedAt: time.Now().Add(-time.Minute)}
	if sent, err := io.ReadAll(ownedBody{io.NopCloser(strings.NewReader("late")), transport}); len(sent) > 0 || !errors.Is(err, errReplaced) {
		t.Errorf("sent %q, error %v", sent, err)
	}
}
