package monitor

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"streamctl/engine"
)

// TokenVariable is the environment variable that holds the token, for the server and its clients.
const TokenVariable = "STREAMCTL_HTTP_TOKEN"

const shortestToken = 16

func checkToken(token engine.Secret) error {
	unsendable := func(r rune) bool { return r <= ' ' || r > '~' }
	if token != "" && (len(token) < shortestToken || strings.ContainsFunc(string(token), unsendable)) {
		return fmt.Errorf(`%s must be at least %d ASCII characters with no space; "openssl rand -hex 16" makes one`, TokenVariable, shortestToken)
	}
	return nil
}

// guard decides who sees what.
type guard struct {
	token engine.Secret
	// loopback says that only this machine can connect.
	loopback bool
}

func (g guard) showsData() bool { return g.loopback || g.token != "" }

// all guards every path.
func (g guard) all(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		// A site can point a name of its own at 127.0.0.1. The browser then counts this server
		// as that site, and only the Host header tells.
		if g.loopback && g.token == "" && !isLoopback(r.Host) {
			http.Error(w, "use localhost or 127.0.0.1 in the URL; to serve other names, start the job with "+TokenVariable, http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// data guards a path that can show records, keys or the texts of errors.
func (g guard) data(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !g.showsData():
			http.Error(w, "this job listens beyond loopback, so it shows data only if it is started with "+TokenVariable, http.StatusForbidden)
		case fromAnotherSite(r):
			http.Error(w, "requests from other sites are refused", http.StatusForbidden)
		case g.token != "" && !g.hasToken(r):
			w.Header().Set("WWW-Authenticate", `Bearer realm="streamctl"`)
			http.Error(w, "this needs the token that the job was given in "+TokenVariable, http.StatusUnauthorized)
		default:
			next(w, r)
		}
	}
}

func (g guard) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes are of one length, so the time taken does not give away the token's.
	given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(g.token))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}

// fromAnotherSite reports whether a browser says that another origin's page made the request.
// http.CrossOriginProtection would let it pass, because it is a GET.
func fromAnotherSite(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin != "" && (err != nil || parsed.Host != r.Host)
}

// isLoopback takes a host, with or without a port. It looks up no name.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
