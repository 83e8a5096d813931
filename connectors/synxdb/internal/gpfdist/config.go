package gpfdist

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"streamctl/engine"
)

// Config says where the server listens and whom it serves. The zero Config is valid.
type Config struct {
	Listen    string    `yaml:"listen" doc:"Host and port to listen on, such as 0.0.0.0:8080. If not set, a free port on the address from which the database is reached."`
	Advertise string    `yaml:"advertise" doc:"Host, or host and port, under which the segments reach that listener, if it differs from the listener's own."`
	Allow     []string  `yaml:"allow" doc:"Addresses or networks of the segments, such as 10.0.0.0/24. If set, all others are refused."`
	TLS       TLSConfig `yaml:"tls" doc:"Serve gpfdists, which is gpfdist over TLS."`
}

// TLSConfig holds the server's side of gpfdists.
type TLSConfig struct {
	CertFile     engine.Path `yaml:"cert_file" doc:"PEM file with the certificate for the advertised host. It may also hold the key."`
	KeyFile      engine.Path `yaml:"key_file" doc:"PEM file with that certificate's private key."`
	ClientCAFile engine.Path `yaml:"client_ca_file" doc:"PEM file with the authorities that signed the segments' certificates. If set, a reader without such a certificate is refused."`
}

// Validate implements engine.Validator.
func (c *Config) Validate() (problems []engine.Problem) {
	if c.Listen != "" {
		_, port, err := net.SplitHostPort(c.Listen)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			problems = append(problems, engine.Problem{Key: "listen", Message: "must be a host and a port, such as 0.0.0.0:8080"})
		}
	}
	if _, _, err := c.advertised(); err != nil {
		problems = append(problems, engine.Problem{Key: "advertise", Message: err.Error()})
	}
	for i, text := range c.Allow {
		if _, err := parseNetwork(text); err != nil {
			problems = append(problems, engine.Problem{Key: fmt.Sprintf("allow.%d", i), Message: err.Error()})
		}
	}
	return problems
}

// Validate implements engine.Validator.
func (c *TLSConfig) Validate() []engine.Problem {
	if *c != (TLSConfig{}) && c.CertFile.Resolved == "" {
		return []engine.Problem{{Key: "cert_file", Message: "gpfdists needs the server's certificate; set cert_file"}}
	}
	return nil
}

// hostName admits nothing that would need quoting in a URL or in SQL.
var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// advertised returns the parts of Advertise. Those that it lacks are empty.
func (c *Config) advertised() (host, port string, err error) {
	if c.Advertise == "" {
		return "", "", nil
	}
	if host, port, err = net.SplitHostPort(c.Advertise); err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(c.Advertise, "["), "]"), ""
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", "", errors.New("the port must be a number from 1 to 65535")
	}
	switch ip := net.ParseIP(host); {
	case ip.IsUnspecified():
		return "", "", errors.New("no segment can connect to " + host + "; give this machine's name or address")
	case ip == nil && !hostName.MatchString(host):
		return "", "", errors.New("must be a host, or a host and a port, such as loader.example.com:8080")
	}
	return host, port, nil
}

func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("%q is neither an IP address nor a network such as 10.0.0.0/24", text)
	}
	return network, nil
}

// load returns nil for plain gpfdist.
func (c *TLSConfig) load() (*tls.Config, error) {
	if c.CertFile.Resolved == "" {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(c.CertFile.Resolved, cmp.Or(c.KeyFile.Resolved, c.CertFile.Resolved))
	if err != nil {
		return nil, fmt.Errorf("gpfdists certificate %s: %w", c.CertFile.Given, err)
	}
	// Segments would take HTTP/2, whose lower-case header names make them read frames as rows.
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
	if c.ClientCAFile.Resolved == "" {
		return config, nil
	}
	authorities, err := os.ReadFile(c.ClientCAFile.Resolved)
	if err != nil {
		return nil, fmt.Errorf("gpfdists client_ca_file: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("gpfdists client_ca_file %s holds no PEM certificate", c.ClientCAFile.Given)
	}
	return config, nil
}
