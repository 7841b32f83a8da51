package chaos

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestWorkerStopped(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	single := tr.addMixed(55 * time.Second)
	classic := tr.addClassic(55 * time.Second)
	tr.open()

	// One worker, and then a rolling restart of all.
	victim := tr.hostOf(single)
	tr.lose(victim)
	began := time.Now()
	victim.Stop(syscall.SIGTERM)
	tr.hire()
	for _, old := range slices.Clone(tr.workers) {
		tr.lose(old)
		old.Signal(syscall.SIGTERM)
		tr.hire()
		time.Sleep(4 * time.Second)
		defer old.AwaitCleanExit()
	}
	ended := time.Now()

	tr.judgeExactlyOnce()
	tr.within("longest that a lane was away", single.LongestGap(began, ended), 2*time.Second)
	tr.within("likewise by the classic protocol", classic.LongestGap(began, ended), 2*time.Second)
}

func TestWorkerKilled(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	single := tr.addMixed(55 * time.Second)
	classic := tr.addClassic(55 * time.Second)
	tr.open()

	kills := make(map[int]time.Time) // by pid
	began := time.Now()
	for _, f := range []*flow{single, classic} {
		victim := tr.hostOf(f)
		tr.lose(victim)
		victim.Kill()
		kills[victim.PID] = time.Now()
		time.Sleep(17 * time.Second)
		tr.hire()
	}
	ended := time.Now()

	duplicates := tr.judge(4 * time.Second)
	tr.within("longest that a lane was away", single.LongestGap(began, ended), 15*time.Second)
	tr.within("likewise by the classic protocol", classic.LongestGap(began, ended), 15*time.Second)
	require.Less(t, classic.LongestGap(began, classic.lastSend()), 45*time.Second, "the lane has waited for the dead one's locks to lapse")
	var oldest time.Duration
	for _, f := range tr.flows {
		for _, first := range firstCopies(f.Run) {
			age := time.Duration(-1)
			for pid, at := range kills {
				// A classic id does not name its sender, so such a message is put down to the next kill.
				nextAfter := at.After(first.Sent) && (age < 0 || at.Sub(first.Sent) < age)
				if f.isClassic() && nextAfter || !f.isClassic() && judge.SentBy(first, pid) {
					age = at.Sub(first.Sent)
				}
			}
			require.Positive(t, age, "%s: a duplicate that no killed worker had sent", f.name)
			oldest = max(oldest, age)
		}
	}
	tr.within(fmt.Sprintf("the %d duplicates were first sent before a kill by", duplicates), oldest, time.Second)
}

// firstCopies returns the first arrival of each message that came more than once.
func firstCopies(run judge.Run) (firsts []testenv.Stored) {
	copies := make(map[string][]testenv.Stored)
	for _, m := range run.Arrived {
		id := m.Properties[broker.SourceIDHeader]
		copies[id] = append(copies[id], m)
	}
	for _, all := range copies {
		if len(all) > 1 {
			firsts = append(firsts, slices.MinFunc(all, func(a, b testenv.Stored) int { return a.Sent.Compare(b.Sent) }))
		}
	}
	return firsts
}

func TestWorkerFrozenPastTheClose(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	single := tr.addMixed(40 * time.Second)
	tr.addClassic(40 * time.Second)
	tr.hire()
	tr.opening = rig.Opening(7*time.Second, 25*time.Second)
	next := judge.Opening{Opens: tr.opening.Closes.Add(10 * time.Second), Closes: tr.opening.Closes.Add(time.Hour)}
	for _, f := range tr.flows {
		f.openings = []judge.Opening{tr.opening, next}
	}
	tr.apply()
	tr.awaitFlow()

	// The freeze outlasts a send's timeout, which ends a send that was caught just after the last check.
	victim := tr.hostOf(single)
	victim.Signal(syscall.SIGSTOP)
	frozen := time.Now()
	sleepUntil(tr.opening.Closes.Add(2 * time.Second))
	victim.Signal(syscall.SIGCONT)

	tr.judge(3 * time.Second)
	require.NotEmpty(t, single.By(victim.PID).Sends(tr.opening.Opens, frozen))
	late := 0
	for _, f := range tr.flows {
		for _, m := range f.By(victim.PID).Arrived {
			if m.Arrived.After(tr.opening.Closes) && m.Sent.Before(next.Opens) {
				require.Less(t, m.Sent.Sub(frozen), f.Spread(), "%s: the send had not begun", f.name)
				late++
			}
		}
	}
	tr.note("sends that the thawed worker completed", "%d", late)
	// This figure has no goal. Each long poll that the frozen worker left open can take one more task, which must time
	// out.
	tr.note("longest that a lane was away, until the close", "%s", single.LongestGap(frozen, tr.opening.Closes).Round(time.Millisecond))
}

// hireBehindRelays starts three workers, each of which reaches Temporal through a relay of its own.
func (tr *trial) hireBehindRelays(t *testing.T) map[*rig.Process]*testenv.Relay {
	t.Helper()
	relays := make(map[*rig.Process]*testenv.Relay)
	for range 3 {
		relay := testenv.StartRelay(t, tr.Temporal)
		worker := tr.Worker("--temporal-address", relay.Address)
		tr.workers = append(tr.workers, worker)
		relays[worker] = relay
	}
	return relays
}

func TestWorkerCutOffFromTemporal(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	single := tr.addMixed(45 * time.Second)
	relays := tr.hireBehindRelays(t)
	tr.open()

	victim := tr.hostOf(single)
	tr.lose(victim)
	relays[victim].Set(testenv.Fault{Cut: true})
	replacement := tr.hostOf(single)
	replaced := time.Now()
	time.Sleep(15 * time.Second)
	relays[victim].Set(testenv.Fault{})
	mended := time.Now()

	tr.judgeExactlyOnce()
	own, beside := single.By(victim.PID).Sends(replaced, mended), single.By(replacement.PID).Sends(replaced, mended)
	require.NotEmpty(t, own)
	require.NotEmpty(t, beside)
	tr.note("sends side by side, within the one limit", "%d and %d", len(own), len(beside))
	last := single.By(victim.PID).Sends(replaced, time.Now())
	tr.within("the replaced lane ended after the mending", last[len(last)-1].Sub(mended), 5*time.Second)
}

// A queue has one reader, so the successor takes it from a lane that may still be running.
func TestClassicLaneReplaced(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"Frozen", "CutOffFromTemporal"} {
		t.Run(fault, func(t *testing.T) {
			tr := newTrial(t)
			single := tr.addClassic(45 * time.Second)
			relays := tr.hireBehindRelays(t)
			tr.open()

			victim, began := tr.hostOf(single), time.Now()
			tr.lose(victim)
			if fault == "Frozen" {
				victim.Signal(syscall.SIGSTOP)
			}
			relays[victim].Set(testenv.Fault{Cut: true})
			time.Sleep(25 * time.Second)
			victim.Signal(syscall.SIGCONT)
			time.Sleep(5 * time.Second)
			relays[victim].Set(testenv.Fault{})
			ended := time.Now()

			tr.judge(3 * time.Second)
			tr.within("longest that the lane was away", single.LongestGap(began, ended), 15*time.Second)
		})
	}
}

func TestNoWorkerAtTheOpening(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "shared", lanes: 3, rate: 400, lasts: 30 * time.Second})
	tr.opening = rig.Opening(20*time.Second, 30*time.Second)
	f.openings = []judge.Opening{tr.opening, {Opens: tr.opening.Closes.Add(3 * time.Second), Closes: tr.opening.Closes.Add(time.Hour)}}
	tr.hire()
	tr.apply()
	tr.AwaitOf(f.scheduler, "it is prepared", rig.Prepared)
	for _, worker := range slices.Clone(tr.workers) {
		tr.lose(worker)
		worker.Kill()
	}

	sleepUntil(tr.opening.Opens.Add(10 * time.Second))
	require.Zero(t, f.Count())
	hired := time.Now()
	tr.hire()

	tr.judgeExactlyOnce()
	tr.within("first send after a worker's start", f.resumedAfter(hired), 5*time.Second)
	tr.atFullRate("the rest of the window", f, hired.Add(f.resumedAfter(hired)), tr.opening.Closes)
}

func TestLanesSpread(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "shared", lanes: 1, rate: 300, lasts: 40 * time.Second})
	tr.open()
	require.Regexp(t, `lane 0 +forwarding on \d+@.*, \d+\.\d msg/s, heartbeat \d\.\ds ago\n +idle workers +\d+@\S+, \d+@\S+: no lane`, tr.Do("status", f.scheduler))

	const starts = 10
	even := 0
	for i := range starts {
		lanes := 3 * (1 + i%2)
		f.TopLevel = fmt.Sprint("lanes: ", lanes)
		tr.apply()
		status := tr.AwaitOf(f.scheduler, "the new lanes run", func(s status.Scheduler) bool {
			return len(s.Lanes) == lanes && !slices.ContainsFunc(s.Lanes, func(l status.Lane) bool { return l.Reading == nil })
		})
		taken := make(map[string]int)
		for _, lane := range status.Lanes {
			taken[lane.Worker]++
		}
		if slices.Max(slices.Collect(maps.Values(taken))) == lanes/3 {
			even++
		}
		time.Sleep(2 * time.Second)
	}

	tr.judgeExactlyOnce()
	tr.expect("starts of 3 or 6 lanes that were even over 3 workers", fmt.Sprint(even, " of ", starts), "≥ 9", even >= 9)
}
