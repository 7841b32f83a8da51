package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var (
	statusUp  = gauge("status_up", "Whether the schedulers could be read from Temporal. If not, they have no series.")
	statusAge = gauge("status_age_seconds", "Time since the schedulers were read.")

	schedulerState   = perScheduler("state", "1 for the state that the scheduler is in.", "state")
	schedulerLanes   = perScheduler("lanes", "Lanes in each state.", "state")
	schedulerConcern = perScheduler("concern", "1 for each reason why the scheduler needs attention.", "concern", "level")
	schedulerCounts  = newCountFamilies("scheduler_", "any worker")

	windowOpen   = perScheduler("window_open", "Whether messages may leave now.")
	windowOpens  = perScheduler("window_opens_timestamp_seconds", "When the open window opened, or else when the next does.")
	windowCloses = perScheduler("window_closes_timestamp_seconds", "When that window closes.")
	openingDelay = perScheduler("opening_delay_seconds",
		"How late forwarding began in the latest opening, or is so far. It is 0 for under 3 seconds.")
	openingMissed  = perScheduler("opening_missed", "1 if the latest opening closed before forwarding began.")
	rate           = perScheduler("rate", "Messages forwarded a second, over the last few seconds.")
	rateLimit      = perScheduler("rate_limit", "Messages a second that the open window allows.")
	slowedRate     = perScheduler("slowed_rate", "Messages a second that are allowed since the target throttled the scheduler.")
	quotaRemaining = perScheduler("quota_remaining_messages", "Messages that the opening's max_messages still allows.")
	idle           = perScheduler("idle", "Whether all lanes of the open window get no messages from the buffer.")
	limiterHolding = perScheduler("limiter_holding",
		"Whether a lane sends nothing because its rate limiter or its rules' store is failing.")
	failingParts = perScheduler("failing_parts",
		"Parts of the buffer or the target, such as brokers or partitions, that lanes see failing.")
	heldMessages = perScheduler("held_messages", "Messages that lanes hold for failing parts of the target.")

	calendarRunsOut = perScheduler("calendar_runs_out_timestamp_seconds", "When a calendar has no more holidays.", "calendar")

	pausedSince = perScheduler("paused_since_timestamp_seconds", "When the pause began.")
	pausedUntil = perScheduler("paused_until_timestamp_seconds", "When the pause ends by itself.")

	configGeneration = perScheduler("config_generation", "How many configs have been in force.")
	configRefused    = perScheduler("config_refused", "Whether a worker refused the last config.")
	configRefusals   = counter("scheduler_config_refusals_total", "Configs that a worker refused.", schedulerLabel)
	configDrifted    = perScheduler("config_drifted", "Whether a signal has changed the config since a file was applied.")

	backlogMessages = perScheduler("backlog_messages", "Messages that wait in the buffer.")
	backlogAge      = perScheduler("backlog_oldest_age_seconds", "Age of the oldest message that waits, or 0 if none does.")
	backlogClears   = perScheduler("backlog_clears_timestamp_seconds", "When the coming windows will have cleared the backlog.")
	bufferWarnings  = perScheduler("buffer_warnings",
		"Settings of the buffer that can lose messages, and parts of it whose backlog cannot be read.")
	backlogExpiring = perScheduler("backlog_expiring_messages", "Messages that will pass max_age before their turn, at most.")
	retention       = perScheduler("retention_seconds", "How long the broker keeps a message.")
	retentionRisk   = perScheduler("retention_risk", "Whether the broker would delete messages before their turn.")
	retentionRiskAt = perScheduler("retention_risk_timestamp_seconds", "When the broker would begin to delete waiting messages.")
)

func perScheduler(name, help string, labels ...string) family {
	return gauge("scheduler_"+name, help, append([]string{schedulerLabel}, labels...)...)
}

// Schedulers registers the metrics of all schedulers on the task queue. Their status is read only when a scrape asks
// for it.
func (m *Metrics) Schedulers(read ReadFunc) {
	cache := &cache{read: read, log: m.log}
	m.registry.MustRegister(collector(func(out chan<- prometheus.Metric) {
		snapshot, ok := cache.get()
		out <- statusUp.sample(oneIf(ok))
		if !ok {
			return
		}
		out <- statusAge.sample(time.Since(snapshot.at).Seconds())
		for _, s := range snapshot.schedulers {
			r := scrape{s, out}
			r.put(schedulerState, 1, string(s.State))
			for _, c := range s.Concerns {
				r.put(schedulerConcern, 1, c.Label(), c.Level.String())
			}
			// An unknown value gets no series. A zero would be taken for a real value, or for the reset of a counter.
			if s.Generation > 0 {
				r.window()
				r.pace()
				r.lanes()
				r.controls()
			}
			if s.Backlog.Known != nil {
				r.backlog()
			}
			r.risk()
		}
	}))
}

// scrape writes one scheduler's series.
type scrape struct {
	status.Scheduler
	out chan<- prometheus.Metric
}

func (r scrape) put(f family, value float64, labels ...string) {
	r.out <- f.sample(value, append([]string{r.Status.Scheduler}, labels...)...)
}

func (r scrape) putTime(f family, t time.Time) {
	if !t.IsZero() {
		r.put(f, float64(t.Unix()))
	}
}

func (r scrape) window() {
	open := r.State == workflows.StateOpen
	r.put(windowOpen, oneIf(open))
	r.putTime(windowOpens, r.Opens)
	r.putTime(windowCloses, r.Closes)
	for _, c := range r.Calendars {
		r.put(calendarRunsOut, float64(c.RunsOut.Unix()), c.Calendar)
	}
	var delay float64
	if r.Late != nil {
		delay = r.Late.Seconds
	}
	r.put(openingDelay, delay)
	r.put(openingMissed, oneIf(r.Late != nil && r.Late.Missed))
	if open && r.Limit != nil {
		r.put(rateLimit, r.Limit.Rate)
	}
	if r.SlowedRate > 0 {
		r.put(slowedRate, r.SlowedRate)
	}
	if r.Quota != nil {
		r.put(quotaRemaining, float64(r.Quota.Left()))
	}
}

func (r scrape) lanes() {
	r.put(rate, r.Rate)
	schedulerCounts.collect(r.out, r.Status.Scheduler, r.Counts)

	const unassigned report.State = "unassigned" // No worker has taken it yet.
	states := make(map[report.State]int)
	for _, lane := range r.Lanes {
		if lane.Reading == nil {
			states[unassigned]++
		} else {
			states[lane.State]++
		}
	}
	for state, n := range states {
		r.put(schedulerLanes, float64(n), string(state))
	}
	// Waiting lanes belong to the next window, so they do not keep the open one from being idle.
	r.put(idle, oneIf(states[report.Idle] > 0 && states[report.Idle]+states[report.Waiting] == len(r.Lanes)))
	r.put(limiterHolding, oneIf(states[report.LimiterHolding] > 0))

	faults := r.Faults()
	held := 0
	for _, fault := range faults {
		held += fault.Held
	}
	r.put(failingParts, float64(len(faults)))
	r.put(heldMessages, float64(held))
}

func (r scrape) controls() {
	r.put(configGeneration, float64(r.Generation))
	r.put(configRefused, oneIf(r.ConfigRefused))
	r.put(configRefusals, float64(r.ConfigRefusals))
	r.put(configDrifted, oneIf(r.Drifted))
	// A scheduler that was stopped during a pause still has the pause in its status.
	if r.Pause != nil && r.State != workflows.StateStopping && r.State != workflows.StateStopped {
		r.putTime(pausedSince, r.Pause.Since)
		r.putTime(pausedUntil, r.Pause.Until)
	}
}

func (r scrape) backlog() {
	known := r.Backlog.Known
	var age time.Duration
	if !known.Oldest.IsZero() {
		age = max(known.ReadAt.Sub(known.Oldest), 0)
	}
	r.put(backlogMessages, float64(known.Messages))
	r.put(backlogAge, age.Seconds())
	r.putTime(backlogClears, known.ClearsAt)
	r.put(bufferWarnings, float64(len(known.Warnings)+len(known.Unreadable)))
	if known.Expiring > 0 {
		r.put(backlogExpiring, float64(known.Expiring))
	}
	r.put(retention, known.RetentionSeconds)
}

func (r scrape) risk() {
	if risk := r.Backlog.RetentionRisk(); risk != nil {
		r.put(retentionRisk, 1)
		r.putTime(retentionRiskAt, risk.At)
	} else if r.Backlog.Known != nil {
		r.put(retentionRisk, 0)
	}
}
