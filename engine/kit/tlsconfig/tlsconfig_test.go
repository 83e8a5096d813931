package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"streamctl/engine"
)

func file(name string) engine.Path { return engine.Path{Given: name, Resolved: "testdata/" + name} }

// handshake connects to a server that is named peer.test and demands a certificate from the test authority.
func handshake(t *testing.T, c Config, host string) error {
	client, err := c.Load()
	if err != nil {
		return err
	}
	client.ServerName = host
	pair, err := tls.LoadX509KeyPair("testdata/cert.pem", "testdata/key.pem")
	if err != nil {
		t.Fatal(err)
	}
	authority, err := (&Config{CAFile: file("ca.pem")}).authorities()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority})
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			_, err = io.ReadAll(conn)
			err = errors.Join(err, conn.Close())
		}
		served <- errors.Join(err, listener.Close())
	}()
	var conn net.Conn
	if conn, err = (&tls.Dialer{Config: client}).DialContext(t.Context(), "tcp", listener.Addr().String()); err != nil {
		return errors.Join(err, <-served)
	}
	err = conn.(*tls.Conn).CloseWrite() //nolint:errcheck // A tls.Dialer returns no other type.
	return errors.Join(err, <-served, conn.Close())
}

func TestEveryFormOfStoreLogsIn(t *testing.T) {
	for name, c := range map[string]Config{
		"PEM":                      {CAFile: file("ca.pem"), CertFile: file("cert.pem"), KeyFile: file("key.pem")},
		"encrypted PEM":            {CAFile: file("ca.pem"), CertFile: file("cert.pem"), KeyFile: file("encrypted-key.pem"), KeyPassword: "keyword"},
		"PKCS#12":                  {CAFile: file("trust.p12"), CAPassword: "storeword", CertFile: file("keys.p12"), CertPassword: "storeword"},
		"one PKCS#12 for both":     {CAFile: file("keys.p12"), CAPassword: "storeword", CertFile: file("keys.p12"), CertPassword: "storeword"},
		"JKS":                      {CAFile: file("trust.jks"), CAPassword: "storeword", CertFile: file("keys.jks"), CertPassword: "storeword", KeyPassword: "keyword"},
		"JKS trusted with no word": {CAFile: file("trust.jks"), CertFile: file("keys.p12"), CertPassword: "storeword"},
	} {
		if err := handshake(t, c, "peer.test"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStoresThatDoNotOpen(t *testing.T) {
	for _, c := range []struct {
		Config
		want string
	}{
		{Config{CAFile: file("trust.jks"), CAPassword: "hunter2"}, "check tls.ca_password"},
		{Config{CAFile: file("trust.p12"), CAPassword: "hunter2"}, "check tls.ca_password"},
		{Config{CAFile: file("key.pem")}, "holds no certificate"},
		{Config{CertFile: file("keys.p12"), CertPassword: "hunter2"}, "check tls.cert_password"},
		{Config{CertFile: file("keys.jks"), CertPassword: "storeword"}, "tls.key_password"},
		{Config{CertFile: file("trust.jks"), CertPassword: "storeword"}, "no private key"},
		{Config{CertFile: file("cert.pem"), KeyFile: file("encrypted-key.pem"), KeyPassword: "hunter2"}, "check tls.key_password"},
	} {
		if _, err := c.Load(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", c.Config, err, c.want)
		}
	}
}

func TestSkippingTheHostNameStillChecksTheAuthority(t *testing.T) {
	c := Config{CAFile: file("ca.pem"), CertFile: file("cert.pem"), KeyFile: file("key.pem")}
	if err := handshake(t, c, "other.test"); !errors.As(err, new(x509.HostnameError)) {
		t.Errorf("another host: got %v", err)
	}
	c.InsecureSkipHostName = true
	if err := handshake(t, c, "other.test"); err != nil {
		t.Errorf("another host, skipped: %v", err)
	}
	c.CAFile = engine.Path{}
	if err := handshake(t, c, "peer.test"); !errors.As(err, new(x509.UnknownAuthorityError)) {
		t.Errorf("an unknown authority: got %v", err)
	}
}
