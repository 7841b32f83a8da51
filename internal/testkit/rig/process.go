package rig

import (
	"context"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Process is a command that keeps running.
type Process struct {
	PID int

	tb      testing.TB
	cmd     *exec.Cmd
	logPath string
	exited  chan error
}

// Start runs a command of the site's binary until the test ends.
func (s *Site) Start(args ...string) *Process {
	s.tb.Helper()
	return s.Launch(s.Command(context.Background(), s.Binary, args...))
}

// Worker starts a worker, and returns once it polls.
func (s *Site) Worker(args ...string) *Process {
	s.tb.Helper()
	p := s.Start(append([]string{"worker"}, args...)...)
	p.AwaitLog("worker started")
	return p
}

// Embedding starts `run` with its embedded Temporal, at the site's address.
func (s *Site) Embedding(args ...string) *exec.Cmd { return s.EmbeddingWith(Full(s.tb), args...) }

// EmbeddingWith is like Embedding, with another full binary, such as the release's.
func (s *Site) EmbeddingWith(binary string, args ...string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(s.Temporal)
	return s.Command(context.Background(), binary,
		append([]string{"run", "--temporal-address", "", "--temporal-port", port, "--ui-port", "0"}, args...)...)
}

// Launch runs a command until the test ends, and shows the end of its log if the test fails.
func (s *Site) Launch(cmd *exec.Cmd) *Process {
	s.tb.Helper()
	log, err := os.CreateTemp(s.tb.TempDir(), "log")
	require.NoError(s.tb, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(s.tb, cmd.Start())
	p := &Process{PID: cmd.Process.Pid, tb: s.tb, cmd: cmd, logPath: log.Name(), exited: make(chan error, 1)}
	go func() {
		p.exited <- cmd.Wait()
		close(p.exited)
	}()
	s.tb.Cleanup(func() {
		p.Kill()
		if text := p.Log(); s.tb.Failed() {
			s.tb.Logf("%v, pid %d:\n%s", cmd.Args[1:], p.PID, text[max(len(text)-6000, 0):])
		}
	})
	return p
}

// Log returns all that the process has written.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// AwaitLog waits until the process has written a text.
func (p *Process) AwaitLog(text string) {
	p.tb.Helper()
	testenv.Eventually(p.tb, "the log has "+text, func() bool { return strings.Contains(p.Log(), text) })
}

var servedAt = regexp.MustCompile(`serving HTTP.*?url"?[=:]"?([^\s"]+)`)

// URL waits until the process serves HTTP, and returns its URL, with no slash at the end.
func (p *Process) URL() string {
	p.tb.Helper()
	p.AwaitLog("serving HTTP")
	return servedAt.FindStringSubmatch(p.Log())[1]
}

var loginLink = regexp.MustCompile(`#token=(\w+)`)

// Token waits for the link that logs an operator in to the status page, and returns its token.
func (p *Process) Token() string {
	p.tb.Helper()
	p.AwaitLog("#token=")
	return loginLink.FindStringSubmatch(p.Log())[1]
}

// Signal sends a signal to the process, and does not wait for the effect.
func (p *Process) Signal(signal syscall.Signal) {
	p.tb.Helper()
	require.NoError(p.tb, p.cmd.Process.Signal(signal))
}

// Kill ends the process without warning, if it still runs.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Stop signals the process, which must then exit cleanly.
func (p *Process) Stop(signal syscall.Signal) {
	p.tb.Helper()
	p.Signal(signal)
	p.AwaitCleanExit()
}

// AwaitCleanExit fails the test unless the process ends with status 0.
func (p *Process) AwaitCleanExit() {
	p.tb.Helper()
	select {
	case err := <-p.exited:
		require.NoError(p.tb, err)
	case <-time.After(testenv.Patience):
		p.tb.Fatal("the process did not exit")
	}
}
