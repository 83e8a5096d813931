package gpfdist

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"streamctl/internal/testkit"
)

func TestSegmentsShareEachBatchOnRowBoundaries(t *testing.T) {
	s := start(t, Config{})
	l := s.NewLocation()
	testkit.Check(t, func(rt *rapid.T) {
		s.blockSize = rapid.IntRange(1, 200).Draw(rt, "block size")
		lines := rapid.SliceOfN(rapid.StringMatching(`[a-z\t\\é]{0,60}\n`), 0, 40).Draw(rt, "rows")
		responses := make([]string, rapid.IntRange(1, 5).Draw(rt, "segments"))
		sent := serve(l, Batch{Rows: []byte(strings.Join(lines, "")), Session: "8"}, func() {
			var segments sync.WaitGroup
			for i := range responses {
				segments.Go(func() { responses[i] = exchange(t, s, request(l)) })
			}
			segments.Wait()
		})
		var got []string
		all, count := map[uint64]string{}, 0
		for _, response := range responses {
			blocks, end := blocksOf(response)
			if end != "" {
				rt.Fatalf("a stream ended with %q", end)
			}
			maps.Copy(all, blocks)
			count += len(blocks)
		}
		for _, line := range slices.Sorted(maps.Keys(all)) {
			if int(line) != len(got)+1 {
				rt.Fatalf("the block after row %d claims line %d", len(got), line)
			}
			got = slices.AppendSeq(got, strings.Lines(all[line]))
		}
		if !slices.Equal(got, lines) || count != len(all) || sent != (Sent{Rows: int64(len(lines)), Readers: len(responses)}) {
			rt.Fatalf("got %q and %+v", got, sent)
		}
	})
}

func wantStatus(t *testing.T, response, status string) {
	t.Helper()
	if !strings.HasPrefix(response, "HTTP/1.0 "+status) || !strings.HasSuffix(response, "\r\n\r\n") {
		t.Errorf("got %q, want the status %s and no body", response, status)
	}
}

func TestStrangersGetNothingAndClaimNothing(t *testing.T) {
	s := start(t, Config{Allow: []string{"192.0.2.1", "127.0.0.0/8"}})
	l, idle := s.NewLocation(), s.NewLocation()
	wantStatus(t, exchange(t, s, request(l)), "404")
	sent := serve(l, Batch{Rows: numberedRows(3, 1), Session: "8"}, func() {
		for asked, status := range map[string]string{
			request(idle):                                        "404",
			request(l, l.path, l.path+"0"):                       "404",
			request(l, l.path, "/gpfdist/status"):                "404",
			request(l, "GET", "POST"):                            "405",
			request(l, "GET "+l.path, "OPTIONS *"):               "405",
			request(l, "PROTO: 1", "PROTO: 0"):                   "400",
			request(l, "X-GP-XID", "X-Other"):                    "400",
			request(l, "ID: 8\r", "ID: 9\r", "CID: 4", "CID: 5"): "403",
		} {
			wantStatus(t, exchange(t, s, asked), status)
		}
		if blocks, end := blocksOf(exchange(t, s, request(l))); len(blocks) != 1 || end != "" {
			t.Errorf("the rightful reader got %v and %q", blocks, end)
		}
		for _, other := range [][]string{{"8-4", "8-5"}, {"CID: 4", "CID: 5"}, {"SN: 0", "SN: 1"}} {
			wantStatus(t, exchange(t, s, request(l, other...)), "409")
		}
	})
	if sent != (Sent{Rows: 3, Readers: 1}) {
		t.Errorf("got %+v", sent)
	}
	wantStatus(t, exchange(t, s, request(l)), "404")
	l.Close()
	serve(l, Batch{}, func() { wantStatus(t, exchange(t, s, request(l)), "404") })
}

func TestAFailedStatementExplainsARefusalAndHidesThePath(t *testing.T) {
	s := start(t, Config{Allow: []string{"192.0.2.0/24"}})
	l := s.NewLocation()
	failure := errors.New("http response code 403 from gpfdist (" + l.URL() + ")")
	sent, err := l.Serve(Batch{Rows: numberedRows(2, 1)}, func() error {
		wantStatus(t, exchange(t, s, request(l)), "403")
		return failure
	})
	want := fmt.Sprintf("http response code 403 from gpfdist (gpfdist://%s/[redacted]) (the gpfdist server refused 127.0.0.1: the address is not listed in allow)", s.Address())
	if !errors.Is(err, failure) || err.Error() != want || sent != (Sent{Unsent: 2}) {
		t.Errorf("got %+v and %v", sent, err)
	}
}

// beyondSocketBuffers keeps the server writing to a reader who does not read.
var beyondSocketBuffers = sync.OnceValue(func() Batch { return Batch{Rows: numberedRows(1000, 32_000)} })

func TestAStalledReaderDoesNotHoldUpTheEndOfAStatement(t *testing.T) {
	s := start(t, Config{})
	l := s.NewLocation()
	var stalled io.Reader
	first := make([]byte, 1)
	sent := serve(l, beyondSocketBuffers(), func() {
		stalled = send(t, s, request(l))
		must(stalled.Read(first))
	})
	blocks, end := blocksOf(string(first) + string(must(io.ReadAll(stalled))))
	received := strings.Count(strings.Join(slices.Collect(maps.Values(blocks)), ""), "\n")
	if end == "" || sent.Rows != int64(received) || sent.Rows+sent.Unsent != 1000 || sent.Check(sent.Rows, 0) == nil {
		t.Errorf("got %+v, and the reader %d rows and the end %q", sent, received, end)
	}
}

func TestALostBlockFailsTheOtherReaders(t *testing.T) {
	s := start(t, Config{})
	s.writeTimeout = 20 * time.Millisecond
	l := s.NewLocation()
	serve(l, beyondSocketBuffers(), func() {
		must(send(t, s, request(l)).Read(make([]byte, 1)))
		// The reader joined under the lock. The race detector cannot learn that from the socket.
		p := l.current.Load()
		p.mu.Lock()
		streams := &p.streams
		p.mu.Unlock()
		streams.Wait()
		if got := exchange(t, s, request(l)); !strings.HasSuffix(got, errLostBlock.Error()) {
			t.Errorf("got %.200q", got)
		}
	})
}

func TestBadBatches(t *testing.T) {
	l := start(t, Config{}).NewLocation()
	refuses := func(b Batch) {
		if _, err := l.Serve(b, func() error { return nil }); err == nil {
			t.Errorf("%+v was served", b)
		}
	}
	refuses(Batch{Rows: []byte("1\n2")})
	refuses(Batch{Name: strings.Repeat("n", 257)})
	serve(l, Batch{}, func() { refuses(Batch{}) })
}

func TestCheck(t *testing.T) {
	for loaded, passes := range map[int64]bool{7: false, 8: true, 9: false} {
		if err := (Sent{Rows: 10}).Check(loaded, 2); (err == nil) != passes {
			t.Errorf("10 sent, %d loaded and 2 rejected gives %v", loaded, err)
		}
	}
}

// Only an admitted reader may get a 200, which a segment would take for an empty table.
func FuzzRequest(f *testing.F) {
	s := start(f, Config{})
	r := recordings("go-server-accepted.json")[0]
	l, b := r.location(s), r.batch()
	f.Add(r.Exchanges[0].Request)
	f.Add("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n")
	f.Add("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	f.Fuzz(func(t *testing.T, asked string) {
		var response []byte
		sent := serve(l, b, func() {
			conn := send(t, s, asked)
			// A server that refuses without reading all may reset the connection.
			_ = conn.CloseWrite()
			response, _ = io.ReadAll(conn)
		})
		if status := strings.Fields(string(response)); len(status) > 1 && status[1][0] == '2' {
			if !strings.Contains(strings.ToUpper(asked), "X-GP-SESSION-ID") || sent.Readers != 1 {
				t.Fatalf("got %q and %+v", response, sent)
			}
		}
	})
}
