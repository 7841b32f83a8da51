package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Site is one installation. It has its own working directory, task queue and scheduler name.
type Site struct {
	Dir, Name string
	Temporal  string
	// Ingress is the address at which the site's ingress would listen.
	Ingress   string
	TaskQueue string
	Binary    string
	Env       []string
	// MainKeys are more lines for the main file, such as its budgets.
	MainKeys string
	// StoreKeys are more keys for the source that SaveStore writes. They begin with a comma.
	StoreKeys string

	tb testing.TB
}

// NewOfflineSite returns a site at whose Temporal address nothing listens.
func NewOfflineSite(tb testing.TB) *Site {
	tb.Helper()
	s := &Site{
		tb: tb, Dir: tb.TempDir(), Name: testenv.Unique("nightly"), TaskQueue: testenv.Unique("queue"),
		Binary: Slim(tb), Temporal: testenv.FreeAddress(tb), Ingress: testenv.FreeAddress(tb),
	}
	s.List(s.Name)
	return s
}

// NewSite returns a site on a real Temporal, or skips the test.
func NewSite(tb testing.TB) *Site {
	tb.Helper()
	temporal := sharedTemporal(tb)
	s := NewOfflineSite(tb)
	s.Temporal = temporal
	return s
}

// Path returns the path of a file in the working directory.
func (s *Site) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write writes a file in the working directory.
func (s *Site) Write(name, text string) {
	s.tb.Helper()
	require.NoError(s.tb, os.MkdirAll(filepath.Dir(s.Path(name)), 0o700))
	require.NoError(s.tb, os.WriteFile(s.Path(name), []byte(text), 0o600))
}

// List writes the main file. A name may be followed by more keys, as in "a, enabled: false".
func (s *Site) List(entries ...string) {
	var lines []string
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, ",")
		lines = append(lines, fmt.Sprintf("{config_file: %s.yml, name: %s}", name, entry))
	}
	s.Write("conf/conf.yml", "timezone: UTC\nschedulers: ["+strings.Join(lines, ",\n  ")+"]\n"+s.MainKeys)
}

// Save writes the file of the site's own scheduler.
func (s *Site) Save(p Pipe, windows ...string) { s.SaveAs(s.Name, p, windows...) }

// SaveAs writes a scheduler's file.
func (s *Site) SaveAs(name string, p Pipe, windows ...string) {
	s.Write("conf/"+name+".yml", p.YAML(windows...))
}

// Command returns a command that runs a program at the site.
func (s *Site) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = s.Dir
	cmd.Env = append(cleanEnvironment(), "HOME="+s.Dir, "BUFFERBRIDGE_TASK_QUEUE="+s.TaskQueue, testenv.SecretKeyVariable,
		"BUFFERBRIDGE_LIMITER_CHECK_TIMEOUT_MS=2000", "BUFFERBRIDGE_HTTP_ADDRESS=127.0.0.1:0", "BUFFERBRIDGE_INGRESS_ADDRESS="+s.Ingress)
	if s.Temporal != "" { // Even an empty variable would override a profile.
		cmd.Env = append(cmd.Env, "BUFFERBRIDGE_TEMPORAL_ADDRESS="+s.Temporal, "TEMPORAL_ADDRESS="+s.Temporal)
	}
	cmd.Env = append(cmd.Env, s.Env...)
	return cmd
}

// Execute runs a program to its end.
func (s *Site) Execute(program string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(s.tb.Context(), 2*testenv.Patience)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := s.Command(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err = cmd.Run()
	return out.String(), errs.String(), err
}

// Must runs a program that must succeed, and returns its output.
func (s *Site) Must(program string, args ...string) string {
	s.tb.Helper()
	stdout, stderr, err := s.Execute(program, args...)
	require.NoError(s.tb, err, "%v\n%s%s", args, stdout, stderr)
	return stdout
}

// Do runs a command that must succeed, and returns its output.
func (s *Site) Do(args ...string) string {
	s.tb.Helper()
	return s.Must(s.Binary, args...)
}

// Refuse runs a command that must fail, and returns its error output.
func (s *Site) Refuse(args ...string) string {
	s.tb.Helper()
	_, stderr, err := s.Execute(s.Binary, args...)
	require.Error(s.tb, err, args)
	return stderr
}

// Workflow runs `temporal workflow` on the site's scheduler.
func (s *Site) Workflow(args ...string) string {
	s.tb.Helper()
	return s.Must(testenv.Need(s.tb, "TEST_TEMPORAL"), append([]string{"workflow", args[0], "--workflow-id", workflows.ID(s.Name)}, args[1:]...)...)
}

// Client connects to the site's Temporal until the test ends.
func (s *Site) Client() client.Client {
	s.tb.Helper()
	temporal, err := client.DialContext(s.tb.Context(), client.Options{HostPort: s.Temporal, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(s.tb, err)
	s.tb.Cleanup(temporal.Close)
	return temporal
}

// AwaitOf runs `status` on a scheduler until a condition holds.
func (s *Site) AwaitOf(name, what string, condition func(status.Scheduler) bool) status.Scheduler {
	s.tb.Helper()
	var last string
	for deadline := time.Now().Add(testenv.Patience); time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		stdout, stderr, err := s.Execute(s.Binary, "status", name, "--json")
		var statuses []status.Scheduler
		if last = stdout + stderr; err == nil {
			require.NoError(s.tb, json.Unmarshal([]byte(stdout), &statuses))
			if condition(statuses[0]) {
				return statuses[0]
			}
		}
	}
	s.tb.Fatalf("gave up waiting until %s; the last status was %s", what, last)
	return status.Scheduler{}
}

// Await is AwaitOf for the site's own scheduler.
func (s *Site) Await(what string, condition func(status.Scheduler) bool) status.Scheduler {
	s.tb.Helper()
	return s.AwaitOf(s.Name, what, condition)
}

// Prepared is the condition that the scheduler has reached both of its ends.
func Prepared(s status.Scheduler) bool { return s.Prepared }

// In returns the condition that the scheduler is in the given state.
func In(state workflows.State) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool { return s.State == state }
}

// LimitedTo returns the condition that a config with the given rate is in force.
func LimitedTo(rate float64) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool { return s.Limit != nil && s.Limit.Rate == rate }
}
