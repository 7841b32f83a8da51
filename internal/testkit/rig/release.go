package rig

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Release names a released build. It is taken from git once, and then kept in dev/stack's cache.
type Release string

// The releases that this build is tested against.
const (
	FirstRelease Release = "first"
	LastRelease  Release = "last"
)

// Binary returns the path of the release's full binary.
func (r Release) Binary(tb testing.TB) string {
	tb.Helper()
	return r.ask(tb, "binary")
}

// Source returns the path of a folder with the release's files, which a test must not change.
func (r Release) Source(tb testing.TB) string {
	tb.Helper()
	return r.ask(tb, "source")
}

// ask runs dev/release, which alone knows the releases' commits.
func (r Release) ask(tb testing.TB, what string) string {
	tb.Helper()
	module, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(tb, err)
	checkout := filepath.Dir(strings.TrimSpace(string(module)))

	var complaint bytes.Buffer
	cmd := exec.Command(filepath.Join(checkout, "dev", "release"), string(r), what)
	cmd.Stderr = &complaint
	path, err := cmd.Output()
	require.NoError(tb, err, complaint.String())
	return strings.TrimSpace(string(path))
}
