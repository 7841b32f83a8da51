package secret

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolve(t *testing.T) {
	outside := t.TempDir()
	store := Store{Dir: filepath.Join(outside, "secrets")}
	require.NoError(t, os.Mkdir(store.Dir, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(store.Dir, "redis"), []byte("\ufeffs3 cret\r\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(outside, "other"), []byte("private"), 0o600))
	require.NoError(t, os.Symlink("../other", filepath.Join(store.Dir, "link")))
	t.Setenv("BUFFERBRIDGE_ONE", "s3 cret")
	t.Setenv("BUFFERBRIDGE_LINE", "s3 cret\r\n")
	t.Setenv("BUFFERBRIDGE_BLANK", "\n")
	t.Setenv("OTHER", "private")

	for _, ref := range []Ref{"file:redis", "env:BUFFERBRIDGE_ONE", "env:BUFFERBRIDGE_LINE"} {
		got, err := store.Resolve(ref)
		require.NoError(t, err)
		require.Equal(t, "s3 cret", got)
	}
	for _, ref := range []Ref{
		"env:OTHER", "env:BUFFERBRIDGE_UNSET", "env:BUFFERBRIDGE_BLANK", "file:../other", "file:link", Ref("file:" + outside + "/other"), "private",
	} {
		_, err := store.Resolve(ref)
		require.Error(t, err, ref)
		require.NotContains(t, err.Error(), "private")
	}
}
