package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func rowsOf(response string) (string, error) {
	var rows []byte
	err := readResponse(strings.NewReader(response), func(block []byte) error {
		rows = append(rows, block...)
		return nil
	})
	return string(rows), err
}

// recorded is a statement that Greenplum 6.24.3 ran.
type recorded struct {
	Name   string
	Result struct {
		Rows      int
		SQLState  string
		LastValue string `json:"last_value_loaded"`
	}
	Exchanges []struct {
		Head string `json:"response_head"`
		Body string `json:"response_body_hex"`
	}
}

func TestOutcomesEqualThoseOfRealSegments(t *testing.T) {
	for _, file := range []string{"go-server-accepted.json", "go-server-faults.json", "stock-server.json"} {
		text, err := os.ReadFile(filepath.Join("../../../connectors/synxdb/internal/gpfdist/testdata", file))
		var content struct{ Cases []recorded }
		if err := errors.Join(err, json.Unmarshal(text, &content)); err != nil {
			t.Fatal(err)
		}
		for _, c := range content.Cases {
			var loaded string
			var failure error
			for _, e := range c.Exchanges {
				body, err := hex.DecodeString(e.Body)
				if err != nil {
					t.Fatal(err)
				}
				rows, err := rowsOf(e.Head + string(body))
				loaded, failure = loaded+rows, errors.Join(failure, err)
			}
			// One CSV row has a line break in quotes.
			count := strings.Count(loaded, "\n") - strings.Count(loaded, "\"a\nb\"")
			if (failure != nil) != (c.Result.SQLState != "") || failure == nil && count != c.Result.Rows ||
				c.Result.LastValue != "" && !strings.HasSuffix(loaded, "\t"+c.Result.LastValue+"\n") {
				t.Errorf("%s: got %q and %v, want %+v", c.Name, loaded, failure, c.Result)
			}
		}
	}
}

const (
	framedHead = "HTTP/1.1 200 OK\r\nX-GP-PROTO: 1\r\n\r\n"
	oneRow     = "D\x00\x00\x00\x021\n"
	endMarker  = "D\x00\x00\x00\x00"
)

func TestHeaderCaseMatters(t *testing.T) {
	if rows, err := rowsOf("HTTP/1.1 200 OK\r\nX-Gp-Proto: 1\r\n\r\n" + oneRow); err != nil || rows != oneRow {
		t.Errorf("got %q and %v, want the frames taken for rows", rows, err)
	}
}

func TestBadFrames(t *testing.T) {
	for _, frame := range []string{"D\x00\x00\x00\x011", "D\xff\xff\xff\xff", "L\x00\x00\x00\x00", "X\x00\x00\x00\x00"} {
		if rows, err := rowsOf(framedHead + frame + endMarker); err == nil {
			t.Errorf("%q gives %q", frame, rows)
		}
	}
}

func TestSwitches(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header()["X-GP-PROTO"] = []string{"1"}
		// The flush makes the body chunked.
		err := http.NewResponseController(w).Flush()
		if _, writeErr := io.WriteString(w, "D\x00\x00\x00\x02"+r.Header.Get("X-GP-SEGMENT-ID")+"\n"+endMarker); err != nil || writeErr != nil {
			t.Log("a segment hung up")
		}
	}))
	defer server.Close()
	scan := func(flags string) (string, error) {
		var out bytes.Buffer
		err := run(t.Context(), append(strings.Fields(flags), strings.Replace(server.URL, "http", "gpfdist", 1)+"/x"), &out)
		return out.String(), err
	}
	for flags, want := range map[string]string{"-absent 1 -late 1": "0\n1\n", "-segments 2 -late 1 -lose 1": "1\n", "-absent 3": ""} {
		if got, err := scan(flags); err != nil || got != want {
			t.Errorf("%s gives %q and %v, want %q", flags, got, err, want)
		}
	}
	if got := requests.Load(); got != 4 {
		t.Errorf("the server saw %d requests, want 4", got)
	}
	if _, err := scan("-die 1"); !errors.Is(err, errDied) {
		t.Errorf("got %v", err)
	}
}

func FuzzResponse(f *testing.F) {
	f.Add(framedHead + oneRow + endMarker)
	f.Fuzz(func(t *testing.T, response string) {
		if rows, _ := rowsOf(response); rows != "" && !strings.HasSuffix(rows, "\n") {
			t.Fatalf("printed part of a row: %q", rows)
		}
	})
}
