//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// profile saves CPU profiles of streamctl, one after the other, since the length of the run is not known.
// "go tool pprof" merges them. The function that it returns waits for the last, and saves the metrics.
func (t *trial) profile() (finish func()) {
	var url []string
	t.until(time.Millisecond, func() error {
		if url = regexp.MustCompile(`url=(http://\S+)`).FindStringSubmatch(t.output.String()); url == nil {
			return errors.New("streamctl serves no HTTP")
		}
		return nil
	})
	must(t.b, os.MkdirAll(*benchProfiles, 0o755))
	name := filepath.Join(*benchProfiles, strings.ReplaceAll(t.b.Name(), "/", "-"))
	save := func(path, file string) error {
		request, err := http.NewRequestWithContext(t.b.Context(), http.MethodGet, url[1]+path, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		return errors.Join(err, response.Body.Close(), os.WriteFile(name+file, body, 0o644))
	}
	enough, outcome := make(chan struct{}), make(chan error, 1)
	go func() {
		for n := 0; ; n++ {
			err := save("/debug/pprof/profile?seconds=3", fmt.Sprintf("-%d.pprof", n))
			select {
			case <-enough:
			default:
				if err == nil {
					continue
				}
			}
			outcome <- err
			return
		}
	}()
	return func() {
		close(enough)
		must(t.b, errors.Join(<-outcome, save("/metrics", ".metrics")))
	}
}
