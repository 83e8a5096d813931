package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/internal/retry"
)

// placeKey begins the key of a message by which a slot of a sink claims something for all slots. A digest of the
// subject and a digest of the claim follow, so that compaction never lets a later claim replace the first.
const placeKey = "place/"

const claimPause = 5 * time.Millisecond

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32] }

func (e *ends) noteClaim(m *kgo.Record) {
	if digests, isClaim := strings.CutPrefix(string(m.Key), placeKey); isClaim {
		subject, _, _ := strings.Cut(digests, "/")
		e.claims.LoadOrStore(subject, string(m.Value))
	}
}

// firstClaim implements dataflow.Share.FirstClaim. The order of the progress topic decides.
func (e *ends) firstClaim(ctx context.Context, subject, claim string) (string, error) {
	subject = digest(subject)
	for sent := false; ; sent = true {
		if stored, known := e.claims.Load(subject); known {
			first, _ := stored.(string)
			return first, nil
		}
		var err error
		if sent {
			err = retry.Sleep(ctx, claimPause)
		} else {
			err = e.tell(ctx, "agreeing with the other slots on a sink's tables", placeKey+subject+"/"+digest(claim), claim)
		}
		if err != nil {
			return "", err
		}
	}
}
