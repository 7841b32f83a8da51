package terminal

import (
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/bufferbridge/bufferbridge/internal/status/poll"
)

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
	tty          *os.File
	printDetails PrintFunc
	colour       bool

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
	for _, l := range frame(snapshot, s.printDetails, time.Now(), columns, rows) {
		lines = append(lines, l.render(columns, s.colour))
	}
	text := cursorHome + strings.Join(lines, eraseRight+"\r\n") + eraseBelow
	if s.suspended || text == s.drawn {
		return nil
	}
	s.drawn = text
	_, err = s.tty.WriteString(text)
	return err
}
