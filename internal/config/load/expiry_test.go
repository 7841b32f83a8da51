package load

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProblemsOfExpiry(t *testing.T) {
	for block, want := range map[string]string{
		"{max_age: 1d}":                      "",
		"{field: expires_at, action: drop}":  "",
		"{max_age: 6h}":                      "no window is open for 19 hours",
		"{max_age: 1M}":                      "minutes or months",
		"{action: drop}":                     "give max_age",
		"{max_age: 1d, action: divert}":      "needs a topic to divert to",
		"{max_age: 1d, divert_topic: STALE}": "add action: divert",
		"{max_age: 86400}":                   "expiry.max_age",
	} {
		problems := loadEdited(t, "worker_threads: 4", "expiry: "+block).Problems
		require.Equal(t, want == "", len(problems) == 0, "%s: %s", block, problems)
		require.Contains(t, problems.String(), want)
	}
}
