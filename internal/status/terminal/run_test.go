package terminal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// transcript is all that has been written to it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func reading(source *specimen.Source) func(context.Context) ([]status.Scheduler, error) {
	return func(ctx context.Context) ([]status.Scheduler, error) { return source.Read(ctx) }
}

func TestATerminalIsRedrawnThroughAnOutageAndThenRestored(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "1")
	display, tty, err := pty.Open()
	require.NoError(t, err)
	defer display.Close()
	defer tty.Close()
	require.NoError(t, pty.Setsize(display, &pty.Winsize{Cols: 100, Rows: 120}))
	var seen transcript
	go func() { _, _ = io.Copy(&seen, display) }()
	await := func(text string) (frame string) {
		t.Helper()
		testenv.Eventually(t, "the screen has "+text, func() bool {
			all := seen.String()
			frame = all[max(strings.LastIndex(all, cursorHome), 0):]
			return strings.HasSuffix(frame, eraseBelow) && strings.Contains(frame, text)
		})
		return frame
	}

	var source specimen.Source
	source.Answer(fleet(5)...)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, Options{Read: reading(&source), Out: tty}) }()
	await("s004  open: forwarding")

	source.Fail(errors.New("connection refused"))
	require.Regexp(t, `(?s)STALE.*connection refused.*s004`, await("Temporal cannot be read"))
	source.Answer(append(fleet(5), specimen.Failing("z", "no route"))...)
	require.NotContains(t, await("no route"), "STALE")

	require.NoError(t, pty.Setsize(display, &pty.Winsize{Cols: 100, Rows: 6}))
	require.Equal(t, 5, strings.Count(await("4 more not shown"), "\n"), "a newline on the last row would scroll")

	stop()
	require.NoError(t, <-ended)
	testenv.Eventually(t, "the terminal is given back", func() bool { return strings.HasSuffix(seen.String(), leaveScreen) })
	require.True(t, strings.HasPrefix(seen.String(), enterScreen))
	require.NotRegexp(t, `\x1b\[(2J|[\d;]*m)`, seen.String(), "it neither clears the screen nor uses colour")
}

// piped watches a good read, a failed one and another good one.
func piped(t *testing.T, asJSON bool) (out, log string) {
	fakeclock.Test(t, func(t *testing.T) {
		var source specimen.Source
		var stdout, stderr transcript
		source.Answer(specimen.Open("<a>"))
		time.AfterFunc(500*time.Millisecond, func() { source.Fail(errors.New("connection refused")) })
		time.AfterFunc(1500*time.Millisecond, func() { source.Answer(specimen.Closed("<a>")) })
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		require.NoError(t, Run(ctx, Options{
			Read: reading(&source), JSON: asJSON, Out: &stdout, Log: slog.New(slog.NewTextHandler(&stderr, nil)),
		}))
		out, log = stdout.String(), stderr.String()
	})
	return out, log
}

func TestAPipeGetsPlainSnapshots(t *testing.T) {
	out, log := piped(t, false)
	const snapshot = `--- \S+: 1 scheduler, nothing needs attention\n<a>  %s: .*\n(  .*\n)+\n`
	require.Regexp(t, fmt.Sprintf("^"+snapshot+snapshot+"$", "open", "closed"), out)
	require.Contains(t, log, "connection refused")
}

func TestJSONIsALineForEachReading(t *testing.T) {
	out, _ := piped(t, true)
	var states []string
	for text := range strings.Lines(out) {
		var schedulers []status.Scheduler
		require.NoError(t, json.Unmarshal([]byte(text), &schedulers))
		states = append(states, string(schedulers[0].State))
	}
	require.Equal(t, []string{"open", "closed"}, states)
}

func TestAWrongNameOrAClosedPipeEndsRun(t *testing.T) {
	var source specimen.Source
	source.Fail(fmt.Errorf("scheduler %q: %w", "typo", taskqueue.ErrUnknown))
	require.ErrorIs(t, Run(t.Context(), Options{Read: reading(&source), Out: io.Discard}), taskqueue.ErrUnknown)

	source.Answer()
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())
	require.ErrorIs(t, Run(t.Context(), Options{Read: reading(&source), JSON: true, Out: writer}), io.ErrClosedPipe)
}
