package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// followAdvice waits for a retention risk in a state, and runs the command that its advice names.
func (s *site) followAdvice(state workflows.State) {
	s.t.Helper()
	isRisk := func(c status.Concern) bool { return c.Code == "retention_risk" }
	seen := s.awaitBacklog(s.reader(), "it is at risk while "+string(state), func(s status.Scheduler) bool {
		return s.State == state && slices.ContainsFunc(s.Concerns, isRisk)
	})
	advice := seen.Concerns[slices.IndexFunc(seen.Concerns, isRisk)].Advice
	require.Contains(s.t, s.Do("status", s.Name), advice)
	command := regexp.MustCompile("`bufferbridge (.*?)`").FindStringSubmatch(advice)
	require.NotNil(s.t, command, advice)
	values := strings.NewReplacer("NAME", s.Name, "N", "5", "R", "10", "D", "1h")
	s.Do(strings.Fields(values.Replace(command[1]))...)
}

func TestAdviceMovesMessagesAndARemovalTellsWhatIsLeft(t *testing.T) {
	s, k := newSite(t), testenv.Kafka(t)
	p := rig.NewPipe(t, k, false)
	p.Buffer = k.TopicWith(t, 4, "retention.ms", "3600000")
	p.TopLevel = "accept_retention_loss: true"
	p.Publish(2000, nil)
	s.Save(p, rig.With(rig.Between("now", rig.Opening(-time.Minute, 4*time.Hour), "local", "rate: 100"), "max_messages: 10"))
	s.Worker()
	s.Do("apply")
	p.AwaitArrivals(10)
	s.followAdvice(workflows.StateClosed) // The quota is used up.
	p.AwaitArrivals(15)

	s.Save(p, rig.Between("later", rig.Opening(6*time.Hour, time.Hour), "local", "rate: 100"))
	s.Do("apply")
	s.Do("stop", s.Name)
	s.followAdvice(workflows.StateStopped)
	s.followAdvice(workflows.StateClosed)
	p.AwaitMore()
	s.Do("pause", s.Name)
	s.followAdvice(workflows.StatePaused)
	p.AwaitMore()

	broken := p
	broken.Target = testenv.Unique("missing")
	s.Save(broken, rig.AllDay("local", "rate: 100"))
	s.Do("apply")
	seen := s.awaitBacklog(s.reader(), "the target is missed", func(s status.Scheduler) bool { return s.Failing() && s.Backlog.Known != nil })
	require.Equal(t, "depends on when the fault is mended", seen.Backlog.Forecast)
	require.Zero(t, seen.Backlog.DrainsAt)
	require.Zero(t, seen.Backlog.ClearsAt)

	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Do("apply")
	s.Do("stop", s.Name)
	sent := p.Count()
	s.List()
	_, stderr, err := s.Execute(s.Binary, "apply", "--prune")
	require.NoError(t, err, stderr)
	require.Regexp(t, `it is removed with messages in its buffer, [1-9]\d* now`, stderr)
	testenv.Eventually(t, "it is no longer listed", func() bool { return !strings.Contains(s.Do("status"), s.Name) })
	require.NotContains(t, s.Do("apply", "--prune"), "removed")
	require.Equal(t, sent, p.Count())
	require.Contains(t, s.Do("history", s.Name), "release", "its past is kept")
}

func TestADeletionAtTheRetentionIsForetoldAndThenTold(t *testing.T) {
	s := newSite(t)
	k := testenv.StartKafkaNodes(t, 1, "log.retention.check.interval.ms=500", "log.initial.task.delay.ms=0")
	p := rig.NewPipe(t, k.KafkaCluster, false)
	p.Buffer = k.TopicWith(t, 4, "retention.ms", "3600000")
	p.TopLevel = "accept_retention_loss: true"
	p.Publish(20, nil)
	s.Save(p, rig.Between("later", rig.Opening(6*time.Hour, time.Hour), "local", "rate: 100"))
	s.Start("run")
	s.Await("it is prepared", rig.Prepared)
	s.Do("release", s.Name, "4")
	reader := s.reader()
	seen := s.awaitBacklog(reader, "the backlog is seen", waiting(16))
	require.EqualValues(t, 16, seen.Backlog.AtRisk)
	require.Equal(t, status.Trouble, seen.Level())

	// A shorter retention stands in for the hour that would have to pass. The broker's own cleaner deletes the records.
	_, err := k.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("1000")}}, p.Buffer)
	require.NoError(t, err)
	seen = s.awaitBacklog(reader, "the broker has deleted them", waiting(0))
	require.Contains(t, titles(seen), "Messages lost", "no lane has run since")

	s.Do("override", s.Name, "--open", "--rate", "100", "--for", "1h")
	seen = s.awaitBacklog(reader, "a lane finds the loss", func(s status.Scheduler) bool { return s.Counts.Lost == 16 })
	require.Contains(t, titles(seen), "Messages lost")
	require.Equal(t, 4, p.Count())
}
