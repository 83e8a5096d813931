//go:build unix

package servers

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"
)

// KafkaSecurity describes a broker's further listeners, which all use TLS. They lead to the same
// topics as the plaintext one, and whoever gets in may do anything.
type KafkaSecurity struct {
	// TLSAddr asks nothing of the client.
	TLSAddr string
	// MutualTLSAddr requires the certificate in CertFile.
	MutualTLSAddr string
	// SASLAddr requires User, by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or Token, by OAUTHBEARER.
	SASLAddr string
	// User can log in at SASLAddr.
	User Credentials
	// CAFile is the PEM file of the authority that signed both sides' certificates.
	CAFile string
	// CertFile and KeyFile are the PEM files for a client.
	CertFile, KeyFile string

	keystore string
}

// newKafkaSecurity picks the ports and writes the certificates into dir.
func newKafkaSecurity(ctx context.Context, dir string) (KafkaSecurity, error) {
	certs, err := writeCerts(dir)
	if err != nil {
		return KafkaSecurity{}, err
	}
	s := KafkaSecurity{User: newCredentials("streamctl"), CAFile: certs.ca, CertFile: certs.cert, KeyFile: certs.key, keystore: certs.certAndKey}
	for _, addr := range []*string{&s.TLSAddr, &s.MutualTLSAddr, &s.SASLAddr} {
		port, err := FreePort(ctx)
		if err != nil {
			return KafkaSecurity{}, err
		}
		*addr = address(port)
	}
	return s, nil
}

// Token returns an unsigned JWT for User, which the broker accepts until it expires.
func (s KafkaSecurity) Token(expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, s.User.Username, expires.Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func (s KafkaSecurity) listeners() []kafkaListener {
	return []kafkaListener{{"TLS", "SSL", s.TLSAddr}, {"MTLS", "SSL", s.MutualTLSAddr}, {"SASL", "SASL_SSL", s.SASLAddr}}
}

func (s KafkaSecurity) properties() map[string]string {
	const (
		modules = "org.apache.kafka.common.security."
		scram   = modules + "scram.ScramLoginModule required;"
	)
	return map[string]string{
		"ssl.keystore.type":       "PEM",
		"ssl.keystore.location":   s.keystore,
		"ssl.truststore.type":     "PEM",
		"ssl.truststore.location": s.CAFile,

		"listener.name.mtls.ssl.client.auth": "required",

		"sasl.enabled.mechanisms":                           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.sasl.plain.sasl.jaas.config":         fmt.Sprintf("%splain.PlainLoginModule required user_%s=%q;", modules, s.User.Username, s.User.Password),
		"listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
		"listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
		"listener.name.sasl.oauthbearer.sasl.jaas.config":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}
}

// scramArgs make the storage tool create User, whom SCRAM looks up in the cluster's metadata.
func (s KafkaSecurity) scramArgs() []string {
	user := fmt.Sprintf("=[name=%s,password=%s]", s.User.Username, s.User.Password)
	return []string{"--add-scram", "SCRAM-SHA-256" + user, "--add-scram", "SCRAM-SHA-512" + user}
}
