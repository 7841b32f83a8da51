// Package generated keeps the pages that are made from the code in step with it.
package generated

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Check fails the test if the file differs from text. Under `make docs`, which sets TEST_WRITE_DOCS and runs the tests
// whose names begin with TestReference, it writes the file instead.
func Check(t *testing.T, pathFromProjectRoot, text string) {
	t.Helper()
	path := filepath.Join(projectRoot(t), pathFromProjectRoot)
	if os.Getenv("TEST_WRITE_DOCS") != "" {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
		return
	}

	stored, err := os.ReadFile(path)
	require.NoError(t, err, "run `make docs`")
	require.Equal(t, text, string(stored), "%s is stale: run `make docs`", pathFromProjectRoot)
}

// projectRoot looks upwards from the test's package for go.mod.
func projectRoot(t *testing.T) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for {
		_, err = os.Stat(filepath.Join(dir, "go.mod"))
		if err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		require.NotEqual(t, dir, parent, "no folder above the test has a go.mod")
		dir = parent
	}
}
