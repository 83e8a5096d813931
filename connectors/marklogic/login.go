package marklogic

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	httpdigest "github.com/icholy/digest"

	"streamctl/engine"
)

func newLogin(c *client) http.RoundTripper {
	switch user, password := c.config.Username, string(c.config.Password); c.config.Auth {
	case authDigest:
		return &httpdigest.Transport{Username: user, Password: password, Transport: c.transport}
	case authBasic:
		return fixedLogin{c.transport, "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
	case authOAuth:
		return fixedLogin{c.transport, "Bearer " + c.config.token()}
	case authCloud:
		return &cloudLogin{client: c}
	default:
		return c.transport
	}
}

// fixedLogin sends the same Authorization header every time.
type fixedLogin struct {
	next          http.RoundTripper
	authorization string
}

func (l fixedLogin) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", l.authorization)
	if request.Body, err = request.GetBody(); err != nil {
		return nil, err
	}
	return l.next.RoundTrip(request)
}

// cloudLogin trades an API key for a token, and does so again when the token is refused.
type cloudLogin struct {
	client *client
	token  string
}

func (l *cloudLogin) RoundTrip(request *http.Request) (*http.Response, error) {
	if l.token != "" {
		response, err := l.send(request)
		if err != nil || response.StatusCode != http.StatusUnauthorized {
			return response, err
		}
		if err := response.Body.Close(); err != nil {
			return nil, err
		}
	}
	if err := l.renew(request.Context()); err != nil {
		return nil, err
	}
	return l.send(request)
}

func (l *cloudLogin) send(request *http.Request) (*http.Response, error) {
	return fixedLogin{l.client.transport, "Bearer " + l.token}.RoundTrip(request)
}

// tokenError is an answer to the request for a token. It never quotes the server, which might echo the key.
type tokenError struct{ error }

func (e tokenError) Unwrap() error { return e.error }

func (l *cloudLogin) renew(ctx context.Context) (err error) {
	l.token = ""
	target := url.URL{Scheme: l.client.base.Scheme, Host: l.client.base.Host, Path: "/token"}
	form := url.Values{"grant_type": {"apikey"}, "key": {strings.TrimSpace(string(l.client.config.APIKey))}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := l.client.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	reply, err := io.ReadAll(io.LimitReader(response.Body, longestReply))
	if err != nil {
		return err
	}
	var grant struct {
		Token string `json:"access_token"`
	}
	switch status := response.StatusCode; {
	case passingStatus(status):
		return tokenError{engine.Passing(fmt.Errorf("%s answered %s", &target, statusText(status)))}
	case status != http.StatusOK:
		return tokenError{fmt.Errorf("%s answered %s; check api_key", &target, statusText(status))}
	case json.Unmarshal(reply, &grant) != nil || grant.Token == "":
		return tokenError{fmt.Errorf("%s sent no access token; check that url names a Progress Data Cloud service", &target)}
	}
	l.token = grant.Token
	return nil
}
