package workflows

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// Carried is the state that one run of the workflow passes to the next when it continues as new. A first run has none.
type Carried struct {
	// Generation counts the configs that have been in force.
	Generation int `json:"generation"`
	activities.Identity
	// FileDigest identifies the last file applied. FileConfig is the Digest of the config in that file.
	FileDigest string `json:"file_digest,omitempty"`
	FileConfig string `json:"file_config,omitempty"`

	Paused      bool          `json:"paused,omitempty"`
	PauseReason string        `json:"pause_reason,omitempty"`
	Pause       Pause         `json:"pause,omitzero"`
	Override    *Override     `json:"override,omitempty"`
	Release     *Release      `json:"release,omitempty"`
	Redrive     *Redrive      `json:"redrive,omitempty"`
	Seek        *Seek         `json:"seek,omitempty"`
	Records     []Record      `json:"records,omitempty"`
	UnheardAt   time.Time     `json:"unheard_at,omitzero"`
	LastOpening *OpeningStart `json:"last_opening,omitempty"`

	// Skipped has the source ids of the last few messages that an operator has given up on, oldest first.
	Skipped []string `json:"skipped,omitempty"`

	Abandoned []AbandonedLane `json:"abandoned,omitempty"`

	// Accounts has the quotas of current and recently closed openings. An account is added when lanes first use it.
	Accounts []*Account    `json:"accounts,omitempty"`
	Warmth   report.Warmth `json:"warmth,omitzero"`
	// LastPacedRate and LastReach are for the Status.
	LastPacedRate *float64 `json:"last_paced_rate,omitempty"`
	LastReach     *Reach   `json:"last_reach,omitempty"`

	History History `json:"history,omitempty"`

	PreparedBuffer string `json:"prepared_buffer,omitempty"`
	PreparedEnds   string `json:"prepared_ends,omitempty"`

	// Counts covers the lanes that have ended.
	Counts    report.Counts `json:"counts"`
	LastError *report.Fault `json:"last_error,omitempty"`
	Refused   *report.Fault `json:"refused,omitempty"`
	// ConfigRefusal is why the last config was refused, if it was.
	ConfigRefusal  *report.Fault `json:"config_refusal,omitempty"`
	ConfigRefusals int           `json:"config_refusals,omitempty"`
}

// scheduler is the state of one run of the workflow.
type scheduler struct {
	Carried

	name     string
	config   *config.Scheduler
	warnings []string

	openings  []window.Opening // the planned openings that have not closed
	noWindows bool
	replanned bool // see planAhead
	replanAt  time.Time
	stagger   time.Duration
	// nextOpening is nil while the scheduler is paused.
	nextOpening *OpeningStart

	lanes       []*lane
	lanesBegun  int
	preparation *preparation
	redriving   *redriving

	timesUnknown map[change]int // see knows
	// skipRevision counts the changes to Skipped in this run.
	skipRevision int
	// historyFilled wakes the main loop; see noteUpdate.
	historyFilled workflow.Channel
	registered    ending

	seeking workflow.Future // nil unless the Seek activity runs
	wakeUp  wakeUp

	savedAccounts string
	outlook       outlook
	lastCheck     check
	// laneFailedAt is when a lane last ended that had met an error.
	laneFailedAt time.Time

	stopReason      string // not empty once the scheduler is to stop
	stopped         bool   // A workflow that has ended still answers queries.
	stoppedByFile   bool
	cancelled       bool
	continuingAsNew bool // draining in order to continue as new
}

// Run runs one scheduler until it is stopped. Its input is the scheduler's config, as JSON with the YAML's field names.
// It returns the scheduler's history, so that a later start can continue it.
func Run(ctx workflow.Context, input json.RawMessage, carried *Carried) (History, error) {
	// A cancellation is treated as a stop. A stop has to drain the lanes, so the work runs in a context that is not
	// cancelled.
	cancellable := ctx
	ctx, _ = workflow.NewDisconnectedContext(ctx)

	s := &scheduler{
		name:          Name(workflow.GetInfo(ctx).WorkflowExecution.ID),
		timesUnknown:  make(map[change]int),
		historyFilled: workflow.NewBufferedChannel(ctx, 1),
	}
	if err := s.begin(ctx, input, carried); err != nil {
		return nil, err
	}
	inbox := workflow.GetSignalChannel(ctx, inboxName)
	for {
		s.recordTime(workflow.Now(ctx))
		s.handleWaitingSignals(ctx, inbox)
		s.planAhead(ctx)
		if inbox.Len() > 0 {
			continue // A signal arrived during planning. Whatever blocks between here and s.wait must check this again.
		}
		if cancellable.Err() != nil && !s.cancelled {
			s.cancelled = true
			s.stop(ctx, Control{Reason: "the workflow was cancelled"})
		}
		s.expire(workflow.Now(ctx))
		s.continuingAsNew = s.redriving == nil && (s.continuingAsNew || s.historyIsLong(ctx))
		s.reconcileLanes(ctx)
		s.noteOpening(workflow.Now(ctx))
		s.startSeekIfReady(ctx)
		s.saveAccounts(ctx, workflow.Now(ctx))
		if s.stopReason != "" && s.redriving != nil {
			s.redriving.cancel()
		}
		if len(s.lanes) == 0 && s.redriving == nil && s.seeking == nil && (s.stopReason != "" || s.continuingAsNew) {
			if s.stopReason != "" {
				s.registerEnd(ctx)
			}
			if inbox.Len() > 0 {
				continue
			}
			return s.end(ctx)
		}
		s.reconcilePreparation(ctx)
		s.setWakeUp(ctx)
		s.noteOutlook(workflow.Now(ctx))
		s.wait(ctx, inbox, cancellable.Done())
	}
}

// begin registers the handlers. It then restores the carried state or, in a first run, checks and adopts the config.
func (s *scheduler) begin(ctx workflow.Context, input json.RawMessage, carried *Carried) error {
	answerStatus := func(request StatusRequest) (Status, error) {
		status := s.status(s.queryTime(ctx))
		if request.WithConfig {
			status.Config = s.config
		}
		return status, nil
	}
	answerHistory := func(request HistoryRequest) (History, error) {
		now := window.Later(workflow.Now(ctx), time.Now()) //workflowcheck:ignore A query is not replayed.
		return s.historyAt(now, request), nil
	}
	err := errors.Join(
		workflow.SetQueryHandler(ctx, QueryStatus, answerStatus),
		workflow.SetQueryHandler(ctx, QueryConfig, func() (*config.Scheduler, error) { return s.config, nil }),
		workflow.SetQueryHandler(ctx, QueryHistory, answerHistory),
		s.acceptExtensions(ctx),
		s.acceptDayReports(ctx),
	)
	if err != nil {
		return err
	}
	if carried != nil {
		s.Carried = *carried
		if s.Paused && s.Pause.Since.IsZero() {
			s.Pause.Since = workflow.Now(ctx) // An older build did not carry this time.
		}
		return json.Unmarshal(input, &s.config) //workflowcheck:ignore It decodes into structs.
	}
	origin := decodeOrigin(input)
	s.restoreAccounts(origin.Quotas)
	if origin.Pause != nil && s.knows(ctx, inheritPause) {
		s.inherit(origin.Pause)
	}
	if origin.History != nil {
		s.History = origin.History.restored()
	}
	s.updateConfig(ctx, input)
	if s.config == nil {
		// The first config was refused, and there is no earlier one to fall back on.
		return temporal.NewNonRetryableApplicationError(s.Refused.Message, "InvalidConfig", nil, s.History.forDisplay())
	}
	return nil
}

// handleWaitingSignals handles the signals that are in the inbox, without waiting for more.
func (s *scheduler) handleWaitingSignals(ctx workflow.Context, inbox workflow.ReceiveChannel) {
	for {
		var sig signal
		received := inbox.ReceiveAsync(&sig)
		if !received {
			return
		}
		s.handle(ctx, sig)
	}
}

// wait blocks until a signal or a cancellation arrives, an activity ends or the timer fires, and handles that one
// event.
func (s *scheduler) wait(ctx workflow.Context, inbox, cancellation workflow.ReceiveChannel) {
	selector := workflow.NewSelector(ctx)
	selector.AddReceive(inbox, func(workflow.ReceiveChannel, bool) {
		var sig signal
		inbox.Receive(ctx, &sig)
		s.handle(ctx, sig)
	})
	selector.AddReceive(s.historyFilled, func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, nil) })
	if !s.cancelled {
		selector.AddReceive(cancellation, func(workflow.ReceiveChannel, bool) {})
	}
	for _, l := range s.lanes {
		if l.result != nil {
			selector.AddFuture(l.result, func(workflow.Future) { s.laneEnded(ctx, l) })
		}
	}
	if s.preparation != nil {
		selector.AddFuture(s.preparation.result, func(workflow.Future) { s.preparationEnded(ctx) })
	}
	if s.redriving != nil {
		selector.AddFuture(s.redriving.result, func(workflow.Future) { s.redriveEnded(ctx) })
	}
	if s.seeking != nil {
		selector.AddFuture(s.seeking, func(workflow.Future) { s.seekEnded(ctx) })
	}
	if s.wakeUp.timer != nil {
		selector.AddFuture(s.wakeUp.timer, func(workflow.Future) { s.wakeUp = wakeUp{} })
	}
	selector.Select(ctx)
}

// end returns the result of this run: cancelled, completed or continued as new.
func (s *scheduler) end(ctx workflow.Context) (History, error) {
	s.stopped = s.stopReason != ""
	switch {
	case s.cancelled:
		return nil, temporal.NewCanceledError(s.History.forDisplay())
	case s.stopReason != "":
		return s.History.forDisplay(), nil
	default:
		return nil, workflow.NewContinueAsNewError(ctx, Type, s.config, s.Carried)
	}
}

// fail records an error for the status query.
func (s *scheduler) fail(ctx workflow.Context, format string, args ...any) {
	s.LastError = report.NewFault(workflow.Now(ctx), fmt.Sprintf(format, args...))
	workflow.GetLogger(ctx).Warn(s.LastError.Message, "scheduler", s.name)
}

// encode is json.Marshal for values that were decoded from JSON, and so cannot fail to encode.
//
//workflowcheck:ignore
func encode(c *config.Scheduler) []byte {
	encoded, _ := json.Marshal(c)
	return encoded
}

// change names something that an earlier release's workflow did otherwise. Histories record the names.
type change string

const (
	// newSignalKeys are the keys of signals that the first release refused.
	newSignalKeys    change = "new-signal-keys"
	skipSignal       change = "skip-signal"
	inheritPause     change = "inherit-pause"
	stopOutlastsFile change = "stop-outlasts-file"
	registerEnd      change = "register-end"
	renewAfterUpdate change = "renew-after-update"
	calendarEnds     change = "calendar-ends"
)

// knows reports whether the worker that first ran this point of the workflow had a change. It is false only while the
// work of an earlier release is replayed.
//
// A run keeps GetVersion's first answer for each id. So each no moves on to a new id, or a run that an earlier release
// began would go without the change for ever.
func (s *scheduler) knows(ctx workflow.Context, c change) bool {
	id := fmt.Sprintf("%s-%d", c, s.timesUnknown[c])
	if workflow.GetVersion(ctx, id, workflow.DefaultVersion, 1) == workflow.DefaultVersion {
		s.timesUnknown[c]++
		return false
	}
	return true
}

// registrationTimeout is how long a stop waits for its registration to be saved.
const registrationTimeout = 5 * time.Second

// registerEnd saves how the scheduler ends in its registration, which stays when Temporal has forgotten the workflow.
// It does so once for each state, since a signal may yet change the pause or call the stop off.
func (s *scheduler) registerEnd(ctx workflow.Context) {
	ending := ending{
		stopReason: s.stopReason, fileDigest: s.FileDigest, pause: s.keptPause().Memo(),
	}
	if ending == s.registered || !s.knows(ctx, registerEnd) {
		return
	}
	s.registered = ending
	memo := map[string]string{
		MemoFileDigest: s.FileDigest, MemoTimezone: s.config.Timezone, MemoBuffer: s.Buffer, MemoStopReason: s.stopReason,
		MemoQuotas: s.savedAccounts, MemoPause: ending.pause, MemoEndedRun: workflow.GetInfo(ctx).WorkflowExecution.RunID,
	}
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		ScheduleToCloseTimeout: registrationTimeout, Summary: "record the stop beyond the namespace's retention",
	})
	registration := activities.Registration{Scheduler: s.name, TaskQueue: workflow.GetInfo(ctx).TaskQueueName, Memo: memo}
	if err := workflow.ExecuteLocalActivity(ctx, activities.SaveRegistrationName, registration).Get(ctx, nil); err != nil {
		// The scheduler must stop all the same. Its earlier registration keeps it stopped, and an apply completes that.
		workflow.GetLogger(ctx).Warn("cannot save the registration", "scheduler", s.name, "error", err)
	}
}

// ending is the part of a registration that signals can change.
type ending struct {
	stopReason, fileDigest, pause string
}
