package frequency_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/frequency"
)

// model remembers, for each rule, every event that it has ever admitted, and counts them afresh each time.
type model struct {
	rules    []frequency.Rule
	admitted [][]frequency.Event
}

func sameKey(r frequency.Rule, a, b frequency.Event) bool {
	return !slices.ContainsFunc(r.Fields, func(name string) bool { return a.Fields[name] != b.Fields[name] })
}

// counted returns the times of the other events that count against e at some instant, the newest first.
func (m *model) counted(index int, e frequency.Event, at time.Time) (times []time.Time) {
	r := m.rules[index]
	for _, other := range slices.Backward(m.admitted[index]) {
		within := at.Sub(other.Time) < r.Period.Length()
		if r.Period == frequency.Day {
			within = at.YearDay() == other.Time.YearDay()
		}
		if within && sameKey(r, e, other) && (e.ID == "" || other.ID != e.ID) {
			times = append(times, other.Time)
		}
	}
	return times
}

func (m *model) forget(index int, e frequency.Event) {
	m.admitted[index] = slices.DeleteFunc(m.admitted[index], func(other frequency.Event) bool {
		return e.ID != "" && other.ID == e.ID && sameKey(m.rules[index], e, other)
	})
}

const tick = time.Hour

func (m *model) check(e frequency.Event, record bool) frequency.Result {
	result := frequency.Result{Allowed: true}
	var roomy []int
	for index, r := range m.rules {
		if slices.ContainsFunc(r.Fields, func(name string) bool { return e.Fields[name] == "" }) {
			result.Skipped = append(result.Skipped, index)
			continue
		}
		times := m.counted(index, e, e.Time)
		if len(times) < r.Threshold {
			roomy = append(roomy, index)
			continue
		}
		hit := frequency.Standing{Rule: r, Index: index, Count: len(times), FreesAt: e.Time}
		for len(m.counted(index, e, hit.FreesAt)) >= r.Threshold {
			hit.FreesAt = hit.FreesAt.Add(tick)
		}
		for _, at := range times {
			hit.Events = append(hit.Events, frequency.Recorded{Time: at.Local()})
		}
		result.Hits, result.Allowed = append(result.Hits, hit), result.Allowed && r.Observe
	}
	for _, index := range roomy {
		if record && result.Allowed {
			m.forget(index, e)
			m.admitted[index] = append(m.admitted[index], e)
		}
	}
	return result
}

func randomRules(random *rand.Rand) (rules []frequency.Rule) {
	for i := range 1 + random.IntN(4) {
		r := rule(1+random.IntN(5), time.Duration(1+random.IntN(30))*tick, [][]string{{"uid"}, {"ip"}, {"uid", "ip"}}[random.IntN(3)]...)
		switch r.Name = fmt.Sprint(i); random.IntN(5) {
		case 0:
			r.Period = frequency.Day
		case 1:
			r.Observe = true
		case 2: // long enough for the memory store to index it
			r.Threshold, r.Period = 40+random.IntN(20), frequency.Sliding(60*tick)
		}
		rules = append(rules, r)
	}
	return rules
}

func agreesWithModel(s *subject) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &model{rules: randomRules(random)}
		m.admitted = make([][]frequency.Event, len(m.rules))
		s.config.Resource = fmt.Sprint("model ", seed)
		s.with(m.rules...)

		now := noon
		for step := range 60 {
			events := make([]frequency.Event, 1+random.IntN(12))
			for i := range events {
				now = now.Add(time.Duration(random.IntN(5)/4) * tick)
				events[i] = frequency.Event{Time: now, Fields: fields{"uid": fmt.Sprint(random.IntN(2))}}
				if random.IntN(8) > 0 {
					events[i].Fields["ip"] = fmt.Sprint(random.IntN(2))
				}
				if random.IntN(4) > 0 {
					events[i].ID = fmt.Sprint(random.IntN(150))
				}
			}
			if random.IntN(10) == 0 {
				require.NoError(s, s.Forget(s.Context(), events...))
				for index := range m.rules {
					for _, e := range events {
						m.forget(index, e)
					}
				}
				continue
			}
			mode := []frequency.Mode{frequency.LookWithDetail, frequency.RecordWithDetail}[min(random.IntN(6), 1)]
			results, err := s.CheckAll(s.Context(), mode, events)
			require.NoError(s, err)
			for i, e := range events {
				results[i].Repeated = false // It depends on when old entries are dropped.
				require.Equal(s, m.check(e, mode == frequency.RecordWithDetail), results[i], "seed %d, step %d, event %d", seed, step, i)
			}
		}
	}
}
