package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"
)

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
