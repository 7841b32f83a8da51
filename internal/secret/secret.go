// Package secret resolves references to secrets. A scheduler's config holds references and not the secrets themselves,
// because Temporal stores the config unencrypted.
package secret

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Ref names a secret: env:BUFFERBRIDGE_NAME, or file:NAME inside the worker's secrets folder.
// Anyone who can signal a workflow can choose the references, so a reference must not reach any other variable or file.
type Ref string

// Check returns an error if the reference is malformed. The error never quotes the reference, which may be
// a secret pasted in by mistake.
func (r Ref) Check() error {
	kind, name, _ := strings.Cut(string(r), ":")
	if kind == "env" && strings.HasPrefix(name, "BUFFERBRIDGE_") || kind == "file" && filepath.IsLocal(name) {
		return nil
	}
	return errors.New("write env:BUFFERBRIDGE_NAME, or file:NAME for a file in the worker's --secrets-dir")
}

// Store reads a worker's secrets from its environment and its secrets folder.
type Store struct {
	// Dir is the secrets folder, if there is one.
	Dir string
}

// Resolve reads a secret on every call, so that rotating it needs no restart. It returns "" for an empty reference.
func (s Store) Resolve(ref Ref) (string, error) {
	if ref == "" {
		return "", nil
	}
	if err := ref.Check(); err != nil {
		return "", fmt.Errorf("bad secret reference: %w", err)
	}
	kind, name, _ := strings.Cut(string(ref), ":")
	if kind == "env" {
		value := trim(os.Getenv(name))
		if value == "" {
			return "", fmt.Errorf("secret %s: set that variable on the worker", ref)
		}
		return value, nil
	}
	if s.Dir == "" {
		return "", fmt.Errorf("secret %s: start the worker with --secrets-dir", ref)
	}
	root, err := os.OpenRoot(s.Dir)
	if err != nil {
		return "", fmt.Errorf("secret %s: %w", ref, err)
	}
	defer root.Close()
	data, err := root.ReadFile(name)
	if err != nil {
		return "", fmt.Errorf("secret %s: %w", ref, err)
	}
	return trim(string(data)), nil
}

// trim removes what an editor or echo adds to a file. A variable has it too if it was filled from one, as Kubernetes does.
func trim(text string) string { return strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), "\r\n") }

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

// TLS has the settings of a verified TLS connection. The zero value trusts the system's certificate authorities.
type TLS struct {
	CA         Ref    `json:"ca_ref,omitempty"`
	Cert       Ref    `json:"cert_ref,omitempty"`
	Key        Ref    `json:"key_ref,omitempty"`
	ServerName string `json:"server_name,omitempty"`
}

// PEM is a TLS with its references resolved. It is comparable, so == detects a changed certificate.
type PEM struct {
	CA, Cert, Key, ServerName string
}

// ResolveTLS reads the certificates and the key that t names.
func (s Store) ResolveTLS(t TLS) (PEM, error) {
	ca, errCA := s.Resolve(t.CA)
	cert, errCert := s.Resolve(t.Cert)
	key, errKey := s.Resolve(t.Key)
	return PEM{CA: ca, Cert: cert, Key: key, ServerName: t.ServerName}, errors.Join(errCA, errCert, errKey)
}

// Config builds the tls.Config of a client.
func (p PEM) Config() (*tls.Config, error) {
	config := &tls.Config{ServerName: p.ServerName, MinVersion: tls.VersionTLS12}
	if p.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(p.CA)) {
			return nil, errors.New("ca_ref holds no certificate in PEM form")
		}
	}
	if p.Cert != "" {
		pair, err := tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
		if err != nil {
			return nil, fmt.Errorf("cert_ref and key_ref: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
