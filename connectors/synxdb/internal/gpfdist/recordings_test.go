package gpfdist

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

// recording is traffic with Greenplum 6.24.3.
type recording struct {
	Name      string
	Exchanges []struct {
		Request string
		Head    string `json:"response_head"`
		Body    string `json:"response_body_hex"`
		Frames  []struct{ Type, Text string }
	}
}

func recordings(file string) []recording {
	var content struct{ Cases []recording }
	if err := json.Unmarshal(must(os.ReadFile("testdata/"+file)), &content); err != nil {
		panic(err)
	}
	return content.Cases
}

// batch returns what the recorded server had to serve.
func (r *recording) batch() Batch {
	b := Batch{Session: regexp.MustCompile(`SESSION-ID: (\d+)`).FindStringSubmatch(r.Exchanges[0].Request)[1]}
	for _, e := range r.Exchanges {
		for _, frame := range e.Frames {
			switch frame.Type {
			case "F":
				b.Name = frame.Text
			case "D":
				b.Rows = append(b.Rows, frame.Text...)
			}
		}
	}
	return b
}

func (r *recording) location(s *Server) *Location {
	l := s.NewLocation()
	s.mu.Lock()
	defer s.mu.Unlock()
	l.path = strings.Fields(r.Exchanges[0].Request)[1]
	return l
}

const endMarker = "D\x00\x00\x00\x00"

func TestResponsesEqualThoseThatGreenplumAccepted(t *testing.T) {
	for _, r := range recordings("go-server-accepted.json") {
		t.Run(r.Name, func(t *testing.T) {
			s := start(t, Config{})
			if len(r.Exchanges) > 1 {
				s.blockSize = 17
			}
			l := r.location(s)
			sent := serve(l, r.batch(), func() {
				// The recorded segments got a block each. Here the first is alone, so it draws them all.
				want := r.Exchanges[0].Head
				for _, e := range r.Exchanges {
					want += strings.TrimSuffix(string(must(hex.DecodeString(e.Body))), endMarker)
				}
				for _, e := range r.Exchanges {
					if got := exchange(t, s, e.Request); got != want+endMarker {
						t.Errorf("got  %q\nwant %q", got, want+endMarker)
					}
					want = e.Head
				}
			})
			if sent.Unsent != 0 || sent.Readers != len(r.Exchanges) {
				t.Errorf("got %+v", sent)
			}
		})
	}
}

func TestFramesEqualThoseOfTheStockServer(t *testing.T) {
	r, s := recordings("stock-server.json")[0], start(t, Config{})
	serve(r.location(s), r.batch(), func() {
		for _, e := range r.Exchanges {
			head, body, _ := strings.Cut(exchange(t, s, e.Request), "\r\n\r\n")
			if !strings.Contains(head, "\r\nX-GP-PROTO: 1\r\n") || hex.EncodeToString([]byte(body)) != e.Body {
				t.Errorf("got %q and %x, want %s", head, body, e.Body)
			}
		}
	})
}

func TestRequestsThatMetFaultsGetAWholeStream(t *testing.T) {
	for _, r := range append(recordings("go-server-faults.json"), recordings("stock-server.json")[1:]...) {
		s, asked := start(t, Config{}), r.Exchanges[0].Request
		if got := exchange(t, s, asked); got != "HTTP/1.0 404 no such batch\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" {
			t.Errorf("%s: with nothing published, got %q", r.Name, got)
		}
		rows := numberedRows(1, 40_000)
		serve(r.location(s), Batch{Rows: rows}, func() {
			if blocks, end := blocksOf(exchange(t, s, asked)); end != "" || blocks[1] != string(rows) {
				t.Errorf("%s: got %d blocks and the end %q", r.Name, len(blocks), end)
			}
		})
	}
}
