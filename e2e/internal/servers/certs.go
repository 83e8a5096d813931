//go:build unix

package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// certFiles are the PEM files of a throwaway authority and of a loopback server that it signed.
type certFiles struct {
	ca         string
	cert       string
	key        string
	certAndKey string
	roots      *x509.CertPool // Trusts ca alone.
}

// writeCerts generates new keys and writes the files into dir.
func writeCerts(dir string) (certFiles, error) {
	ca, caKey, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "streamctl test CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return certFiles{}, err
	}
	cert, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost", Organization: []string{"streamctl"}},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		// The members of a cluster present it to each other as clients.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, caKey)
	if err != nil {
		return certFiles{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return certFiles{}, err
	}

	files := certFiles{
		ca:         filepath.Join(dir, "ca.pem"),
		cert:       filepath.Join(dir, "server.crt"),
		key:        filepath.Join(dir, "server.key"),
		certAndKey: filepath.Join(dir, "server.pem"),
		roots:      x509.NewCertPool(),
	}
	files.roots.AddCert(ca)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return files, errors.Join(
		os.WriteFile(files.ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw}), 0o644),
		os.WriteFile(files.cert, certPEM, 0o644),
		os.WriteFile(files.key, keyPEM, 0o600),
		os.WriteFile(files.certAndKey, slices.Concat(certPEM, keyPEM), 0o600),
	)
}

// issue makes a key and a certificate for it, signed by parent or, if that is nil, by itself.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}
