package status

import (
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// deadLetterNotice is how long before the broker may delete a dead letter the operator is told. It spans a weekend. With
// a short retention the notice is half of that, so that a new letter is not at risk at once.
const deadLetterNotice = 72 * time.Hour

func (a assessment) deadLetterRisk(dead backlog.DeadLetters) *Risk {
	at := dead.Oldest.Add(dead.Retention).Round(time.Second)
	if dead.Oldest.IsZero() || dead.Retention == 0 || at.Sub(a.now) > min(deadLetterNotice, dead.Retention/2) {
		return nil
	}
	when := "from " + a.at(at)
	if !at.After(a.now) {
		when = "at any time now"
	}
	text := fmt.Sprintf("the broker keeps a dead letter for %s, and may delete the oldest of the %d that wait %s",
		roughDuration(dead.Retention), dead.Waiting, when)
	return &Risk{Text: text, At: at}
}

// DeadLetterLoss is empty unless the broker has deleted dead letters.
func (k *Known) DeadLetterLoss() string {
	if k.DeadLettersLost == 0 {
		return ""
	}
	return fmt.Sprintf("the broker deleted up to %d of the dead letters while they waited", k.DeadLettersLost)
}

func deadLetterConcerns(s Scheduler) (concerns []Concern) {
	b := s.Backlog.Known
	if b == nil {
		return nil
	}
	if b.DeadLettersLost > 0 {
		concern := Concern{
			Level: Trouble, Title: "Dead letters lost", Detail: b.DeadLetterLoss(),
			Advice: "Raise the retention of their topic. The next `bufferbridge redrive NAME` clears this, even if it chooses no letter.",
		}
		if s.Counts.DeadLettered+s.Counts.Expired == 0 { // They may have been another scheduler's, in a shared topic.
			concern.Level = Warning
		}
		concerns = append(concerns, concern)
	}
	if b.DeadLetterRisk != nil {
		concerns = append(concerns, Concern{
			Level: Warning, Title: "Dead letters at risk", Detail: b.DeadLetterRisk.Text,
			Advice: "`bufferbridge dead-letters NAME` lists them. Redrive or discard them, or raise the retention of their topic.",
		})
	}
	return concerns
}
