package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// site is one installation: a working directory, a task queue, and a scheduler's name that is its own.
type site struct {
	t         *testing.T
	dir, name string
	temporal  string
	taskQueue string
	binary    string
	env       []string
}

func newOfflineSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), name: testenv.Unique("nightly"), taskQueue: testenv.Unique("queue"), binary: slimBinary}
	s.temporal = testenv.FreeAddress(t)
	s.list(s.name)
	return s
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := newOfflineSite(t)
	s.temporal = sharedTemporal(t)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	s.t.Helper()
	require.NoError(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(text), 0o600))
}

// list writes the main file. A name may be followed by more keys, as in "a, enabled: false".
func (s *site) list(entries ...string) {
	var lines []string
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, ",")
		lines = append(lines, fmt.Sprintf("{config_file: %s.yml, name: %s}", name, entry))
	}
	s.write("conf/conf.yml", "timezone: UTC\nschedulers: ["+strings.Join(lines, ",\n  ")+"]\n")
}

func (s *site) save(p pipe, windows ...string) { s.write("conf/"+s.name+".yml", p.yaml(windows...)) }

func (s *site) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = s.dir
	cmd.Env = append(cleanEnvironment(), "HOME="+s.dir, "BUFFERBRIDGE_TASK_QUEUE="+s.taskQueue,
		"BUFFERBRIDGE_TEMPORAL_ADDRESS="+s.temporal, "TEMPORAL_ADDRESS="+s.temporal, "BUFFERBRIDGE_LIMITER_CHECK_TIMEOUT_MS=2000")
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

func (s *site) execute(program string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*testenv.Patience)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := s.command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err = cmd.Run()
	return out.String(), errs.String(), err
}

func (s *site) must(program string, args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.execute(program, args...)
	require.NoError(s.t, err, "%v\n%s%s", args, stdout, stderr)
	return stdout
}

// do runs a command that must succeed, and returns its output.
func (s *site) do(args ...string) string {
	s.t.Helper()
	return s.must(s.binary, args...)
}

// refuse runs a command that must fail, and returns its error output.
func (s *site) refuse(args ...string) string {
	s.t.Helper()
	_, stderr, err := s.execute(s.binary, args...)
	require.Error(s.t, err, args)
	return stderr
}

// workflow runs `temporal workflow` on the site's scheduler.
func (s *site) workflow(args ...string) string {
	s.t.Helper()
	return s.must(testenv.Need(s.t, "TEST_TEMPORAL"), append([]string{"workflow", args[0], "--workflow-id", workflows.ID(s.name)}, args[1:]...)...)
}

func (s *site) awaitOf(name, what string, condition func(starter.Status) bool) starter.Status {
	s.t.Helper()
	var last string
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		stdout, stderr, err := s.execute(s.binary, "status", name, "--json")
		var statuses []starter.Status
		if last = stdout + stderr; err == nil {
			require.NoError(s.t, json.Unmarshal([]byte(stdout), &statuses))
			if condition(statuses[0]) {
				return statuses[0]
			}
		}
	}
	s.t.Fatalf("gave up waiting until %s; the last status was %s", what, last)
	return starter.Status{}
}

func (s *site) await(what string, condition func(starter.Status) bool) starter.Status {
	s.t.Helper()
	return s.awaitOf(s.name, what, condition)
}

func prepared(s starter.Status) bool { return s.Prepared }

func in(state workflows.State) func(starter.Status) bool {
	return func(s starter.Status) bool { return s.State == state }
}

// limitedTo holds once the lanes run on a config with that rate.
func limitedTo(rate float64) func(starter.Status) bool {
	return func(s starter.Status) bool { return s.Limit != nil && s.Limit.Rate == rate }
}

// process is a command that keeps running.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	exited  chan error
}

func (s *site) start(args ...string) *process {
	s.t.Helper()
	return s.launch(s.command(context.Background(), s.binary, args...))
}

// embedding is `run` with its own Temporal, at the site's address.
func (s *site) embedding(args ...string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(s.temporal)
	return s.command(context.Background(), fullBinary,
		append([]string{"run", "--temporal-address", "", "--temporal-port", port, "--ui-port", "0"}, args...)...)
}

func (s *site) launch(cmd *exec.Cmd) *process {
	s.t.Helper()
	log, err := os.CreateTemp(s.t.TempDir(), "log")
	require.NoError(s.t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(s.t, cmd.Start())
	p := &process{t: s.t, cmd: cmd, logPath: log.Name(), exited: make(chan error, 1)}
	go func() {
		p.exited <- cmd.Wait()
		close(p.exited)
	}()
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		if text := p.log(); s.t.Failed() {
			s.t.Logf("%v:\n%s", cmd.Args[1:], text[max(len(text)-6000, 0):])
		}
	})
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, "the log has "+text, func() bool { return strings.Contains(p.log(), text) })
}

func (p *process) stop(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
	p.awaitCleanExit()
}

func (p *process) awaitCleanExit() {
	p.t.Helper()
	select {
	case err := <-p.exited:
		require.NoError(p.t, err)
	case <-time.After(testenv.Patience):
		p.t.Fatal("the process did not exit")
	}
}
