package status

import (
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Row is a labelled text, which may have several lines.
type Row struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// Heading returns the line above a scheduler's Rows.
func (s Scheduler) Heading() string {
	return fmt.Sprintf("%s  %s: %s", s.Scheduler, s.State, FirstLine(s.Reason))
}

// Rows returns all that `status` says about a scheduler.
func (s Scheduler) Rows(now time.Time) []Row {
	r := &rows{Clock: NewClock(s.Timezone, now)}
	if _, more, ok := strings.Cut(s.Reason, "\n"); ok {
		r.add("", "%s", more)
	}
	if s.Answered() {
		r.addWindow(s)
		r.addControls(s)
		r.addBacklog(s)
		r.addLanes(s)
		r.addTrouble(s)
	}
	for _, c := range s.Concerns {
		if c.inRows && s.Answered() || s.restatesReason(c) {
			c.Detail = ""
		}
		r.add(strings.ToUpper(c.Level.String()), "%s", strings.TrimSpace(c.titleAndDetail()+"\n"+c.Advice))
	}
	return r.list
}

type rows struct {
	Clock
	list []Row
}

func (r *rows) add(label, format string, args ...any) {
	r.list = append(r.list, Row{label, fmt.Sprintf(format, args...)})
}

func (r *rows) addWindow(s Scheduler) {
	switch {
	case s.Window == "":
	case s.Closes.IsZero():
		r.add("window", "%s, all day", s.Window)
	case s.Opens.After(r.now):
		r.add("window", "%s, opens %s", s.Window, r.At(s.Opens))
	default:
		r.add("window", "%s, closes %s", s.Window, r.At(s.Closes))
	}
	r.add("zone", "%s", s.Timezone)
	if s.Window != "" {
		verb := "allows"
		if s.Limit == nil {
			verb = "has"
		}
		r.add("rate", "%.1f msg/s now; the window %s %s", s.Rate, verb, DescribeLimit(s.Limit))
	}
	if s.Late != nil {
		r.add("LATE", "%s", s.Late)
	}
	r.addPace(s)
}

func (r *rows) addLanes(s Scheduler) {
	r.add("counts", "%d forwarded, %d dead-lettered, %d failed sends, %d failed acks",
		s.Counts.Forwarded, s.Counts.DeadLettered, s.Counts.SendFailures, s.Counts.AckFailures)
	if s.Counts.Replies > 0 {
		r.add("replies", "%d written", s.Counts.Replies)
	}
	if s.Counts.Expired > 0 || s.Counts.ExpiryUnreadable > 0 {
		r.add("expiry", "%d expired; %d had no time that could be read", s.Counts.Expired, s.Counts.ExpiryUnreadable)
	}
	if s.Counts.Cancelled > 0 {
		r.add("cancelled", "%s", Plural(s.Counts.Cancelled, "message"))
	}
	if s.Counts.ZoneUnknown > 0 {
		r.add("local hours", "%d went by the fallback, for want of a known zone", s.Counts.ZoneUnknown)
	}
	if s.Counts.Lost > 0 {
		r.add("LOST", "%s", describeLoss(s.Counts.Lost))
	}
	r.list = append(r.list, ruleRows(s.Counts, r.Clock)...)
	for _, lane := range s.Lanes {
		r.add(fmt.Sprintf("lane %d", lane.Lane), "%s", lane.describe(r.now))
	}
	for _, fault := range s.Faults() {
		r.add("FAILING", "%s", fault)
	}
	r.list = append(r.list, s.capRows()...)
}

func ruleRows(counts report.Counts, clock Clock) []Row {
	r := rows{Clock: clock}
	if len(counts.Rules) > 0 {
		r.add("rules", "%s, %d diverted, %d dropped", Plural(counts.Deferred, "deferral"), counts.Diverted, counts.Dropped)
	}
	for _, rule := range counts.Rules {
		text := rule.Rule + ": " + Plural(rule.Hits, "hit")
		if rule.Skipped > 0 {
			text += fmt.Sprintf("; skipped %s for want of a field", Plural(rule.Skipped, "time"))
		}
		r.add("", "%s", text)
	}
	if counts.DeferredUntil.After(r.now) {
		r.add("deferred", "messages that the backlog may not count come back until %s", r.At(counts.DeferredUntil))
	}
	return r.list
}

// addPace shows the rate in force, every other link that has something to say, and the budget's shares.
func (r *rows) addPace(s Scheduler) {
	if s.WarmRate > 0 {
		r.add("warming up", "%.1f msg/s allowed for now", s.WarmRate)
	}
	if s.ThrottledUntil.After(r.now) {
		r.add("throttled", "held until %s; to end the wait sooner, lower the target's max_retry_after", r.At(s.ThrottledUntil))
	} else if s.SlowedRate > 0 {
		r.add("slowed", "%.1f msg/s allowed for now, because the target has throttled the scheduler", s.SlowedRate)
	}
	if s.Pace == nil {
		return
	}
	for _, v := range s.Pace.Verdicts {
		inForce := s.Pace.InForce != nil && v.Kind == s.Pace.InForce.Kind && v.Entry == s.Pace.InForce.Entry
		switch {
		case inForce && v.Kind == report.KindWarmUp, v.Kind == report.KindThrottling: // They have the rows above.
		case inForce && s.IsHeldByTarget():
			r.list = append(r.list, s.linkRow(v))
		case inForce:
			r.add("in force", "%s", v.Describe(s.WindowRate()))
		case v.Kind != report.KindBudget:
			r.list = append(r.list, s.linkRow(v))
		}
	}
	if v := s.Pace.Reached(); v != nil && v.Until.After(r.now) {
		r.add("room again", "%s", r.At(v.Until))
	}
	r.list = append(r.list, shareRows(s.Pace.Budget)...)
}

func shareRows(b *report.Shares) []Row {
	if b == nil {
		return nil
	}
	var r rows
	var used float64
	for _, m := range b.Members {
		used += m.Rate
	}
	r.add("budget", "%s: %.1f of %s msg/s in use", b.Name, min(used, b.Rate), report.Figure(b.Rate))
	for _, m := range b.Members {
		terms := fmt.Sprintf("priority %d, weight %g", m.Priority, m.Weight)
		if m.MinRate > 0 {
			terms += fmt.Sprintf(", min_rate %g", m.MinRate)
		}
		r.add("", "%s: %.1f msg/s (%s)", m.Scheduler, m.Rate, terms)
	}
	if text := b.Disagreement(); text != "" {
		r.add("warning", "%s", text)
	}
	return r.list
}

func (r *rows) addControls(s Scheduler) {
	for _, c := range s.Calendars {
		if c.Warning != "" {
			r.add("CALENDAR", "%s", c.Warning)
		}
	}
	for _, n := range s.notices(r.now) {
		text := r.Say(n.Text) + signed(n.By)
		if n.reasonInRow && n.Reason != "" {
			text += ": " + n.Reason
		}
		r.add(n.Name, "%s", text)
	}
	label := "controls"
	for _, sent := range s.sent()[max(len(s.Controls)-3, 0):] {
		if r.now.Sub(sent.At) >= controlShownFor {
			continue
		}
		text := sent.Name + ", " + r.At(sent.At) + signed(sent.By)
		if sent.Refusal != "" {
			text += ", " + sent.Refusal
		}
		if sent.Reason != "" {
			text += ": " + FirstLine(sent.Reason)
		}
		r.add(label, "%s", text)
		label = ""
	}
}

func signed(by string) string {
	if by == "" {
		return ""
	}
	return ", by " + FirstLine(by)
}

func (r *rows) addBacklog(s Scheduler) {
	b := s.Backlog
	if b.Known == nil {
		r.add("backlog", "unknown: %s", b.Unknown)
	}
	r.list = append(r.list, waitingRows(b.Known, r.Clock)...)
	if risk := b.RetentionRisk(); risk != nil {
		r.add("AT RISK", "%s", risk.Text)
	}
	if b.Known == nil {
		return
	}
	if b.DeadLetterRisk != nil {
		r.add("AT RISK", "%s", b.DeadLetterRisk.Text)
	}
	if b.DeadLettersLost > 0 {
		r.add("LOST", "%s", b.DeadLetterLoss())
	}
	if b.Expiry != "" {
		r.add("EXPIRING", "%s", b.Expiry)
	}
	if b.RetentionAssumed {
		r.add("retention", "%.4g hours by the config: the broker does not tell its own", b.RetentionSeconds/3600)
	}
	r.list = append(r.list, s.letterRows()...)
}

func (s Scheduler) letterRows() []Row {
	var r rows
	const see = "`bufferbridge dead-letters` says which and why"
	switch b := s.Backlog.Known; {
	case b == nil || b.DeadLetters == nil || *b.DeadLetters+s.Counts.DeadLettered+s.Counts.Expired == 0:
	case *b.DeadLetters == 0:
		r.add("dead letters", "none waits now")
	case s.OnStore:
		r.add("dead letters", "%d waiting now; %s", *b.DeadLetters, see)
	default:
		r.add("dead letters", "at most %d waiting now, with those of any scheduler that shares their topic; %s", *b.DeadLetters, see)
	}
	return r.list
}

func waitingRows(b *Known, clock Clock) []Row {
	if b == nil {
		return nil
	}
	r := rows{Clock: clock}
	waiting := Plural(b.Messages, "message")
	if b.partial() {
		waiting = "at least " + waiting
	} else if b.Messages == 0 {
		waiting = "empty"
	}
	if b.Deferred > 0 {
		waiting += fmt.Sprintf(", %d of them deferred", b.Deferred)
	}
	if !b.Oldest.IsZero() {
		waiting += ", the oldest from " + r.At(b.Oldest)
	}
	r.add("backlog", "%s", waiting)
	if b.Room != nil {
		r.add("size", "%s", b.Room)
	}
	r.list = append(r.list, keyRows(b.Keys)...)
	r.add("inflow", "%s over the last hour, %s over the last day", describeInflow(b.Inflow), describeInflow(b.DayInflow))
	if b.Messages > 0 || b.partial() {
		r.add("forecast", "%s", b.Forecast)
	}
	for _, warning := range b.Warnings {
		r.add("warning", "%s", warning)
	}
	return r.list
}

func (r *rows) addTrouble(s Scheduler) {
	r.list = append(r.list, s.setupRows()...)
	for _, warning := range s.Warnings {
		r.add("warning", "%s", warning)
	}
	if s.Refused != nil {
		r.add("refused", "%s\n%s", r.At(s.Refused.At), s.Refused.Message)
	}
	if s.LastError != nil {
		r.add("last error", "%s\n%s", r.At(s.LastError.At), s.LastError.Message)
	}
}

func (l Lane) describe(now time.Time) string {
	if l.Reading == nil {
		return l.describeState()
	}
	return fmt.Sprintf("%s on %s, %.1f msg/s, heartbeat %.1fs ago", l.describeState(), l.Worker, l.Rate, max(now.Sub(l.LastHeartbeat), 0).Seconds())
}

func (s Scheduler) linkRow(v report.Verdict) Row {
	return Row{strings.ReplaceAll(string(v.Kind), "_", "-"), v.Describe(s.WindowRate())}
}

// capRows say what keeps the scheduler below its limit, and which workers it leaves unused.
func (s Scheduler) capRows() []Row {
	var r rows
	if s.CappedByMaxInFlight {
		r.add("capped", "by the target's max_in_flight, not by the rate; raise it if the target can take more")
	}
	if s.CappedByOrder {
		r.add("capped", "by the order, not by the rate: each key, partition or queue has one request in flight; more of them raise it, and so does a looser `ordering` or `ignore_message_group`")
	}
	if s.CappedByLanes {
		r.add("capped", "by the lanes, not the limit: raise `lanes`, or `worker_threads` and the batch size if you have lowered them;\n"+
			"neither helps if the workers' CPU or the brokers are already busy")
	}
	if len(s.IdleWorkers) > 0 {
		r.add("idle workers", "%s: no lane of this scheduler runs there, or the worker has just ended", strings.Join(s.IdleWorkers, ", "))
	}
	return r.list
}

func (s Scheduler) setupRows() []Row {
	setup := []Row{{"prepared", "yes"}}
	if !s.Prepared {
		setup[0].Text = "not yet: the buffer and the target are being checked"
	}
	if s.Drifted {
		setup = append(setup, Row{"drift", "a signal has changed the config since its file was applied; `bufferbridge apply --force` undoes that"})
	}
	return setup
}
