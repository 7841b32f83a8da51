package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The tests here need nothing but Go.

func TestRunStopsGracefullyAndCarriesOn(t *testing.T) {
	s := newOfflineSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	published := p.Publish(1500, nil)
	const dataDir = "my data #1 100%?"
	// The client's log of calls has a fixed path, which no variable moves.
	callLog := func() int64 {
		if info, err := os.Stat("/tmp/rocketmq-logger.log"); err == nil {
			return info.Size()
		}
		return -1
	}
	callLogBefore := callLog()

	// Standard input is at its end from the start, as under systemd.
	process := s.Launch(s.Embedding("--data-dir", dataDir))
	p.AwaitMore()
	_, second, err := s.Execute(rig.Full(t), s.Embedding("--data-dir", dataDir).Args[1:]...)
	require.Error(t, err)
	require.Contains(t, second, "another bufferbridge is using it")
	ui := regexp.MustCompile(`ui=(\S+)`).FindStringSubmatch(process.Log())[1]
	require.Contains(t, get(t, ui), "<html")
	require.Contains(t, get(t, ui+"/api/v1/namespaces/default/workflows"), workflows.ID(s.Name))
	process.Stop(syscall.SIGINT)

	process = s.Launch(s.Embedding("--data-dir", dataDir))
	p.AwaitMore()
	s.Do("pause", "--all", "--reason", "repairs")
	process.Stop(syscall.SIGTERM)
	held := p.Count()

	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	cmd := s.Embedding("--data-dir", dataDir)
	cmd.Stdin = terminal
	process = s.Launch(cmd)
	process.AwaitLog("config applied")
	require.Equal(t, "repairs", s.Await("it is still paused", rig.In(workflows.StatePaused)).Reason)
	require.Len(t, p.Arrived(), held)
	s.Do("resume", s.Name)
	s.Save(p, rig.AllDay("local", "rate: 500"))
	requireExactlyOnce(t, published, p)
	_, err = keyboard.WriteString("\n")
	require.NoError(t, err)
	process.AwaitCleanExit()

	var names []string
	entries, err := os.ReadDir(s.Dir) // the working directory and the home folder
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	require.Equal(t, []string{"conf", dataDir}, names)
	require.Equal(t, callLogBefore, callLog())
}

func TestAKilledRunCarriesOnWithoutWaitingForTheFailoverTimeout(t *testing.T) {
	s := newOfflineSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	p.Publish(1500, nil)
	process := s.Launch(s.Embedding("--failover-timeout", "10m"))
	p.AwaitMore()
	before := s.Await("it has counted some", func(status status.Scheduler) bool { return status.Counts.Forwarded > 0 })
	process.Kill()

	s.Launch(s.Embedding("--failover-timeout", "10m"))
	p.AwaitMore()
	after := s.Await("another lane runs", func(status status.Scheduler) bool {
		return len(status.Lanes) == 1 && status.Lanes[0].ActivityID != before.Lanes[0].ActivityID && status.Lanes[0].Reading != nil
	})
	require.GreaterOrEqual(t, after.Counts.Forwarded-after.Lanes[0].Counts.Forwarded, before.Counts.Forwarded)
}

func get(t *testing.T, url string) string {
	t.Helper()
	_, body := fetch(t, url)
	return body
}

func fetch(t *testing.T, url string) (code int, text string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestADataFolderFromALaterReleaseIsLeftAlone(t *testing.T) {
	s := newOfflineSite(t)
	s.List()
	s.Write("bufferbridge-data/format", "99\n")
	_, stderr, err := s.Execute(rig.Full(t), s.Embedding().Args[1:]...)
	require.Error(t, err)
	require.Contains(t, stderr, `format "99"`)
	require.NoFileExists(t, s.Path("bufferbridge-data/temporal.db"))
}

func TestRunNamesAPortThatIsTakenWhileItStarts(t *testing.T) {
	s := newOfflineSite(t)
	s.Save(rig.NewPipe(t, testenv.StartStandIn(t), false), rig.AllDay("local", "rate: 20"))
	// run reads this file after it has checked the ports, and before it starts Temporal. A named pipe makes it wait there.
	dataDir := t.TempDir()
	format := filepath.Join(dataDir, datadir.Format)
	require.NoError(t, syscall.Mkfifo(format, 0o600))
	process := s.Launch(s.Embedding("--data-dir", dataDir))
	var pipe *os.File
	testenv.Eventually(t, "run reads the folder's format", func() bool {
		pipe, _ = os.OpenFile(format, os.O_WRONLY|syscall.O_NONBLOCK, 0) // It fails while there is no reader.
		return pipe != nil
	})

	rival, err := net.Listen("tcp", s.Temporal)
	require.NoError(t, err)
	defer rival.Close()
	_, err = pipe.WriteString("1\n")
	require.NoError(t, err)
	require.NoError(t, pipe.Close())

	process.AwaitLog(s.Temporal + ": bind: address already in use: choose other ports")
	require.NotContains(t, process.Log(), "panic")
}
