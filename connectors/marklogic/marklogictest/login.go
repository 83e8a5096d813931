package marklogictest

import (
	"crypto/md5"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// Auth is the kind of login that a server demands.
type Auth int

// The kinds of login.
const (
	Digest Auth = iota
	Basic
	// Certificate takes the client certificate in Server.Certificates.
	Certificate
	// OAuth takes OAuthToken as a bearer token.
	OAuth
	// Cloud trades CloudKey for a bearer token at /token.
	Cloud
	None
)

// The only credentials that a server accepts.
const (
	Username   = "reader"
	Password   = "example"
	OAuthToken = "example-token"
	CloudKey   = "example-key"
)

const (
	realm  = "public"
	opaque = "0123456789abcdef"
)

var digestField = regexp.MustCompile(`(\w+)=(?:"([^"]*)"|([^\s,]*))`)

// logins checks credentials and remembers the nonces and tokens that are good.
type logins struct {
	auth      Auth
	nonceUses int

	mu     sync.Mutex
	nonces map[string]int // How often each has been used.
	tokens map[string]bool
}

func newLogins(opts Options) *logins {
	return &logins{auth: opts.Auth, nonceUses: opts.NonceUses, nonces: map[string]int{}, tokens: map[string]bool{}}
}

// ExpireLogins makes every digest nonce and cloud token issued so far invalid.
func (s *Server) ExpireLogins() {
	s.logins.mu.Lock()
	defer s.logins.mu.Unlock()
	clear(s.logins.nonces)
	clear(s.logins.tokens)
}

// check refuses a request without a valid login, and sets the challenge that goes with that.
func (l *logins) check(x *exchange) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	scheme, token, _ := strings.Cut(x.r.Header.Get("Authorization"), " ")
	isBearer := strings.EqualFold(scheme, "Bearer")
	var valid bool
	challenge := fmt.Sprintf("Bearer realm=%q", realm)
	switch l.auth {
	case Digest:
		valid, challenge = l.checkDigest(x.r)
	case Basic:
		username, password, _ := x.r.BasicAuth()
		valid, challenge = username == Username && password == Password, fmt.Sprintf("Basic realm=%q", realm)
	case Certificate:
		valid, challenge = len(x.r.TLS.VerifiedChains) > 0, ""
	case OAuth:
		valid = isBearer && token == OAuthToken
	case Cloud:
		valid = isBearer && l.tokens[token]
	case None:
		valid = true
	}
	if valid {
		return nil
	}
	if challenge != "" {
		x.w.Header().Set("WWW-Authenticate", challenge)
	}
	return errUnauthorized
}

var errUnauthorized = refusal(http.StatusUnauthorized, "Unauthorized", "401 Unauthorized")

// checkDigest follows RFC 2617, for MD5 with qop=auth.
func (l *logins) checkDigest(r *http.Request) (valid bool, challenge string) {
	credentials, isDigest := strings.CutPrefix(r.Header.Get("Authorization"), "Digest ")
	field := map[string]string{}
	for _, match := range digestField.FindAllStringSubmatch(credentials, -1) {
		field[match[1]] = match[2] + match[3]
	}
	nonce := field["nonce"]
	response := md5Hex(md5Hex(Username, realm, Password), nonce, field["nc"], field["cnonce"], "auth", md5Hex(r.Method, r.RequestURI))
	signed := isDigest && field["response"] == response && field["uri"] == r.RequestURI &&
		field["username"] == Username && field["realm"] == realm && field["qop"] == "auth" && field["opaque"] == opaque
	if uses, issued := l.nonces[nonce]; signed && issued {
		l.nonces[nonce]++
		if uses+1 == l.nonceUses {
			delete(l.nonces, nonce)
		}
		return true, ""
	}
	// Real nonces hold these separators too, and they have tripped clients up.
	nonce = "35c9aa0f0c0001:/" + rand.Text() + "=="
	l.nonces[nonce] = 0
	challenge = fmt.Sprintf(`Digest realm=%q, qop="auth", nonce=%q, opaque=%q`, realm, nonce, opaque)
	if signed {
		challenge += ", stale=true"
	}
	return false, challenge
}

func md5Hex(parts ...string) string {
	sum := md5.Sum([]byte(strings.Join(parts, ":")))
	return hex.EncodeToString(sum[:])
}

func (s *Server) issueToken(x *exchange) error {
	if err := x.checkParameters("duration"); err != nil {
		return err
	}
	form, err := url.ParseQuery(x.request.Body)
	if err != nil || x.mediaType("Content-Type") != "application/x-www-form-urlencoded" || form.Get("grant_type") != "apikey" {
		return invalidRequest("the body must be a form with grant_type=apikey")
	}
	if form.Get("key") != CloudKey {
		return errUnauthorized
	}
	token := rand.Text()
	s.logins.mu.Lock()
	s.logins.tokens[token] = true
	s.logins.mu.Unlock()
	s.send(x, http.StatusOK, jsonType, `{"access_token":"`+token+`","token_type":"bearer"}`)
	return nil
}
