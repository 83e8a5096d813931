package marklogic

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"streamctl/engine"
)

var errSilent = errors.New("the server is silent")

// cutError is the passing fault of a response that began as a success and did not end as one.
type cutError struct{ error }

func (e cutError) Unwrap() error { return e.error }

// body is an answer being read. It ends with io.EOF only if the server has
// sent all of it and no trailer reports an error.
type body struct {
	client   *client
	response *http.Response
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// silence runs only while the server is awaited, so a slow sink cannot trip it.
	silence *time.Timer
	// beforeWait, if set, is called before each read from the network.
	beforeWait func() error
	// end is how the answer ends. It is returned by a Read of its own, which sets ended.
	end   error
	ended bool
}

func newBody(ctx context.Context, c *client) *body {
	b := &body{client: c}
	b.ctx, b.cancel = context.WithCancelCause(ctx)
	b.silence = time.AfterFunc(c.config.IdleTimeout, func() { b.cancel(errSilent) })
	return b
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.end == nil && b.beforeWait != nil {
		b.end = b.beforeWait()
	}
	if b.end == nil {
		b.silence.Reset(b.client.config.IdleTimeout)
		n, err = b.response.Body.Read(p)
		b.silence.Stop()
		if err == io.EOF {
			b.end = b.verdict()
		} else if err != nil {
			b.end = b.explain(fmt.Errorf("the response broke off: %w", err))
			if b.ctx.Err() == nil {
				b.end = cutError{b.end}
			}
		}
	}
	if n > 0 || b.end == nil {
		return n, nil
	}
	b.ended = true
	return 0, b.end
}

// verdict looks for an error that the server met after it had sent status 200.
func (b *body) verdict() error {
	for _, fields := range []http.Header{b.response.Trailer, b.response.Header} {
		if code := fields.Get("Ml-Error-Code"); code != "" && !strings.EqualFold(code, "N/A") {
			err := fmt.Errorf("%s failed while it was sending rows: %s", b.client.name(), describe(code, fields.Get("Ml-Error-Message")))
			if passingCodes.MatchString(err.Error()) {
				return engine.Passing(err)
			}
			return err
		}
	}
	return io.EOF
}

// explain says what an error of the transport means.
func (b *body) explain(err error) error {
	switch cause := context.Cause(b.ctx); {
	case errors.Is(cause, errSilent):
		return engine.Passing(fmt.Errorf("%s sent nothing for %s; if the query needs longer, raise idle_timeout", b.client.name(), b.client.config.IdleTimeout))
	case cause != nil:
		return b.ctx.Err()
	default:
		return b.client.explain(err)
	}
}

// blame says why a decoder has failed: the answer's own fault if the decoder ran into it, else its content.
func (b *body) blame(err error) error {
	switch {
	case !b.ended || errors.Is(err, errRowTooLong):
		return fmt.Errorf("cannot read the response of %s: %w", b.client.name(), err)
	case b.end == io.EOF: //nolint:errorlint // A wrapped EOF is a broken connection.
		return cutError{engine.Passing(fmt.Errorf("the response of %s is incomplete: %w", b.client.name(), err))}
	default:
		return b.end
	}
}

func (b *body) close() {
	b.silence.Stop()
	if b.response != nil {
		// All that was wanted has been read, so a failure to close loses nothing.
		_ = b.response.Body.Close()
	}
	b.cancel(nil)
}
