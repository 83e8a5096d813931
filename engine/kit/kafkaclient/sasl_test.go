package kafkaclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"streamctl/engine"
)

func TestTokenEndpoint(t *testing.T) {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		reply := `{"access_token":"granted to ` + r.FormValue("scope") + `","expires_in":3600}`
		if _, secret, _ := r.BasicAuth(); secret != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			reply = `{"error":"` + secret + `"}`
		}
		if _, err := fmt.Fprint(w, reply); err != nil {
			t.Error(err)
		}
	}))
	defer endpoint.Close()
	settings := saslSettings{TokenURL: engine.Secret(endpoint.URL), ClientID: "me", ClientSecret: "right", Scopes: []string{"kafka"}}
	if token, err := settings.tokenSource()(); token != "granted to kafka" || err != nil {
		t.Errorf("got %q, %v", token, err)
	}
	settings.ClientSecret = "s3cr3t"
	_, err := settings.tokenSource()()
	if text := fmt.Sprint(err); !strings.Contains(text, "401") || !strings.Contains(text, "client_secret") || strings.Contains(text, "s3cr3t") {
		t.Errorf("got %v, want the status and the key, but not the secret", err)
	}
}
