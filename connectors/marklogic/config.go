package marklogic

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"streamctl/engine"
	"streamctl/engine/kit/tlsconfig"
	"streamctl/internal/suggest"
)

type authMethod string

const (
	authDigest      authMethod = "digest"
	authBasic       authMethod = "basic"
	authCertificate authMethod = "certificate"
	authOAuth       authMethod = "oauth"
	authCloud       authMethod = "cloud"
)

type format string

const (
	formatJSON format = "json"
	formatXML  format = "xml"
	formatCSV  format = "csv"
)

type errorPolicy string

const retryOnError errorPolicy = "retry"

type takeover string

const takeoverInclusive takeover = "inclusive"

type config struct {
	URL      engine.Secret    `yaml:"url" required:"true" doc:"Address of a REST app server, with its base path if it has one, such as http://127.0.0.1:8000."`
	Database string           `yaml:"database" doc:"Content database, if not the app server's own."`
	Auth     authMethod       `yaml:"auth" default:"digest" enum:"digest,basic,certificate,oauth,cloud,none" doc:"How to log in."`
	Username string           `yaml:"username" doc:"User, for digest and basic."`
	Password engine.Secret    `yaml:"password" doc:"That user's password."`
	Token    engine.Secret    `yaml:"token" doc:"Access token, for oauth."`
	APIKey   engine.Secret    `yaml:"api_key" doc:"Progress Data Cloud key, for cloud."`
	TLS      tlsconfig.Config `yaml:"tls" doc:"Certificates for an https address."`

	DSL  string `yaml:"dsl" doc:"The query in the Optic DSL, such as op.fromView('shop', 'orders'). Set this or plan."`
	Plan string `yaml:"plan" doc:"The query as the JSON text of a serialized plan."`

	OutputFormat       format `yaml:"output_format" default:"json" enum:"json,xml,csv" doc:"What a row becomes: a JSON object, a t:row element, or a header line and a line of values."`
	IncludeColumnTypes bool   `yaml:"include_column_types" doc:"Keep each cell's type beside its value. CSV has no types."`
	KeyColumn          string `yaml:"key_column" doc:"Column whose text becomes the record's key. Without it, records have no key."`

	RowLimit     int           `yaml:"row_limit" min:"0" doc:"Maximum number of new rows that one request asks for. 0 means no limit."`
	PollInterval time.Duration `yaml:"poll_interval" default:"5s" doc:"Pause after a poll that has read all there is."`
	IdleTimeout  time.Duration `yaml:"idle_timeout" default:"5m" doc:"How long the server may stay silent before the request is sent again."`
	OnError      errorPolicy   `yaml:"on_error" default:"stop" enum:"stop,retry" doc:"What to do after a permanent error, such as an unknown view: stop the job, or log the error and poll again."`

	Constraint constraint `yaml:"constraint" doc:"Makes reads incremental. Without it, every poll emits the whole result."`
}

type constraint struct {
	Column      string        `yaml:"column" doc:"Column whose value never falls from one new row to the next, such as an id or a time."`
	Tiebreak    string        `yaml:"tiebreak" doc:"Column that is unique among rows with the same value. Needed when more than 100,000 rows share one."`
	LookBack    time.Duration `yaml:"look_back" default:"10m" doc:"For a dateTime column: how long a transaction may take to commit a row. Rows that appear so far behind the position are still read. 0s turns that off."`
	SettleDelay time.Duration `yaml:"settle_delay" doc:"For a dateTime column: read a row only once it is this old, so that slower transactions have committed."`
	StateURI    string        `yaml:"state_uri" doc:"URI of a JSON document in MarkLogic that gets a copy of the position. A job with no checkpoint starts from it."`
	Collections []string      `yaml:"collections" doc:"Collections of that document, as a list or separated by commas."`
	Permissions []string      `yaml:"permissions" doc:"Permissions of that document: roles and capabilities in turn, such as rest-reader,read,rest-writer,update."`
	Takeover    takeover      `yaml:"takeover" default:"exclusive" enum:"exclusive,inclusive" doc:"With inclusive, a job that starts from the Kafka connector's state document reads the rows at the last value again. That recovers rows which the connector's row limit cut off, and repeats the others."`
}

// problems collects what is wrong with a config.
type problems []engine.Problem

func (p *problems) add(key, message string) {
	*p = append(*p, engine.Problem{Key: key, Message: message})
}

// Validate implements engine.Validator.
func (c *config) Validate() []engine.Problem {
	found := c.loginProblems()
	if _, err := c.address(); err != nil && c.URL != "" {
		found.add("url", err.Error())
	}
	switch {
	case c.DSL != "" && c.Plan != "":
		found.add("plan", "give either dsl or plan, not both")
	case c.DSL == "" && c.Plan == "":
		found.add("dsl", "name the query: set dsl, such as op.fromView('shop', 'orders'), or plan")
	default:
		if _, err := c.query(); err != nil && c.Plan != "" {
			found.add("plan", err.Error())
		} else if err != nil {
			found.add("dsl", err.Error())
		}
	}
	if c.IdleTimeout <= 0 {
		found.add("idle_timeout", "must be above zero")
	}
	const largestLimit = 1_000_000_000
	if c.RowLimit > largestLimit {
		found.add("row_limit", fmt.Sprintf("must be at most %d; 0 means no limit", largestLimit))
	}
	return found
}

func (c *config) loginProblems() (found problems) {
	byPassword := c.Auth == authDigest || c.Auth == authBasic
	for _, credential := range []struct {
		key, usedBy   string
		given, needed bool
	}{
		{"username", "digest or basic", c.Username != "", byPassword},
		{"password", "digest or basic", c.Password != "", byPassword},
		{"token", "oauth", c.Token != "", c.Auth == authOAuth},
		{"api_key", "cloud", c.APIKey != "", c.Auth == authCloud},
	} {
		switch {
		case credential.needed && !credential.given:
			found.add(credential.key, fmt.Sprintf("auth: %s needs %s; set it, or choose another auth", c.Auth, credential.key))
		case credential.given && !credential.needed:
			found.add(credential.key, fmt.Sprintf("auth: %s would not use this; remove it, or set auth to %s", c.Auth, credential.usedBy))
		}
	}
	if c.Auth == authCertificate && c.TLS.CertFile.Given == "" {
		found.add("auth", "logging in by certificate needs one; set tls.cert_file")
	}
	if strings.ContainsFunc(c.token(), func(r rune) bool { return r <= ' ' || r > '~' }) {
		found.add("token", `holds a space or a character that no token has; give the token alone, without "Bearer"`)
	}
	return found
}

// token drops the line break that ends a token kept in a file.
func (c *config) token() string { return strings.TrimSpace(string(c.Token)) }

// address never quotes the URL in its errors, since a password may have been put in it.
func (c *config) address() (*url.URL, error) {
	text := string(c.URL)
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "@"):
		return nil, errors.New("leave the user and password out of the address; set username and password")
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || strings.ContainsAny(text, "?#"):
		return nil, errors.New("write an address such as http://host:8000 or https://host/base/path, with no query")
	case u.Scheme == "http" && c.TLS.IsSet():
		return nil, errors.New("tls is set, but this address would not use it; start it with https://")
	}
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/"), ""
	return u, nil
}

// Validate implements engine.Validator.
func (c *constraint) Validate() []engine.Problem {
	var found problems
	for _, dependent := range []struct {
		key, needs   string
		given, ready bool
	}{
		{"tiebreak", "column", c.Tiebreak != "", c.Column != ""},
		{"settle_delay", "column", c.SettleDelay != 0, c.Column != ""},
		{"state_uri", "column", c.StateURI != "", c.Column != ""},
		{"collections", "state_uri", len(c.Collections) > 0, c.StateURI != ""},
		{"permissions", "state_uri", len(c.Permissions) > 0, c.StateURI != ""},
		{"takeover", "state_uri", c.Takeover == takeoverInclusive, c.StateURI != ""},
	} {
		if dependent.given && !dependent.ready {
			found.add(dependent.key, fmt.Sprintf("has no effect without constraint.%s; set that too", dependent.needs))
		}
	}
	if _, err := c.documentParameters(); err != nil {
		found.add("permissions", err.Error())
	}
	return found
}

var capabilities = []string{"read", "update", "insert", "execute", "node-update"}

// documentParameters returns the query parameters that write the state document.
func (c *constraint) documentParameters() (url.Values, error) {
	parameters := url.Values{"uri": {c.StateURI}, "collection": splitAtCommas(c.Collections)}
	words := splitAtCommas(c.Permissions)
	if len(words)%2 != 0 {
		return nil, errors.New("write roles and capabilities in pairs, such as rest-reader,read,rest-writer,update")
	}
	for pair := range slices.Chunk(words, 2) {
		role, capability := pair[0], strings.ToLower(pair[1])
		if !slices.Contains(capabilities, capability) {
			return nil, fmt.Errorf("role %s has the unknown capability %q; %s", role, pair[1], suggest.Advice(capability, capabilities))
		}
		parameters.Add("perm:"+role, capability)
	}
	return parameters, nil
}

func splitAtCommas(lists []string) (words []string) {
	for word := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if word = strings.TrimSpace(word); word != "" {
			words = append(words, word)
		}
	}
	return words
}
