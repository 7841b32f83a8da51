package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// These are the steps of docs/operations.md.
func TestHaltingWhileTemporalIsDown(t *testing.T) {
	s := newOfflineSite(t)
	temporal, p := testenv.StartTemporal(t), rig.NewPipe(t, testenv.RocketMQ(t), false)
	s.Temporal = temporal.Address
	s.Save(p, rig.AllDay("local", "rate: 20"))
	published := p.Publish(1500, nil)
	worker := s.Worker()
	s.Do("apply")
	p.AwaitMore()

	temporal.Kill()
	p.AwaitMore()
	worker.Signal(syscall.SIGTERM)
	worker.AwaitLog("lane ended")
	halted := time.Now()

	temporal.Start(t)
	worker.AwaitCleanExit()
	require.Contains(t, s.Do("pause", "--all"), "recorded, but not yet in effect")
	s.Worker()
	s.Await("it is paused", func(status status.Scheduler) bool {
		return status.State == workflows.StatePaused && len(status.Lanes) == 0
	})

	resumed := time.Now()
	s.Do("override", s.Name, "--rate", "1000", "--for", "1h")
	s.Do("resume", s.Name)
	require.Empty(t, requireExactlyOnce(t, published, p).Sends(halted, resumed))
}

func TestAPauseThatAWorkerCannotHearIsNotConfirmed(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	p.Publish(1000, nil)
	frozen := s.Worker()
	s.Do("apply")
	p.AwaitMore()
	s.Worker()
	frozen.Signal(syscall.SIGSTOP)
	defer frozen.Kill()
	require.Contains(t, s.Do("pause", s.Name), "recorded, but not yet in effect")
	s.Await("the lane is given up", func(status status.Scheduler) bool { return !status.UnheardAt.IsZero() })
}
