package status

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Offer is something that an operator can do now. The page shows it as a button.
type Offer struct {
	Action Action `json:"action"`
	Label  string `json:"label"`
	// The rest fills in the action's form.
	SourceID           string `json:"source_id,omitempty"`
	Open               bool   `json:"open,omitempty"`
	IgnoreBackpressure bool   `json:"ignore_backpressure,omitempty"`
}

// Action names something that an operator can do.
type Action string

// The actions that change something.
const (
	ActionPause       Action = "pause"
	ActionResume      Action = "resume"
	ActionOverride    Action = "override"
	ActionEndOverride Action = "end_override"
	ActionRelease     Action = "release"
	ActionSkip        Action = "skip"
	ActionRedrive     Action = "redrive"
	ActionDiscard     Action = "discard"
	ActionPauseKey    Action = "pause_key"
	ActionResumeKey   Action = "resume_key"
	ActionCancel      Action = "cancel"
)

var (
	offerPause       = Offer{Action: ActionPause, Label: "Pause"}
	offerResume      = Offer{Action: ActionResume, Label: "Resume"}
	offerOverride    = Offer{Action: ActionOverride, Label: "Override"}
	offerOpen        = Offer{Action: ActionOverride, Label: "Override", Open: true}
	offerGoOn        = Offer{Action: ActionOverride, Label: "Go on without it", IgnoreBackpressure: true}
	offerEndOverride = Offer{Action: ActionEndOverride, Label: "End the override"}
	offerRelease     = Offer{Action: ActionRelease, Label: "Release"}
	offerCancel      = Offer{Action: ActionCancel, Label: "Cancel messages"}
	// These three only show something.
	offerLetters = Offer{Action: "letters", Label: "Dead letters"}
	offerKeys    = Offer{Action: "keys", Label: "Tenants"}
	offerFind    = Offer{Action: "find", Label: "Find a message"}
)

func offerSkip(b report.Blocker) Offer {
	return Offer{Action: ActionSkip, Label: "Skip " + b.ID, SourceID: b.ID}
}

// offers lists what can be done in the scheduler's present state, whether or not anything is wrong. A pause is recorded
// even while no worker runs.
func (s Scheduler) offers() (offers []Offer) {
	addIf := func(applies bool, offer Offer) {
		if applies {
			offers = append(offers, offer)
		}
	}
	runs := haltReason(s) == ""
	addIf(runs || !s.Measured(), offerPause)
	addIf(runs, offerOverride)
	addIf(runs && s.State != workflows.StateOpen, offerRelease)
	addIf(s.Answered(), offerLetters)
	addIf(s.Answered(), offerFind)
	addIf(s.HasKeys, offerKeys)
	addIf(s.OnStore, offerCancel)
	return offers
}

type advice struct {
	text   string
	offers []Offer
}

// Advice says how to get more messages out of a scheduler in its present state.
func Advice(s Scheduler) string { return adviceFor(s).text }

// adviceFor names an override only if nothing is in its way. It does not pass a stop, a pause, a quota, a fault or
// backpressure.
func adviceFor(s Scheduler) advice {
	const override = "`bufferbridge override NAME --open --rate R --for D`"
	lowered := s.Pace.Lowered()
	switch {
	case s.State == workflows.StateStopped || s.State == workflows.StateStopping:
		return advice{text: "Start it again with `bufferbridge apply --force NAME`. If it is disabled in the main file, enable it there."}
	case haltReason(s) != "" || hasFault(s):
		return advice{text: mendFirst}
	case s.Backlog.Known != nil && s.Backlog.hasExpired:
		return advice{text: "To send those that have expired, raise the `max_age` or take out the `expiry` first: an override or a resume would only " +
			"dispose of them sooner. Once they are dead letters, `bufferbridge redrive NAME --ignore-expiry` sends them."}
	case s.Pause != nil:
		return advice{"End the pause with `bufferbridge resume NAME`.", []Offer{offerResume}}
	case slices.ContainsFunc(s.Calendars, func(c config.CalendarEnd) bool { return c.Holds && c.Warning != "" }):
		return advice{text: "Extend the calendar that runs out, since its windows stay closed from then on."}
	case s.Quota != nil && s.Quota.Left() == 0:
		return advice{"Raise the window's `max_messages`, or let some through now with `bufferbridge release NAME N`.", []Offer{offerRelease}}
	case lowered != nil && (lowered.Kind.IsBackpressure() || lowered.Kind == report.KindBudget):
		return advice{text: "A higher rate would not help. Widen a window, or relieve what sets the rate in force."}
	case s.Quota != nil:
		return advice{text: "Raise the window's `max_messages`, its rate or its length. An override does not raise `max_messages`."}
	case lastReach(s) != nil:
		return advice{"A higher rate would not help. Widen a window; " + override + " does that for a while.", []Offer{offerOpen}}
	default:
		return advice{"Widen a window or raise its rate. " + override + " does both for a while.", []Offer{offerOpen}}
	}
}
