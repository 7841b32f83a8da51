// Package e2e drives the built binary as its users do, and judges it by what reaches the target.
package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testenv"
)

// The binaries lie outside the checkout. Short commands use the slim one, which starts faster.
var fullBinary, slimBinary string

func TestMain(m *testing.M) { os.Exit(buildAndRun(m)) }

func buildAndRun(m *testing.M) int {
	dir, err := os.MkdirTemp("", "bufferbridge-e2e-")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)
	fullBinary, slimBinary = filepath.Join(dir, "bufferbridge"), filepath.Join(dir, "bufferbridge-slim")
	for binary, tags := range map[string]string{fullBinary: "", slimBinary: "slim"} {
		if output, err := exec.Command("go", "build", "-tags", tags, "-ldflags", "-s -w", "-o", binary, "..").CombinedOutput(); err != nil {
			fmt.Printf("%s%v\n", output, err)
			return 1
		}
	}
	defer func() {
		if temporalServer.cmd != nil {
			_ = temporalServer.cmd.Process.Kill()
			_ = temporalServer.cmd.Wait()
		}
	}()
	return m.Run()
}

var temporalServer struct {
	once    sync.Once
	cmd     *exec.Cmd
	address string
}

// sharedTemporal returns the address of a real Temporal server, or skips the test.
func sharedTemporal(t *testing.T) string {
	t.Helper()
	program := testenv.Need(t, "TEST_TEMPORAL")
	temporalServer.once.Do(func() {
		address := testenv.FreeAddress(t)
		_, port, _ := net.SplitHostPort(address)
		cmd := exec.Command(program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
		require.NoError(t, cmd.Start())
		temporalServer.cmd = cmd
		testenv.Eventually(t, "Temporal is up", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			return exec.CommandContext(ctx, program, "workflow", "list", "--address", address).Run() == nil
		})
		temporalServer.address = address
	})
	require.NotEmpty(t, temporalServer.address, "Temporal did not start")
	return temporalServer.address
}

// cleanEnvironment keeps a developer's own settings, which may name real servers, from the tests.
func cleanEnvironment() []string {
	var kept []string
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "BUFFERBRIDGE_") && !strings.HasPrefix(variable, "TEMPORAL_") {
			kept = append(kept, variable)
		}
	}
	return kept
}
