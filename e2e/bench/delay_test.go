package bench

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/judge"
	"github.com/bufferbridge/bufferbridge/internal/rig"
	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// Four schedulers take turns, so that one window opens each second.
func BenchmarkOpening(b *testing.B) {
	const schedulers, windowsEach = 4, 25
	s := newSite(b)
	s.hire(3)
	pipes, openings := make([]rig.Pipe, schedulers), make([][]judge.Opening, schedulers)
	for i := range pipes {
		pipes[i], _ = s.backlog(1000, kib)
	}
	next := rig.Opening(10*time.Second, time.Second)
	for i := range schedulers * windowsEach {
		openings[i%schedulers] = append(openings[i%schedulers], next)
		next = judge.Opening{Opens: next.Closes, Closes: next.Closes.Add(time.Second)}
	}
	for i, p := range pipes {
		var windows []string
		for id, o := range openings[i] {
			windows = append(windows, rig.Between(fmt.Sprint(id), o, "redis", "rate: 10"))
		}
		s.add(p, windows...)
	}
	s.apply()
	sleepUntil(next.Closes)

	var delays []time.Duration
	for i, p := range pipes {
		arrived := p.Arrived()
		for _, o := range openings[i] {
			delay := time.Minute
			for _, m := range arrived {
				if !m.Sent.Before(o.Opens) {
					delay = min(delay, m.Arrived.Sub(o.Opens))
				}
			}
			delays = append(delays, delay)
		}
	}
	note(b, "opening → first message at the target, median", "%s", judge.Quantile(delays, 0.5))
	under(b, fmt.Sprintf("opening → first message, p99 of %d", len(delays)), judge.Quantile(delays, 0.99), 250*time.Millisecond)
}

// Each config has a target of its own, so a send shows under which it began.
func BenchmarkSignals(b *testing.B) {
	s := newSite(b)
	p, _ := s.backlog(20_000, kib)
	p.TopLevel = "lanes: 3"
	s.hire(3)
	name := s.add(p, rig.AllDay("redis", "rate: 200"))
	s.apply()
	temporal, config, firstTarget := s.Client(), s.Do("render", name), p.Target
	signal := func(signal, input string) (lastSend time.Duration) {
		p.AwaitMore()
		time.Sleep(time.Second)
		at := time.Now()
		require.NoError(b, temporal.SignalWorkflow(b.Context(), workflows.ID(name), "", signal, json.RawMessage(input)))
		time.Sleep(2 * time.Second)
		sends := judge.Run{Arrived: p.Arrived()}.Sends(time.Time{}, time.Now())
		return sends[len(sends)-1].Sub(at)
	}
	var configs, pauses []time.Duration
	for range 10 {
		pauses = append(pauses, signal(workflows.SignalPause, "null"))
		require.NoError(b, temporal.SignalWorkflow(b.Context(), workflows.ID(name), "", workflows.SignalResume, nil))
		target := s.cluster.Topic(b, false)
		configs = append(configs, signal(workflows.SignalUpdateConfig, strings.Replace(config, firstTarget, target, 1)))
		p.Target = target
	}
	under(b, "config signal → last send under the old, worst of 10", slices.Max(configs), time.Second)
	under(b, "pause → last send, worst of 10", slices.Max(pauses), time.Second)
}

// Messages go in turn to the bare pump's buffer and to ours. Both times are the broker's.
func BenchmarkLatency(b *testing.B) {
	const warmUp, samples = 200, 1000
	s := newSite(b)
	bare, ours := rig.NewPipe(b, s.cluster, false), rig.NewPipe(b, s.cluster, false)
	s.pump(bare)
	s.hire(1)
	name := s.add(ours, rig.AllDay("redis", setHigh))
	s.apply()
	s.AwaitOf(name, "it is prepared", rig.Prepared)
	for range warmUp + samples {
		for _, p := range []rig.Pipe{bare, ours} {
			p.Publish(1, func(_ int, m *testenv.Stored) { m.Body = make([]byte, kib) })
			time.Sleep(20 * time.Millisecond)
		}
	}

	latencies := func(p rig.Pipe) (all []time.Duration) {
		p.AwaitArrivals(warmUp + samples)
		arrived := make(map[string]time.Time)
		for _, m := range p.Arrived() {
			arrived[m.Properties[broker.SourceIDHeader]] = m.Arrived
		}
		for _, m := range p.From.Read(b, p.Buffer)[warmUp:] {
			all = append(all, arrived[m.ID].Sub(m.Arrived))
		}
		return all
	}
	theirs, own := latencies(bare), latencies(ours)
	note(b, "buffer → target when idle, median", "%s; bare pump %s", judge.Quantile(own, 0.5), judge.Quantile(theirs, 0.5))
	p99, baseline := judge.Quantile(own, 0.99), judge.Quantile(theirs, 0.99)
	rig.Record(b, rig.Figure{
		Measure: fmt.Sprintf("buffer → target when idle, p99 of %d", samples), Value: fmt.Sprintf("%s; bare pump %s", p99, baseline),
		Target: "≤ bare pump + 10ms", Met: p99 <= baseline+10*time.Millisecond,
	})
}
