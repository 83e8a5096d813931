package marklogic

import (
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"streamctl/engine"
)

const (
	// longestReply is how much is read of an answer that should be short.
	longestReply   = 1 << 20
	longestMessage = 1000
	longestPause   = 2 * time.Minute
)

// refusal is an answer whose status is not a success.
type refusal struct {
	status int
	text   string
	pause  time.Duration
}

func (r *refusal) Error() string { return r.text }

func (r *refusal) passing() bool { return passingStatus(r.status) || passingCodes.MatchString(r.text) }

// passingCodes end by themselves, whatever status they come with: a view that is being reindexed, and a forest or host that is failing over.
var passingCodes = regexp.MustCompile(`\b(SQL-TABLEREINDEXING|XDMP-(FORESTNOT|FORESTMNT|XDQPDISC|XDQPNOSESSION))\b`)

// passingStatus leaves out 500, which MarkLogic gives to mistakes in a query.
func passingStatus(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		return false
	}
}

func hasStatus(err error, status int) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && r.status == status
}

// requestedPause returns how long the server has asked to be left alone.
func requestedPause(err error) time.Duration {
	if r, refused := errors.AsType[*refusal](err); refused {
		return r.pause
	}
	return 0
}

func (c *client) name() string { return "MarkLogic at " + c.base.String() }

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
}

// refusalIn returns nil for a success. Otherwise it reads the answer's message.
func (c *client) refusalIn(response *http.Response) error {
	r := &refusal{status: response.StatusCode}
	if r.status/100 == 2 {
		return nil
	}
	r.text = fmt.Sprintf("%s answered %s", c.name(), statusText(r.status))
	if r.status != http.StatusUnauthorized {
		// If the message breaks off, the status and what came of it still say most.
		reply, _ := io.ReadAll(io.LimitReader(response.Body, longestReply))
		if message := messageIn(reply); message != "" {
			r.text += ": " + message
		}
	}
	if advice := c.advice(response, r.text); advice != "" {
		r.text += "; " + advice
	}
	if !r.passing() {
		return r
	}
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil {
		r.pause = min(time.Duration(seconds)*time.Second, longestPause)
	}
	return engine.Passing(r)
}

var loginAdvice = map[authMethod]string{
	authDigest:      "check username and password",
	authBasic:       "check username and password",
	authCertificate: "check that tls.cert_file belongs to a user of the server",
	authOAuth:       "check token, which may have expired",
	authCloud:       "check that api_key is for this service",
}

func (c *client) advice(response *http.Response, message string) string {
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized:
		offered := strings.ToLower(strings.Join(response.Header.Values("WWW-Authenticate"), " "))
		scheme, _, _ := strings.Cut(offered, " ")
		if m := authMethod(scheme); (m == authDigest || m == authBasic) && !strings.Contains(offered, string(c.config.Auth)+" ") {
			return fmt.Sprintf("it asks for auth: %s, not %s", m, c.config.Auth)
		}
		if advice, known := loginAdvice[c.config.Auth]; known {
			return advice
		}
		return "it needs a login; set auth"
	case status == http.StatusForbidden && c.base.Scheme == "http" && strings.Contains(strings.ToUpper(message), "HTTPS"):
		return "start url with https://"
	case status == http.StatusForbidden:
		return "the user needs the rest-reader privilege, rest-writer for a state document, and eval-in if database is set"
	case status == http.StatusNotFound && !strings.Contains(message, "XDMP-NOSUCHDB"), status/100 == 3:
		return "check that url names a REST app server, with its base path"
	default:
		return ""
	}
}

var markup = regexp.MustCompile(`<[^>]*>`)

// messageIn reads an error in JSON or XML, or else takes the text of a page.
func messageIn(reply []byte) string {
	var envelope struct {
		Error struct {
			Code    string `json:"messageCode" xml:"message-code"`
			Message string `json:"message" xml:"message"`
		} `json:"errorResponse"`
	}
	e := &envelope.Error
	if (json.Unmarshal(reply, &envelope) == nil || xml.Unmarshal(reply, e) == nil) && e.Code+e.Message != "" {
		return describe(e.Code, e.Message)
	}
	return describe("", markup.ReplaceAllString(string(reply), " "))
}

// describe puts a code and its message on one line of modest length.
func describe(code, message string) string {
	if !strings.Contains(message, code) && (code != "INTERNAL ERROR" || message == "") {
		message = strings.TrimSuffix(code+": "+message, ": ")
	}
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > longestMessage {
		message = strings.ToValidUTF8(message[:longestMessage], "") + "..."
	}
	return message
}

// explain says what a failure to send or receive means, and marks it if it may pass.
func (c *client) explain(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.As(err, new(tokenError)):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%s: %w; name the server's authority in tls.ca_file, and use a host name that its certificate has", c.name(), err)
	case errors.As(err, new(tls.RecordHeaderError)):
		return fmt.Errorf("%s does not speak TLS; start url with http://", c.name())
	case network != nil && network.Op == "remote error":
		return fmt.Errorf("%s refused the TLS connection: %w; if it wants a client certificate, check tls.cert_file", c.name(), err)
	case network != nil && network.Op == "dial":
		return engine.Passing(fmt.Errorf("cannot reach %s: %w; check url, and that the server is running", c.name(), err))
	default:
		return engine.Passing(fmt.Errorf("%s: %w", c.name(), err))
	}
}

// chain lists an error and all that it wraps, each with its type.
func chain(err error) []string {
	links := []string{fmt.Sprintf("%T: %v", err, err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, cause := range joined.Unwrap() {
			links = append(links, chain(cause)...)
		}
	} else if cause := errors.Unwrap(err); cause != nil {
		links = append(links, chain(cause)...)
	}
	return links
}
