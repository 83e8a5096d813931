package gpfdist

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"streamctl/engine"
)

func TestURL(t *testing.T) {
	for want, c := range map[string]Config{
		`127\.0\.0\.1:\d+`:    {},
		`loader\.example:\d+`: {Advertise: "loader.example"},
		`loader:8080`:         {Listen: "127.0.0.1:0", Advertise: "loader:8080"},
		`\[2001:db8::1\]:\d+`: {Advertise: "2001:db8::1"},
	} {
		if got := start(t, c).NewLocation().URL(); !regexp.MustCompile(`^gpfdist://` + want + `/streamctl-[0-9a-f]{32}$`).MatchString(got) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestConfigProblems(t *testing.T) {
	for key, configs := range map[string][]Config{
		"listen":    {{Listen: "8080"}, {Listen: ":http"}},
		"advertise": {{Advertise: "0.0.0.0"}, {Advertise: "h:0"}, {Advertise: "h'x"}, {Advertise: "gpfdist://h:1"}, {Advertise: ":1"}},
		"allow.1":   {{Allow: []string{"::1", "segments"}}},
		"cert_file": {{TLS: TLSConfig{ClientCAFile: engine.Path{Resolved: "ca.pem"}}}},
	} {
		for _, c := range configs {
			if problems := append(c.Validate(), c.TLS.Validate()...); len(problems) != 1 || problems[0].Key != key {
				t.Errorf("%+v gives %v", c, problems)
			}
		}
	}
}

// selfSigned returns a file with a certificate for the loopback address and its key.
func selfSigned(t *testing.T) (engine.Path, tls.Certificate) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{IPAddresses: []net.IP{loopback.IP}, NotAfter: time.Now().Add(time.Hour)}
	text := append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})...)
	file := filepath.Join(t.TempDir(), "cert.pem")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return engine.Path{Resolved: file}, must(tls.X509KeyPair(text, text))
}

func TestMutualTLS(t *testing.T) {
	serverFile, serverCert := selfSigned(t)
	segmentFile, segmentCert := selfSigned(t)
	_, strangerCert := selfSigned(t)
	s := start(t, Config{TLS: TLSConfig{CertFile: serverFile, ClientCAFile: segmentFile}})
	l, roots := s.NewLocation(), x509.NewCertPool()
	roots.AddCert(serverCert.Leaf)
	read := func(certs ...tls.Certificate) (string, error) {
		conn := tls.Client(send(t, s, ""), &tls.Config{ServerName: "127.0.0.1", RootCAs: roots, Certificates: certs, NextProtos: []string{"h2", "http/1.1"}})
		if _, err := io.WriteString(conn, request(l)); err != nil {
			return "", err
		}
		response, err := io.ReadAll(conn)
		return string(response), err
	}
	rows := numberedRows(3, 1)
	sent := serve(l, Batch{Rows: rows}, func() {
		for _, certs := range [][]tls.Certificate{nil, {strangerCert}} {
			if response, err := read(certs...); err == nil {
				t.Errorf("a stranger got %q", response)
			}
		}
		if blocks, end := blocksOf(must(read(segmentCert))); blocks[1] != string(rows) || end != "" {
			t.Errorf("the segment got %v and %q", blocks, end)
		}
	})
	if sent != (Sent{Rows: 3, Readers: 1}) || !strings.HasPrefix(l.URL(), "gpfdists://") {
		t.Errorf("got %+v from %s", sent, l.URL())
	}
}
