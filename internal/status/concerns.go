package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const longPauseAfter = time.Hour

// AskDoctor is the advice for a fault whose cause is not known.
const AskDoctor = "`bufferbridge doctor` checks the servers, the topics and the credentials."

var stateConcerns = map[workflows.State]Concern{
	starter.StateFailed:   {Level: Trouble, Title: "Failed", Advice: "Mend the config, then run `bufferbridge apply`."},
	starter.StateNoWorker: {Level: Trouble, Title: "No worker"},
	starter.StateUnknown:  {Level: Trouble, Title: "No answer"},
}

var laneConcerns = map[report.State]Concern{
	report.TargetFailing: {
		Level: Trouble, Title: "Target failing",
		Advice: "Messages wait until the target takes them again. " + AskDoctor,
	},
	report.Degraded: {
		Level: Trouble, Title: "Part failing",
		Advice: "That part's messages wait, and the others go on. " + AskDoctor,
	},
	report.Stuck: {
		Level: Trouble, Title: "Message stuck",
		Advice: "Give the scheduler a `dead_letter_topic` that can take it.",
	},
	report.CannotConnect: {
		Level: Trouble, Title: "Cannot connect",
		Advice: AskDoctor,
	},
	report.BufferFailing: {
		Level: Trouble, Title: "Buffer failing",
		Advice: AskDoctor,
	},
	report.LimiterHolding: {
		Level: Trouble, Title: "Limiter holding",
		Advice: "Bring the limiter back, or set `on_error: local` to go on without Redis.",
	},
	report.LimiterFailing: {
		Level: Warning, Title: "Limiter failing",
		Advice: "Messages go on as `on_error` says.",
	},
	report.Throttled: {
		Level: Warning, Title: "Target throttling",
		Advice: "The lanes wait as long as the target asks, and then go on at a lower rate.",
	},
	report.Silent: {
		Level: Warning, Title: "Lane silent",
		Advice: "Another worker takes the lane over after the `--failover-timeout`, if there is one.",
	},
}

// concernsOf returns why a scheduler needs attention, as far as one read can tell.
func concernsOf(s Scheduler, now time.Time) []Concern {
	concerns := slices.Concat(obstacles(s), blockingConcerns(s.Status), deepCutConcerns(s.Status), paceConcerns(s.Pace),
		backlogConcerns(s, now), bufferConcerns(s), deadLetterConcerns(s), timingConcerns(s, now))
	lost := s.Counts.Lost
	if s.Backlog.Known != nil {
		lost = max(lost, s.Backlog.Lost) // Both may count the same messages, until the lane has committed.
	}
	if lost > 0 {
		concerns = append(concerns, Concern{
			Level: Trouble, Title: "Messages lost",
			Detail: fmt.Sprintf("the broker deleted up to %d before their turn", lost),
			Advice: "Raise the topic's retention, or a window's rate. Once a lane has run, a `stop` and `apply --force` clear this.",
		})
	}
	if s.Late != nil {
		concerns = append(concerns, Concern{
			Level: Warning, Title: "Late opening", Detail: s.Late.String(),
			Advice: "Unless the last error names a broker, Temporal or the workers were away or could not keep up.",
		})
	}
	if s.ConfigRefused {
		concerns = append(concerns, Concern{
			Level: Warning, Title: "Config refused", Detail: messageOf(s.Refused),
			Advice: "The last good config stays in force.",
		})
	}
	if p := s.Pause; p != nil && p.Until.IsZero() && now.Sub(p.Since) > longPauseAfter {
		concerns = append(concerns, Concern{
			Level: Warning, Title: "Long pause",
			Advice: "It has lasted over an hour, and only `bufferbridge resume` ends it.",
		})
	}
	SortConcerns(concerns)
	return concerns
}

// obstacles returns what keeps messages from moving. It checks causes before symptoms, and reports only the first kind
// that it finds.
func obstacles(s Scheduler) []Concern {
	if concern, ok := stateConcerns[s.State]; ok {
		concern.Detail = s.Reason
		return []Concern{concern}
	}
	if s.State == starter.StateStopped {
		return nil
	}
	if concerns := failingLanes(s.Status); len(concerns) > 0 {
		return concerns
	}
	if preparationFails(s.Status) {
		return []Concern{{Level: Trouble, Title: "Not prepared", Detail: s.LastError.Message, Advice: AskDoctor}}
	}
	if s.NextWindowError != nil {
		return []Concern{{
			Level: Warning, Title: "Next window failing", Detail: s.NextWindowError.Message,
			Advice: "Mend it before the window opens. " + AskDoctor,
		}}
	}
	return nil
}

func failingLanes(s starter.Status) []Concern {
	var concerns []Concern
	for _, lane := range s.Lanes {
		if lane.Reading == nil {
			continue
		}
		concern, ok := laneConcerns[lane.State]
		if !ok || slices.ContainsFunc(concerns, func(c Concern) bool { return c.Title == concern.Title }) {
			continue
		}
		if lane.State != report.Silent { // A silent lane's last error does not explain the silence.
			concern.Detail = messageOf(lane.LastError)
		}
		if len(lane.Faults) > 0 && (lane.State == report.Degraded || lane.State == report.TargetFailing) {
			concern.Detail = describeFaults(s.Faults())
		}
		concerns = append(concerns, concern)
	}
	return concerns
}

// blockingConcerns names the messages that keep failing, and that no lane can dead-letter by itself.
func blockingConcerns(s starter.Status) []Concern {
	var details []string
	level := Warning
	for _, lane := range s.Lanes {
		if lane.Reading == nil {
			continue
		}
		for _, b := range lane.Blocking {
			details = append(details, b.String())
			if b.Behind > 0 {
				level = Trouble
			}
		}
	}
	if len(details) == 0 {
		return nil
	}
	return []Concern{{
		Level: level, Title: "Message blocking", Detail: strings.Join(details, "; "),
		Advice: "It is retried until it arrives, or until other messages show that it is at fault. `bufferbridge skip NAME ID` dead-letters it.",
	}}
}

// deepCutConcerns tells of a target that throttles the scheduler to under half of the window's rate.
func deepCutConcerns(s starter.Status) []Concern {
	if s.SlowedRate == 0 || s.SlowedRate >= s.WindowRate()/2 || s.AnyLane(report.Throttled) || s.AnyLane(report.TargetFailing) {
		return nil
	}
	return []Concern{{
		Level: Warning, Title: "Target throttling",
		Detail: fmt.Sprintf("the rate is cut to %.3g of %.6g msg/s", s.SlowedRate, s.WindowRate()),
		Advice: "The rate climbs again while the target takes it. If the target's limit is this low, write that as the window's `rate`.",
	}}
}

func describeFaults(faults []report.PartFault) string {
	texts := make([]string, len(faults))
	for i, fault := range faults {
		texts[i] = fault.String()
	}
	return strings.Join(texts, "; ")
}

func paceConcerns(paced *report.Pace) []Concern {
	if paced == nil {
		return nil
	}
	var concerns []Concern
	add := func(c Concern) {
		if !slices.ContainsFunc(concerns, func(other Concern) bool { return other.Title == c.Title }) {
			concerns = append(concerns, c)
		}
	}
	for _, v := range paced.Verdicts {
		holds := v.Held && !v.Observed
		switch {
		case holds && v.Failed:
			add(Concern{
				Level: Trouble, Title: "Held for want of a reading", Detail: v.Reason,
				Advice: "Bring the reading back, or go on without it by `bufferbridge override NAME --ignore-backpressure --rate R --for D`.",
			})
		case v.Failed:
			add(Concern{Level: Warning, Title: "No reading", Detail: v.Reason, Advice: "Messages go on without it. " + AskDoctor})
		case holds && v.Kind == report.KindBudget:
			add(Concern{Level: Warning, Title: "No share of the budget", Detail: v.Reason, Advice: "A `min_rate` would keep it moving."})
		case holds:
			add(Concern{Level: Warning, Title: "Held by backpressure", Detail: v.Reason, Advice: "Messages go on when the downstream recovers."})
		}
	}
	if paced.Budget != nil && paced.Budget.Disagreement() != "" {
		add(Concern{
			Level: Warning, Title: "Budget in dispute", Detail: paced.Budget.Disagreement(),
			Advice: "`bufferbridge apply --force` gives every member the main file's rate.",
		})
	}
	return concerns
}

func backlogConcerns(s Scheduler, now time.Time) []Concern {
	var concerns []Concern
	if s.Backlog.Failed {
		concerns = append(concerns, Concern{Level: Warning, Title: "Backlog unreadable", Detail: s.Backlog.Unknown, Advice: AskDoctor})
	}
	if risk := s.Backlog.RetentionRisk(); risk != nil {
		concern := Concern{Level: Warning, Title: "Retention risk", Detail: risk.Text, Advice: Advice(s.Status)}
		if s.Backlog.Failed {
			concern.Advice = mendFirst
		}
		if imminent(risk.At, now) {
			concern.Level = Trouble
		}
		return append(concerns, concern)
	}
	// If something else holds the messages back, it has a concern or a state of its own.
	b := s.Backlog.Known
	scheduled := s.State == workflows.StateOpen || s.State == workflows.StateClosed
	if b != nil && b.Messages > 0 && b.ClearsAt.IsZero() && !b.Unpredictable && scheduled && s.Pause == nil && s.Pace.Holding() == nil {
		return append(concerns, Concern{Level: Warning, Title: "Backlog not clearing", Detail: b.Forecast, Advice: Advice(s.Status)})
	}
	return concerns
}

func bufferConcerns(s Scheduler) []Concern {
	b := s.Backlog.Known
	if b == nil {
		return nil
	}
	var concerns []Concern
	if b.Outlasted != "" {
		concerns = append(concerns, Concern{
			Level: Trouble, Title: "Closed past the retention", Detail: b.Outlasted,
			Advice: "Add a window or shorten the pause, raise the retention, give an `expiry`, or set `accept_retention_loss`.",
		})
	}
	if len(b.Unreadable) > 0 {
		concerns = append(concerns, Concern{
			Level: Warning, Title: "Buffer partly unreadable", Detail: strings.Join(b.Unreadable, ", "),
			Advice: AskDoctor,
		})
	}
	if b.Expiry != "" {
		concerns = append(concerns, Concern{Level: Warning, Title: "Messages will expire", Detail: b.Expiry, Advice: Advice(s.Status)})
	}
	if len(b.Warnings) > 0 {
		concerns = append(concerns, Concern{Level: Warning, Title: "Buffer setting", Detail: strings.Join(b.Warnings, "; ")})
	}
	return concerns
}

func messageOf(fault *report.Fault) string {
	if fault == nil {
		return ""
	}
	return fault.Message
}
