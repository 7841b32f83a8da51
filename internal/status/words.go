package status

import (
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Tone says how a text should look. Each display has its own colours for it.
type Tone string

// The tones. ToneOperator marks what an operator has done.
const (
	ToneQuiet    Tone = "quiet"
	ToneGood     Tone = "good"
	ToneOperator Tone = "operator"
	ToneWarning  Tone = "warning"
	ToneTrouble  Tone = "trouble"
)

// Tone returns how the level looks.
func (l Level) Tone() Tone {
	return [...]Tone{Fine: ToneGood, Warning: ToneWarning, Trouble: ToneTrouble}[l]
}

// Mark is a short text with its tone.
type Mark struct {
	Tone Tone   `json:"tone"`
	Text string `json:"text"`
}

// Headline sums up all schedulers. It does not reassure while a backlog is unknown.
func Headline(schedulers []Scheduler) Mark {
	var urgent, unknown int
	worst := Fine
	for _, s := range schedulers {
		worst = max(worst, s.Level())
		if s.Level() != Fine {
			urgent++
		}
		if s.Backlog.Known == nil {
			unknown++
		}
	}
	all := Plural(len(schedulers), "scheduler")
	switch {
	case len(schedulers) == 0:
		return Mark{ToneQuiet, "no scheduler is on this task queue"}
	case urgent == 1:
		return Mark{worst.Tone(), "1 of " + all + " needs attention"}
	case urgent > 1:
		return Mark{worst.Tone(), fmt.Sprintf("%d of %s need attention", urgent, all)}
	case unknown == 1:
		return Mark{ToneQuiet, "no fault is seen, but 1 backlog is unknown"}
	case unknown > 1:
		return Mark{ToneQuiet, fmt.Sprintf("no fault is seen, but %d backlogs are unknown", unknown)}
	default:
		return Mark{ToneGood, all + ", nothing needs attention"}
	}
}

// StateTone returns how the scheduler's state looks.
func (s Scheduler) StateTone() Tone {
	switch {
	case s.State == workflows.StatePaused:
		return ToneOperator
	case s.State == workflows.StateClosed || s.State == workflows.StateStopping || s.State == workflows.StateStopped:
		return ToneQuiet
	case s.State == workflows.StateOpen && s.Level() != Trouble:
		return ToneGood
	default:
		return ToneTrouble
	}
}

// Why returns what matters most about a scheduler, for a display that has only one line for it.
func (s Scheduler) Why(now time.Time) Mark {
	switch {
	case len(s.Concerns) > 0:
		return Mark{s.Level().Tone(), s.Concerns[0].titleAndDetail()}
	case s.State == workflows.StateClosed && s.Opens.After(now):
		return Mark{ToneQuiet, fmt.Sprintf("opens in %s: %s", s.Opens.Sub(now).Round(time.Second), s.Reason)}
	case s.Override != nil:
		return Mark{ToneOperator, "override: " + s.Reason}
	default:
		return Mark{ToneQuiet, s.Reason}
	}
}

func (c Concern) titleAndDetail() string {
	if c.Detail == "" {
		return c.Title
	}
	return c.Title + ": " + c.Detail
}

// Words are the pieces from which the page lays a scheduler out. Rows are made from the same ones.
type Words struct {
	State Mark `json:"state"`
	// ReasonHasCard is true if a concern has the state's reason as its detail.
	ReasonHasCard bool `json:"reason_has_card,omitempty"`
	// Reasons are those that operators gave for the controls in force, except one that is the state's own reason.
	Reasons []string `json:"reasons,omitempty"`
	Badges  []Mark   `json:"badges,omitempty"`
	// Next is the next change of state, and Outlook says when the messages that wait now will have left.
	Next    Phrase `json:"next"`
	Outlook Phrase `json:"outlook"`

	// Offers are for the scheduler as a whole, and Remedies for each of its concerns.
	Offers   []Offer          `json:"offers,omitempty"`
	Remedies map[Code][]Offer `json:"remedies,omitempty"`

	Notices []Notice `json:"notices,omitempty"`
	Sent    []Sent   `json:"sent,omitempty"`
	// Lanes has one for each of the scheduler's, in the same order.
	Lanes []Mark `json:"lanes,omitempty"`
	// InForce says what has lowered the rate. Links has all that can.
	InForce string `json:"in_force,omitempty"`
	Links   []Row  `json:"links,omitempty"`
	Shares  []Row  `json:"shares,omitempty"`
	Waiting []Row  `json:"waiting,omitempty"`
	Letters []Row  `json:"letters,omitempty"`
	Rules   []Row  `json:"rules,omitempty"`
	Caps    []Row  `json:"caps,omitempty"`
	Setup   []Row  `json:"setup,omitempty"`
}

var causes = map[report.LinkKind]string{
	report.KindWarmUp: "Warming up", report.KindThrottling: "Slowed by its target", report.KindSpread: "Spreading",
	report.KindBudget: "Sharing a budget", report.KindLag: "Following a consumer",
	report.KindPrometheus: "Following a metric", report.KindHealth: "Following a health check",
	report.KindLimit: "At a limit", report.KindCost: "At a limit", report.KindVendor: "At the target's limit",
}

// Words puts the scheduler into words.
func (s Scheduler) Words(now time.Time) Words {
	clock := NewClock(s.Timezone, now)
	w := Words{
		State: Mark{s.StateTone(), spaced(s.State)}, Next: s.nextChange(), Outlook: s.Backlog.outlook(now),
		Notices: s.notices(now), Sent: s.sent(), Caps: s.capRows(), Setup: s.setupRows(),
		Waiting: waitingRows(s.Backlog.Known, clock), Letters: s.letterRows(), Rules: ruleRows(s.Counts, clock),
		Offers: s.offers(), Remedies: make(map[Code][]Offer),
	}
	for _, c := range s.Concerns {
		if len(c.offers) > 0 {
			w.Remedies[c.Code] = c.offers
		}
		w.ReasonHasCard = w.ReasonHasCard || s.restatesReason(c)
		if string(c.Code) != string(s.State) { // Otherwise the state's own word says as much.
			w.Badges = append(w.Badges, Mark{c.Level.Tone(), c.Title})
		}
	}
	for _, n := range w.Notices {
		if n.badge != "" {
			w.Badges = append(w.Badges, Mark{n.Tone, n.badge})
		}
		if n.badge != "" && n.Reason != "" {
			w.Reasons = append(w.Reasons, n.Reason)
		}
	}
	if s.IsHeldByTarget() {
		w.InForce = "held until " + clock.At(s.ThrottledUntil) + ", as the target has asked"
	} else if v := s.Pace.Lowered(); v != nil {
		w.InForce = v.Describe(s.WindowRate())
		w.Badges = append(w.Badges, Mark{ToneQuiet, causes[v.Kind]})
	}
	if s.Pace != nil {
		w.Shares = shareRows(s.Pace.Budget)
		for _, v := range s.Pace.Verdicts {
			w.Links = append(w.Links, s.linkRow(v))
		}
	}
	if b := s.Backlog.Known; b != nil && b.Keys != nil && b.Keys.Paused.Keys > 0 {
		w.Badges = append(w.Badges, Mark{ToneOperator, Plural(b.Keys.Paused.Keys, "key") + " paused"})
	}
	if s.Drifted {
		w.Badges = append(w.Badges, Mark{ToneQuiet, "Differs from its file"})
	}
	for _, lane := range s.Lanes {
		w.Lanes = append(w.Lanes, Mark{lane.tone(), lane.describeState() + lane.role(now)})
	}
	return w
}

func (s Scheduler) restatesReason(c Concern) bool { return c.Code == stateConcerns[s.State].Code }

func (s Scheduler) nextChange() Phrase {
	either := func(verb string, at time.Time, otherwise string) Phrase {
		if at.IsZero() {
			return Phrase{Before: otherwise}
		}
		return Phrase{Before: verb, At: at}
	}
	switch {
	case s.State == workflows.StatePaused && s.Pause != nil:
		return either("resumes ", s.Pause.Until, "until it is resumed")
	case s.State == workflows.StateOpen && s.IsHeldByTarget():
		return Phrase{Before: "held until ", At: s.ThrottledUntil}
	case s.State == workflows.StateOpen:
		return either("until ", s.Closes, "open all day")
	case s.State == workflows.StateClosed:
		return either("opens ", s.Opens, "no opening ahead")
	default:
		return Phrase{}
	}
}

// outlook goes by the messages that wait now, since when the buffer will be empty depends on a guess at what is to come.
func (b Backlog) outlook(now time.Time) Phrase {
	switch {
	case b.Known == nil:
		return Phrase{Before: "backlog unknown"}
	case b.partial():
		return Phrase{Before: "and some unknown"}
	case b.Messages == 0:
		return Phrase{Before: "empty"}
	case b.Unpredictable && b.DrainsAt.IsZero():
		return Phrase{Before: "no forecast"}
	case b.DrainsAt.IsZero():
		return Phrase{Before: "no end in sight"}
	case b.fallsBehind():
		return Phrase{Before: "falling behind"}
	case b.DrainsAt.Sub(now) < time.Second:
		return Phrase{Before: "nearly all out"}
	default:
		return Phrase{Before: "all out ", At: b.DrainsAt}
	}
}

// partial reports whether more messages may wait than were counted.
func (k *Known) partial() bool { return len(k.Unreadable) > 0 || !k.HiddenUntil.IsZero() }

func (l Lane) describeState() string {
	if l.Reading == nil {
		return "waiting for a worker"
	}
	if l.State == report.CannotConnect { // The cause may be a missing topic, or a login.
		return "cannot start"
	}
	return spaced(l.State)
}

func (l Lane) role(now time.Time) string {
	switch {
	case l.Reading != nil && l.State == report.Silent:
		return " for " + roughDuration(now.Sub(l.LastHeartbeat))
	case l.Ahead:
		return " for " + l.Window
	case l.Dismissed:
		return ", told to end"
	default:
		return ""
	}
}

func (l Lane) tone() Tone {
	switch {
	case l.Reading == nil:
		return ToneQuiet
	case l.State == report.Forwarding:
		return ToneGood
	case l.State == report.Held:
		return ToneWarning
	case laneConcerns[l.State].Level != Fine:
		return laneConcerns[l.State].Level.Tone()
	default:
		return ToneQuiet
	}
}
