// Package secret resolves references to secrets. A scheduler's config holds references and not the secrets themselves,
// because Temporal stores the config unencrypted.
package secret

import (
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
