package workflows

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// HistoryRow says what happened in one opening of a window, in one day of an all-day window, or in an override or a
// release.
type HistoryRow struct {
	// For an override or a release, Window is the signal's name, and the times are those in which it was in force.
	window.Opening
	// By is that signal's name too, and is empty for a window.
	By string `json:"by,omitempty"`
	activities.Outcomes
	// Cancelled is only in a row of its own, which is By "cancel" and has no open time.
	Cancelled int64 `json:"cancelled,omitempty"`
	// OpenSeconds leaves out the time before the scheduler was started, under an override, and after the quota was used.
	OpenSeconds float64 `json:"open_seconds"`
	// MeanRate is Forwarded ÷ OpenSeconds.
	MeanRate float64 `json:"mean_rate"`
	// Held has the seconds in which nothing could be sent, by cause. They are averaged over the lanes.
	Held map[activities.HoldCause]float64 `json:"held_seconds,omitempty"`
	// EmptiedAt is when the buffer first ran empty, if it did.
	EmptiedAt time.Time `json:"emptied_at,omitzero"`
	// BacklogLeft is how many messages waited at the end. It is nil if no lane was there to read it, or none could.
	BacklogLeft *int64 `json:"backlog_left,omitempty"`
	// Approximate is set if a lane was lost. What it did after its last heartbeat is missing.
	Approximate bool `json:"approximate,omitempty"`
	// InProgress is set if the row may still change.
	InProgress bool `json:"in_progress,omitempty"`

	// notEmptyAt is the latest time until which some lane has had a backlog throughout.
	notEmptyAt time.Time
	// backlogAt is when BacklogLeft was read.
	backlogAt time.Time
}

// History has a scheduler's latest rows. The workflow keeps them oldest first, and gives them out newest first.
type History []HistoryRow

const maxHistoryRows = 100

// rowFor returns the row of an opening, and adds one if there is none. It matches windows by overlap, so that moving a
// window's start or end does not give it a second row.
func (h *History) rowFor(o window.Opening, by string) *HistoryRow {
	for i, row := range slices.Backward(*h) {
		overlaps := row.Opens.Before(o.Closes) && o.Opens.Before(row.Closes)
		continues := by != "" && row.Closes.Equal(o.Opens)
		if row.Window != o.Window || row.By != by || !overlaps && !continues {
			continue
		}
		if by != "" {
			o.Opens = row.Opens
		}
		(*h)[i].Opening = o
		return &(*h)[i]
	}
	*h = append((*h)[max(len(*h)-maxHistoryRows+1, 0):], HistoryRow{Opening: o, By: by})
	return &(*h)[len(*h)-1]
}

const byCancel = "cancel"

// addCancelled gives one row to all the cancellations that follow each other, so that a script cannot push the openings out.
func (h *History) addCancelled(at time.Time, count int64) {
	o := window.Opening{Window: byCancel, Opens: at, Closes: at}
	if n := len(*h); n > 0 && (*h)[n-1].By == byCancel {
		o.Opens = (*h)[n-1].Closes
	}
	h.rowFor(o, byCancel).Cancelled += count
}

// rowAt returns the row to which a lane's work at a time belongs, or nil if there is none.
func (h History) rowAt(l *lane, at time.Time) *HistoryRow {
	at = window.Later(at, l.Opens)
	for i, row := range slices.Backward(h) {
		// A worker's clock may be behind Temporal's, by which the row of an override or a release begins.
		begun := !row.Opens.After(window.Later(at, l.startedAt))
		if row.Window == l.name() && row.By == l.by && begun && row.Closes.After(l.Opens) {
			return &h[i]
		}
	}
	return nil
}

// add takes the tally of one of so many lanes.
//
//workflowcheck:ignore The order of a map's keys makes no difference.
func (r *HistoryRow) add(t activities.Tally, lanes int) {
	r.Outcomes = r.Plus(t.Outcomes)
	for cause, seconds := range t.Held {
		r.hold(cause, seconds/float64(lanes))
	}
	if t.BacklogLeft != nil {
		r.BacklogLeft, r.backlogAt = t.BacklogLeft, t.Until
	} else if !t.Since.Before(r.backlogAt) {
		r.BacklogLeft = nil // This lane has changed the backlog since it was read.
	}

	// The buffer is empty once all the lanes that run together have had nothing more to receive.
	switch {
	case !r.EmptiedAt.IsZero() && r.EmptiedAt.Before(t.Since):
	case t.EmptiedAt.IsZero():
		r.EmptiedAt = time.Time{}
		r.notEmptyAt = window.Later(r.notEmptyAt, t.Until)
	case t.EmptiedAt.After(r.notEmptyAt):
		r.EmptiedAt = window.Later(r.EmptiedAt, t.EmptiedAt).In(r.Opens.Location())
	}
}

func (r *HistoryRow) hold(cause activities.HoldCause, seconds float64) {
	if seconds <= 0 {
		return
	}
	// Copies of a row share the map, so it is never changed in place.
	held := map[activities.HoldCause]float64{}
	maps.Copy(held, r.Held) //workflowcheck:ignore The order makes no difference.
	held[cause] += seconds
	r.Held = held
}

// goUnwatched takes a time in which no lane ran. A buffer that was empty before it may have filled.
func (r *HistoryRow) goUnwatched(seconds float64) {
	if seconds >= leastHold.Seconds() && r.BacklogLeft != nil && *r.BacklogLeft == 0 {
		r.BacklogLeft = nil
	}
}

// leastHold leaves out the moments that each start of a lane takes.
const leastHold = time.Second

// forDisplay returns the rows newest first, with their rates, and with whole seconds.
//
//workflowcheck:ignore The order of a map's keys makes no difference.
func (h History) forDisplay() History {
	rows := History{}
	for _, row := range slices.Backward(h) {
		if row.OpenSeconds > 0 {
			row.MeanRate = float64(row.Forwarded) / row.OpenSeconds
		}
		held := row.Held
		row.Held = nil
		for cause, seconds := range held {
			if seconds >= leastHold.Seconds() {
				row.hold(cause, math.Round(seconds))
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// restored undoes forDisplay for the history of a workflow that has ended. A row is still in progress only if that
// workflow was terminated, and its lanes never reported.
func (h History) restored() History {
	rows := slices.Clone(h[:min(len(h), maxHistoryRows)])
	slices.Reverse(rows)
	for i := range rows {
		rows[i].Approximate = rows[i].Approximate || rows[i].InProgress
		rows[i].InProgress = false
	}
	return rows
}
