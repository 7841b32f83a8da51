package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWindowsNameIsNoFormula(t *testing.T) {
	for text, want := range map[string]string{"night": "night", "a-b": "a-b", "=1+1": "'=1+1", "@x": "'@x", "a;-2": "a;'-2"} {
		require.Equal(t, want, spreadsheetText(text))
	}
}
