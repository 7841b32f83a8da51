package load

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

const maxFileBytes = 2 << 20

// Snapshot has a hash of every file and rule source that a load tried to read. A watcher compares snapshots to find
// out whether another load would read anything different.
type Snapshot map[origin]fingerprint

// origin is either a file or a rule source.
type origin struct {
	path   string
	source config.RuleSource
}

type fingerprint [sha256.Size]byte

// Again reads the files and rule sources of a snapshot again, and returns a new snapshot of them.
func (l Loader) Again(s Snapshot) Snapshot {
	f := l.files(make(Snapshot, len(s)))
	for o := range s {
		if o.source != (config.RuleSource{}) {
			f.Fetch(o.source)
		} else {
			_, _ = f.read(o.path) // An error is recorded like any content.
		}
	}
	return f.seen
}

// files reads the files and rule sources that a config refers to, and records each of them in a snapshot.
type files struct {
	folder  string // of the main file
	sources Sources
	seen    Snapshot
}

func (l Loader) files(seen Snapshot) *files { return &files{filepath.Dir(l.Path), l.Sources, seen} }

func (f *files) read(path string) ([]byte, error) {
	text, err := readFile(path)
	if err != nil {
		f.seen[origin{path: path}] = sha256.Sum256([]byte(err.Error()))
		return nil, err
	}
	f.seen[origin{path: path}] = sha256.Sum256(text)
	return text, nil
}

// Fetch implements config.Files. The snapshot records only whether the source failed, and not the text of the error. That
// text varies during one outage, and each variation would look like a change.
func (f *files) Fetch(source config.RuleSource) (_ config.SourceReading, online bool) {
	if f.sources == nil {
		return config.SourceReading{}, false
	}
	reading := f.sources(source)
	sum := sha256.Sum256(reading.Text)
	if reading.Err != nil {
		sum = sha256.Sum256(sum[:])
	}
	f.seen[origin{source: source}] = sum
	return reading, true
}

// Find reads the file that a key names: from the main file's folder, else from the working directory.
func (f *files) Find(key keys.Value) (path string, text []byte, err error) {
	name := strings.TrimSpace(key.Node().Value)
	if filepath.IsAbs(name) {
		text, err = f.read(name)
		return name, text, err
	}
	path = filepath.Join(f.folder, name)
	text, err = f.read(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return path, text, err
	}
	text, err = f.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return path, nil, fmt.Errorf("no such file, either as %s or from the working directory: "+
			"create it, or correct the path", path)
	}
	// BufferBridge MQ's configs have paths that lead from the working directory into the main file's folder, so those
	// get no warning. Any other path may have found the file of another environment.
	if err == nil && (!isWithin(f.folder, name) || isWithin(f.folder, ".")) {
		key.Warn(fmt.Sprintf("there is no %s, so the file was taken from the working directory: "+
			"if that is the right one, write its path from the main file's folder", path))
	}
	return name, text, err
}

// isWithin reports whether a path is in a folder or below it, or is that folder.
func isWithin(folder, path string) bool {
	folder, errFolder := filepath.Abs(folder)
	path, errPath := filepath.Abs(path)
	relative, err := filepath.Rel(folder, path)
	return errors.Join(errFolder, errPath, err) == nil && filepath.IsLocal(relative)
}

func readFile(path string) ([]byte, error) {
	// Check before opening, because opening a named pipe blocks until it has a writer.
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
