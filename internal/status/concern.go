package status

import (
	"fmt"
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Level says how urgently a scheduler needs attention.
type Level int

// The levels. Trouble is for messages that should move and do not, or that are about to be lost.
const (
	Fine Level = iota
	Warning
	Trouble
)

var levelNames = []string{Fine: "fine", Warning: "warning", Trouble: "trouble"}

func (l Level) String() string { return levelNames[l] }

// MarshalText returns the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a level's name.
func (l *Level) UnmarshalText(text []byte) error {
	i := slices.Index(levelNames, string(text))
	if i < 0 {
		return fmt.Errorf("%q is not a level", text)
	}
	*l = Level(i)
	return nil
}

// Code names a kind of concern. Scripts, metrics and alerts rely on it, so it never changes.
type Code string

// Concern is one reason why a scheduler needs attention.
type Concern struct {
	Code  Code  `json:"code"`
	Level Level `json:"level"`
	// Title is a short fixed label. Detail may contain text from a user or a server.
	Title  string `json:"title"`
	Detail string `json:"detail,omitempty"`
	// Advice has its commands between backquotes.
	Advice string `json:"advice,omitempty"`

	// inRows is true if another of the scheduler's Rows has the detail.
	inRows bool
	// offers carry out its advice.
	offers []Offer
}

// Declared has every kind of concern, with its usual level and advice.
var Declared = make(map[Code]Concern)

func declare(code Code, level Level, title, advice string) Concern {
	Declared[code] = Concern{Code: code, Level: level, Title: title, Advice: advice}
	return Declared[code]
}

const (
	askDoctor = "`bufferbridge doctor` checks the servers, the topics and the credentials."
	mendFirst = "Mend the fault first: an override does not pass it."
	makeRoom  = "A full buffer refuses new messages, and goes on sending. Raise `max_bytes` or a rate, make room on the disk, or discard dead letters."
	// byState stands for advice that depends on the scheduler's state; see Advice.
	byState = ""
)

var stateConcerns = map[workflows.State]Concern{
	StateFailed:   declare("failed", Trouble, "Failed", "Mend the config, then run `bufferbridge apply`."),
	StateNoWorker: declare("no_worker", Trouble, "No worker", ""),
	StateUnknown:  declare("no_answer", Trouble, "No answer", ""),
}

var laneConcerns = map[report.State]Concern{
	report.TargetFailing: declare("target_failing", Trouble, "Target failing", "Messages wait until the target takes them again. "+askDoctor),
	report.Degraded:      declare("part_failing", Trouble, "Part failing", "That part's messages wait, and the others go on. "+askDoctor),
	report.Stuck:         declare("message_stuck", Trouble, "Message stuck", "Give the scheduler a `dead_letter_topic` that can take it."),
	report.ReplyFailing:  declare("reply_failing", Trouble, "Reply failing", "Mend the `reply_topic`. A worker that stops meanwhile repeats those requests. "+askDoctor),
	report.CannotConnect: declare("cannot_connect", Trouble, "Cannot start", askDoctor),
	report.BufferFailing: declare("buffer_failing", Trouble, "Buffer failing", askDoctor),
	report.LimiterHolding: declare("limiter_holding", Trouble, "Limiter holding",
		"Bring the limiter back, or set `on_error: local` to go on without Redis."),
	report.LimiterFailing: declare("limiter_failing", Warning, "Limiter failing", "Messages go on as `on_error` says."),
	report.Throttled: declare("target_throttling", Warning, "Target throttling",
		"The lanes wait as long as the target asks, and then go on at a lower rate."),
	report.Silent: declare("lane_silent", Warning, "Lane silent",
		"Another worker takes the lane over after the `--failover-timeout`, if there is one."),
}

var (
	notPrepared       = declare("not_prepared", Trouble, "Not prepared", askDoctor)
	nextWindowFailing = declare("next_window_failing", Warning, "Next window failing", "Mend it before the window opens. "+askDoctor)
	nothingMoving     = declare("nothing_moving", Trouble, "Nothing moving", askDoctor)
	messageBlocking   = declare("message_blocking", Warning, "Message blocking",
		"It is retried until it arrives, or until other messages show that it is at fault. `bufferbridge skip NAME ID` dead-letters it.")

	heldForReading = declare("held_for_want_of_a_reading", Trouble, "Held for want of a reading",
		"Bring the reading back, or go on without it by `bufferbridge override NAME --ignore-backpressure --rate R --for D`.")
	noReading          = declare("no_reading", Warning, "No reading", "Messages go on without it. "+askDoctor)
	noShare            = declare("no_share_of_the_budget", Warning, "No share of the budget", "A `min_rate` would keep it moving.")
	heldByBackpressure = declare("held_by_backpressure", Warning, "Held by backpressure", "Messages go on when the downstream recovers.")
	budgetInDispute    = declare("budget_in_dispute", Warning, "Budget in dispute",
		"`bufferbridge apply --force` gives every member the main file's rate.")

	backlogUnreadable  = declare("backlog_unreadable", Warning, "Backlog unreadable", askDoctor)
	partlyUnreadable   = declare("buffer_partly_unreadable", Warning, "Buffer partly unreadable", askDoctor)
	bufferSetting      = declare("buffer_setting", Warning, "Buffer setting", "")
	bufferFillingUp    = declare("buffer_filling_up", Warning, "Buffer filling up", makeRoom)
	bufferFull         = declare("buffer_full", Trouble, "Buffer full", makeRoom)
	backlogNotClearing = declare("backlog_not_clearing", Warning, "Backlog not clearing", byState)
	slowOpening        = declare("slow_opening", Warning, "Slow opening",
		"`bufferbridge history NAME` shows what held it. If nothing did, raise the target's `max_in_flight` or the `lanes`, or loosen the order.")
	messagesWillExpire = declare("messages_will_expire", Warning, "Messages will expire", byState)
	retentionAtRisk    = declare("retention_risk", Trouble, "Retention risk", byState)
	retentionOutlasted = declare("closed_past_the_retention", Trouble, "Closed past the retention",
		"Add a window or shorten the pause, raise the retention, give an `expiry`, or set `accept_retention_loss`. "+
			"Or feed the store, which keeps a message for ever: see `bufferbridge init --via-store`.")
	messagesLost = declare("messages_lost", Trouble, "Messages lost",
		"Raise the topic's retention, or a window's rate. Once a lane has run, a `stop` and `apply --force` clear this.")

	newDeadLetters = declare("new_dead_letters", Warning, "New dead letters",
		"`bufferbridge dead-letters NAME` lists them. Once the cause is mended, `bufferbridge redrive NAME` moves them back to the buffer.")
	deadLettersAtRisk = declare("dead_letters_at_risk", Warning, "Dead letters at risk",
		"`bufferbridge dead-letters NAME` lists them. Redrive or discard them, or raise the retention of their topic.")
	deadLettersLost = declare("dead_letters_lost", Trouble, "Dead letters lost",
		"Raise the retention of their topic. The next `bufferbridge redrive NAME` clears this, even if it chooses no letter.")

	calendarRunsOut  = declare("calendar_runs_out", Warning, "Calendar runs out", "")
	expiryUnreadable = declare("expiry_unreadable", Warning, "Expiry unreadable",
		"Have the producer write a time with its offset from UTC. Until then `max_age` applies, or without it such a message is dead-lettered.")
	keysHeld = declare("keys_held", Warning, "Keys held",
		"Each is tried again now and then, and the other keys go on. `bufferbridge keys NAME` names them, and `bufferbridge resume NAME --key K` tries one at once.")
	keyMissing  = declare("key_missing", Warning, "Key missing", "They all share one key. Compare the `field` of `per_key` with a message.")
	zoneUnknown = declare("zone_unknown", Warning, "Zone unknown",
		"Compare the `zone_field` with a message. A zone is an IANA name in its exact letter case, such as Europe/Berlin.")
	ruleSkipped = declare("rule_skipped", Warning, "Rule skipped",
		"Compare the rule's `fields` with a message that `bufferbridge tail` shows.")
	lateOpening = declare("late_opening", Warning, "Late opening",
		"Unless the last error names a broker, Temporal or the workers were away or could not keep up.")
	configRefused = declare("config_refused", Warning, "Config refused", "The last good config stays in force.")
	longPause     = declare("long_pause", Warning, "Long pause", "It has lasted over an hour, and only `bufferbridge resume` ends it.")
)

func (c Concern) with(detail string) Concern {
	c.Detail = detail
	return c
}

// repeating is with, for a detail that has a row of its own.
func (c Concern) repeating(detail string) Concern {
	c.inRows = true
	return c.with(detail)
}

func (c Concern) advising(advice string) Concern {
	c.Advice = advice
	return c
}

func (c Concern) offering(offers ...Offer) Concern {
	c.offers = offers
	return c
}

// following gives a concern some advice, with its offers.
func (c Concern) following(a advice) Concern { return c.advising(a.text).offering(a.offers...) }

func (c Concern) levelIf(condition bool, level Level) Concern {
	if condition {
		c.Level = level
	}
	return c
}
