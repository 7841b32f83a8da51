package e2e

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// The period slides, so that midnight cannot fall within a test.
const twoADay = "rules: [{period: 1d, threshold: 2, fields: [uid], action: drop}]"

func TestADailyRuleOutlastsARestartAndACrashOfRun(t *testing.T) {
	const users = 5
	s := newOfflineSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.TopLevel = "frequency_rules: {" + twoADay + "}"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	// A round starts the process, and publishes one message for each user.
	round := func(arrivals int) *rig.Process {
		process := s.Launch(s.Embedding())
		p.Publish(users, func(i int, m *testenv.Stored) { m.Properties["uid"] = fmt.Sprint(i) })
		p.AwaitArrivals(arrivals)
		return process
	}
	round(users).Stop(syscall.SIGTERM)
	process := round(2 * users)
	s.Await("they are acknowledged", func(status status.Scheduler) bool { return status.Counts.Forwarded == 2*users })
	process.Kill()

	round(2 * users).AwaitLog("config applied")
	s.Await("the third of each user is dropped", func(status status.Scheduler) bool { return status.Counts.Dropped >= users })
	require.Equal(t, 2*users, p.Count())
}

func TestAWorkerWithNoDataFolderRefusesADailyRuleInMemory(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.TopLevel = "frequency_rules: {" + twoADay + "}"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	p.Publish(3, nil)
	s.Worker()
	s.Refuse("apply")
	stdout, stderr, _ := s.Execute(s.Binary, "status", s.Name)
	require.Contains(t, stdout+stderr, "accept_lost_counts")
	require.Zero(t, p.Count())

	p.TopLevel = "frequency_rules: {accept_lost_counts: true, " + twoADay + "}"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Do("apply")
	p.AwaitArrivals(3)
}

func TestExplainFindsANumberInEitherSpelling(t *testing.T) {
	s := newSite(t)
	s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.TopLevel = "frequency_rules: {store: redis, rules: [{period: 1h, threshold: 3, fields: [uid]}]}"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	p.Publish(3, func(_ int, m *testenv.Stored) { m.Body = []byte(`{"uid": 42.0}`) })
	p.Publish(2, func(_ int, m *testenv.Stored) { m.Properties["uid"] = "1.10" })
	s.Start("run")
	p.AwaitArrivals(5)
	require.Contains(t, s.Do("explain", s.Name, "uid=42.0"), "3 of 3")
	require.Contains(t, s.Do("explain", s.Name, "uid=42"), "3 of 3")
	require.Contains(t, s.Do("explain", s.Name, "uid=1.10"), "2 of 3")
}
