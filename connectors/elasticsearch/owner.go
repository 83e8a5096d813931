package elasticsearch

import (
	"io"
	"net/http"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// ownerCheckLasts is how long the word that the task is still this process's own is relied on.
const ownerCheckLasts = 2 * time.Second

// ownedTransport sends one request for the task's owner. It asks again between the pieces of a body that is slow to
// leave, so a process that was paused finds out that it was replaced before the server has the whole request.
type ownedTransport struct {
	esapi.Transport
	checkOwner func() error
	// checkedAt is by the wall clock, since the other one stands still while a machine is suspended.
	checkedAt time.Time
}

func (t *ownedTransport) check() error {
	t.checkedAt = time.Now().Round(0)
	return t.checkOwner()
}

func (t *ownedTransport) Perform(request *http.Request) (*http.Response, error) {
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = ownedBody{request.Body, t}
	}
	return t.Transport.Perform(request)
}

type ownedBody struct {
	io.ReadCloser
	transport *ownedTransport
}

func (b ownedBody) Read(p []byte) (int, error) {
	if time.Since(b.transport.checkedAt).Abs() > ownerCheckLasts {
		if err := b.transport.check(); err != nil {
			return 0, err
		}
	}
	return b.ReadCloser.Read(p)
}
