package cli

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/status"
)

// backlogRows returns pairs of a label and its text. The function at formats a time, with how long ago it was.
func backlogRows(b status.Backlog, at func(time.Time) string) [][2]string {
	if b.Known == nil {
		return append([][2]string{{"backlog", "unknown: " + b.Unknown}}, riskRows(b)...)
	}
	waiting := "empty"
	if b.Messages > 0 {
		waiting = plural(int(b.Messages), "message")
	}
	partial := len(b.Unreadable) > 0 || !b.HiddenUntil.IsZero()
	if partial {
		waiting = "at least " + plural(int(b.Messages), "message")
	}
	if b.Deferred > 0 {
		waiting += fmt.Sprintf(", %d of them deferred", b.Deferred)
	}
	if !b.Oldest.IsZero() {
		waiting += ", the oldest from " + at(b.Oldest)
	}
	rows := [][2]string{
		{"backlog", waiting},
		{"inflow", fmt.Sprintf("%s msg/s over the last hour, %s over the last day",
			describeInflow(b.Inflow), describeInflow(b.DayInflow))},
	}
	if b.Messages > 0 || partial {
		rows = append(rows, [2]string{"forecast", b.Forecast})
	}
	for _, warning := range b.Warnings {
		rows = append(rows, [2]string{"warning", warning})
	}
	rows = append(rows, riskRows(b)...)
	if b.DeadLetterRisk != nil {
		rows = append(rows, [2]string{"AT RISK", b.DeadLetterRisk.Text})
	}
	if b.DeadLettersLost > 0 {
		rows = append(rows, [2]string{"LOST", b.DeadLetterLoss()})
	}
	if b.Expiry != "" {
		rows = append(rows, [2]string{"EXPIRING", b.Expiry})
	}
	if b.RetentionAssumed {
		text := fmt.Sprintf("%.4g hours by the config: the broker does not tell its own", b.RetentionSeconds/3600)
		rows = append(rows, [2]string{"retention", text})
	}
	return rows
}

func riskRows(b status.Backlog) [][2]string {
	if risk := b.RetentionRisk(); risk != nil {
		return [][2]string{{"AT RISK", risk.Text}}
	}
	return nil
}

// describeInflow keeps two significant digits of a low rate, which would otherwise print as 0.
func describeInflow(rate float64) string {
	if rate == 0 {
		return "0"
	}
	return strconv.FormatFloat(rate, 'f', max(1-int(math.Floor(math.Log10(rate))), 0), 64)
}
