package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bufferbridge/bufferbridge/workflows"
)

// Notice tells of one control, or of the quota.
type Notice struct {
	// Name labels its row, and Title its card.
	Name  string `json:"name"`
	Title string `json:"title"`
	Tone  Tone   `json:"tone"`
	Text  Phrase `json:"text"`
	// Reason is the operator's, and By is who that was.
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	// Offers end the control.
	Offers []Offer `json:"offers,omitempty"`
	// Done and Total are its progress, if Total is not 0.
	Done  int64 `json:"done"`
	Total int64 `json:"total,omitempty"`

	// badge sums it up at a glance. It is empty if the control has ended, or if the state says as much.
	badge string
	// reasonInRow is set for a reason that may be in no other row.
	reasonInRow bool
}

// controlShownFor is how long a control is shown after it was sent, if it has ended. The workflow keeps it until the next
// of its kind, which may be never.
const controlShownFor = 24 * time.Hour

// notices lists the quota, the controls in force, and those that have ended of late.
func (s Scheduler) notices(now time.Time) (notices []Notice) {
	shown := func(ended bool, since time.Time) bool { return !ended || now.Sub(since) < controlShownFor }
	if s.Pause != nil {
		notices = append(notices, s.pauseNotice())
	}
	if s.Override != nil {
		notices = append(notices, s.OverrideNotice())
	}
	if r := s.Release; r != nil && shown(r.Ended, r.Since) {
		notices = append(notices, s.ReleaseNotice())
	}
	if r := s.Redrive; r != nil && shown(r.Ended, r.Since) {
		notices = append(notices, s.RedriveNotice())
	}
	if k := s.Seek; k != nil && shown(k.Ended, k.Since) {
		notices = append(notices, s.SeekNotice())
	}
	if s.Quota != nil {
		notices = append(notices, s.quotaNotice())
	}
	return notices
}

func (n Notice) endedIf(ended bool) Notice {
	if ended {
		n.Tone = ToneQuiet
		n.badge = ""
	}
	return n
}

// failedIf must come after endedIf.
func (n Notice) failedIf(failure, title string) Notice {
	if failure != "" {
		n.Tone = ToneWarning
		n.Title = title
	}
	return n
}

func (s Scheduler) pauseNotice() Notice {
	n := Notice{
		Name: "paused", Title: "Paused by an operator", Tone: ToneOperator, Reason: s.PauseReason, By: s.Pause.By,
		Offers: []Offer{offerResume},
		Text:   Phrase{"since ", s.Pause.Since, ", until `bufferbridge resume`"},
	}
	if !s.Pause.Until.IsZero() {
		n.Text = Phrase{Before: "until ", At: s.Pause.Until}
	}
	if s.State != workflows.StatePaused {
		n.badge = "Paused"
		n.reasonInRow = true
	}
	return n
}

// OverrideNotice is for a scheduler that has an override.
func (s Scheduler) OverrideNotice() Notice {
	o := s.Override
	where := "inside the windows"
	if o.Open {
		where = "in or out of a window"
	}
	effect := "it ignores warm-up and spreading, but not backpressure or a budget"
	if o.IgnoreBackpressure {
		effect = "it ignores warm-up, spreading and backpressure, but not a budget"
	}
	rate := strconv.FormatFloat(o.Rate, 'f', -1, 64) + " msg/s"
	return Notice{
		Name: "override", Title: "Operator's window", Tone: ToneOperator, Reason: o.Reason, By: o.By,
		Offers: []Offer{offerEndOverride}, badge: "Override, " + rate,
		Text: Phrase{rate + " " + where + ", until ", o.Until, "; " + effect},
	}
}

// ReleaseNotice is for a scheduler that has had a release.
func (s Scheduler) ReleaseNotice() Notice {
	r := s.Release
	n := Notice{
		Name: "release", Title: "Released", Tone: ToneOperator, Reason: r.Reason, By: r.By, badge: "Release, " + outOf(r.Forwarded, r.Max),
		Text: Phrase{Before: describeQuota(workflows.Quota{Max: r.Max, Used: r.Forwarded, Forfeited: r.Forfeited}, "released")},
		Done: r.Forwarded, Total: r.Max,
	}
	if r.Refusals > 0 {
		n.Text.After = "; the target refused " + Plural(r.Refusals, "other request") + ": see the last error"
	}
	switch {
	case !r.Ended:
		n.Title = "Releasing"
		n.Text.Before += " so far (" + s.Reason + "); the rest may go until "
		n.Text.At = r.Until
	case r.Used > r.Forwarded:
		n.Text.Before += fmt.Sprintf("; the target did not confirm %d", r.Used-r.Forwarded)
	}
	return n.endedIf(r.Ended)
}

// RedriveNotice is for a scheduler that has had a redrive or a discard.
func (s Scheduler) RedriveNotice() Notice {
	r := s.Redrive
	n := Notice{
		Name: "redrive", Title: "Dead letters moved back", Tone: ToneOperator, Reason: r.Reason, By: r.By,
		badge: "Redrive, " + outOf(r.Moved, r.Total), Done: r.Moved, Total: r.Total,
	}
	taken := fmt.Sprintf("%d moved back to the buffer", r.Moved)
	if r.Discard {
		n.Name, n.Title = "discard", "Dead letters discarded"
		n.Done, n.Total = r.Discarded, r.Count
		n.badge = "Discard, " + outOf(n.Done, n.Total)
		taken = fmt.Sprintf("%d discarded", r.Discarded)
	}
	parts := []string{taken, r.Note}
	switch {
	case r.Failure != "": // A worker that dies has taken more than it last reported.
		parts = []string{"at least " + taken, r.Note, r.Failure, "`bufferbridge dead-letters` counts those that still wait"}
	case r.Ended:
	case r.Discard:
		parts[0] = taken + " so far"
	case r.Total > 0:
		parts[0] = fmt.Sprintf("%d of about %d moved so far", r.Moved, r.Total)
	default:
		parts[0] = fmt.Sprintf("%d moved so far", r.Moved)
	}
	n.Text.Before = strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
	return n.endedIf(r.Ended).failedIf(r.Failure, "The "+n.Name+" failed")
}

// SeekNotice is for a scheduler that has had a seek.
func (s Scheduler) SeekNotice() Notice {
	k := s.Seek
	n := Notice{Name: "seek", Title: "Seek", Tone: ToneOperator, Reason: k.Reason, By: k.By, badge: "Seek"}
	switch {
	case !k.Ended:
		n.Text.Before = "under way"
	case k.Failure != "":
		n.Text.Before = "not done: " + k.Failure
	default:
		moves := make([]string, len(k.Moves))
		for i, move := range k.Moves {
			moves[i] = fmt.Sprintf("partition %d from %d to %d", move.Partition, move.From, move.To)
		}
		n.Text.Before = "moved " + strings.Join(moves, ", ")
	}
	return n.endedIf(k.Ended).failedIf(k.Failure, "The seek failed")
}

func (s Scheduler) quotaNotice() Notice {
	q := s.Quota
	n := Notice{
		Name: "quota", Title: "Quota: " + humanize.Comma(q.Left()) + " more may leave", Tone: ToneQuiet,
		Text: Phrase{Before: describeQuota(q.Quota, "used by window "+q.Window)}, Done: q.Max - q.Left(), Total: q.Max,
	}
	switch {
	case q.Left() == 0:
		n.badge = "Quota used up"
	case n.Done > 0:
		n.badge = "Quota, " + outOf(q.Used, q.Max)
	}
	return n
}

func describeQuota(q workflows.Quota, verb string) string {
	text := fmt.Sprintf("%d of %d %s", q.Used, q.Max, verb)
	if q.Forfeited > 0 {
		text += fmt.Sprintf(", and %d forfeited by a lane that was lost", q.Forfeited)
	}
	return text
}

// outOf takes a total of 0 for one that is not known.
func outOf(done, total int64) string {
	if total == 0 {
		return humanize.Comma(done)
	}
	return humanize.Comma(done) + " of " + humanize.Comma(total)
}

// Sent is a control that the workflow has handled.
type Sent struct {
	At     time.Time `json:"at"`
	Name   string    `json:"name"`
	Reason string    `json:"reason,omitempty"`
	By     string    `json:"by,omitempty"`
	// Refusal is empty if it was accepted.
	Refusal string `json:"refusal,omitempty"`
}

func (s Scheduler) sent() []Sent {
	all := make([]Sent, len(s.Controls))
	for i, r := range s.Controls {
		all[i] = Sent{At: r.At, Name: r.Signal, Reason: r.Reason, By: r.By}
		if r.Discard {
			all[i].Name = "discard"
		}
		if r.Refusal != "" {
			all[i].Refusal = "refused (" + FirstLine(r.Refusal) + ")"
		}
	}
	return all
}
