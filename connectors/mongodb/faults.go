package mongodb

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"streamctl/engine"
)

// Server error codes.
const (
	codeBadValue                = 2
	codeFailedToParse           = 9
	codeUnauthorized            = 13
	codeTypeMismatch            = 14
	codeAuthenticationFailed    = 18
	codeIllegalOperation        = 20
	codeCommandNotFound         = 59
	codeInvalidNamespace        = 73
	codeCommandNotSupported     = 115
	codeNotImplemented          = 238
	codeSnapshotTooOld          = 239
	codeSnapshotUnavailable     = 246
	codeStaleChunkHistory       = 250
	codeInvalidResumeToken      = 260
	codeMigrationConflict       = 272
	codeChangeStreamFatal       = 280
	codeChangeStreamHistoryLost = 286
	codeHostedServiceRefusal    = 8000
	codeObjectTooLarge          = 10334
	codeUnknownField            = 40415
)

// lastingCodes are the refusals that trying again cannot cure. Elections,
// migrations and restarts give too many codes to list, so all others count as passing.
var lastingCodes = []int{
	codeBadValue, codeFailedToParse, codeTypeMismatch, codeIllegalOperation, codeCommandNotFound, codeInvalidNamespace,
	codeCommandNotSupported, codeNotImplemented, codeInvalidResumeToken, codeChangeStreamFatal, codeChangeStreamHistoryLost,
	codeHostedServiceRefusal, codeObjectTooLarge, codeUnknownField,
}

const startOver = "To start over, use streamctl run --rebuild, which replaces Elasticsearch indices without downtime; with only other sinks, " +
	"empty their targets (rows that were deleted meanwhile would stay), use streamctl checkpoint reset and run again"

func hasCode(err error, codes ...int) bool {
	var refusal mongo.ServerError
	if errors.As(err, &refusal) && slices.ContainsFunc(codes, refusal.HasErrorCode) {
		return true
	}
	var duringLogin driver.Error
	return errors.As(err, &duringLogin) && slices.Contains(codes, int(duringLogin.Code))
}

type noRightError struct{ error }

// withheld reports that this user, or anyone on this hosted service, may not use a command.
func withheld(err error) bool {
	return errors.As(err, new(noRightError)) || hasCode(err, codeCommandNotFound, codeCommandNotSupported, codeHostedServiceRefusal)
}

// snapshotGone reports that a read needs a later time: the server no longer has the data as of this one.
func snapshotGone(err error) bool {
	return engine.IsPassing(err) && hasCode(err, codeSnapshotTooOld, codeSnapshotUnavailable, codeStaleChunkHistory, codeMigrationConflict)
}

// explain says what a driver's error means for the user, and marks it if it may pass.
func (s *server) explain(err error) error {
	var selection topology.ServerSelectionError
	switch {
	case err == nil:
		return nil
	case hasCode(err, codeAuthenticationFailed):
		return fmt.Errorf("%s refused the user name or password; %s", s.name, s.loginAdvice)
	case hasCode(err, codeUnauthorized):
		// The server's own message quotes the whole command.
		refusal, _, _ := strings.Cut(err.Error(), "{")
		return noRightError{fmt.Errorf("%s: %s; %s", s.name, strings.TrimSpace(refusal), s.rightsAdvice)}
	case hasCode(err, codeSnapshotUnavailable) && strings.Contains(err.Error(), "capped"):
		return fmt.Errorf("%s: %w; capped collections need MongoDB 8.0 or later, so leave them out with exclude", s.name, err)
	case hasCode(err, lastingCodes...):
		return fmt.Errorf("%s: %w", s.name, err)
	case errors.As(err, &selection):
		return engine.Passing(fmt.Errorf("cannot reach %s: %s", s.name, s.whyUnreachable(selection)))
	default:
		return engine.Passing(fmt.Errorf("%s: %w", s.name, err))
	}
}

// whyUnreachable picks the cause out of the driver's description of the whole topology.
func (s *server) whyUnreachable(selection topology.ServerSelectionError) string {
	for _, candidate := range selection.Desc.Servers {
		var untrusted *tls.CertificateVerificationError
		switch err := candidate.LastError; {
		case err == nil:
		case errors.As(err, &untrusted):
			return fmt.Sprintf("%v; name the server's authority in tls.ca_file", untrusted)
		case environmentalCause(err) != nil:
			return fmt.Sprintf("%v; %s", environmentalCause(err), s.addressAdvice)
		default:
			return fmt.Sprintf("%v; check whether the server expects TLS", err)
		}
	}
	return "no primary answers; " + s.addressAdvice
}

// environmentalCause returns the failed look-up, connection or file access in err, which holds no secret.
func environmentalCause(err error) error {
	var lookUp *net.DNSError
	var network *net.OpError
	var file *fs.PathError
	switch {
	case errors.As(err, &lookUp):
		return lookUp
	case errors.As(err, &network) && network.Op == "dial":
		return network
	case errors.As(err, &file):
		return file
	default:
		return nil
	}
}
