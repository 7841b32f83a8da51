package e2e

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (s *site) awaitBacklog(reader *status.Reader, what string, condition func(status.Scheduler) bool) (last status.Scheduler) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		schedulers, err := reader.Read(s.t.Context(), s.Name)
		require.NoError(s.t, err)
		last = schedulers[0]
		return condition(last)
	})
	return last
}

func titles(s status.Scheduler) (all []string) {
	for _, c := range s.Concerns {
		all = append(all, c.Title)
	}
	return all
}

func (s *site) reader() *status.Reader {
	return status.NewReader(taskqueue.Queue{Client: s.Client(), Name: s.TaskQueue}, driver.NewClients(builtin.Drivers(), driver.Environment{}))
}

func waiting(n int64) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool { return s.Backlog.Known != nil && s.Backlog.Messages == n }
}

func TestABacklogOlderThanItsGroupIsSeenForecastAndForwarded(t *testing.T) {
	s := newSite(t)
	cluster := testenv.RocketMQ(t)
	p, nameServer := rig.NewPipe(t, cluster, false), testenv.StartRelay(t, cluster.NameServer)
	p.Group, p.RocketMQKeys = testenv.Unique("group"), fmt.Sprintf("admin_address: %q", nameServer.Address)
	began := time.Now().Truncate(time.Millisecond)
	published := p.Publish(200, nil)
	later := rig.Opening(2*time.Hour, time.Hour)
	s.Save(p, rig.Between("later", later, "local", "rate: 10"))
	worker := s.Worker()
	_, stderr, err := s.Execute(s.Binary, "apply")
	require.NoError(t, err)
	require.NotContains(t, stderr, "may skip")
	s.Await("it is prepared", rig.Prepared)
	require.Equal(t, []int{0, 0, 0, 0}, cluster.Offsets(t, p.Buffer, p.Group))

	reader := s.reader()
	seen := s.awaitBacklog(reader, "the backlog is seen", waiting(200))
	require.WithinRange(t, seen.Backlog.Oldest, began, time.Now())
	require.WithinDuration(t, later.Opens.Add(20*time.Second), seen.Backlog.DrainsAt, 0)
	require.WithinRange(t, seen.Backlog.ClearsAt, later.Opens.Add(40*time.Second), later.Opens.Add(42*time.Second), "the next hour brings 200 more")
	require.Empty(t, seen.Backlog.Risk)
	require.Len(t, seen.Openings, 2)
	require.Regexp(t, `backlog +200 messages, the oldest from .* ago\)\n.*\n *forecast +clears by .*, in window later`, s.Do("status", s.Name))

	s.Do("pause", s.Name)
	require.Regexp(t, `AT RISK +the broker keeps a message for 72h, and may delete up to 200`, s.Do("status", s.Name))
	s.awaitBacklog(reader, "the risk is seen", func(s status.Scheduler) bool { return s.Backlog.RetentionRisk() != nil })

	// Once the group has its offsets, forwarding does not depend on the name server.
	nameServer.Set(testenv.Fault{Cut: true})
	require.Regexp(t, `(?s)backlog +unknown: .*`+nameServer.Address+`.*WARNING +Backlog unreadable`, s.Do("status", s.Name))
	seen = s.awaitBacklog(reader, "the reading fails", func(s status.Scheduler) bool { return s.Backlog.Failed })
	require.Equal(t, []string{"Backlog unreadable", "Retention risk"}, titles(seen))
	s.Do("resume", s.Name)
	s.Save(p, rig.AllDay("local", "rate: 1000"))
	s.Do("apply")
	p.AwaitArrivals(200)
	nameServer.Set(testenv.Fault{})
	s.awaitBacklog(reader, "the backlog is gone", waiting(0))
	require.Equal(t, judge.Tally{}, judge.Run{Published: published, Arrived: p.Arrived()}.Tally())

	worker.Stop(syscall.SIGTERM)
	p.Publish(8, nil)
	seen = s.awaitBacklog(reader, "a backlog is seen with no worker", waiting(8))
	require.Equal(t, status.StateNoWorker, seen.State)
	require.Equal(t, "does not clear while no worker runs", seen.Backlog.Forecast)
}

func TestAFileOfTheOriginalForwardsWhatWaitedForANewGroup(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), false)
	p.Group = testenv.Unique("group")
	published := p.Publish(300, nil)
	s.Save(p, rig.Between("later", rig.Opening(2*time.Hour, time.Hour), "local", "rate: 10"))
	s.Start("run")
	s.Await("it is prepared", rig.Prepared)
	require.Regexp(t, `backlog +300 messages, the oldest from`, s.Do("status", s.Name))

	s.Save(p, rig.AllDay("local", "rate: 1000"))
	p.AwaitArrivals(300)
	require.Equal(t, judge.Tally{}, judge.Run{Published: published, Arrived: p.Arrived()}.Tally())
}

// doctor returns "result: detail" by the name of each check, and whether the command succeeded.
func (s *site) doctor(args ...string) (map[string]string, bool) {
	s.t.Helper()
	stdout, stderr, err := s.Execute(s.Binary, append([]string{"doctor", "--json"}, args...)...)
	var report struct {
		Healthy bool
		Checks  []check.Finding
	}
	require.NoError(s.t, json.Unmarshal([]byte(stdout), &report), stderr)
	require.Equal(s.t, err == nil, report.Healthy)
	checks := make(map[string]string)
	for _, c := range report.Checks {
		checks[c.Name] = fmt.Sprintf("%s: %s", c.Result, c.Detail)
	}
	return checks, report.Healthy
}

func TestDoctorFollowsASchedulerThroughItsLife(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	expect := func(healthy bool, patterns map[string]string, args ...string) {
		t.Helper()
		checks, got := s.doctor(args...)
		require.Equal(t, healthy, got, checks)
		for name, pattern := range patterns {
			require.Regexp(t, "^"+pattern, checks[name], name)
		}
	}
	s.Write("conf/"+s.Name+".yml", "lanes: 0")
	expect(false, map[string]string{"config": "failed", "servers": "not_checked", "temporal": "ok", "worker": "failed"})
	s.Save(p, rig.AllDay("local", "rate: 10"))
	expect(false, map[string]string{"temporal": "failed: namespace", "worker": "not_checked", "buffer topic": "ok"}, "--temporal-namespace", "typo")

	s.Save(p, rig.With(rig.AllDay("local", "rate: 10"), "days: sat"))
	expect(false, map[string]string{"config": "warning: .*no window is open for 144 hours"}, s.Name)
	s.Save(p, rig.AllDay("local", "rate: 10"))

	worker := s.Worker()
	s.Do("apply")
	s.Await("a lane runs", func(status status.Scheduler) bool {
		return status.Prepared && len(status.Lanes) > 0 && status.Lanes[0].Reading != nil
	})
	expect(true, map[string]string{"worker": "ok", "workflow": "ok: open", "temporal clock": "ok", "group": "not_checked"}, s.Name)
	expect(false, map[string]string{"workflow": "failed: .*runs on task queue", "worker": "failed"}, "--task-queue", testenv.Unique("typo"))
	require.Regexp(t, `backlog +empty`, s.Do("status", s.Name))

	p.Target = "missing"
	s.Save(p, rig.AllDay("local", "rate: 10"))
	expect(false, map[string]string{"workflow": "warning: it runs another config", "target topic": "failed"})
	s.Do("apply")
	s.Await("the lane fails", func(status status.Scheduler) bool {
		return status.Generation == 2 && status.LastError != nil && len(status.Lanes) > 0 && status.Lanes[0].Reading != nil &&
			status.Lanes[0].State == "cannot_connect"
	})
	expect(false, map[string]string{"workflow": "failed: .*the topic does not exist"})
	s.Do("pause", s.Name, "--reason", "\x1b[2Jmending")
	s.Await("it is paused", rig.In(workflows.StatePaused))
	stdout, stderr, err := s.Execute(s.Binary, "doctor")
	require.Error(t, err)
	require.Contains(t, stderr, "1 check failed")
	require.Regexp(t, `WARNING +workflow +it is paused:  \[2Jmending`, stdout)
	require.Regexp(t, `FAILED +target topic +missing does not exist.*\n +fix: .*mqadmin updateTopic .* -t missing`, stdout)

	// Temporal goes on listing a worker that has died.
	worker.Kill()
	expect(false, map[string]string{"worker": "failed", "workflow": "not_checked"})
}
