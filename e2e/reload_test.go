package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestEveryKindOfChangeUnderLoad(t *testing.T) {
	s := newSite(t)
	secure, redis := testenv.SecureRocketMQ(t), testenv.StartRedis(t)
	first := rig.NewPipe(t, testenv.RocketMQ(t), false)
	first.RocketMQKeys = "buffer_consumer_tag_filter: paid"
	published := first.Publish(2400, func(i int, m *testenv.Stored) { m.Tag = []string{"paid", "paid", "free"}[i%3] })

	otherTarget := first
	otherTarget.Target = first.To.Topic(t, false)
	otherCluster := first
	otherCluster.To, otherCluster.Target = secure, secure.Topic(t, false)
	otherCluster.RocketMQKeys += `
  target_producer_tls: {ca_ref: "file:ca.pem"}
  target_producer_access_key: bridge
  target_producer_secret_key_ref: env:BUFFERBRIDGE_TARGET_KEY`
	// Each group has its own offsets, so this group is given other messages to forward.
	otherGroup := first
	otherGroup.Group, otherGroup.RocketMQKeys = first.From.Group(t, false), "buffer_consumer_tag_filter: free"
	first.From.Pin(t, first.Buffer, otherGroup.Group)
	otherBuffer := rig.NewPipe(t, first.From, false)
	otherBuffer.Target, otherBuffer.TopLevel = first.Target, "worker_threads: 7"
	published = append(published, otherBuffer.Publish(800, nil)...)

	s.Write("secrets/ca.pem", secure.CA)
	s.Env = []string{"BUFFERBRIDGE_TARGET_KEY=" + secure.SecretKey}
	s.Save(first, rig.AllDay("local", "rate: 30"))
	process := s.Start("run", "--secrets-dir", "secrets", "--limiter_redis_address", redis.Address)
	first.AwaitMore()
	generation := 1
	change := func(p rig.Pipe, window string) {
		t.Helper()
		s.Save(p, window)
		generation++
		s.Await("the change is in force", func(status status.Scheduler) bool { return status.Generation == generation })
	}
	for i, p := range []rig.Pipe{otherTarget, otherCluster, otherGroup, otherBuffer, first} {
		change(p, rig.AllDay([]string{"redis", "local"}[i%2], "rate: 30"))
		p.AwaitMore()
	}

	var gaps []judge.Opening
	for _, closing := range []string{
		rig.Between("1", rig.Opening(-time.Hour, time.Hour+4*time.Second), "local", "rate: 30"),
		strings.Replace(rig.AllDay("local", "rate: 30"), "enable: true", "enable: false", 1),
	} {
		change(first, closing)
		s.Await("the window is closed", func(status status.Scheduler) bool {
			return status.State == workflows.StateClosed && len(status.Lanes) == 0
		})
		gap := judge.Opening{Opens: time.Now()}
		time.Sleep(3 * time.Second)
		gap.Closes = time.Now()
		gaps = append(gaps, gap)
		change(first, rig.AllDay("local", "rate: 30"))
		first.AwaitMore()
	}

	// Each buffer and group is drained by a scheduler of its own, the first still by the one under test.
	names := []string{s.Name, s.Name + "_group", s.Name + "_buffer"}
	for i, p := range []rig.Pipe{first, otherGroup, otherBuffer} {
		s.Write("conf/"+names[i]+".yml", p.YAML(rig.AllDay("local", "rate: 400")))
	}
	s.List(names...)
	run := requireExactlyOnce(t, published, first, otherTarget, otherCluster)
	for _, gap := range gaps {
		require.Empty(t, run.Sends(gap.Opens, gap.Closes))
	}
	require.NotContains(t, process.Log()+s.Workflow("show", "--detailed"), secure.SecretKey)
}

func TestAMendedSecretIsUsedWithoutARestart(t *testing.T) {
	s := newSite(t)
	secure := testenv.SecureRocketMQ(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	p.To, p.Target = secure, secure.Topic(t, false)
	p.RocketMQKeys = "target_producer_access_key: bridge\n  target_producer_secret_key_ref: file:key"
	s.Save(p, rig.AllDay("local", "rate: 100"))
	s.Write("secrets/key", "wrong")
	p.Publish(20, nil)
	s.Start("run", "--secrets-dir", "secrets").AwaitLog("check the access key")
	s.Write("secrets/key", secure.SecretKey)
	p.AwaitArrivals(20)
	s.Await("it is prepared", rig.Prepared)
}

func TestAReloadDoesNotRefillABucket(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	s.Save(p, rig.AllDay("local", "rate: 2, burst: 40"))
	p.Publish(500, nil)
	s.Start("run")
	p.AwaitArrivals(40)
	for threads := 1; threads <= 3; threads++ {
		p.TopLevel = fmt.Sprint("worker_threads: ", threads)
		s.Save(p, rig.AllDay("local", "rate: 2, burst: 40"))
		s.Await("the reload is in force", func(status status.Scheduler) bool { return status.Generation == threads+1 })
		p.AwaitArrivals(p.Count() + 3)
	}
	run := judge.Run{Arrived: p.Arrived()}
	require.NoError(t, run.CheckRate(run.Sends(time.Time{}, time.Now()), limiter.Limit{Rate: 2, Burst: 41}))
}

func TestEveryWayOfSaving(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.StartStandIn(t), false)
	file := "conf/" + s.Name + ".yml"
	s.Save(p, rig.AllDay("local", "rate: 1"))
	s.Start("worker")
	s.Start("apply", "--watch")
	s.Await("the first file is in force", rig.LimitedTo(1))

	swaps := 0
	swap := func(text string) {
		swaps++
		version := fmt.Sprint("..v", swaps)
		s.Write("conf/"+version+"/s.yml", text)
		require.NoError(t, os.Symlink(version, s.Path("conf/..data_tmp")))
		require.NoError(t, os.Rename(s.Path("conf/..data_tmp"), s.Path("conf/..data")))
		require.NoError(t, os.RemoveAll(s.Path(fmt.Sprint("conf/..v", swaps-1))))
	}
	ways := []func(text string){
		func(text string) { s.Write(file, text) },
		func(text string) {
			s.Write("conf/.draft", text)
			require.NoError(t, os.Rename(s.Path("conf/.draft"), s.Path(file)))
		},
		func(text string) {
			require.NoError(t, os.Remove(s.Path(file)))
			time.Sleep(time.Second)
			s.Write(file, text)
		},
		func(text string) { // The file becomes a ConfigMap's link…
			swap(text)
			require.NoError(t, os.Remove(s.Path(file)))
			require.NoError(t, os.Symlink("..data/s.yml", s.Path(file)))
		},
		swap, // …and from then on only the folder behind it changes.
		swap,
	}
	for i := range 3 * len(ways) {
		rate := i + 2
		ways[i%len(ways)](p.YAML(rig.AllDay("local", fmt.Sprint("rate: ", rate))))
		require.Equal(t, rate, s.Await("the save is in force", rig.LimitedTo(float64(rate))).Generation)
	}
}

func TestSchedulersComeAndGoAndABadFileSpoilsNoOther(t *testing.T) {
	s := newSite(t)
	p, other := rig.NewPipe(t, testenv.StartStandIn(t), false), s.Name+"_other"
	saveOther := func(rate int) { s.Write("conf/"+other+".yml", p.YAML(rig.AllDay("local", fmt.Sprint("rate: ", rate)))) }
	s.Save(p, rig.AllDay("local", "rate: 1"))
	process := s.Start("run")
	s.Await("the first is running", rig.LimitedTo(1))

	saveOther(2)
	s.List(s.Name, other)
	s.AwaitOf(other, "the second is added", rig.LimitedTo(2))

	for i, spoil := range []struct{ file, text, logged string }{
		{s.Name + ".yml", p.YAML(rig.AllDay("local", "rate: fast")), `rate is \"fast\"`},
		{s.Name + ".yml", "", s.Name + ".yml: is empty"},
		{"conf.yml", "", "conf.yml: is empty"},
	} {
		s.Write("conf/"+spoil.file, spoil.text)
		saveOther(3 + i)
		process.AwaitLog(spoil.logged)
		s.AwaitOf(other, "the second follows its own file", rig.LimitedTo(float64(3+i)))
		require.Equal(t, 1, s.Await("the first is as it was", rig.In(workflows.StateOpen)).Generation)
	}

	s.Save(p, rig.AllDay("local", "rate: 1"))
	s.List(s.Name+", enabled: false", other)
	require.Equal(t, "disabled in the config files", s.Await("the first is disabled", rig.In(workflows.StateStopped)).Reason)
	s.List(s.Name)
	s.Await("the first is back", rig.In(workflows.StateOpen))
	require.Equal(t, "removed from the config files", s.AwaitOf(other, "the second is removed", rig.In(workflows.StateStopped)).Reason)
	require.NotContains(t, s.Do("status"), other)
}
