package workflows

import (
	"encoding/json"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
)

// KeptPause is a pause that a workflow had when it ended. The scheduler's next workflow begins with it.
type KeptPause struct {
	Pause
	Reason string `json:"reason,omitempty"`
}

// Holds reports whether the pause is still in force. It may be called on nil.
func (p *KeptPause) Holds(now time.Time) bool {
	return p != nil && (p.Until.IsZero() || now.Before(p.Until))
}

// Memo returns the value of MemoPause. It may be called on nil.
//
//workflowcheck:ignore It encodes a struct, and cannot fail.
func (p *KeptPause) Memo() string {
	encoded, _ := json.Marshal(p)
	return string(encoded)
}

// YieldsTo reports whether this pause leaves a longer one in force, which has that end or none.
func (c Control) YieldsTo(until time.Time) bool {
	return !c.Shorten && !c.Until.IsZero() && (until.IsZero() || c.Until.Before(until))
}

func (c *Carried) pause(now time.Time, control Control) {
	if !c.Paused {
		c.Pause.Since = now
	}
	if !c.Paused || !control.YieldsTo(c.Pause.Until) {
		c.Paused = true
		c.PauseReason = control.Reason
		c.Pause.Until = control.Until
		c.Pause.By = control.By
	}
}

func (c *Carried) resume() {
	c.Paused = false
	c.PauseReason = ""
	c.Pause = Pause{}
}

func (c *Carried) expirePause(now time.Time) {
	if !c.Pause.Until.IsZero() && !now.Before(c.Pause.Until) {
		c.resume()
	}
}

func (c *Carried) keptPause() *KeptPause {
	if !c.Paused {
		return nil
	}
	return &KeptPause{Pause: c.Pause, Reason: c.PauseReason}
}

func (c *Carried) inherit(p *KeptPause) {
	if p != nil {
		c.Paused = true
		c.PauseReason = p.Reason
		c.Pause = p.Pause
	}
}

// PauseIn returns the pause that the events of one run leave in force, or nil. A query could not tell that without a
// worker, and would miss a pause that no worker had read when the workflow was terminated.
func PauseIn(events []*historypb.HistoryEvent) (*KeptPause, error) {
	var (
		state  Carried
		unread []signal
	)
	for i, event := range events {
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
			inputs := started.GetInput()
			state.inherit(decodeOrigin(inputAt(inputs, 0)).Pause)
			if carried := inputAt(inputs, 1); len(carried) > 0 {
				if err := json.Unmarshal(carried, &state); err != nil {
					return nil, fmt.Errorf("read the state with which the run began: %w", err)
				}
			}
		}
		if sent := event.GetWorkflowExecutionSignaledEventAttributes(); sent != nil {
			unread = append(unread, newSignal(sent.GetSignalName(), sent.GetInput(), sent.GetHeader().GetFields()))
		}
		// The "for" of a pause counts from when a worker reads the signal.
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_STARTED || i == len(events)-1 {
			state.followPauses(unread, event.GetEventTime().AsTime())
			unread = nil
		}
	}
	return state.keptPause(), nil
}

// followPauses applies the pauses and the resumes among some signals.
func (c *Carried) followPauses(signals []signal, now time.Time) {
	c.expirePause(now)
	for _, sig := range signals {
		control, err := decodeControl(sig, now)
		switch {
		case err != nil: // The workflow refused it.
		case sig.Name == SignalPause:
			c.pause(now, control)
		case sig.Name == SignalResume:
			c.resume()
		}
	}
}
