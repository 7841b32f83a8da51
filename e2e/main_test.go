// Package e2e drives the built binary as its users do, and judges it by what reaches the target.
package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	// Some tests read a cluster through the product's own clients, in this process.
	name, value, _ := strings.Cut(testenv.SecretKeyVariable, "=")
	if err := os.Setenv(name, value); err != nil {
		panic(err)
	}
	os.Exit(rig.Main(m))
}

// site is the installation of a test that runs beside others.
type site struct {
	*rig.Site
	t *testing.T
}

func newOfflineSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return &site{rig.NewOfflineSite(t), t}
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return &site{rig.NewSite(t), t}
}

func requireExactlyOnce(t *testing.T, published []testenv.Stored, targets ...rig.Pipe) judge.Run {
	t.Helper()
	run := rig.Settle(published, targets...)
	require.Equal(t, judge.Tally{}, run.Tally())
	return run
}
