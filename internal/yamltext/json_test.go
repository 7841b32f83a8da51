package yamltext

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

func TestFromJSON(t *testing.T) {
	var texts []string
	require.NoError(t, yaml.Unmarshal(FromJSON([]byte(`["\/a", "\\/", "\\\/", "\ud83d\uDE00\u00e9", "\\ud83d\\ude00"]`)), &texts))
	require.Equal(t, []string{"/a", `\/`, `\/`, "😀é", `\ud83d\ude00`}, texts)
}
