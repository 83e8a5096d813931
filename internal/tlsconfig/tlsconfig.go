// Package tlsconfig is the "tls" block that every connector's config shares.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"streamctl/engine"
)

// Config says how to secure connections.
type Config struct {
	CAFile             engine.Path `yaml:"ca_file" doc:"PEM file with the authorities to trust in place of the system's."`
	CertFile           engine.Path `yaml:"cert_file" doc:"PEM file with a client certificate, for mutual TLS. It may also hold the key."`
	KeyFile            engine.Path `yaml:"key_file" doc:"PEM file with the client certificate's private key."`
	InsecureSkipVerify bool        `yaml:"insecure_skip_verify" doc:"Accept any server certificate. Anyone on the network can then read and change the data."`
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
func (c *Config) Load() (*tls.Config, error) {
	loaded := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.InsecureSkipVerify}
	if path := c.CAFile.Resolved; path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}
		loaded.RootCAs = x509.NewCertPool()
		if !loaded.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_file: %s holds no certificate; it must be in PEM form, with a BEGIN CERTIFICATE line", path)
		}
	}
	if certFile := c.CertFile.Resolved; certFile != "" {
		keyFile := c.KeyFile.Resolved
		if keyFile == "" {
			keyFile = certFile
		}
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("tls.cert_file and tls.key_file: %w", err)
		}
		loaded.Certificates = []tls.Certificate{pair}
	}
	return loaded, nil
}
