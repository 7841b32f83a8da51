package e2e

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// The tests here need nothing but Go.

func TestRunStopsGracefullyAndCarriesOn(t *testing.T) {
	s := newOfflineSite(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	s.save(p, allDay("local", "rate: 20"))
	published := p.publish(1500, nil)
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
	process := s.launch(s.embedding("--data-dir", dataDir))
	p.awaitMore()
	_, second, err := s.execute(fullBinary, s.embedding("--data-dir", dataDir).Args[1:]...)
	require.Error(t, err)
	require.Contains(t, second, "another bufferbridge is using it")
	ui := regexp.MustCompile(`ui=(\S+)`).FindStringSubmatch(process.log())[1]
	require.Contains(t, get(t, ui), "<html")
	require.Contains(t, get(t, ui+"/api/v1/namespaces/default/workflows"), workflows.ID(s.name))
	process.stop(syscall.SIGINT)

	process = s.launch(s.embedding("--data-dir", dataDir))
	p.awaitMore()
	s.do("pause", "--all", "--reason", "repairs")
	process.stop(syscall.SIGTERM)
	held := len(p.arrived())

	keyboard, terminal, err := pty.Open()
	require.NoError(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	cmd := s.embedding("--data-dir", dataDir)
	cmd.Stdin = terminal
	process = s.launch(cmd)
	process.awaitLog("config applied")
	require.Equal(t, "repairs", s.await("it is still paused", in(workflows.StatePaused)).Reason)
	require.Len(t, p.arrived(), held)
	s.do("resume", s.name)
	s.save(p, allDay("local", "rate: 500"))
	requireExactlyOnce(t, published, p)
	_, err = keyboard.WriteString("\n")
	require.NoError(t, err)
	process.awaitCleanExit()

	var names []string
	entries, err := os.ReadDir(s.dir) // the working directory and the home folder
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	require.Equal(t, []string{"conf", dataDir}, names)
	require.Equal(t, callLogBefore, callLog())
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func TestADataFolderFromALaterReleaseIsLeftAlone(t *testing.T) {
	s := newOfflineSite(t)
	s.list()
	s.write("bufferbridge-data/format", "99\n")
	_, stderr, err := s.execute(fullBinary, s.embedding().Args[1:]...)
	require.Error(t, err)
	require.Contains(t, stderr, `format "99"`)
	require.NoFileExists(t, s.path("bufferbridge-data/temporal.db"))
}

func TestDemo(t *testing.T) {
	s := newOfflineSite(t)
	output := s.must(fullBinary, "demo", "--duration", "20s")
	require.Contains(t, output, "STAND-IN")
	require.Regexp(t, `published [1-9]\d+, delivered [1-9]\d+, lost 0, duplicated 0`, output)
	require.Contains(t, s.refuse("demo"), "slim build")
}
