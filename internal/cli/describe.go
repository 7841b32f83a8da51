package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// timeFormatter formats a time in a scheduler's zone, with how far it is from now.
type timeFormatter = func(time.Time) string

func timeFormatterFor(s starter.Status, now time.Time) timeFormatter {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil {
		zone = time.UTC
	}
	return func(t time.Time) string {
		if t.After(now) {
			return fmt.Sprintf("%s (in %s)", t.In(zone).Format(timeLayout), t.Sub(now).Round(time.Second))
		}
		return fmt.Sprintf("%s (%s ago)", t.In(zone).Format(timeLayout), now.Sub(t).Round(time.Second))
	}
}

func describeOverride(o *workflows.Override, at timeFormatter) string {
	where := "inside the windows"
	if o.Open {
		where = "in or out of a window"
	}
	effect := "it ignores warm-up and spreading, but not backpressure or a budget"
	if o.IgnoreBackpressure {
		effect = "it ignores warm-up, spreading and backpressure, but not a budget"
	}
	return fmt.Sprintf("%s msg/s %s, until %s; %s", strconv.FormatFloat(o.Rate, 'f', -1, 64), where, at(o.Until), effect)
}

func describeQuota(q workflows.Quota, verb string) string {
	text := fmt.Sprintf("%d of %d %s", q.Used, q.Max, verb)
	if q.Forfeited > 0 {
		text += fmt.Sprintf(", and %d forfeited by a lane that was lost", q.Forfeited)
	}
	return text
}

func describeRelease(s starter.Status, at timeFormatter) string {
	r := s.Release
	text := describeQuota(workflows.Quota{Max: r.Max, Used: r.Forwarded, Forfeited: r.Forfeited}, "released")
	switch {
	case !r.Ended:
		return fmt.Sprintf("%s so far (%s); the rest may go until %s", text, s.Reason, at(r.Until))
	case r.Used > r.Forwarded:
		return fmt.Sprintf("%s; the target did not confirm %d", text, r.Used-r.Forwarded)
	default:
		return text
	}
}

func describeRedrive(r *workflows.Redrive) string {
	text := fmt.Sprintf("%d moved back to the buffer", r.Moved)
	switch {
	case r.Failure != "": // A worker that dies has taken more than it last reported.
		return describeBrokenRedrive(r)
	case r.Discard && r.Ended:
		text = fmt.Sprintf("%d discarded", r.Discarded)
	case r.Discard:
		text = fmt.Sprintf("%d discarded so far", r.Discarded)
	case !r.Ended && r.Total > 0:
		text = fmt.Sprintf("%d of about %d moved so far", r.Moved, r.Total)
	case !r.Ended:
		text = fmt.Sprintf("%d moved so far", r.Moved)
	}
	for _, more := range []string{r.Note, r.Failure} {
		if more != "" {
			text += "; " + more
		}
	}
	return text
}

func describeBrokenRedrive(r *workflows.Redrive) string {
	taken := fmt.Sprintf("at least %d moved back to the buffer", r.Moved)
	if r.Discard {
		taken = fmt.Sprintf("at least %d discarded", r.Discarded)
	}
	parts := []string{taken, r.Note, r.Failure, "`bufferbridge dead-letters` counts those that still wait"}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func describeRecord(r workflows.Record, at timeFormatter) string {
	if r.Discard {
		r.Signal = "discard"
	}
	text := r.Signal + ", " + at(r.At)
	if r.Refusal != "" {
		text += ", refused (" + firstLine(r.Refusal) + ")"
	}
	if r.Reason != "" {
		text += ": " + firstLine(r.Reason)
	}
	return text
}

func describeLane(lane workflows.LaneStatus, now time.Time) string {
	if lane.Reading == nil {
		return "waiting for a worker"
	}
	return fmt.Sprintf("%s on %s, %.1f msg/s, heartbeat %.1fs ago",
		strings.ReplaceAll(string(lane.State), "_", " "), lane.Worker, lane.Rate, max(now.Sub(lane.LastHeartbeat), 0).Seconds())
}

func describeCapacity(messages float64) string {
	if math.IsInf(messages, 1) {
		return "any number"
	}
	return humanize.Commaf(math.Floor(messages + 1e-6))
}
