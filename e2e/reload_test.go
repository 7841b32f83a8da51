package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/judge"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/starter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func TestEveryKindOfChangeUnderLoad(t *testing.T) {
	s := newSite(t)
	secure, redis := testenv.SecureRocketMQ(t), testenv.StartRedis(t)
	first := newPipe(t, testenv.RocketMQ(t), false)
	first.rocketMQKeys = "buffer_consumer_tag_filter: paid"
	published := first.publish(2400, func(i int, m *testenv.Stored) { m.Tag = []string{"paid", "paid", "free"}[i%3] })

	otherTarget := first
	otherTarget.target = first.to.Topic(t, false)
	otherCluster := first
	otherCluster.to, otherCluster.target = secure, secure.Topic(t, false)
	otherCluster.rocketMQKeys += `
  target_producer_tls: {ca_ref: "file:ca.pem"}
  target_producer_access_key: bridge
  target_producer_secret_key_ref: env:BUFFERBRIDGE_TARGET_KEY`
	// A group has a position of its own, so this one is given other messages to forward.
	otherGroup := first
	otherGroup.group, otherGroup.rocketMQKeys = first.from.Group(t, false), "buffer_consumer_tag_filter: free"
	first.from.Pin(t, first.buffer, otherGroup.group)
	otherBuffer := newPipe(t, first.from, false)
	otherBuffer.target, otherBuffer.topLevel = first.target, "worker_threads: 7"
	published = append(published, otherBuffer.publish(800, nil)...)

	s.write("secrets/ca.pem", secure.CA)
	s.env = []string{"BUFFERBRIDGE_TARGET_KEY=" + secure.SecretKey}
	s.save(first, allDay("local", "rate: 30"))
	process := s.start("run", "--secrets-dir", "secrets", "--limiter_redis_address", redis.Address)
	first.awaitMore()
	generation := 1
	change := func(p pipe, window string) {
		t.Helper()
		s.save(p, window)
		generation++
		s.await("the change is in force", func(status starter.Status) bool { return status.Generation == generation })
	}
	for i, p := range []pipe{otherTarget, otherCluster, otherGroup, otherBuffer, first} {
		change(p, allDay([]string{"redis", "local"}[i%2], "rate: 30"))
		p.awaitMore()
	}

	var gaps []judge.Opening
	for _, closing := range []string{
		between("1", opening(-time.Hour, time.Hour+4*time.Second), "local", "rate: 30"),
		strings.Replace(allDay("local", "rate: 30"), "enable: true", "enable: false", 1),
	} {
		change(first, closing)
		s.await("the window is closed", func(status starter.Status) bool {
			return status.State == workflows.StateClosed && len(status.Lanes) == 0
		})
		gap := judge.Opening{Opens: time.Now()}
		time.Sleep(3 * time.Second)
		gap.Closes = time.Now()
		gaps = append(gaps, gap)
		change(first, allDay("local", "rate: 30"))
		first.awaitMore()
	}

	// Each buffer and group is drained by a scheduler of its own, the first still by the one under test.
	names := []string{s.name, s.name + "_group", s.name + "_buffer"}
	for i, p := range []pipe{first, otherGroup, otherBuffer} {
		s.write("conf/"+names[i]+".yml", p.yaml(allDay("local", "rate: 400")))
	}
	s.list(names...)
	run := requireExactlyOnce(t, published, first, otherTarget, otherCluster)
	for _, gap := range gaps {
		require.Empty(t, run.Sends(gap.Opens, gap.Closes))
	}
	require.NotContains(t, process.log()+s.workflow("show", "--detailed"), secure.SecretKey)
}

func TestAMendedSecretIsUsedWithoutARestart(t *testing.T) {
	s := newSite(t)
	secure := testenv.SecureRocketMQ(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	p.to, p.target = secure, secure.Topic(t, false)
	p.rocketMQKeys = "target_producer_access_key: bridge\n  target_producer_secret_key_ref: file:key"
	s.save(p, allDay("local", "rate: 100"))
	s.write("secrets/key", "wrong")
	p.publish(20, nil)
	s.start("run", "--secrets-dir", "secrets").awaitLog("check the access key")
	s.write("secrets/key", secure.SecretKey)
	p.awaitArrivals(20)
	s.await("it is prepared", prepared)
}

func TestAReloadDoesNotRefillABucket(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	s.save(p, allDay("local", "rate: 2, burst: 40"))
	p.publish(500, nil)
	s.start("run")
	p.awaitArrivals(40)
	for threads := 1; threads <= 3; threads++ {
		p.topLevel = fmt.Sprint("worker_threads: ", threads)
		s.save(p, allDay("local", "rate: 2, burst: 40"))
		s.await("the reload is in force", func(status starter.Status) bool { return status.Generation == threads+1 })
		p.awaitArrivals(len(p.arrived()) + 3)
	}
	run := judge.Run{Arrived: p.arrived()}
	require.NoError(t, run.CheckRate(run.Sends(time.Time{}, time.Now()), limiter.Limit{Rate: 2, Burst: 41}))
}

func TestEveryWayOfSaving(t *testing.T) {
	s := newSite(t)
	p := newPipe(t, testenv.StartStandIn(t), false)
	file := "conf/" + s.name + ".yml"
	s.save(p, allDay("local", "rate: 1"))
	s.start("worker")
	s.start("apply", "--watch")
	s.await("the first file is in force", limitedTo(1))

	swaps := 0
	swap := func(text string) {
		swaps++
		version := fmt.Sprint("..v", swaps)
		s.write("conf/"+version+"/s.yml", text)
		require.NoError(t, os.Symlink(version, s.path("conf/..data_tmp")))
		require.NoError(t, os.Rename(s.path("conf/..data_tmp"), s.path("conf/..data")))
		require.NoError(t, os.RemoveAll(s.path(fmt.Sprint("conf/..v", swaps-1))))
	}
	ways := []func(text string){
		func(text string) { s.write(file, text) },
		func(text string) {
			s.write("conf/.draft", text)
			require.NoError(t, os.Rename(s.path("conf/.draft"), s.path(file)))
		},
		func(text string) {
			require.NoError(t, os.Remove(s.path(file)))
			time.Sleep(time.Second)
			s.write(file, text)
		},
		func(text string) { // The file becomes a ConfigMap's link…
			swap(text)
			require.NoError(t, os.Remove(s.path(file)))
			require.NoError(t, os.Symlink("..data/s.yml", s.path(file)))
		},
		swap, // …and from then on only the folder behind it changes.
		swap,
	}
	for i := range 3 * len(ways) {
		rate := i + 2
		ways[i%len(ways)](p.yaml(allDay("local", fmt.Sprint("rate: ", rate))))
		require.Equal(t, rate, s.await("the save is in force", limitedTo(float64(rate))).Generation)
	}
}

func TestSchedulersComeAndGoAndABadFileSpoilsNoOther(t *testing.T) {
	s := newSite(t)
	p, other := newPipe(t, testenv.StartStandIn(t), false), s.name+"_other"
	saveOther := func(rate int) { s.write("conf/"+other+".yml", p.yaml(allDay("local", fmt.Sprint("rate: ", rate)))) }
	s.save(p, allDay("local", "rate: 1"))
	process := s.start("run")
	s.await("the first is running", limitedTo(1))

	saveOther(2)
	s.list(s.name, other)
	s.awaitOf(other, "the second is added", limitedTo(2))

	for i, spoil := range []struct{ file, text, logged string }{
		{s.name + ".yml", p.yaml(allDay("local", "rate: fast")), `rate is \"fast\"`},
		{s.name + ".yml", "", s.name + ".yml: is empty"},
		{"conf.yml", "", "conf.yml: is empty"},
	} {
		s.write("conf/"+spoil.file, spoil.text)
		saveOther(3 + i)
		process.awaitLog(spoil.logged)
		s.awaitOf(other, "the second follows its own file", limitedTo(float64(3+i)))
		require.Equal(t, 1, s.await("the first is as it was", in(workflows.StateOpen)).Generation)
	}

	s.save(p, allDay("local", "rate: 1"))
	s.list(s.name+", enabled: false", other)
	require.Equal(t, "disabled in the config files", s.await("the first is disabled", in(starter.StateStopped)).Reason)
	s.list(s.name)
	s.await("the first is back", in(workflows.StateOpen))
	require.Equal(t, "removed from the config files", s.awaitOf(other, "the second is removed", in(starter.StateStopped)).Reason)
	require.NotContains(t, s.do("status"), other)
}
