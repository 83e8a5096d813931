package cloud

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"cloud.google.com/go/compute/metadata"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// entra stands in for Azure's login service, without a network. It refuses each token with its status, or with zero cannot be reached.
type entra int

const tenant = "https://login.invalid/tenant"

func (status entra) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	body := fmt.Sprintf(`{"authorization_endpoint":"%s/authorize","token_endpoint":"%[1]s/token","issuer":"%[1]s/v2.0"}`, tenant)
	if strings.HasSuffix(r.URL.Path, "/token") {
		if status == 0 {
			return nil, &url.Error{Op: "Post", URL: r.URL.String(), Err: &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}}
		}
		w.WriteHeader(int(status))
		body = `{"error":"no_token"}`
	}
	_, err := w.WriteString(body)
	response := w.Result()
	response.Request = r
	return response, err
}

func TestAzureRefusesAToken(t *testing.T) {
	for status, passing := range map[entra]bool{0: true, 429: true, 500: true, 503: true, 400: false, 401: false} {
		options := azcore.ClientOptions{
			Transport: status, Retry: policy.RetryOptions{MaxRetries: -1},
			Cloud: cloud.Configuration{ActiveDirectoryAuthorityHost: "https://login.invalid/"},
		}
		credential, err := azidentity.NewClientSecretCredential("tenant", "client", secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
		if err != nil {
			t.Fatal(err)
		}
		login := runtime.NewBearerTokenPolicy(credential, []string{"https://storage.invalid/.default"}, nil)
		get, err := runtime.NewRequest(t.Context(), http.MethodGet, "https://storage.invalid/a")
		if err != nil {
			t.Fatal(err)
		}
		_, err = runtime.NewPipeline("test", "v1", runtime.PipelineOptions{PerRetry: []policy.Policy{login}}, &options).Do(get) //nolint:bodyclose // It fails.
		wantFault(t, new(request).interpret(err), "ClientSecretCredential", passing)
	}
}

func TestGooglesMetadataServiceRefusesAToken(t *testing.T) {
	for status, passing := range map[int]bool{429: true, 503: true, 403: false} {
		err := &url.Error{Op: "Get", URL: "https://storage.invalid/a", Err: &metadata.Error{Code: status}}
		wantFault(t, new(request).interpret(err), fmt.Sprint(status), passing)
	}
}
