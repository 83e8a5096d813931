package monitor

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"streamctl/checkpoint/stores"
	"streamctl/connectors/generate"
	"streamctl/connectors/stdout"
	"streamctl/engine"
	"streamctl/engine/config/configtest"
	"streamctl/engine/dataflow"
	"streamctl/engine/value"
	"streamctl/formats/deadletter"
	"streamctl/internal/vfs"
)

// generating returns a task that has not begun to run.
func generating(t *testing.T, keys string) (Task, *dataflow.Job) {
	job := dataflow.NewJob(dataflow.NewPlan([]dataflow.Node{
		{ID: "orders", Type: "generate", Source: configtest.Node(t, generate.Source, keys)},
		{ID: "console", Type: "print", Sink: configtest.Node(t, stdout.Sink, "{}"), Inputs: []dataflow.Input{{Node: "orders"}}},
	}, 1), dataflow.Options{
		Letter: deadletter.New,
		Store:  stores.NewFolder(vfs.NewMemory(), "store", 1), Interval: time.Second, Timeout: time.Hour, Log: slog.New(slog.DiscardHandler), Stdout: io.Discard,
	})
	return Task{Name: keys, Job: job}, job
}

func TestTapShowsEveryLocalTaskUntilAllHaveEnded(t *testing.T) {
	a, first := generating(t, "{count: 1}")
	b, second := generating(t, "{count: 2}")
	s := start(t, Options{Token: testToken}, a, Task{Name: "remote"}, b)
	stream, err := OpenTap(t.Context(), s.URL(), testToken, "orders", 100)
	must(t, err)
	must(t, errors.Join(first.Run(t.Context()), second.Run(t.Context())))
	var keys []string
	sample, err := stream.Next()
	for ; err == nil; sample, err = stream.Next() {
		key, _, _ := strings.Cut(strings.TrimPrefix(sample.Record, `{"op":"insert","db":"demo","table":"orders","key":`), ",")
		keys = append(keys, key)
	}
	must(t, stream.Close())
	if slices.Sort(keys); !errors.Is(err, io.EOF) || !slices.Equal(keys, []string{`{"id":1}`, `{"id":1}`, `{"id":2}`}) {
		t.Errorf("got %s and %v", keys, err)
	}
}

func TestTapKeepsToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, job := generating(t, "{count: 10000, rate: 1000}")
		s := &Server{options: Options{Tasks: func() []Task { return []Task{task} }, Log: slog.New(slog.DiscardHandler)}, tapping: make(chan struct{}, 1)}
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		answer := recorderWithDeadlines{httptest.NewRecorder()}
		go s.serveTap(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "/api/tap?output=orders&rate=5", nil))
		began := time.Now()
		must(t, job.Run(t.Context()))
		synctest.Wait()
		if lines := strings.Count(answer.Body.String(), "\n"); lines < 19 || lines > 21 || time.Since(began) > 11*time.Second {
			t.Errorf("got %d samples in 4s, and the job took %s", lines, time.Since(began))
		}
	})
}

type recorderWithDeadlines struct{ *httptest.ResponseRecorder }

func (recorderWithDeadlines) SetWriteDeadline(time.Time) error { return nil }

func TestTapRefusals(t *testing.T) {
	task, _ := generating(t, "{}")
	s := start(t, Options{Token: testToken}, task)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	refuses := func(base string, token engine.Secret, output string, rate int, want string) {
		t.Helper()
		if _, err := OpenTap(t.Context(), base, token, output, rate); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	refuses(s.URL(), testToken, "order", 1, `did you mean "orders"?`)
	refuses(s.URL(), testToken, "console", 1, "tap orders for what it gets, or console.errors")
	refuses(s.URL(), testToken, "orders", 0, "from 1 to 1000")
	refuses(s.URL(), "", "orders", 1, TokenVariable)
	refuses(other.URL, "", "orders", 1, "is no streamctl job")

	full := start(t, Options{}, task)
	var streams []*TapStream
	for range mostTaps {
		stream, err := OpenTap(t.Context(), full.URL(), "", "orders", 1)
		must(t, err)
		streams = append(streams, stream)
	}
	refuses(full.URL(), "", "orders", 1, "16 taps are open")
	must(t, full.Close())
	for _, stream := range streams {
		if _, err := stream.Next(); !errors.Is(err, io.EOF) {
			t.Errorf("at the server's end, a tap gets %v", err)
		}
		must(t, stream.Close())
	}
}

func TestSampleOfAnAwkwardRecord(t *testing.T) {
	for want, v := range map[string]value.Value{
		`"value":9007199254740993}`:   value.Int64(1<<53 + 1),
		`"value_base64":"/w=="`:       value.Raw("\xff"),
		"is too large to show":        value.Raw(strings.Repeat("x", largestSample+1)),
		"a record cannot be written ": value.String("\xff"),
	} {
		if sample := describeSample(&dataflow.Sample{Record: engine.Record{Value: v}}); !strings.Contains(sample.Record+sample.Problem, want) {
			t.Errorf("got %.200v, want %s", sample, want)
		}
	}
}
