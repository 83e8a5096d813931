package marklogic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	readSize       = 64 << 10
)

// client talks to one app server. Only one goroutine may use it, which keeps a digest's counts in order.
type client struct {
	config    *config
	base      *url.URL
	transport *http.Transport
	// login sends a request over transport, with the credentials.
	login http.RoundTripper
	// accepted says that the last answer was a success.
	accepted bool
}

func newClient(c *config) (*client, error) {
	base, err := c.address()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	security, err := c.TLS.Load()
	if err != nil {
		return nil, err
	}
	server := &client{config: c, base: base, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     security,
		TLSHandshakeTimeout: connectTimeout,
		ReadBufferSize:      readSize,
	}}
	server.login = newLogin(server)
	return server, nil
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// ping fails if the server cannot be reached or refuses the login. Any other
// refusal is left for a request whose answer has a message.
func (c *client) ping(ctx context.Context) error {
	err := c.exchange(ctx, http.MethodHead, "ping", nil, "")
	if r, refused := errors.AsType[*refusal](err); refused && !r.passing() && r.status != http.StatusUnauthorized {
		return nil
	}
	return err
}

// exchange sends a request whose answer has no content of interest.
func (c *client) exchange(ctx context.Context, method, resource string, parameters url.Values, content string) error {
	body, err := c.send(ctx, method, resource, parameters, http.Header{"Content-Type": {jsonMediaType}}, content)
	if err == nil {
		body.close()
	}
	return err
}

// rows starts a query.
func (c *client) rows(ctx context.Context, contentType, text string, bindings url.Values, l layout) (*body, error) {
	parameters := url.Values{"output": {"object"}, "column-types": {"header"}}
	if l.typed {
		parameters.Set("column-types", "rows")
	}
	maps.Copy(parameters, bindings)
	return c.send(ctx, http.MethodPost, "rows", parameters, http.Header{
		"Content-Type":          {contentType},
		"Accept":                {mediaTypes[l.format]},
		"Te":                    {"trailers"},
		"Ml-Check-Ml11-Headers": {"true"},
	}, text)
}

// send returns the body of a successful answer, which the caller must close. No redirect is followed.
func (c *client) send(ctx context.Context, method, resource string, parameters url.Values, header http.Header, content string) (*body, error) {
	all := url.Values{}
	maps.Copy(all, parameters)
	if c.config.Database != "" && resource != "ping" {
		all.Set("database", c.config.Database)
	}
	target := *c.base
	target.Path += "/v1/" + resource
	// The official clients write a space as %20.
	target.RawQuery = strings.ReplaceAll(all.Encode(), "+", "%20")

	b := newBody(ctx, c)
	request, err := http.NewRequestWithContext(b.ctx, method, target.String(), strings.NewReader(content))
	if err != nil {
		b.close()
		return nil, err
	}
	request.Header = header
	header.Set("X-Error-Accept", jsonMediaType)
	// Every request here may be repeated. This entry, which is not sent, lets the
	// transport do so at once when the server has just closed an idle connection.
	header["Idempotency-Key"] = nil
	if b.response, err = c.login.RoundTrip(request); err != nil { //nolint:bodyclose // b closes it.
		err = b.explain(err)
	} else {
		err = c.refusalIn(b.response)
	}
	wasAccepted := c.accepted
	if c.accepted = err == nil; c.accepted {
		b.silence.Stop()
		return b, nil
	}
	b.close()
	if wasAccepted && hasStatus(err, http.StatusUnauthorized) {
		// Even a fresh nonce or token can be void, if the server restarts before it is used.
		return c.send(ctx, method, resource, parameters, header, content)
	}
	return nil, err
}
