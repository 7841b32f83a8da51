// Package secret resolves the references that stand for secrets in a scheduler's config, which
// Temporal stores in the clear.
package secret

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Ref names a secret: env:BUFFERBRIDGE_NAME, or file:NAME inside the worker's secrets folder.
// Whoever can signal a workflow chooses the references, so they can reach nothing else.
type Ref string

// Check reports whether the reference is well formed. Its error never repeats the text, which may be
// a secret pasted in by mistake.
func (r Ref) Check() error {
	kind, name, _ := strings.Cut(string(r), ":")
	if kind == "env" && strings.HasPrefix(name, "BUFFERBRIDGE_") || kind == "file" && filepath.IsLocal(name) {
		return nil
	}
	return errors.New("write env:BUFFERBRIDGE_NAME, or file:NAME for a file in the worker's --secrets-dir")
}

// Store is a worker's access to secrets.
type Store struct {
	// Dir is the secrets folder, if there is one.
	Dir string
}

// Resolve reads a secret afresh, so that rotating it needs no restart. No reference gives no secret.
func (s Store) Resolve(ref Ref) (string, error) {
	if ref == "" {
		return "", nil
	}
	if err := ref.Check(); err != nil {
		return "", fmt.Errorf("bad secret reference: %w", err)
	}
	kind, name, _ := strings.Cut(string(ref), ":")
	if kind == "env" {
		value := os.Getenv(name)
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
	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), nil
}
