package tlsconfig

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte{0xFE, 0xED, 0xFE, 0xED}) }

// isPKCS12 looks for a long ASN.1 sequence that starts with the version 3, which tells it from a bare certificate.
func isPKCS12(data []byte) bool {
	return len(data) > 8 && data[0] == 0x30 && data[1] >= 0x80 && bytes.Contains(data[:8], []byte{0x02, 0x01, 0x03})
}

func (c *Config) authorities() (*x509.CertPool, error) {
	path := c.CAFile.Resolved
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var trusted []*x509.Certificate
	switch {
	case isJKS(data):
		trusted, err = trustedInJKS(data, string(c.CAPassword))
	case isPKCS12(data):
		trusted, err = trustedInPKCS12(data, string(c.CAPassword))
	default:
		if pool := x509.NewCertPool(); pool.AppendCertsFromPEM(data) {
			return pool, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w; check tls.ca_password", path, err)
	}
	if len(trusted) == 0 {
		return nil, fmt.Errorf("%s holds no certificate; it must be in PEM form, with a BEGIN CERTIFICATE line, or a PKCS#12 or JKS store", path)
	}
	return poolOf(trusted), nil
}

func trustedInPKCS12(data []byte, password string) ([]*x509.Certificate, error) {
	// One store often serves as key store and trust store.
	if _, first, rest, err := pkcs12.DecodeChain(data, password); err == nil {
		return append(rest, first), nil
	}
	return pkcs12.DecodeTrustStore(data, password)
}

func trustedInJKS(data []byte, password string) (trusted []*x509.Certificate, _ error) {
	store := keystore.New()
	// The password only guards a checksum, which Java skips if there is none. The library checks it last.
	if err := store.Load(bytes.NewReader(data), []byte(password)); err != nil && (password != "" || err.Error() != "got invalid digest") {
		return nil, err
	}
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			certificate, err := x509.ParseCertificate(entry.Certificate.Content)
			if err != nil {
				return nil, fmt.Errorf("entry %s: %w", alias, err)
			}
			trusted = append(trusted, certificate)
		}
	}
	return trusted, nil
}

// identity returns the client's certificate with its key.
func (c *Config) identity() (pair tls.Certificate, _ error) {
	data, err := os.ReadFile(c.CertFile.Resolved)
	if err != nil {
		return pair, err
	}
	keyPassword := []byte(cmp.Or(c.KeyPassword, c.CertPassword))
	switch {
	case isJKS(data):
		pair, err = identityInJKS(data, []byte(c.CertPassword), keyPassword)
	case isPKCS12(data):
		pair, err = identityInPKCS12(data, string(c.CertPassword))
	default:
		return identityInPEM(data, cmp.Or(c.KeyFile.Resolved, c.CertFile.Resolved), keyPassword)
	}
	if err != nil {
		return pair, fmt.Errorf("cannot open %s: %w; check tls.cert_password and tls.key_password", c.CertFile.Resolved, err)
	}
	return pair, nil
}

func identityInPEM(certificates []byte, keyFile string, password []byte) (tls.Certificate, error) {
	keys, err := os.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	for block, rest := pem.Decode(keys); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "ENCRYPTED PRIVATE KEY" {
			continue
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, password)
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("cannot decrypt the key in %s; check tls.key_password: %w", keyFile, err)
		}
		plain, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return tls.Certificate{}, err
		}
		return tls.X509KeyPair(certificates, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}))
	}
	return tls.X509KeyPair(certificates, keys)
}

func identityInPKCS12(data []byte, password string) (tls.Certificate, error) {
	key, first, rest, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return tls.Certificate{}, err
	}
	signer, canSign := key.(crypto.Signer)
	// The store may hold authorities too, in any order.
	all := append([]*x509.Certificate{first}, rest...)
	own := slices.IndexFunc(all, func(certificate *x509.Certificate) bool {
		public, canCompare := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return canSign && canCompare && public.Equal(signer.Public())
	})
	if own < 0 {
		return tls.Certificate{}, errors.New("no certificate belongs to the key")
	}
	pair := tls.Certificate{PrivateKey: key, Certificate: [][]byte{all[own].Raw}}
	for _, other := range slices.Delete(all, own, own+1) {
		pair.Certificate = append(pair.Certificate, other.Raw)
	}
	return pair, nil
}

func identityInJKS(data, password, keyPassword []byte) (pair tls.Certificate, _ error) {
	store := keystore.New(keystore.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(data), password); err != nil {
		return pair, err
	}
	aliases := store.Aliases()
	first := slices.IndexFunc(aliases, store.IsPrivateKeyEntry)
	if first < 0 {
		return pair, errors.New("the store holds no private key")
	}
	entry, err := store.GetPrivateKeyEntry(aliases[first], keyPassword)
	if err != nil {
		return pair, err
	}
	for _, certificate := range entry.CertificateChain {
		pair.Certificate = append(pair.Certificate, certificate.Content)
	}
	pair.PrivateKey, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey)
	return pair, err
}
