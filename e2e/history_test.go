package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// awaitHistory waits until the history has n rows that have ended, and returns them.
func (s *site) awaitHistory(n int) (rows []workflows.HistoryRow) {
	testenv.Eventually(s.t, fmt.Sprint(n, " rows have ended"), func() bool {
		rows = nil
		out, _, _ := s.Execute(s.Binary, "history", s.Name, "--json")
		return json.Unmarshal([]byte(out), &rows) == nil && len(rows) >= n && !rows[len(rows)-n].InProgress
	})
	return rows[len(rows)-n:]
}

func TestTheHistoryMatchesTheTargetAndOutlastsAStop(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.Kafka(t), false)
	p.Publish(300, nil)
	worker := s.Worker()
	slow := rig.Opening(8*time.Second, 8*time.Second)
	fast := judge.Opening{Opens: slow.Closes.Add(6 * time.Second), Closes: slow.Closes.Add(18 * time.Second)}
	s.Save(p, rig.Between(`"=slow"`, slow, "local", "rate: 10"), rig.Between("fast", fast, "local", "rate: 200"))
	s.Do("apply")

	first := s.awaitHistory(1)[0]
	require.InDelta(t, 8, first.OpenSeconds, 0.001)
	require.Zero(t, first.EmptiedAt)
	require.Equal(t, 300-first.Forwarded, *first.BacklogLeft)
	rows := s.awaitHistory(2)
	require.EqualValues(t, 300, rows[0].Forwarded+rows[1].Forwarded)
	require.Equal(t, 300, p.Count())
	require.Zero(t, *rows[0].BacklogLeft)
	require.WithinRange(t, rows[0].EmptiedAt, fast.Opens, fast.Closes)
	require.Contains(t, s.Workflow("query", "--name", workflows.QueryHistory, "--output", "json"), `"backlog_left"`)

	s.Do("stop", s.Name)
	s.Await("it has stopped", rig.In(workflows.StateStopped))
	s.record("checks")
	worker.Stop(syscall.SIGTERM)
	table := s.Do("history", s.Name)
	s.Do("apply", "--force")
	s.Worker()
	s.Await("it runs again", rig.In(workflows.StateClosed))
	require.Equal(t, table, s.Do("history", s.Name))
	records, err := csv.NewReader(strings.NewReader(s.Do("history", s.Name, "--csv"))).ReadAll()
	require.NoError(t, err)
	require.Equal(t, []string{"'=slow", fmt.Sprint(first.Forwarded)}, []string{records[2][0], records[2][3]})
}

func TestAnAllDayWindowsHistoryHasARowADayAndTellsOfACrash(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.TopLevel = "lanes: 2"
	p.Publish(3000, nil)
	worker := s.Worker()
	midnight := rig.Opening(10*time.Second, 24*time.Hour)
	s.Save(p, rig.Between("always", midnight, "local", "rate: 40"))
	s.Do("apply")

	yesterday := s.awaitHistory(1)[0]
	before := judge.Run{Arrived: p.Arrived()}.Sends(time.Time{}, midnight.Opens)
	require.InDelta(t, len(before), yesterday.Forwarded, 40, "a send that is under way at midnight counts for the new day")
	require.Positive(t, yesterday.Forwarded)
	require.False(t, yesterday.Approximate)

	worker.Kill()
	s.Worker()
	var rows []workflows.HistoryRow
	testenv.Eventually(t, "the row is approximate", func() bool {
		out, _, _ := s.Execute(s.Binary, "history", s.Name, "--json")
		return json.Unmarshal([]byte(out), &rows) == nil && rows[0].Approximate
	})
	require.Len(t, rows, 2)
	require.Positive(t, rows[0].Held[activities.HeldByNoWorker])
	require.Equal(t, yesterday.Outcomes, rows[1].Outcomes)
	s.record("days")
}

func TestADeadRedisIsReportedBeforeTheOpening(t *testing.T) {
	s, redis := newSite(t), testenv.StartRedis(t)
	redis.Kill()
	kafka := testenv.Kafka(t)
	p := rig.NewPipe(t, kafka, false)
	s.Save(p, rig.Between("later", rig.Opening(6*time.Hour, time.Hour), "redis", fmt.Sprintf("rate: 10, redis_address: %q", redis.Address)))
	s.Start("run")
	failing := s.Await("the check fails", func(s status.Scheduler) bool { return s.NextWindowError != nil })
	require.Contains(t, failing.NextWindowError.Message, "Redis at "+redis.Address)
	require.True(t, failing.Prepared)
	groups, err := kafka.Admin.DescribeGroups(t.Context(), p.Group)
	require.NoError(t, err)
	require.Empty(t, groups[p.Group].Members, "as a member, the check would hold partitions, and keep a seek from working")
	redis.Start(t)
	s.Await("the check passes", func(s status.Scheduler) bool { return s.NextWindowError == nil })
}

func TestRemovingAStoppedSchedulerWithNoWorkerOnlyWarns(t *testing.T) {
	s := newSite(t)
	s.Save(rig.NewPipe(t, testenv.StartStandIn(t), false), rig.AllDay("local", "rate: 10"))
	worker := s.Worker()
	s.Do("apply")
	s.Do("stop", s.Name)
	s.Await("it has stopped", rig.In(workflows.StateStopped))
	worker.Stop(syscall.SIGTERM)
	s.List()
	require.Contains(t, s.Do("apply", "--prune"), "it is stopped, and still listed")
}
