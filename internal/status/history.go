package status

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bufferbridge/bufferbridge/workflows"
)

// Past is one row of a scheduler's history, in words.
type Past struct {
	workflows.HistoryRow
	// Tone is good only if the buffer is known to have been empty at the end.
	Tone   Tone   `json:"tone"`
	Ending Phrase `json:"ending"`
	// Notes say what else became of messages, and what held them.
	Notes []string `json:"notes,omitempty"`
}

// DescribePast leaves out when the buffer first ran empty, if that would be taken for how the opening ended.
func DescribePast(row workflows.HistoryRow) Past {
	p := Past{HistoryRow: row, Tone: ToneQuiet, Notes: pastNotes(row)}
	switch left := row.BacklogLeft; {
	case row.Cancelled > 0:
		p.Ending.Before = "removed from the buffer"
	case row.InProgress:
		p.Ending.Before = "under way"
	case left == nil:
		p.Ending.Before = "backlog unknown"
		p.EmptiedAt = time.Time{}
	case *left > 0:
		p.Tone = ToneWarning
		p.Ending.Before = humanize.Comma(*left) + " left"
		p.EmptiedAt = time.Time{}
	case row.EmptiedAt.IsZero():
		p.Tone = ToneGood
		p.Ending.Before = "none left"
	default:
		p.Tone = ToneGood
		p.Ending = Phrase{Before: "empty at ", At: row.EmptiedAt}
	}
	if row.By != "" {
		p.Tone = ToneOperator
	}
	return p
}

func pastNotes(r workflows.HistoryRow) (notes []string) {
	if r.Approximate {
		notes = append(notes, "approximate, because a lane was lost")
	}
	count := func(n int64, what string) {
		if n > 0 {
			notes = append(notes, fmt.Sprint(n, " ", what))
		}
	}
	count(r.DeadLettered, "dead-lettered")
	count(r.Expired, "expired")
	count(r.Deferred, "deferred")
	count(r.Diverted, "diverted")
	count(r.Dropped, "dropped")
	count(r.Cancelled, "cancelled")
	if len(r.Held) > 0 {
		notes = append(notes, "held by "+DescribeHolds(r))
	}
	return notes
}

// DescribeHolds says for how long each cause kept messages from being sent.
func DescribeHolds(r workflows.HistoryRow) string {
	var holds []string
	for _, cause := range slices.Sorted(maps.Keys(r.Held)) {
		holds = append(holds, fmt.Sprint(spaced(cause), " ", time.Duration(r.Held[cause])*time.Second))
	}
	return strings.Join(holds, ", ")
}
