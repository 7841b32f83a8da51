package sliding_test

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Alibaba Cloud's proxy reads a script's text. It refuses a call whose command is not a literal, or whose key is not
// written as an element of KEYS.
func TestEveryScriptOfTheProjectNamesItsKeysInEachCall(t *testing.T) {
	anyCall := regexp.MustCompile(`(?m)\bp?call\b.*$`)
	allowed := regexp.MustCompile(`^call\(['"](TIME['"]\)|[A-Z]+['"], KEYS\[\w+\][,)])`)
	project := os.DirFS("../..")
	var scripts []string
	for _, pattern := range []string{"*/*.lua", "*/*/*.lua"} {
		found, err := fs.Glob(project, pattern)
		require.NoError(t, err)
		scripts = append(scripts, found...)
	}
	require.GreaterOrEqual(t, len(scripts), 6)
	for _, path := range scripts {
		text, err := fs.ReadFile(project, path)
		require.NoError(t, err)
		for line := range strings.Lines(string(text)) {
			code, _, _ := strings.Cut(line, "--")
			for call := anyCall.FindString(code); call != ""; call = anyCall.FindString(call[len("call"):]) {
				require.Regexp(t, allowed, call, path)
			}
		}
	}
}
