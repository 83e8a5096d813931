package marklogictest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// Certificates is what a client needs for TLS, as PEM. Each server has an authority of its own.
type Certificates struct {
	// CA signed the server's certificate, which is for localhost and 127.0.0.1.
	CA         []byte
	ClientCert []byte
	ClientKey  []byte
}

// secure wraps listener in TLS, with new certificates.
func secure(listener net.Listener, demandClientCert bool) (net.Listener, Certificates, error) {
	ca, err := sign(x509.Certificate{
		Subject: pkix.Name{CommonName: "MarkLogic stand-in CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, Certificates{}, err
	}
	server, serverErr := sign(x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}, ca)
	client, clientErr := sign(x509.Certificate{
		Subject: pkix.Name{CommonName: Username}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca)
	if err := errors.Join(serverErr, clientErr); err != nil {
		return nil, Certificates{}, err
	}
	clientKey, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	if err != nil {
		return nil, Certificates{}, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*server}, ClientCAs: x509.NewCertPool(), ClientAuth: tls.VerifyClientCertIfGiven}
	config.ClientCAs.AddCert(ca.Leaf)
	if demandClientCert {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return tls.NewListener(tlsOnlyListener{listener}, config), Certificates{
		CA:         pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}),
		ClientCert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: client.Leaf.Raw}),
		ClientKey:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: clientKey}),
	}, nil
}

// sign makes a certificate with a new key. Without an issuer it signs itself.
func sign(template x509.Certificate, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: &template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// tlsOnlyListener answers plain HTTP as MarkLogic does, with 403 and a page, where Go sends 400.
type tlsOnlyListener struct{ net.Listener }

func (l tlsOnlyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &tlsOnlyConn{Conn: conn}, nil
}

type tlsOnlyConn struct {
	net.Conn
	checked bool
}

func (c *tlsOnlyConn) Read(p []byte) (int, error) {
	const (
		handshakeRecord = 0x16
		page            = "<html><body><h1>403 Forbidden</h1>You have attempted to access an HTTPS server using HTTP.</body></html>"
		response        = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/html\r\nConnection: close\r\n"
	)
	n, err := c.Conn.Read(p)
	if c.checked || n == 0 {
		return n, err
	}
	c.checked = true
	if p[0] == handshakeRecord {
		return n, err
	}
	_, writeErr := fmt.Fprintf(c.Conn, "%sContent-Length: %d\r\n\r\n%s", response, len(page), page)
	// Closing with the request unread would reset the connection, and the client could lose the page.
	_, readErr := io.Copy(io.Discard, c.Conn)
	return 0, errors.Join(errors.New("plain HTTP on a TLS port"), writeErr, readErr)
}

// withoutHandshakeErrors is standard error without the failed handshakes, which tests provoke.
type withoutHandshakeErrors struct{}

func (withoutHandshakeErrors) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("TLS handshake error")) {
		return len(line), nil
	}
	return os.Stderr.Write(line)
}
