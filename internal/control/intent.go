package control

import (
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Intent says what a pause, a resume, an override, a release or a skip would do to a scheduler in its present state.
func (r Request) Intent(s status.Scheduler, clock status.Clock) string {
	switch r.Signal {
	case workflows.SignalPause:
		return r.pauseIntent(s, clock)
	case workflows.SignalResume:
		return resumeIntent(s)
	case workflows.SignalOverride:
		return r.overrideIntent(s, clock)
	case workflows.SignalRelease:
		rate := "the rate of the open or the next window"
		if r.Rate > 0 {
			rate = report.Figure(r.Rate) + " msg/s"
		}
		return fmt.Sprintf("Up to %s will be sent now, at %s. One that the target refuses may not count.", status.Plural(r.Count, "message"), rate)
	default:
		return fmt.Sprintf("Message %q will be tried once more, and dead-lettered if that fails. Those behind it then go on.", r.SourceID)
	}
}

const longerPauseStays = "A longer pause is in force, and it stays."

func (r Request) end(clock status.Clock) string {
	if r.Until.IsZero() {
		return "until someone resumes it"
	}
	return "until " + clock.At(r.Until)
}

func (r Request) pauseIntent(s status.Scheduler, clock status.Clock) string {
	text := "Nothing will be sent " + r.end(clock) + ". Messages wait in the buffer."
	if s.Pause != nil && r.YieldsTo(s.Pause.Until) {
		text = longerPauseStays
	}
	if s.Release != nil && !s.Release.Ended {
		text += " The release ends."
	}
	return text
}

func resumeIntent(s status.Scheduler) string {
	switch {
	case s.Pause == nil:
		return "It is not paused, so nothing will change."
	case s.Window == "" || s.Opens.After(time.Now()):
		return "The pause will end. Messages wait for the next window."
	default:
		return fmt.Sprintf("The pause will end, and sending goes on at once (%s).", status.DescribeLimit(s.Limit))
	}
}

func (r Request) overrideIntent(s status.Scheduler, clock status.Clock) string {
	if r.Clear {
		return "The override will end, and the windows' own times and rates hold again."
	}
	where := "inside the windows"
	if r.Open {
		where = "in or out of a window"
	}
	text := fmt.Sprintf("Up to %s msg/s will be sent %s, %s.", report.Figure(r.Rate), where, r.end(clock))
	if s.Limit != nil && s.Override == nil {
		text += " The window's own rate is " + report.Figure(s.Limit.Rate) + "."
	}
	if r.IgnoreBackpressure {
		text += " Backpressure will not slow it."
	}
	if s.Override != nil {
		text += " It replaces the override in force."
	}
	switch {
	case s.Quota != nil && s.Quota.Left() == 0:
		text += " The window has used its max_messages, which an override does not raise."
	case s.Pause != nil:
		text += " Nothing flows while the scheduler is paused."
	case s.State != workflows.StateOpen && !r.Open:
		text += " No window is open, so nothing flows now."
	}
	return text
}

// LettersIntent is Intent for a redrive or a discard, which must be Bounded.
func (r Request) LettersIntent() string {
	letters := status.Plural(r.Count, "dead letter")
	switch {
	case r.Discard:
		return letters + " will be discarded for good."
	case r.IgnoreExpiry:
		return letters + " will go back to the buffer, to be sent again however old."
	default:
		return letters + " will go back to the buffer, to be sent again."
	}
}

// KeyIntent is Intent for a pause or a resume of one key.
func (r Request) KeyIntent(key driver.KeyStanding, clock status.Clock) string {
	name, waiting := lookup.Typed(key.Key), status.Plural(key.Waiting, "message")
	switch {
	case r.Signal == workflows.SignalResume:
		return fmt.Sprintf("The key %s will take its turns again, with %s waiting.", name, waiting)
	case key.State == driver.KeyPaused && r.YieldsTo(key.Until):
		return longerPauseStays
	case key.Waiting == 0:
		return fmt.Sprintf("No message of the key %s waits: check its spelling and its letter case. It will be paused %s.", name, r.end(clock))
	default:
		return fmt.Sprintf("No message of the key %s will be sent %s. It has %s waiting. The other keys go on.", name, r.end(clock), waiting)
	}
}
