//go:build unix

package servers

import "crypto/rand"

// Credentials identify a user. They are zero for a server that asks for none.
type Credentials struct {
	Username string
	Password string
}

// newCredentials picks a random password that needs no escaping in a URI or in YAML.
func newCredentials(username string) Credentials {
	return Credentials{Username: username, Password: rand.Text()}
}
