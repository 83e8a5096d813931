package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
)

// ErrNoSuchOutput marks a refusal that a correct name would cure.
var ErrNoSuchOutput = errors.New("cannot tap")

// TapStream is the client's end of a tap.
type TapStream struct {
	body    io.Closer
	decoder *json.Decoder
}

// OpenTap asks the server at base for samples of an output. Records that pass once it has returned are sampled.
func OpenTap(ctx context.Context, base string, token engine.Secret, output string, rate int) (*TapStream, error) {
	if err := checkToken(token); err != nil {
		return nil, err
	}
	query := url.Values{"output": {output}, "rate": {strconv.Itoa(rate)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/api/tap?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	// A Transport alone follows no redirect and uses no proxy, so the token goes to this server only.
	response, err := (&http.Transport{ResponseHeaderTimeout: 10 * time.Second, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("no job answers at %s: %w; start it with --http, or give its address with --http here", base, err)
	}
	if response.StatusCode == http.StatusOK && response.Header.Get("Content-Type") == "application/x-ndjson" {
		return &TapStream{response.Body, json.NewDecoder(response.Body)}, nil
	}
	const longestRefusal = 2000
	text, err := io.ReadAll(io.LimitReader(response.Body, longestRefusal))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("%s answered %s: %w", base, response.Status, err)
	}
	refusal := strings.TrimSpace(string(text))
	switch {
	case response.StatusCode == http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain"):
		return nil, fmt.Errorf("the server at %s is no streamctl job; check the address", base)
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("%w: %s", ErrNoSuchOutput, refusal)
	default:
		return nil, fmt.Errorf("%s refused: %s", base, refusal)
	}
}

// Next waits for a sample. It returns io.EOF when the job has ended.
func (t *TapStream) Next() (sample Sample, err error) {
	err = t.decoder.Decode(&sample)
	return sample, err
}

// Close ends the tap.
func (t *TapStream) Close() error { return t.body.Close() }
