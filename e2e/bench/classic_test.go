package bench

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

const classicBacklog = 300_000

// startJavaPump runs Pump.java until the benchmark ends. Each line that is written to the result names a target.
func startJavaPump(s *site, p rig.Pipe) io.Writer {
	jars := filepath.Join(testenv.Need(s.b, "TEST_ROCKETMQ_JARS"), "*")
	cmd := exec.CommandContext(s.b.Context(), "java", "-Xmx512m", "-XX:+UseParallelGC", "-Duser.home="+s.b.TempDir(), "-cp", jars,
		"Pump.java", s.cluster.NameServer, p.Group, p.Buffer)
	cmd.Stderr = os.Stderr
	targets, err := cmd.StdinPipe()
	require.NoError(s.b, err)
	require.NoError(s.b, cmd.Start())
	s.b.Cleanup(func() { _ = cmd.Wait() }) // It was killed.
	return targets
}

// timeToEnd times a forwarder from a tenth of the backlog to its end.
func (s *speed) timeToEnd(b *testing.B, p rig.Pipe) {
	await := func(n int) (count int) {
		for deadline := time.Now().Add(3 * time.Minute); count < n; time.Sleep(20 * time.Millisecond) {
			require.True(b, time.Now().Before(deadline), "only %d have arrived", count)
			count = p.Count()
		}
		return count
	}
	before := await(classicBacklog / 10)
	began, machine := time.Now(), machineCPU(b)
	s.add(b, await(classicBacklog)-before, began, 0, machine)
}

// The forwarders take turns on one backlog. The first round only warms up the broker and the pump.
func BenchmarkClassicThroughput(b *testing.B) {
	s := newSite(b)
	backlog, published := backlogOn(b, s.cluster.ByClassic(), classicBacklog)
	pump := startJavaPump(s, backlog)
	var last rig.Pipe
	lane := func(into *speed) {
		last = s.anew(backlog)
		worker := forward(b, last)
		defer worker.Kill()
		into.timeToEnd(b, last)
	}
	var java, warm, cold speed
	for round := range 4 {
		if round == 1 {
			java, warm, cold = speed{}, speed{}, speed{}
		}
		p := s.anew(backlog)
		_, err := fmt.Fprintln(pump, p.Target)
		require.NoError(b, err)
		java.timeToEnd(b, p)
		lane(&warm)

		// The broker now answers as it does from its disk, with 8 messages at a time. The system may still cache them.
		s.cluster.Configure(b, "accessMessageInMemoryMaxRatio=0")
		lane(&cold)
		s.cluster.Configure(b, "accessMessageInMemoryMaxRatio=40")
	}
	require.Zero(b, sound(b, last, published).Tally().Lost)
	recordRatio(b, "one lane against Java's batched pump", warm.rate(), java.rate(), 0.7)
	recordRatio(b, "cold against that lane", cold.rate(), warm.rate(), 0.5)
	for name, runs := range map[string]speed{"Java's pump": java, "the lane": warm, "the cold lane": cold} {
		note(b, "  "+name, "%.0f msg/s; the whole machine's CPU, %.0f µs a message", runs.rates, judge.Quantile(runs.machineCPU, 0.5))
	}
}

func BenchmarkClassicRate(b *testing.B) {
	// A limit with no burst gives up 2% by design.
	for _, c := range []*paced{{Limit: limiter.Limit{Rate: 10_000, Burst: 10_000}, tolerance: 0.01}, {Limit: limiter.PerSecond(10_000), tolerance: 0.04}} {
		c.on, c.workers, c.lasts = testenv.RocketMQ(b).ByClassic(), 1, 20*time.Second
		c.start(b)
		c.report(b)
	}
}

func BenchmarkClassicSickBroker(b *testing.B) {
	const rate = 2000
	s := newSite(b)
	healthy, sick := testenv.FragileRocketMQ(b)
	p, _ := backlogOn(b, s.cluster.ByClassic(), 30*rate)
	p.To, p.Target = healthy.ByClassic(), healthy.Topic(b, false)
	sick.CreateTopic(b, p.Target, false)
	sick.Sicken(b)
	s.hire(1)
	opening := rig.Opening(7*time.Second, 20*time.Second)
	s.add(p, rig.Between("1", opening, "redis", fmt.Sprint("burst: 100, rate: ", rate)))
	s.apply()
	sleepUntil(opening.Closes.Add(time.Second))
	require.Zero(b, sick.Count(b, p.Target))
	recordRatio(b, "with one of two brokers sick, against the limit", float64(p.Count())/opening.Closes.Sub(opening.Opens).Seconds(), rate, 0.95)
}
