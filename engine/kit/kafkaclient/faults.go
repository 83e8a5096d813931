package kafkaclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"streamctl/engine"
)

// cures holds the refusals that trying again cannot cure. All others count as passing.
var cures = map[*kerr.Error]string{
	kerr.SaslAuthenticationFailed:           "check the credentials under sasl",
	kerr.UnsupportedSaslMechanism:           "set sasl.mechanism to one that the listener has enabled",
	kerr.IllegalSaslState:                   "this listener takes no login; remove sasl, or use another port",
	kerr.TopicAuthorizationFailed:           "give this user the right for that on the topic: Read, Write, DescribeConfigs, Create to make it, or Delete to trim or delete it",
	kerr.GroupAuthorizationFailed:           "give this user Read on the group",
	kerr.TransactionalIDAuthorizationFailed: "give this user Write on the transactional id",
	kerr.ClusterAuthorizationFailed:         "give this user IdempotentWrite on the cluster",
	kerr.InvalidTransactionTimeout:          "lower transaction_timeout to the brokers' transaction.max.timeout.ms",
	kerr.MessageTooLarge:                    "raise the topic's max.message.bytes",
	kerr.RecordListTooLarge:                 "raise the topic's segment.bytes",
	kerr.InvalidRecord:                      "check the topic's cleanup.policy and any validation on the brokers",
	kerr.InvalidTimestamp:                   "widen the topic's limits on timestamps, or use timestamp: send",
	kerr.UnsupportedCompressionType:         "choose another compression",
	kerr.UnsupportedVersion:                 "upgrade the brokers",
	kerr.InvalidTopicException:              "choose another name for the topic",
	kerr.InvalidReplicationFactor:           "create the topic yourself",
	kerr.PolicyViolation:                    "create the topic yourself",
}

// Explain says what an error means for the user, and marks it if it may pass.
func (cl *Client) Explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("Kafka at %s: %s: %w", strings.Join(cl.connection.Brokers, ","), doing, err) //nolint:staticcheck // It starts with a name.
	var refusal *kerr.Error
	var network *net.OpError
	switch {
	case errors.As(err, &refusal) && cures[refusal] != "":
		return fmt.Errorf("%w; %s", err, cures[refusal])
	case errors.Is(err, errNoToken):
		return err
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("%w; name the brokers' authority in tls.ca_file", err)
	case errors.As(err, &network) && network.Op == "remote error":
		return fmt.Errorf("%w; the broker may want a client certificate in tls.cert_file", err)
	case errors.As(err, &network) && network.Op == "dial":
		return engine.Passing(fmt.Errorf("%w; check that the broker runs, and that brokers and its advertised address can be reached from here", err))
	case slices.ContainsFunc([]error{io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded}, func(target error) bool { return errors.Is(err, target) }),
		errors.As(err, new(*kgo.ErrFirstReadEOF)), errors.As(err, new(tls.RecordHeaderError)):
		return engine.Passing(fmt.Errorf("%w; if this lasts, check that tls and sasl match the broker's listener", err))
	default:
		return engine.Passing(err)
	}
}
