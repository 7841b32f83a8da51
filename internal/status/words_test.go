package status_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// row returns the text of the first row that has a label, or "".
func row(s status.Scheduler, label string) string {
	for _, r := range s.Completed(time.Now()).Rows(time.Now()) {
		if r.Label == label {
			return r.Text
		}
	}
	return ""
}

func TestTheRowsAndThePageShowAnEndedControlForAsLong(t *testing.T) {
	for age, shown := range map[time.Duration]bool{13 * time.Hour: true, 25 * time.Hour: false} {
		s := specimen.Closed("a")
		s.Release = &workflows.Release{Quota: workflows.Quota{Max: 1}, Since: time.Now().Add(-age), Ended: true}
		require.Equal(t, shown, row(s, "release") != "", age)
		require.Equal(t, shown, len(s.Words(time.Now()).Notices) == 1, age)
	}
}

func TestADiscardThatEndedEarlyGivesOnlyALowerBound(t *testing.T) {
	s := specimen.Closed("a")
	s.Redrive = &workflows.Redrive{Discard: true, Ended: true, Since: time.Now(), Failure: "it ended early: activity Heartbeat timeout"}
	require.Equal(t, "The discard failed", s.Words(time.Now()).Notices[0].Title)
	require.Equal(t,
		"at least 0 discarded; it ended early: activity Heartbeat timeout; `bufferbridge dead-letters` counts those that still wait",
		row(s, "discard"))
}

func TestAConcernLeavesOutOnlyADetailThatHasItsOwnRow(t *testing.T) {
	s := specimen.Failing("a", "no route")
	require.Contains(t, row(s, "last error"), "no route")
	require.Regexp(t, "^Target failing\n", row(s, "TROUBLE"))
	s.LastError = report.NewFault(time.Now(), "another lane's error")
	require.Regexp(t, "^Target failing: no route\n", row(s, "TROUBLE"))

	s = specimen.Closed("a")
	s.Backlog = status.Backlog{Unknown: "refused", Failed: true}
	require.Regexp(t, "^Backlog unreadable\n", row(s, "WARNING"))
	s.State, s.Generation = status.StateNoWorker, 0
	require.Equal(t, "No worker", row(s, "TROUBLE"))
	require.Regexp(t, "^Backlog unreadable: refused\n", row(s, "WARNING"), "with no answer there is no row for the backlog")
}

func TestTheHeadlineDoesNotReassureWhileABacklogIsUnknown(t *testing.T) {
	fine, unknown := specimen.Open("a"), specimen.Open("b")
	unknown.Backlog = status.Backlog{Unknown: "set admin_address"}
	require.Equal(t, status.Mark{Tone: status.ToneGood, Text: "1 scheduler, nothing needs attention"}, status.Headline(specimen.Completed(fine)))
	require.Equal(t, status.ToneQuiet, status.Headline(specimen.Completed(fine, unknown)).Tone)
	require.Equal(t, status.Mark{Tone: status.ToneTrouble, Text: "1 of 2 schedulers needs attention"},
		status.Headline(specimen.Completed(unknown, specimen.Failing("c", "no route"))))
}

func TestAllowed(t *testing.T) {
	require.Zero(t, specimen.Closed("a").Allowed())
	s := specimen.Open("a")
	require.Equal(t, 100.0, s.Allowed())
	s.Limit = nil
	require.Equal(t, math.Inf(1), s.Allowed())
	s.Pace = &report.Pace{InForce: &report.Verdict{Kind: report.KindWarmUp, Rate: new(25.0)}}
	require.Equal(t, 25.0, s.Allowed())
}

func TestALanesJSONHasTheWorkflowsFieldsAndItsHeartbeats(t *testing.T) {
	temporal := specimen.NewTemporal()
	temporal.Open(report.Reading{State: report.Forwarding, Rate: 50})
	schedulers, err := status.Ask(t.Context(), temporal.Queue(), "a")
	require.NoError(t, err)
	encoded, err := json.Marshal(schedulers[0])
	require.NoError(t, err)
	var decoded struct{ Lanes []map[string]any }
	require.NoError(t, json.Unmarshal(encoded, &decoded))
	require.Len(t, decoded.Lanes, 1)
	require.Subset(t, decoded.Lanes[0], map[string]any{"activity_id": "lane", "window": "night", "worker": "7@pod-a", "state": "forwarding", "rate": 50.0})
}
