package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

var recordTo = flag.String("record", "", "a new folder in which to save workflow histories for the replay test")

// hostNames finds the recording machine's name, in identities and in the names of sticky task queues.
var hostNames = regexp.MustCompile(`("identity":\s*")[^"]*|("name":\s*")[^":]*:`)

// record saves the history of the scheduler's latest run, or of the one that args name.
func (s *site) record(name string, args ...string) {
	if *recordTo == "" {
		return
	}
	history := s.Workflow(append([]string{"show", "--output", "json"}, args...)...)
	var compact bytes.Buffer
	require.NoError(s.t, json.Compact(&compact, hostNames.ReplaceAll([]byte(history), []byte("$1$2"))))
	require.NoError(s.t, os.MkdirAll(*recordTo, 0o700))
	file, err := os.OpenFile(filepath.Join(*recordTo, name+".json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	require.NoError(s.t, err, "a recorded history is never replaced")
	defer file.Close()
	_, err = compact.WriteTo(file)
	require.NoError(s.t, err)
}

func (s *site) query(name string) json.RawMessage {
	s.t.Helper()
	var answer struct{ QueryResult []json.RawMessage }
	require.NoError(s.t, json.Unmarshal([]byte(s.Workflow("query", "--type", name, "--output", "json")), &answer))
	return answer.QueryResult[0]
}

func (s *site) awaitQuery(what string, condition func(workflows.Status) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() bool {
		var status workflows.Status
		require.NoError(s.t, json.Unmarshal(s.query("status"), &status))
		return condition(status)
	})
}

func TestTheTemporalCLIAloneDrivesAScheduler(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), false)
	require.NoError(t, os.RemoveAll(s.Path("conf")))
	s.Start("worker")
	published := p.Publish(900, nil)
	config := fmt.Sprintf(`{"timezone": "Asia/Shanghai", "rocketmq": {
		"buffer_consumer_topic": %q, "buffer_consumer_access_point": %[4]q, "buffer_consumer_group": %[2]q,
		"target_producer_topic": %[3]q, "target_producer_access_point": %[4]q},
		"time_windows": [{"id": 1, "start": "00:00", "end": "24:00", "enable": true, "rate_limiter_config": {"rate": 15}}]}`,
		p.Buffer, p.Group, p.Target, testenv.RocketMQ(t).Proxy)
	start := func(input string) {
		s.Workflow("start", "--type", "Scheduler", "--task-queue", s.TaskQueue, "--input", input)
	}
	closedAs := func(status string) {
		testenv.Eventually(t, "the workflow is "+status, func() bool {
			return strings.Contains(s.Workflow("describe", "--output", "json"), "WORKFLOW_EXECUTION_STATUS_"+status)
		})
	}

	start(`{"timezone": "Mars"}`)
	closedAs("FAILED")
	require.Contains(t, s.Do("status", s.Name), `timezone is "Mars"`)
	s.record("refused")

	start(config)
	p.AwaitMore()
	s.Workflow("signal", "--name", "pause")
	s.awaitQuery("it is paused", func(status workflows.Status) bool {
		return status.State == workflows.StatePaused && len(status.Lanes) == 0
	})
	held := p.Count()
	s.Workflow("signal", "--name", "update-config", "--input", "not even JSON", "--input-meta", "encoding=binary/plain")
	s.awaitQuery("the payload is refused", func(status workflows.Status) bool { return status.Refused != nil && status.Limit.Rate == 15 })
	s.Workflow("signal", "--name", "update-config", "--input", strings.Replace(string(s.query("config")), `"rate": 15`, `"rate": 20`, 1))
	s.awaitQuery("the config is taken back", func(status workflows.Status) bool { return status.Refused == nil && status.Limit.Rate == 20 })
	require.Len(t, p.Arrived(), held)

	s.Workflow("signal", "--name", "resume")
	p.AwaitMore()
	s.Workflow("signal", "--name", "stop")
	closedAs("COMPLETED")
	require.Contains(t, s.Workflow("show", "--detailed"), "window 1, lane 0, 20 msg/s")
	s.record("signals")

	start(config)
	p.AwaitMore()
	s.Workflow("cancel")
	closedAs("CANCELED")
	s.record("cancelled")

	start(config)
	p.AwaitMore()
	s.Workflow("terminate")
	start(strings.Replace(config, `"rate": 15`, `"rate": 500`, 1))
	requireExactlyOnce(t, published, p)
}

func TestContinuingAsNewUnderLoadDropsNoSignalAndNoMessage(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 20"))
	published := p.Publish(1500, nil)
	s.Start("run")
	p.AwaitMore()

	temporal := s.Client()
	runID := func() string { return temporal.GetWorkflow(t.Context(), workflows.ID(s.Name), "").GetRunID() }
	firstRun, config, sent := runID(), s.Do("render", s.Name), 0
	signal := func(name, input string) {
		require.NoError(t, temporal.SignalWorkflow(t.Context(), workflows.ID(s.Name), "", name, json.RawMessage(input)))
	}
	// Each config differs from the one before, so the generation counts those that were read.
	for afterwards := 0; afterwards < 10; sent++ {
		require.Less(t, sent, 5000, "the workflow never continued as new")
		signal("update-config", strings.Replace(config, `"rate": 20`, fmt.Sprint(`"rate": `, 21+sent%2), 1))
		time.Sleep(20 * time.Millisecond)
		if runID() != firstRun {
			afterwards++
		}
	}
	signal("update-config", strings.Replace(config, `"rate": 20`, `"rate": 500`, 1))
	require.Equal(t, sent+2, s.Await("the last config is in force", rig.LimitedTo(500)).Generation)
	requireExactlyOnce(t, published, p)
	s.Await("the counts were carried over", func(status status.Scheduler) bool { return status.Counts.Forwarded == 1500 })
	s.record("continued")

	// A paused scheduler has no lanes to disturb, and so continues as new much sooner.
	signal("pause", "null")
	for secondRun := runID(); runID() == secondRun; time.Sleep(20 * time.Millisecond) {
		signal("pause", `"still"`)
	}
	idleRun := runID()
	for runID() == idleRun {
		signal("pause", `"still"`)
		time.Sleep(20 * time.Millisecond)
	}
	require.Equal(t, "still", s.Await("it is still paused", rig.In(workflows.StatePaused)).Reason)
	s.record("continuing", "--run-id", idleRun)
}

func TestApplyUndoesNothingUnlessForced(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.RocketMQKeys = "accept_skipped_backlog: true"
	s.Write("conf/conf.yml", fmt.Sprintf("schedulers: [{name: %s, config_file: %[1]s.yml}]", s.Name))
	s.Save(p, rig.AllDay("local", "rate: 1"))
	s.Env = []string{"TZ=Asia/Tokyo"}
	stdout, stderr, err := s.Execute(s.Binary, "apply")
	require.NoError(t, err)
	require.Contains(t, stdout, "started")
	require.Contains(t, stderr, "takes this host's, Asia/Tokyo")
	require.Contains(t, stderr, "resetOffsetByTime")

	// With no worker, the memo is not updated. A change back to the first file must still be noticed.
	s.Env = []string{"TZ=UTC"}
	require.Contains(t, s.Do("status", s.Name), "no worker is polling")
	require.Contains(t, s.Do("pause", s.Name), "not yet in effect")
	for _, rate := range []string{"2", "1"} {
		s.Save(p, rig.AllDay("local", "rate: "+rate))
		s.Do("apply")
	}
	worker := s.Start("worker")
	status := s.Await("the signals are read", rig.In(workflows.StatePaused))
	require.Equal(t, "1 3 Asia/Tokyo", fmt.Sprint(status.Limit.Rate, status.Generation, " ", status.Timezone))

	s.Workflow("signal", "--name", "update-config", "--input", strings.Replace(string(s.query("config")), `"rate": 1`, `"rate": 7`, 1))
	s.Await("the signal is in force", rig.LimitedTo(7))
	require.Contains(t, s.Do("apply"), "unchanged")
	require.Contains(t, s.Do("status", "--all"), "drift")
	require.Contains(t, s.Do("apply", "--force"), "updated")
	require.False(t, s.Await("the file is in force", rig.LimitedTo(1)).Drifted)

	s.Do("stop", "--all", "--reason", "an incident")
	require.Contains(t, s.Do("apply"), "left_stopped")
	require.Contains(t, s.Do("status", s.Name), "stopped: an incident")
	require.Contains(t, s.Refuse("resume", s.Name), "apply --force")
	require.Contains(t, s.Do("apply", "--force", s.Name), "started")

	s.List()
	require.NotContains(t, s.Do("apply"), s.Name)
	testenv.Eventually(t, "Temporal lists it for pruning", func() bool { return strings.Contains(s.Do("apply", "--prune"), "removed") })
	s.Await("it is pruned", rig.In(workflows.StateStopped))

	s.List(s.Name)
	s.Do("apply")
	s.Await("it is back, with its pause", rig.In(workflows.StatePaused))
	worker.Stop(syscall.SIGTERM)
	require.Contains(t, s.Do("status", s.Name), "no worker is polling")
	require.Contains(t, s.Refuse("status", "nobody"), "no such scheduler")
}

func TestALaneOutlivesItsWorker(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), false)
	s.Save(p, rig.AllDay("local", "rate: 50"))
	run := judge.Run{Published: p.Publish(800, nil)}
	doomed := s.Start("worker")
	s.Do("apply")
	p.AwaitMore()
	s.Worker()
	doomed.Kill()
	testenv.Eventually(t, "nothing is lost", func() bool {
		time.Sleep(time.Second)
		run.Arrived = p.Arrived()
		return run.Tally().Lost == 0
	})
	require.Contains(t, s.Do("status", s.Name), "its worker stopped answering")
	s.record("crash")
}

func TestFaultsAreNamedAndRetried(t *testing.T) {
	s := newSite(t)
	cluster := testenv.RocketMQ(t)
	p, redis := rig.NewPipe(t, cluster, false), testenv.StartRedis(t, "--requirepass", "hunter2")
	redis.Kill()
	p.Target = testenv.Unique("late")
	s.Save(p, rig.AllDay("redis", fmt.Sprintf("rate: 100, redis_address: %q, redis_password: hunter2", redis.Address)))
	published := p.Publish(30, nil)
	process := s.Start("run")
	errorHas := func(text string) func(status.Scheduler) bool {
		return func(status status.Scheduler) bool {
			return status.LastError != nil && strings.Contains(status.LastError.Message, text)
		}
	}

	s.Await("the topic is named", errorHas(fmt.Sprintf("%q at %s: the topic does not exist", p.Target, cluster.Proxy)))
	s.Await("the reason says so", func(status status.Scheduler) bool { return strings.Contains(status.Reason, "cannot start") })
	cluster.CreateTopic(t, p.Target, false)
	require.Contains(t, s.Await("Redis is named", errorHas("Redis at "+redis.Address)).LastError.Message, "on_error: hold")
	s.Await("the reason says so", func(status status.Scheduler) bool {
		return strings.Contains(status.Reason, "of counts is failing, so messages wait")
	})
	require.Empty(t, p.Arrived())
	redis.Start(t)
	requireExactlyOnce(t, published, p)

	require.Less(t, strings.Count(process.Log(), "the rate limiter is failing"), 10, "repeats are collapsed")
	history := s.Workflow("show", "--detailed")
	require.Contains(t, history, "redis_password_in_file")
	require.NotContains(t, history+process.Log(), "hunter2")
	require.NotContains(t, history, "confidential")
}
