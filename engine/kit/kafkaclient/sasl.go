package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"streamctl/engine"
	"streamctl/internal/secret"
	"streamctl/internal/textfile"
)

const (
	oauthBearer  = "oauthbearer"
	tokenTimeout = 10 * time.Second
)

type saslSettings struct {
	Mechanism    string            `yaml:"mechanism" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer" doc:"The SASL mechanism. Without it, there is no login."`
	Username     string            `yaml:"username" doc:"User for plain and scram."`
	Password     engine.Secret     `yaml:"password" doc:"That user's password."`
	Token        engine.Secret     `yaml:"token" doc:"A fixed token for oauthbearer."`
	TokenFile    engine.Path       `yaml:"token_file" doc:"File with the token. It is read at each login, so something else can renew it."`
	TokenURL     engine.Secret     `yaml:"token_url" doc:"OAuth endpoint that gives tokens for client_id and client_secret."`
	ClientID     string            `yaml:"client_id" doc:"Client for token_url."`
	ClientSecret engine.Secret     `yaml:"client_secret" doc:"That client's secret."`
	Scopes       []string          `yaml:"scopes" doc:"Scopes to ask token_url for."`
	Extensions   map[string]string `yaml:"extensions" doc:"SASL extensions to send with the token."`
}

func (s *saslSettings) Validate() []engine.Problem {
	problem := func(message string) []engine.Problem { return []engine.Problem{{Key: "mechanism", Message: message}} }
	tokenSources := 0
	for _, source := range []string{string(s.Token), s.TokenFile.Given, string(s.TokenURL)} {
		tokenSources += min(len(source), 1)
	}
	hasUser := s.Username != "" || s.Password != ""
	hasClient := s.ClientID != "" || s.ClientSecret != "" || len(s.Scopes) > 0
	hasOAuth := tokenSources > 0 || hasClient || len(s.Extensions) > 0
	switch {
	case s.Mechanism == "" && (hasUser || hasOAuth):
		return problem("set the mechanism that these credentials are for")
	case s.Mechanism == oauthBearer && (tokenSources != 1 || hasUser):
		return problem("oauthbearer takes one of token, token_file and token_url, and no username or password")
	case s.Mechanism == oauthBearer && (s.TokenURL != "" && (s.ClientID == "" || s.ClientSecret == "") || s.TokenURL == "" && hasClient):
		return problem("token_url, client_id and client_secret go together")
	case s.Mechanism != "" && s.Mechanism != oauthBearer && (s.Username == "" || s.Password == "" || hasOAuth):
		return problem(s.Mechanism + " takes a username and a password, and no other key")
	default:
		return nil
	}
}

// mechanism returns nil if there is no login.
func (s *saslSettings) mechanism() sasl.Mechanism {
	user := scram.Auth{User: s.Username, Pass: string(s.Password)}
	switch s.Mechanism {
	case "plain":
		return plain.Auth{User: s.Username, Pass: string(s.Password)}.AsMechanism()
	case "scram-sha-256":
		return user.AsSha256Mechanism()
	case "scram-sha-512":
		return user.AsSha512Mechanism()
	case oauthBearer:
		token := s.tokenSource()
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			text, err := token()
			return oauth.Auth{Token: text, Extensions: s.Extensions}, err
		})
	default:
		return nil
	}
}

// errNoToken marks a failure to get a token that trying again will not cure.
var errNoToken = errors.New("no token to log in with")

func (s *saslSettings) tokenSource() func() (string, error) {
	switch {
	case s.TokenFile.Given != "":
		return s.readTokenFile
	case s.TokenURL == "":
		return func() (string, error) { return string(s.Token), nil }
	}
	endpoint := clientcredentials.Config{ClientID: s.ClientID, ClientSecret: string(s.ClientSecret), TokenURL: string(s.TokenURL), Scopes: s.Scopes}
	// The source outlives any one login, since it keeps a token until that expires.
	tokens := endpoint.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: tokenTimeout}))
	return func() (string, error) {
		token, err := tokens.Token()
		var refusal *oauth2.RetrieveError
		switch {
		case err == nil:
			return token.AccessToken, nil
		case !errors.As(err, &refusal):
			return "", fmt.Errorf("asking sasl.token_url: %w", secret.WithoutURL(err))
		// The reply's body is left out, because it may repeat the request.
		case refusal.Response.StatusCode >= http.StatusInternalServerError, refusal.Response.StatusCode == http.StatusTooManyRequests:
			return "", fmt.Errorf("sasl.token_url answers %s", refusal.Response.Status)
		default:
			return "", fmt.Errorf("%w: sasl.token_url answers %s; check client_id, client_secret and scopes", errNoToken, refusal.Response.Status)
		}
	}
}

func (s *saslSettings) readTokenFile() (string, error) {
	data, err := os.ReadFile(s.TokenFile.Resolved)
	var token string
	if err == nil {
		token, err = textfile.UTF8.Decode(string(data))
	}
	if err != nil {
		return "", fmt.Errorf("%w: sasl.token_file: %w", errNoToken, err)
	}
	return strings.TrimSpace(token), nil
}
