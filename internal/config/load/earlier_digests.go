package load

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/stored"
)

// EarlierDigests returns the digests that the entry's file can have had in the releases with other defaults. A workflow
// that has one of them got the same file from such a release, so an upgrade need not undo what was signalled since.
func (e Entry) EarlierDigests() []string {
	s := withLooseLimits(*e.Scheduler)
	if e.HostZone {
		s.Timezone = ""
	}
	if s.Target == nil || s.Target.Type != "http" {
		return []string{s.Digest()}
	}

	// The config does not say whether the file gave these two keys, so each is tried both ways.
	byPartition := config.End{Type: s.Source.Type, Keys: slices.Clone(s.Source.Keys)}
	for i, m := range byPartition.Keys {
		if m.Key == "ordering" && string(m.Value) == `"key"` {
			byPartition.Keys[i] = stored.Member{Key: m.Key, Value: []byte(`"partition"`)}
		}
	}
	var digests []string
	for _, source := range []*config.End{s.Source, &byPartition} {
		for _, attempts := range []int{s.MaxAttempts, config.DefaultMaxAttempts} {
			earlier := s
			earlier.Source = source
			earlier.MaxAttempts = attempts
			digests = append(digests, earlier.Digest())
		}
	}
	return digests
}

// withLooseLimits gives each strict limit a burst as large as its rate.
func withLooseLimits(s config.Scheduler) config.Scheduler {
	s.Windows = slices.Clone(s.Windows)
	for i, w := range s.Windows {
		if w.Limiter != nil && w.Limiter.Strict {
			s.Windows[i].Limiter = new(*w.Limiter)
			s.Windows[i].Limiter.Limit = config.LooseLimit(w.Limiter.Rate)
		}
	}
	if s.Budget != nil && s.Budget.Strict {
		s.Budget = new(*s.Budget)
		s.Budget.Limit = config.LooseLimit(s.Budget.Rate)
	}
	return s
}
