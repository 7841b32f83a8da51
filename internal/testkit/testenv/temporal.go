package testenv

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Temporal is a real server.
type Temporal struct {
	Address string

	args []string
	cmd  *exec.Cmd
}

// StartTemporal runs a server until the test ends. Its state is in a file, and so survives Kill.
func StartTemporal(tb testing.TB) *Temporal {
	tb.Helper()
	t := NewTemporal(tb, "--db-filename", filepath.Join(tb.TempDir(), "temporal.db"), "--sqlite-pragma", "journal_mode=WAL",
		"--sqlite-pragma", "synchronous=NORMAL")
	tb.Cleanup(t.Kill)
	t.Start(tb)
	return t
}

// NewTemporal returns a server that has not been started.
func NewTemporal(tb testing.TB, args ...string) *Temporal {
	tb.Helper()
	address := FreeAddress(tb)
	_, port, _ := net.SplitHostPort(address)
	return &Temporal{Address: address, args: append([]string{
		"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port,
		// Otherwise deleting a workflow that has just closed can take minutes.
		"--dynamic-config-value", "history.transferProcessorEnsureCloseBeforeDelete=false",
	}, args...)}
}

// Start returns once the server answers.
func (t *Temporal) Start(tb testing.TB) {
	tb.Helper()
	program := Need(tb, "TEST_TEMPORAL")
	cmd := exec.Command(program, t.args...)
	require.NoError(tb, cmd.Start())
	t.cmd = cmd
	Eventually(tb, "Temporal is up", func() bool {
		ctx, cancel := context.WithTimeout(tb.Context(), 10*time.Second)
		defer cancel()
		return Listening(t.Address) && exec.CommandContext(ctx, program, "workflow", "list", "--limit", "1", "--address", t.Address).Run() == nil
	})
}

// Kill ends the server without warning.
func (t *Temporal) Kill() {
	if t.cmd != nil {
		_ = t.cmd.Process.Kill()
		_ = t.cmd.Wait()
	}
}
