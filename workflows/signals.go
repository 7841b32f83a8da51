package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// keptRecords is how many controls the status shows. The history has them all.
const keptRecords = 10

// handle applies one signal. For an operator's signal it also records the outcome, for the status.
func (s *scheduler) handle(ctx workflow.Context, sig signal) {
	if sig.Name == SignalUpdateConfig {
		s.updateConfig(ctx, sig.Input)
		return
	}
	now := workflow.Now(ctx)
	control, err := decodeControl(sig, now)
	if (control.IgnoreBackpressure || control.IgnoreExpiry) && !s.knows(ctx, newSignalKeys) {
		err = errors.New("the worker that took it did not know one of its keys")
	}
	if err == nil && sig.Name == SignalSkip && !s.knows(ctx, skipSignal) {
		err = errors.New("the worker that took it did not know this signal")
	}
	if err == nil {
		s.expire(now)
		err = s.applyControl(ctx, sig.Name, control)
	}
	record := Record{
		At: now, Signal: fmt.Sprintf("%.40s", sig.Name), Discard: control.Discard, By: sig.By,
		ID: fmt.Sprintf("%.*s", longestID, control.ID), Reason: fmt.Sprintf("%.*s", longestReason, control.Reason),
	}
	if err != nil {
		record.Refusal = err.Error()
		s.refuse(ctx, fmt.Sprintf("signal %q: %v", record.Signal, err))
	} else {
		s.Refused = s.ConfigRefusal
	}
	s.Records = append(s.Records[max(len(s.Records)-keptRecords+1, 0):], record)
}

// applyControl carries out a control that has passed Check, or returns why it is refused.
func (s *scheduler) applyControl(ctx workflow.Context, signalName string, c Control) error {
	if s.stopReason != "" && signalName != SignalPause && signalName != SignalResume && signalName != SignalStop {
		return errors.New("the scheduler is stopping")
	}
	now := workflow.Now(ctx)
	switch signalName {
	case SignalPause:
		s.pause(now, c)
		s.endRelease()
	case SignalResume:
		s.resume()
	case SignalOverride:
		s.Override = nil
		if !c.Clear {
			s.Override = &Override{
				Rate: c.Rate, Open: c.Open, IgnoreBackpressure: c.IgnoreBackpressure,
				Since: now, Until: c.Until, Reason: c.Reason, By: c.By,
			}
		}
	case SignalRelease:
		s.planAhead(ctx) // A run handles its first signals before it has planned any openings.
		return s.release(now, c)
	case SignalRedrive:
		return s.startRedrive(ctx, c)
	case SignalSeek:
		return s.wantSeek(now, c)
	case SignalSkip:
		s.skip(c.SourceID)
	case SignalCancelled:
		s.recordCancelled(now, c.Count)
	case SignalKeyPaused, SignalKeyResumed: // The record is all that they are for.
	default:
		s.stop(ctx, c)
	}
	return nil
}

// releaseWait is how long a release waits for messages, beyond the time that its rate needs.
const releaseWait = 10 * time.Minute

func (s *scheduler) release(now time.Time, c Control) error {
	if s.Release != nil && !s.Release.Ended {
		return errors.New("a release is under way: wait for it, or end it with a pause")
	}
	if s.flowing(now) {
		return errors.New("messages are flowing already: pause first")
	}
	r := &Release{Quota: Quota{Max: c.Count}, Limit: s.nearestWindow().Limit(), Since: now, Until: c.Until, Reason: c.Reason, By: c.By}
	if c.Rate > 0 {
		r.Limit = new(s.nearestWindow().LimitAt(c.Rate))
	}
	if r.Until.IsZero() {
		r.Until = now.Add(releaseWait)
		if r.Limit != nil {
			r.Until = r.Until.Add(time.Duration(min(float64(r.Max)/r.Limit.Rate, longestControl.Seconds())) * time.Second)
		}
	}
	s.Release = r
	return nil
}

func (s *scheduler) endRelease() {
	if s.Release != nil {
		s.Release.Ended = true
	}
}

// expire ends the controls whose time or count is up.
func (s *scheduler) expire(now time.Time) {
	s.expirePause(now)
	if s.Override != nil && !now.Before(s.Override.Until) {
		s.Override = nil
	}
	if r := s.Release; r != nil && !r.Ended && (r.Left() == 0 || !now.Before(r.Until) || s.flowing(now)) {
		s.endRelease()
	}
}

// updateConfig checks a config and puts it in force. It ignores the file that was last applied, unless that is forced.
func (s *scheduler) updateConfig(ctx workflow.Context, input []byte) {
	file := decodeOrigin(input).File
	if file != nil && file.Digest == s.FileDigest && !file.Force && s.config != nil {
		return
	}
	removing := file != nil && file.Digest == "" // The starter sends the last config of a stopped scheduler, to mark it as removed.
	plan := s.plan(ctx, activities.PlanInput{Config: input, From: workflow.Now(ctx), New: !removing})
	if plan.Refusal != "" {
		s.refuse(ctx, "config: "+plan.Refusal)
		s.ConfigRefusal = s.Refused
		s.ConfigRefusals++
		return
	}
	s.Refused, s.ConfigRefusal = nil, nil
	if plan.Digest != s.Digest {
		if plan.Buffer != s.Buffer {
			s.forgetSkips()
		}
		s.Generation++
		s.config = plan.Config
		s.Identity = plan.Identity
		s.openings = nil
		s.adopt(plan)
	}
	if file != nil {
		if s.stopReason != "" && s.callsOffStop(ctx, file) {
			s.stopReason = ""
		}
		s.FileDigest, s.FileConfig = file.Digest, plan.Digest
	}
	s.writeMemo(ctx)
}

// callsOffStop reports whether a file ends a stop that is under way. It does if, a moment later, it would have started
// the scheduler again: it is forced, or the files asked for the stop.
func (s *scheduler) callsOffStop(ctx workflow.Context, file *File) bool {
	return !s.cancelled && (file.Force || s.stoppedByFile || !s.knows(ctx, stopOutlastsFile))
}

func (s *scheduler) stop(ctx workflow.Context, control Control) {
	s.stopReason = cmp.Or(control.Reason, "by signal")
	s.stoppedByFile = control.ByFile
	if control.ByFile {
		s.FileDigest = ""
	}
	s.writeMemo(ctx)
}

func (s *scheduler) refuse(ctx workflow.Context, why string) {
	s.Refused = report.NewFault(workflow.Now(ctx), why)
	workflow.GetLogger(ctx).Warn("refused", "scheduler", s.name, "error", why)
}

func (s *scheduler) writeMemo(ctx workflow.Context) {
	err := workflow.UpsertMemo(ctx, map[string]any{
		MemoFileDigest: s.FileDigest, MemoTimezone: s.config.Timezone, MemoBuffer: s.Buffer, MemoStopReason: s.stopReason,
	})
	if err != nil {
		s.fail(ctx, "cannot write the memo: %v", err)
	}
}

// keptSkips bounds the list of skipped messages, which each lane's input has. A message is dead-lettered within moments
// of its skip, so the older entries have done their work.
const keptSkips = 32

// skip gives up on a message. A lane reads the list only as it starts, so the running lanes start again.
func (s *scheduler) skip(sourceID string) {
	others := slices.DeleteFunc(slices.Clone(s.Skipped), func(id string) bool { return id == sourceID })
	s.Skipped = slices.Concat(others[max(len(others)-keptSkips+1, 0):], []string{sourceID})
	s.skipRevision++
}

// forgetSkips is for when a skipped id may come again, and deserves all its attempts: after a redrive, a seek or a
// change of buffer.
func (s *scheduler) forgetSkips() {
	if len(s.Skipped) > 0 {
		s.Skipped = nil
		s.skipRevision++
	}
}
