package workflows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/bufferbridge/bufferbridge/internal/forward"
)

func (s *scheduler) handle(ctx workflow.Context, l letter) {
	if l.Name == SignalUpdateConfig {
		s.updateConfig(ctx, l.Input)
		return
	}
	control, err := decodeControl(l.Input)
	switch {
	case l.Name != SignalPause && l.Name != SignalResume && l.Name != SignalStop:
		s.refuse(ctx, fmt.Sprintf("signal %.40q: the signals are update-config, pause, resume and stop", l.Name))
	case err != nil:
		s.refuse(ctx, fmt.Sprintf("signal %s: %v", l.Name, err))
	case l.Name == SignalPause:
		s.Paused, s.PauseReason = true, control.Reason
	case l.Name == SignalResume:
		s.Paused, s.PauseReason = false, ""
	default:
		s.stop(ctx, control)
	}
}

//workflowcheck:ignore
func decodeControl(input []byte) (control Control, err error) {
	// A bare string is taken as the reason.
	if len(input) > 0 && json.Unmarshal(input, &control.Reason) != nil {
		decoder := json.NewDecoder(bytes.NewReader(input))
		decoder.DisallowUnknownFields()
		if decoder.Decode(&control) != nil {
			return control, errors.New(`send no input, or {"reason": "…"}`)
		}
	}
	return control, control.Check()
}

// Check reports whether the workflow would accept c.
func (c Control) Check() error {
	const longest = 1000
	if len(c.Reason) > longest {
		return fmt.Errorf("give a reason of at most %d bytes", longest)
	}
	return nil
}

//workflowcheck:ignore
func decodeOrigin(input []byte) *File {
	var origin Origin
	if json.Unmarshal(input, &origin) != nil {
		return nil // Plan will say what is wrong.
	}
	return origin.File
}

func (s *scheduler) updateConfig(ctx workflow.Context, input []byte) {
	file := decodeOrigin(input)
	if file != nil && file.Digest == s.FileDigest && !file.Force && s.config != nil {
		return
	}
	plan := s.plan(ctx, input, workflow.Now(ctx))
	if plan.Refusal != "" {
		s.refuse(ctx, "config: "+plan.Refusal)
		return
	}
	s.Refused = nil
	if plan.Digest != s.Digest {
		s.Generation++
		s.config, s.Identity, s.openings = plan.Config, plan.Identity, nil
		s.adopt(plan)
	}
	if file != nil {
		s.FileDigest, s.FileConfig = file.Digest, plan.Digest
		// A moment later this file would have started the scheduler again.
		if !s.cancelled {
			s.stopReason = ""
		}
	}
	s.writeMemo(ctx)
}

func (s *scheduler) stop(ctx workflow.Context, control Control) {
	s.stopReason = cmp.Or(control.Reason, "by signal")
	if control.ByFile {
		s.FileDigest = ""
	}
	s.writeMemo(ctx)
}

func (s *scheduler) refuse(ctx workflow.Context, why string) {
	s.Refused = forward.NewFault(workflow.Now(ctx), why)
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
