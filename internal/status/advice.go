package status

import (
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const mendFirst = "Mend the fault first: an override does not pass it."

// Advice says how to get more messages out of a scheduler in its present state. An override does not pass a stop, a
// pause, a quota, a fault or backpressure, so it is advised only if none of those is in the way.
func Advice(s starter.Status) string {
	const override = "`bufferbridge override NAME --open --rate R --for D`"
	lowered := s.Pace.Lowered()
	switch {
	case s.State == starter.StateStopped || s.State == workflows.StateStopping:
		return "Start it again with `bufferbridge apply --force NAME`. If it is disabled in the main file, enable it there."
	case haltReason(s) != "" || hasFault(s):
		return mendFirst
	case s.Pause != nil:
		return "End the pause with `bufferbridge resume NAME`."
	case s.Quota != nil && s.Quota.Left() == 0:
		return "Raise the window's `max_messages`, or let some through now with `bufferbridge release NAME N`."
	case lowered != nil && (lowered.Kind.IsBackpressure() || lowered.Kind == report.KindBudget):
		return "A higher rate would not help. Widen a window, or relieve what sets the rate in force."
	case s.Quota != nil:
		return "Raise the window's `max_messages`, its rate or its length. An override does not raise `max_messages`."
	default:
		return "Widen a window or raise its rate. " + override + " does both for a while."
	}
}
