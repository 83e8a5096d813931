// Package testkit holds the small helpers that tests of any package need.
package testkit

import (
	"strings"
	"sync"
	"testing"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err's message has all the parts.
func WantError(t testing.TB, err error, first string, more ...string) {
	t.Helper()
	for _, part := range append([]string{first}, more...) {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

// Transcript collects text that one goroutine writes while another reads it.
type Transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (tr *Transcript) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.Write(p)
}

func (tr *Transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}
