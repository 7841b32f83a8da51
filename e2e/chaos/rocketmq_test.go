package chaos

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// These trials share the cluster that may be killed, so they run one at a time.
func TestRocketMQ(t *testing.T) {
	t.Parallel()
	for _, protocol := range []rocketmq.Protocol{rocketmq.GRPC, rocketmq.Classic} {
		run := func(name string, trial func(*testing.T, *twoBrokers)) {
			t.Run(string(protocol)+"/"+name, func(t *testing.T) { trial(t, newTwoBrokers(t, protocol)) })
		}
		run("BacklogOnOneOfTwoBrokers", backlogOnOneBroker)
		run("SickBrokerOfFIFOTarget", sickBrokerOfFIFOTarget)
		run("SickBrokerOfNormalTarget", sickBrokerOfNormalTarget)
		run("TooLargeForTheBroker", tooLargeForTheBroker)
	}
	t.Run("ProxyRestarted", func(t *testing.T) { restarted(t, "proxy") })
	t.Run("BrokerKilled", func(t *testing.T) { restarted(t, "broker") })
	t.Run("ProtocolChanged", func(t *testing.T) { protocolChanged(t, "popConsumerKVServiceEnable=false") })
	t.Run("ProtocolChangedWherePopFollowsPulls", func(t *testing.T) { protocolChanged(t, "popConsumerKVServiceEnable=true") })
	t.Run("classic/MessagesDeleted", messagesDeleted)
	t.Run("classic/LogShrank", logShrank)
}

func backlogOnOneBroker(t *testing.T, b *twoBrokers) {
	tr := newTrial(t)
	tr.cluster = b.Cluster
	empty := b.second
	f := tr.add(load{name: "single", lanes: 1, rate: 400, lasts: 30 * time.Second})
	empty.CreateTopic(t, f.Buffer, false)
	empty.CreateGroup(t, f.Group, false)
	empty.Pin(t, f.Buffer, f.Group)
	tr.open()

	tr.judgeExactlyOnce()
	tr.atFullRate("rate", f, tr.opening.Opens.Add(2*time.Second), tr.opening.Opens.Add(27*time.Second))
}

func restarted(t *testing.T, process string) {
	tr := newTrial(t)
	var other testenv.Cluster
	tr.cluster, other = testenv.FragileRocketMQ(t)
	tr.addMixed(40 * time.Second)
	tr.addClassic(40 * time.Second)
	for _, f := range tr.flows {
		other.CreateGroup(t, f.Group, f.fifo) // The proxy asks any broker whether a group is orderly.
	}
	tr.open()
	// A broker writes a group's offsets to disk every five seconds. Killed before the first write, it has no offsets.
	time.Sleep(5 * time.Second)

	stack(t, "kill", "rocketmq-fragile", process)
	killed := time.Now()
	time.Sleep(10 * time.Second)
	stack(t, "up", "rocketmq-fragile")
	returned := time.Now()

	tr.judge(map[string]time.Duration{"proxy": 3 * time.Second, "broker": 10 * time.Second}[process]) // A broker also forgets its latest offsets.
	tr.note("it was away for", "%s", returned.Sub(killed).Round(time.Second))
	for _, f := range tr.flows {
		if process == "proxy" && f.isClassic() {
			tr.atFullRate(f.name+": rate with no proxy", f, killed, killed.Add(10*time.Second))
		} else {
			tr.within(f.name+": forwarding again after", f.resumedAfter(returned), 15*time.Second)
		}
	}
}

func protocolChanged(t *testing.T, setting string) {
	tr := newTrial(t)
	tr.cluster, _ = testenv.FragileRocketMQ(t)
	tr.cluster.Configure(t, setting)
	t.Cleanup(func() { tr.cluster.Configure(t, "popConsumerKVServiceEnable=false") })
	f := tr.add(load{name: "changing", lanes: 2, rate: 200, lasts: 40 * time.Second})
	tr.open()
	for _, to := range []testenv.Cluster{tr.cluster.ByClassic(), tr.cluster, tr.cluster.ByClassic(), tr.cluster} {
		f.From, f.To = to, to
		tr.apply()
		time.Sleep(6 * time.Second)
	}
	tr.judge(8 * time.Second) // A poll that a gRPC lane left open may take messages that the next lane reads too.
}

func messagesDeleted(t *testing.T) {
	tr := newTrial(t)
	mq, _ := testenv.FragileRocketMQ(t)
	p := rig.NewPipe(t, mq.ByClassic(), false)
	tr.Save(p, rig.AllDay("local", "rate: 1000"))
	// These fill more than one file of the broker's log.
	published := p.Publish(1500, func(_ int, m *testenv.Stored) { m.Body = make([]byte, 64<<10) })
	mq.Configure(t, "fileReservedTime=0")
	t.Cleanup(func() { mq.Configure(t, "fileReservedTime=72") })
	testenv.Eventually(t, "the broker has deleted some", func() bool {
		mq.DeleteExpired(t)
		return mq.Deleted(t, p.Buffer) > 0
	})
	mq.Configure(t, "fileReservedTime=72")
	time.Sleep(time.Second)
	deleted := mq.Deleted(t, p.Buffer)

	tr.hire()
	tr.Do("apply")
	s := tr.Await("all are accounted for", func(s status.Scheduler) bool { return s.Counts.Forwarded+s.Counts.Lost >= int64(len(published)) })
	require.EqualValues(t, deleted, s.Counts.Lost)
	require.Equal(t, len(published)-deleted, p.Count())
	require.Contains(t, tr.Do("status"), "LOST")
}

// The broker comes back with an older copy of its disk, as after a power cut, and gives the old offsets to new messages.
func logShrank(t *testing.T) {
	tr := newTrial(t)
	mq, _ := testenv.FragileRocketMQ(t)
	p := rig.NewPipeBetween(t, mq.ByClassic(), tr.cluster, false)
	tr.Save(p, rig.AllDay("local", "rate: 1000"))
	published := p.Publish(100, nil)
	time.Sleep(time.Second)
	store, older := filepath.Join(testenv.Need(t, "TEST_ROCKETMQ_FRAGILE"), "store"), filepath.Join(t.TempDir(), "store")
	tr.Must("cp", "-a", store, older)
	published = append(published, p.Publish(200, nil)...)
	tr.hire()
	tr.Do("apply")
	p.AwaitArrivals(len(published))

	stack(t, "kill", "rocketmq-fragile", "broker")
	require.NoError(t, os.RemoveAll(store))
	tr.Must("cp", "-a", older, store)
	for _, worker := range tr.workers { // They must not see the log before it has grown again.
		worker.Signal(syscall.SIGSTOP)
	}
	stack(t, "up", "rocketmq-fragile")
	published = append(published, p.Publish(400, nil)...)
	for _, worker := range tr.workers {
		worker.Signal(syscall.SIGCONT)
	}
	tally := rig.Settle(published, p).Tally()
	require.Equal(t, judge.Tally{Duplicated: tally.Duplicated}, tally)
	tr.note("duplicates", "%d", tally.Duplicated)
}

func stack(t *testing.T, args ...string) {
	t.Helper()
	output, err := exec.Command("../../dev/stack", args...).CombinedOutput()
	require.NoError(t, err, string(output))
}
