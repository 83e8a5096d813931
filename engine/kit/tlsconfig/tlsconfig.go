// Package tlsconfig is the "tls" block that every connector's config shares.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"streamctl/engine"
)

// Config says how to secure connections.
type Config struct {
	CAFile               engine.Path   `yaml:"ca_file" doc:"PEM, PKCS#12 or JKS file with the certificate authorities (CAs) to trust instead of the system's."`
	CAPassword           engine.Secret `yaml:"ca_password" doc:"Password of a ca_file in PKCS#12 or JKS form."`
	CertFile             engine.Path   `yaml:"cert_file" doc:"PEM file with a client certificate, for mutual TLS. It may also hold the key, as a PKCS#12 or JKS file must."`
	CertPassword         engine.Secret `yaml:"cert_password" doc:"Password of a cert_file in PKCS#12 or JKS form."`
	KeyFile              engine.Path   `yaml:"key_file" doc:"PEM file with the client certificate's private key."`
	KeyPassword          engine.Secret `yaml:"key_password" doc:"Password of an encrypted PKCS#8 key, or of the key in a JKS file. Default: cert_password."`
	InsecureSkipHostName bool          `yaml:"insecure_skip_host_name" doc:"Accept a trusted certificate that was issued for another host."`
	InsecureSkipVerify   bool          `yaml:"insecure_skip_verify" doc:"Accept any server certificate. Anyone on the network can then read and change the data."`
}

// IsSet reports whether any key was given.
func (c *Config) IsSet() bool { return *c != Config{} }

// Validate implements engine.Validator.
func (c *Config) Validate() []engine.Problem {
	if c.KeyFile.Given != "" && c.CertFile.Given == "" {
		return []engine.Problem{{Key: "key_file", Message: "a key needs its certificate; set cert_file too"}}
	}
	return nil
}

// Load reads the files.
func (c *Config) Load() (_ *tls.Config, err error) {
	loaded := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.InsecureSkipVerify}
	if c.CAFile.Resolved != "" {
		if loaded.RootCAs, err = c.authorities(); err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}
	}
	if c.CertFile.Resolved != "" {
		pair, err := c.identity()
		if err != nil {
			return nil, fmt.Errorf("tls.cert_file and tls.key_file: %w", err)
		}
		loaded.Certificates = []tls.Certificate{pair}
	}
	if c.InsecureSkipHostName && !c.InsecureSkipVerify {
		// The library checks the chain and the name together or not at all.
		loaded.InsecureSkipVerify, loaded.VerifyConnection = true, verifyChain(loaded.RootCAs)
	}
	return loaded, nil
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		chain := state.PeerCertificates
		if len(chain) == 0 {
			return errors.New("tls: the server shows no certificate")
		}
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:])}); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
		}
		return nil
	}
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
