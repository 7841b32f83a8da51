// Package terminal implements `status --watch`, which shows in a terminal or a pipe what the status page shows in a
// browser.
package terminal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/poll"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// Options say what to read, and where to show it.
type Options struct {
	Read func(context.Context) ([]status.Scheduler, error)
	JSON bool
	// Out is redrawn in place if it is a terminal. Otherwise each snapshot is appended to it.
	Out io.Writer
	Log *slog.Logger
}

// Run shows the schedulers until ctx ends. It retries failed reads. The exception is an unknown scheduler name before
// any read has succeeded, which is returned as an error.
func Run(ctx context.Context, o Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	snapshots := make(chan poll.Snapshot)
	var readErr error
	go func() {
		defer close(snapshots)
		readErr = readInto(ctx, poll.New(o.Read), snapshots)
	}()

	show := o.appendSnapshots
	if file, ok := o.Out.(*os.File); ok && !o.JSON && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		show = (&screen{tty: file, colour: os.Getenv("NO_COLOR") == ""}).show
	}
	if err := show(snapshots); err != nil {
		return err
	}
	return readErr
}

func readInto(ctx context.Context, poller *poll.Poller, snapshots chan<- poll.Snapshot) error {
	for {
		snapshot := poller.Refresh(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // Cancelling is the normal way to end a watch.
		}
		if snapshot.ReadAt.IsZero() && errors.Is(snapshot.Err, taskqueue.ErrUnknown) {
			return snapshot.Err
		}
		select {
		case snapshots <- snapshot:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-time.After(time.Until(snapshot.Next)):
		case <-ctx.Done():
			return nil
		}
	}
}

// appendSnapshots writes each snapshot to a pipe or a file. A failed read is only logged, so that old data is not
// written again.
func (o Options) appendSnapshots(snapshots <-chan poll.Snapshot) error {
	encoder := json.NewEncoder(o.Out)
	encoder.SetEscapeHTML(false)
	for snapshot := range snapshots {
		var err error
		switch {
		case snapshot.Err != nil:
			o.Log.Warn("cannot read the status; trying again", "error", snapshot.Err)
		case o.JSON:
			err = encoder.Encode(snapshot.Schedulers)
		default:
			err = o.appendText(snapshot)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o Options) appendText(snapshot poll.Snapshot) error {
	fmt.Fprintf(o.Out, "--- %s: %s\n", snapshot.ReadAt.Format(time.RFC3339), status.Headline(snapshot.Schedulers).Text)
	if err := text.Write(o.Out, snapshot.Schedulers, snapshot.ReadAt); err != nil {
		return err
	}
	_, err := fmt.Fprintln(o.Out)
	return err
}

const (
	// Wrapping is turned off in case the terminal draws a character wider than uniseg expects.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // the alternate screen, no cursor, no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	eraseRight  = "\x1b[K"
	eraseBelow  = "\x1b[J"

	// redrawInterval is how soon a resize shows. The size is polled because that works on every system.
	redrawInterval = 200 * time.Millisecond
)

// screen draws on the whole terminal. It does not put the terminal into raw mode, so Ctrl-C still sends a signal.
type screen struct {
	tty    *os.File
	colour bool

	drawn     string
	suspended bool
}

// show draws the latest snapshot until the channel is closed, and then restores the terminal.
func (s *screen) show(snapshots <-chan poll.Snapshot) error {
	suspends, resumes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	notifyJobControl(suspends, resumes)
	defer signal.Stop(suspends)
	defer signal.Stop(resumes)
	redraw := time.NewTicker(redrawInterval)
	defer redraw.Stop()

	s.enter()
	defer s.leave()
	var snapshot poll.Snapshot
	for more := true; more; {
		if err := s.draw(snapshot); err != nil {
			return err
		}
		select {
		case snapshot, more = <-snapshots:
		case <-redraw.C:
		case <-suspends:
			s.leave()
			suspend()
		case <-resumes:
			s.enter()
		}
	}
	return nil
}

func (s *screen) enter() {
	_, _ = s.tty.WriteString(enterScreen) // If the terminal is gone, the next draw reports it.
	s.drawn = ""
	s.suspended = false
}

func (s *screen) leave() {
	if !s.suspended {
		_, _ = s.tty.WriteString(leaveScreen)
	}
	s.suspended = true
}

// draw overwrites the previous frame with a single write. Clearing the screen first would flicker.
func (s *screen) draw(snapshot poll.Snapshot) error {
	columns, rows, err := term.GetSize(int(s.tty.Fd()))
	if err != nil || columns == 0 || rows == 0 { // A serial line has no size.
		columns, rows = 80, 24
	}
	columns-- // With the cursor in the last column, eraseRight would erase the character there.
	var lines []string
	for _, l := range frame(snapshot, time.Now(), columns, rows) {
		lines = append(lines, l.render(columns, s.colour))
	}
	drawing := cursorHome + strings.Join(lines, eraseRight+"\r\n") + eraseBelow
	if s.suspended || drawing == s.drawn {
		return nil
	}
	s.drawn = drawing
	_, err = s.tty.WriteString(drawing)
	return err
}
