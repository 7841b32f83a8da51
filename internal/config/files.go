package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Snapshot records what a load found at each path that it tried, so that a watcher can tell whether
// another load would find the same.
type Snapshot map[string]fingerprint

type fingerprint [sha256.Size]byte

// Again looks at the same paths now.
func (s Snapshot) Again() Snapshot {
	now := make(Snapshot, len(s))
	for path := range s {
		_, _ = now.read(path) // An error is recorded like any content.
	}
	return now
}

func (s Snapshot) read(path string) ([]byte, error) {
	text, err := readFile(path)
	if err != nil {
		s[path] = sha256.Sum256([]byte(err.Error()))
		return nil, err
	}
	s[path] = sha256.Sum256(text)
	return text, nil
}

// find reads a file that the main config names: from the main file's folder, else from the working
// directory.
func (s Snapshot) find(name, folder string) (path string, text []byte, err error) {
	if filepath.IsAbs(name) {
		text, err = s.read(name)
		return name, text, err
	}
	path = filepath.Join(folder, name)
	if text, err = s.read(path); !errors.Is(err, fs.ErrNotExist) {
		return path, text, err
	}
	if text, err = s.read(name); errors.Is(err, fs.ErrNotExist) {
		return path, nil, fmt.Errorf("no such file, either as %s or from the working directory: create it, or mend the path", path)
	}
	return name, text, err
}

func readFile(path string) ([]byte, error) {
	// Opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: name the file itself", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, maxFileBytes)
	}
	return text, err
}
