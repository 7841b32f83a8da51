package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/bufferbridge/bufferbridge/internal/judge"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/starter"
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
	history := s.workflow(append([]string{"show", "--output", "json"}, args...)...)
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
	require.NoError(s.t, json.Unmarshal([]byte(s.workflow("query", "--type", name, "--output", "json")), &answer))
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
	p := newPipe(t, testenv.RocketMQ(t), false)
	require.NoError(t, os.RemoveAll(s.path("conf")))
	s.start("worker")
	published := p.publish(900, nil)
	config := fmt.Sprintf(`{"timezone": "Asia/Shanghai", "rocketmq": {
		"buffer_consumer_topic": %q, "buffer_consumer_access_point": %[4]q, "buffer_consumer_group": %[2]q,
		"target_producer_topic": %[3]q, "target_producer_access_point": %[4]q},
		"time_windows": [{"id": 1, "start": "00:00", "end": "24:00", "enable": true, "rate_limiter_config": {"rate": 15}}]}`,
		p.buffer, p.group, p.target, p.from.Address())
	start := func(input string) {
		s.workflow("start", "--type", "Scheduler", "--task-queue", s.taskQueue, "--input", input)
	}
	closedAs := func(status string) {
		testenv.Eventually(t, "the workflow is "+status, func() bool {
			return strings.Contains(s.workflow("describe", "--output", "json"), "WORKFLOW_EXECUTION_STATUS_"+status)
		})
	}

	start(`{"timezone": "Mars"}`)
	closedAs("FAILED")
	require.Contains(t, s.do("status", s.name), `timezone is "Mars"`)
	s.record("refused")

	start(config)
	p.awaitMore()
	s.workflow("signal", "--name", "pause")
	s.awaitQuery("it is paused", func(status workflows.Status) bool {
		return status.State == workflows.StatePaused && len(status.Lanes) == 0
	})
	held := len(p.arrived())
	s.workflow("signal", "--name", "update-config", "--input", "not even JSON", "--input-meta", "encoding=binary/plain")
	s.awaitQuery("the payload is refused", func(status workflows.Status) bool { return status.Refused != nil && status.Limit.Rate == 15 })
	s.workflow("signal", "--name", "update-config", "--input", strings.Replace(string(s.query("config")), `"rate": 15`, `"rate": 20`, 1))
	s.awaitQuery("the config is taken back", func(status workflows.Status) bool { return status.Refused == nil && status.Limit.Rate == 20 })
	require.Len(t, p.arrived(), held)

	s.workflow("signal", "--name", "resume")
	p.awaitMore()
	s.workflow("signal", "--name", "stop")
	closedAs("COMPLETED")
	require.Contains(t, s.workflow("show", "--detailed"), "window 1, lane 0, 20 msg/s")
	s.record("signals")

	start(config)
	p.awaitMore()
	s.workflow("cancel")
	closedAs("CANCELED")
	s.record("cancelled")

	start(config)
	p.awaitMore()
	s.workflow("terminate")
	start(strings.Replace(config, `"rate": 15`, `"rate": 500`, 1))
	requireExactlyOnce(t, published, p)
}

func TestContinuingAsNewUnderLoadDropsNoSignalAndNoMessage(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	s.save(p, allDay("local", "rate: 20"))
	published := p.publish(1500, nil)
	s.start("run")
	p.awaitMore()

	temporal, err := client.DialContext(t.Context(), client.Options{HostPort: s.temporal, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer temporal.Close()
	runID := func() string { return temporal.GetWorkflow(t.Context(), workflows.ID(s.name), "").GetRunID() }
	firstRun, config, sent := runID(), s.do("render", s.name), 0
	signal := func(name, input string) {
		require.NoError(t, temporal.SignalWorkflow(t.Context(), workflows.ID(s.name), "", name, json.RawMessage(input)))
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
	require.Equal(t, sent+2, s.await("the last config is in force", limitedTo(500)).Generation)
	requireExactlyOnce(t, published, p)
	s.await("the counts were carried over", func(status starter.Status) bool { return status.Counts.Forwarded == 1500 })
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
	require.Equal(t, "still", s.await("it is still paused", in(workflows.StatePaused)).Reason)
	s.record("continuing", "--run-id", idleRun)
}

func TestApplyUndoesNothingUnlessForced(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	s.write("conf/conf.yml", fmt.Sprintf("schedulers: [{name: %s, config_file: %[1]s.yml}]", s.name))
	s.save(p, allDay("local", "rate: 1"))
	s.env = []string{"TZ=Asia/Tokyo"}
	stdout, stderr, err := s.execute(s.binary, "apply")
	require.NoError(t, err)
	require.Contains(t, stdout, "started")
	require.Contains(t, stderr, "takes this host's, Asia/Tokyo")
	require.Contains(t, stderr, "resetOffsetByTime")

	// With no worker the memo stands still, yet going back to the first file must not be missed.
	s.env = []string{"TZ=UTC"}
	require.Contains(t, s.do("status", s.name), "no worker is polling")
	require.Contains(t, s.do("pause", s.name), "not yet in effect")
	for _, rate := range []string{"2", "1"} {
		s.save(p, allDay("local", "rate: "+rate))
		s.do("apply")
	}
	worker := s.start("worker")
	status := s.await("the signals are read", in(workflows.StatePaused))
	require.Equal(t, "1 3 Asia/Tokyo", fmt.Sprint(status.Limit.Rate, status.Generation, " ", status.Timezone))

	s.workflow("signal", "--name", "update-config", "--input", strings.Replace(string(s.query("config")), `"rate": 1`, `"rate": 7`, 1))
	s.await("the signal is in force", limitedTo(7))
	require.Contains(t, s.do("apply"), "unchanged")
	require.Contains(t, s.do("status", "--all"), "drift")
	require.Contains(t, s.do("apply", "--force"), "updated")
	require.False(t, s.await("the file is in force", limitedTo(1)).Drifted)

	s.do("stop", "--all", "--reason", "an incident")
	require.Contains(t, s.do("apply"), "left_stopped")
	require.Contains(t, s.do("status", s.name), "stopped: an incident")
	require.Contains(t, s.refuse("resume", s.name), "apply --force")
	require.Contains(t, s.do("apply", "--force", s.name), "started")

	s.list()
	require.NotContains(t, s.do("apply"), s.name)
	testenv.Eventually(t, "Temporal lists it for pruning", func() bool { return strings.Contains(s.do("apply", "--prune"), "removed") })
	s.await("it is pruned", in(starter.StateStopped))

	s.list(s.name)
	s.do("apply")
	s.await("it is back", in(workflows.StateOpen))
	worker.stop(syscall.SIGTERM)
	require.Contains(t, s.do("status", s.name), "no worker is polling")
	require.Contains(t, s.refuse("status", "nobody"), "no such scheduler")
}

func TestALaneOutlivesItsWorker(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.RocketMQ(t), false)
	s.save(p, allDay("local", "rate: 50"))
	run := judge.Run{Published: p.publish(800, nil)}
	doomed := s.start("worker")
	s.do("apply")
	p.awaitMore()
	s.start("worker").awaitLog("worker started")
	require.NoError(t, doomed.cmd.Process.Kill())
	testenv.Eventually(t, "nothing is lost", func() bool {
		time.Sleep(time.Second)
		run.Arrived = p.arrived()
		return run.Tally().Lost == 0
	})
	require.Contains(t, s.do("status", s.name), "its worker stopped answering")
	s.record("crash")
}

func TestFaultsAreNamedAndRetried(t *testing.T) {
	s := newSite(t)
	cluster := testenv.RocketMQ(t)
	p, redis := newPipe(t, cluster, false), testenv.StartRedis(t, "--requirepass", "hunter2")
	redis.Kill()
	p.target = testenv.Unique("late")
	s.save(p, allDay("redis", fmt.Sprintf("rate: 100, redis_address: %q, redis_password: hunter2", redis.Address)))
	published := p.publish(30, nil)
	process := s.start("run")
	errorHas := func(text string) func(starter.Status) bool {
		return func(status starter.Status) bool {
			return status.LastError != nil && strings.Contains(status.LastError.Message, text)
		}
	}

	s.await("the topic is named", errorHas(fmt.Sprintf("%q at %s: the topic does not exist", p.target, cluster.Proxy)))
	s.await("the reason says so", func(status starter.Status) bool { return strings.Contains(status.Reason, "cannot connect") })
	cluster.CreateTopic(t, p.target, false)
	require.Contains(t, s.await("Redis is named", errorHas("Redis at "+redis.Address)).LastError.Message, "on_error: hold")
	s.await("the reason says so", func(status starter.Status) bool {
		return strings.Contains(status.Reason, "limiter is failing, so messages wait")
	})
	require.Empty(t, p.arrived())
	redis.Start(t)
	requireExactlyOnce(t, published, p)

	require.Less(t, strings.Count(process.log(), "the rate limiter is failing"), 10, "repeats are collapsed")
	history := s.workflow("show", "--detailed")
	require.Contains(t, history, "redis_password_in_file")
	require.NotContains(t, history+process.log(), "hunter2")
	require.NotContains(t, history, "confidential")
}
