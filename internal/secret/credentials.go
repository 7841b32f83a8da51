package secret

import (
	"crypto/tls"
	"fmt"
)

// Credentials are the resolved secrets of a client that logs in with one password.
type Credentials struct {
	Password string
	// TLS is nil for a connection in plaintext. PEM is what it was built from.
	TLS *tls.Config
	PEM PEM
}

// ResolveCredentials reads a password and certificates. Either may be left out.
func ResolveCredentials(secrets Resolver, password Ref, settings *TLS) (c Credentials, err error) {
	c.Password, err = secrets.Resolve(password)
	if err != nil || settings == nil {
		return c, err
	}
	c.PEM, err = secrets.ResolveTLS(*settings)
	if err != nil {
		return c, err
	}
	c.TLS, err = c.PEM.Config()
	if err != nil {
		return c, fmt.Errorf("tls: %w", err)
	}
	return c, nil
}
