package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	// LongPauseAfter is how long a pause with no end lasts before it is a concern.
	LongPauseAfter = time.Hour
	// unreadableShownFor lets the morning see what a night's window met.
	unreadableShownFor = 24 * time.Hour
	// fewestWithoutField is enough messages to suspect the config, and not a few that are meant to lack a field.
	fewestWithoutField = 20
	// deadLettersShownFor is how long a dead letter counts as new.
	deadLettersShownFor = 15 * time.Minute
	// asGoodAsFull is a share of a buffer's max_bytes.
	asGoodAsFull = 0.98
)

// concerns has at most one of each code, the worst first. Within a level they stay in the order in which they were added.
type concerns []Concern

func (cs *concerns) add(c Concern) {
	if !slices.ContainsFunc(*cs, func(other Concern) bool { return other.Code == c.Code }) {
		*cs = append(*cs, c)
		slices.SortStableFunc(*cs, func(a, b Concern) int { return cmp.Compare(b.Level, a.Level) })
	}
}

// concernsOf returns why a scheduler needs attention, as far as one read can tell.
func concernsOf(s Scheduler, now time.Time) []Concern {
	var cs concerns
	cs.addObstacles(s)
	cs.addBlockers(s.Blockers())
	cs.addPace(s)
	cs.addBacklog(s, now)
	if s.Backlog.Known != nil {
		cs.addBuffer(s)
	}
	cs.addSlowOpening(s)
	cs.addNewDeadLetters(s, now)
	cs.addCalendars(s.Calendars, now)
	cs.addExpiry(s.Counts, now)
	cs.addSkippedRules(s.Counts)
	cs.addZones(s.Counts)
	lost := s.Counts.Lost
	if s.Backlog.Known != nil {
		lost = max(lost, s.Backlog.Lost) // Both may count the same messages, until the lane has committed.
	}
	if lost > 0 {
		cs.add(messagesLost.with(describeLoss(lost)))
	}
	if s.Late != nil {
		cs.add(lateOpening.repeating(s.Late.String()))
	}
	if s.ConfigRefused {
		cs.add(configRefused.repeating(messageOf(s.Refused)))
	}
	if p := s.Pause; p != nil && p.Until.IsZero() && now.Sub(p.Since) > LongPauseAfter {
		cs.add(longPause.offering(offerResume))
	}
	return cs
}

// Obstructed reports whether something keeps messages from leaving that has a concern of its own.
func (s Scheduler) Obstructed() bool {
	return s.Failing() || s.AnyLane(report.LimiterFailing, report.Throttled, report.Silent) || s.PreparationFails()
}

// NoteStall adds the concern that no message has left for so long. It is for a caller that compares several reads.
func (s *Scheduler) NoteStall(length time.Duration) {
	cs := concerns(slices.Clone(s.Concerns))
	cs.add(nothingMoving.with(fmt.Sprintf("the window is open, but no message has left for %s", length.Round(time.Second))))
	s.Concerns = cs
}

// addObstacles adds what keeps messages from moving. It checks causes before symptoms, and adds only the first kind that
// it finds.
func (cs *concerns) addObstacles(s Scheduler) {
	if concern, ok := stateConcerns[s.State]; ok {
		cs.add(concern.with(s.Reason))
		return
	}
	for _, lane := range s.Lanes {
		cs.addLane(s, lane)
	}
	switch {
	case s.State == workflows.StateStopped || len(*cs) > 0:
	case s.PreparationFails():
		cs.add(notPrepared.repeating(s.LastError.Message))
	case s.NextWindowError != nil:
		cs.add(nextWindowFailing.with(s.NextWindowError.Message))
	}
}

func (cs *concerns) addLane(s Scheduler, lane Lane) {
	if lane.Reading == nil {
		return
	}
	concern, failing := laneConcerns[lane.State]
	switch {
	case !failing:
	case lane.State == report.Silent: // Its last error does not explain the silence.
		cs.add(concern)
	case len(lane.Faults) > 0 && (lane.State == report.Degraded || lane.State == report.TargetFailing):
		cs.add(concern.repeating(joined(s.Faults())))
	case lane.State == report.TargetFailing && len(s.Blockers()) > 0:
		cs.add(concern.repeating(messageOf(lane.LastError)).
			advising("Only a few messages are left to try, so it may be they that are bad: see Message blocking. " + askDoctor))
	case lane.LastError == s.LastError:
		cs.add(concern.repeating(messageOf(lane.LastError)))
	default:
		cs.add(concern.with(messageOf(lane.LastError)))
	}
}

func (cs *concerns) addBlockers(blockers []report.Blocker) {
	var (
		holdsUp bool
		skips   []Offer
	)
	for _, b := range blockers {
		holdsUp = holdsUp || b.Behind > 0
		skips = append(skips, offerSkip(b))
	}
	if len(blockers) > 0 {
		cs.add(messageBlocking.with(joined(blockers)).levelIf(holdsUp, Trouble).offering(skips...))
	}
}

func (cs *concerns) addPace(s Scheduler) {
	if s.SlowedRate > 0 && s.SlowedRate < s.WindowRate()/2 && !s.AnyLane(report.Throttled, report.TargetFailing) {
		cs.add(laneConcerns[report.Throttled].
			with(fmt.Sprintf("the rate is cut to %.3g of %.6g msg/s", s.SlowedRate, s.WindowRate())).
			advising("The rate climbs again while the target takes it. If the target's limit is this low, write that as the window's `rate`."))
	}
	if s.Pace == nil {
		return
	}
	for _, v := range s.Pace.Verdicts {
		holds := v.Held && !v.Observed
		switch {
		case holds && v.Failed:
			cs.add(heldForReading.repeating(v.Reason).offering(offerGoOn))
		case v.Failed:
			cs.add(noReading.repeating(v.Reason))
		case holds && v.Kind == report.KindBudget:
			cs.add(noShare.with(v.Reason))
		case holds:
			cs.add(heldByBackpressure.repeating(v.Reason))
		}
	}
	if b := s.Pace.Budget; b != nil && b.Disagreement() != "" {
		cs.add(budgetInDispute.repeating(b.Disagreement()))
	}
}

func (cs *concerns) addBacklog(s Scheduler, now time.Time) {
	remedy := adviceFor(s)
	if s.Backlog.Failed {
		cs.add(backlogUnreadable.repeating(s.Backlog.Unknown))
		remedy = advice{text: mendFirst}
	}
	if risk := s.Backlog.RetentionRisk(); risk != nil {
		cs.add(retentionAtRisk.repeating(risk.Text).following(remedy).levelIf(risk.At.Sub(now) >= ImminentWithin, Warning))
		return
	}
	// If something else holds the messages back, it has a concern or a state of its own.
	b := s.Backlog.Known
	scheduled := s.State == workflows.StateOpen || s.State == workflows.StateClosed
	if b != nil && b.fallsBehind() && scheduled && s.Pause == nil && s.Pace.Holding() == nil {
		if b.waitsForKeys {
			remedy = advice{text: "Raise the `rate` of the largest keys, or open a window within each zone's `local_hours`."}
		}
		cs.add(backlogNotClearing.repeating(b.Forecast).following(remedy))
	}
}

// fallsBehind reports whether the windows do not carry what waits and what is likely to come.
func (k *Known) fallsBehind() bool {
	return k.Messages > 0 && k.ClearsAt.IsZero() && !k.Unpredictable && (k.DrainsAt.IsZero() || !k.isOneBatch)
}

// addSlowOpening keeps a scheduler from looking well once an opening has closed far behind its work.
func (cs *concerns) addSlowOpening(s Scheduler) {
	reach := lastReach(s)
	hasCaughtUp := s.Backlog.Known != nil && s.Backlog.Messages == 0
	if reach == nil || reach.Share() >= farShortOfLimit || hasCaughtUp {
		return
	}
	const negligibleSeconds = 10
	if float64(reach.Left) < negligibleSeconds*reach.Rate || reach.Limit == 0 && s.Quota != nil {
		return
	}
	reached := report.Figure(reach.Rate)
	if reach.Limit > 0 {
		reached += " of " + report.Figure(reach.Limit)
	}
	cs.add(slowOpening.with(fmt.Sprintf("the last opening reached %s msg/s, and left %s", reached, Plural(reach.Left, "message"))))
}

// addNewDeadLetters goes by the scheduler's own last letter, since a shared topic has those of others too.
func (cs *concerns) addNewDeadLetters(s Scheduler, now time.Time) {
	last, b := s.Counts.LastDeadLetter, s.Backlog.Known
	if last == nil || now.Sub(last.At) >= deadLettersShownFor {
		return
	}
	noneWaits := b != nil && b.DeadLetters != nil && *b.DeadLetters == 0
	if !noneWaits && !tookAll(s.Redrive, last.At) {
		cs.add(newDeadLetters.with("the latest: " + last.Message).offering(offerLetters))
	}
}

// tookAll reports whether a redrive or a discard, which may be nil, has taken every letter that had died by a time.
func tookAll(r *workflows.Redrive, by time.Time) bool {
	switch {
	case r == nil || !r.Ended || r.Failure != "" || r.Since.Before(by):
		return false
	case r.Choose == nil:
		return r.Count == 0
	default: // A choice that was counted ends with its newest letter, which was dated a moment before it was reported.
		return *r.Choose == broker.Choice{Until: r.Choose.Until} && by.Sub(r.Choose.Until) < 2*time.Second
	}
}

func (cs *concerns) addBuffer(s Scheduler) {
	b := s.Backlog.Known
	if b.Outlasted != "" {
		cs.add(retentionOutlasted.with(b.Outlasted))
	}
	if len(b.Unreadable) > 0 {
		cs.add(partlyUnreadable.repeating(strings.Join(b.Unreadable, ", ")))
	}
	if b.Expiry != "" {
		cs.add(messagesWillExpire.repeating(b.Expiry).following(adviceFor(s)))
	}
	switch room := b.Room; {
	case room == nil:
	case room.DiskFull || room.Share() >= asGoodAsFull:
		cs.add(bufferFull.repeating(room.String()).offering(offerLetters))
	case room.Share() >= backlog.NearlyFull:
		cs.add(bufferFillingUp.repeating(room.String()).offering(offerLetters))
	}
	cs.addHazards(b.hazards)
	cs.addKeys(b)
	if b.DeadLettersLost > 0 {
		madeNone := s.Counts.DeadLettered+s.Counts.Expired == 0 // They may have been another scheduler's, in a shared topic.
		cs.add(deadLettersLost.repeating(b.DeadLetterLoss()).levelIf(madeNone, Warning))
	}
	if b.DeadLetterRisk != nil {
		cs.add(deadLettersAtRisk.repeating(b.DeadLetterRisk.Text).offering(offerLetters))
	}
}

func (cs *concerns) addCalendars(ends []config.CalendarEnd, now time.Time) {
	var warnings []string
	for _, end := range ends {
		if end.Warning != "" {
			warnings = append(warnings, end.Warning)
		}
	}
	if len(warnings) > 0 {
		holds := slices.ContainsFunc(ends, func(end config.CalendarEnd) bool { return end.Holds && !now.Before(end.RunsOut) })
		cs.add(calendarRunsOut.repeating(strings.Join(warnings, ". ")).levelIf(holds, Trouble))
	}
}

func (cs *concerns) addExpiry(c report.Counts, now time.Time) {
	switch {
	case now.Sub(c.ExpiryUnreadableAt) < unreadableShownFor:
		cs.add(expiryUnreadable.with(fmt.Sprintf("%d had no time of expiry that could be read", c.ExpiryUnreadable)))
	case c.ExpiryUnreadableAt.IsZero() && c.Forwarded >= fewestWithoutField && c.ExpiryUnreadable >= c.Forwarded+c.Expired:
		cs.add(expiryUnreadable.
			with(fmt.Sprintf("none of %d messages has had a time of expiry", c.Forwarded+c.Expired)).
			advising("Compare the expiry's `field` with a message that `bufferbridge tail` shows."))
	}
}

// addSkippedRules tells of a rule that has applied to no message, as after a mistake in the name of a field.
func (cs *concerns) addSkippedRules(c report.Counts) {
	for _, rule := range c.Rules {
		if rule.Hits == 0 && c.Forwarded >= fewestWithoutField && rule.Skipped >= c.Forwarded {
			cs.add(ruleSkipped.with(fmt.Sprintf("none of %d messages has had the fields of %s", c.Forwarded, rule.Rule)))
		}
	}
}

func describeLoss(messages int64) string {
	return "the broker deleted up to " + Plural(messages, "message") + " before their turn"
}

func joined[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, "; ")
}

func messageOf(fault *report.Fault) string {
	if fault == nil {
		return ""
	}
	return fault.Message
}

func (cs *concerns) addHazards(hazards []report.Hazard) {
	var problems, fixes []string
	for _, hazard := range hazards {
		problems = append(problems, hazard.Problem)
		fixes = append(fixes, hazard.Fix)
	}
	if len(hazards) > 0 {
		cs.add(bufferSetting.repeating(strings.Join(problems, "\n")).advising(strings.Join(fixes, "\n")))
	}
}
