package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestAFullDiskIsNamed(t *testing.T) {
	s := newOfflineSite(t)
	const diskBytes = 32 << 20
	disk := testenv.SmallDisk(t, diskBytes>>20)
	dataDir := filepath.Join(disk, "data")
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	process := s.Launch(s.Embedding("--data-dir", dataDir))
	s.Await("it is open", rig.In(workflows.StateOpen))
	awaitReadiness := func(want int) (text string) {
		testenv.Eventually(t, "/readyz answers "+http.StatusText(want), func() bool {
			var code int
			code, text = fetch(t, process.URL()+"/readyz")
			return code == want
		})
		return text
	}
	awaitReadiness(http.StatusOK)
	require.FileExists(t, filepath.Join(dataDir, "temporal.db-wal"), "the database must have a write-ahead log")

	filler := filepath.Join(disk, "filler")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, diskBytes), 0o600), syscall.ENOSPC)
	full := "the disk of the data folder " + dataDir + " is full"
	require.Contains(t, awaitReadiness(http.StatusServiceUnavailable), full)
	process.AwaitLog(full)
	stdout, _, err := s.Execute(s.Binary, "doctor", "--data-dir", dataDir)
	require.Error(t, err)
	require.Regexp(t, "FAILED +data folder +"+full, stdout)

	require.NoError(t, os.Remove(filler))
	awaitReadiness(http.StatusOK)
	s.Do("pause", s.Name, "--reason", "there is room again")
	s.Await("it is paused", rig.In(workflows.StatePaused))
	process.Kill()
	s.Launch(s.Embedding("--data-dir", dataDir))
	require.Equal(t, "there is room again", s.Await("the pause has outlived a crash", rig.In(workflows.StatePaused)).Reason)
}
