package load

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// position is a consumer group's position in a topic. If several schedulers share a position, the broker gives each
// message to only one of them.
type position struct {
	topicAt
	group string
	// deferred marks a position in a defer topic.
	deferred bool
}

// sharedPositions finds the schedulers that would take each other's messages.
func sharedPositions(members []*member, now time.Time) []conflict {
	var positions []position // in the order of the main file
	readers := make(map[position][]*member)
	for _, m := range members {
		for _, topic := range slices.Concat(locate(m.source, m.source.Topic), locate(m.source, m.source.DeferTopic)) {
			p := position{topic, m.source.Group, topic.topic == m.source.DeferTopic}
			if readers[p] == nil {
				positions = append(positions, p)
			}
			readers[p] = append(readers[p], m)
		}
	}

	var (
		conflicts []conflict
		previous  []*member
		warned    = make(map[*member]bool)
	)
	for _, p := range positions {
		sharing := readers[p]
		switch {
		case len(sharing) < 2:
		case p.deferred:
			conflicts = append(conflicts, mixedDeferrals(sharing)...)
		case slices.Equal(sharing, previous): // It is the same buffer, at its next address.
		default:
			previous = sharing
			conflicts = append(conflicts, mixedFilters(sharing)...)
			conflicts = append(conflicts, mixedTurns(sharing)...)
			conflicts = append(conflicts, splitBuffers(sharing, now)...)
			conflicts = append(conflicts, sharingWarnings(sharing, warned)...)
		}
	}
	return conflicts
}

// mixedDeferrals refuses schedulers that share a defer topic and a group, but have different buffers. A deferred record
// names only its group, so they could not tell their records apart.
func mixedDeferrals(sharing []*member) []conflict {
	buffer := func(m *member) string { return m.source.Topic }
	return refuseIfDifferent(sharing, buffer, keyDeferTopic, "%s defers to the same topic with the same group, "+
		"so each would forward the other's deferred messages: give each its own defer_topic, or its own group")
}

// mixedFilters refuses different tag filters in one group, whatever the windows.
func mixedFilters(sharing []*member) []conflict {
	filter := func(m *member) string { return strings.Join(m.source.Tags, "|") }
	return refuseIfDifferent(sharing, filter, keyGroup, "%s reads the same buffer with the same group and another tag filter, "+
		"so messages that one of them skips would be lost to the other: give each its own group")
}

// mixedTurns refuses what a topic can have only one of.
func mixedTurns(sharing []*member) []conflict {
	turns := func(m *member) string {
		return (&config.Scheduler{PerKey: m.config.PerKey, LocalHours: m.config.LocalHours}).Digest()
	}
	return refuseIfDifferent(sharing, turns, keyTurns, "%s reads the same topic with another per_key or local_hours: give both the same, or each its own topic")
}

// refuseIfDifferent refuses all the members unless they agree on a setting. In each member's message, the %s of format
// is another member whose setting differs.
func refuseIfDifferent(members []*member, setting func(*member) string, at keyRole, format string) []conflict {
	first := setting(members[0])
	odd := slices.IndexFunc(members, func(m *member) bool { return setting(m) != first })
	if odd < 0 {
		return nil
	}
	var conflicts []conflict
	for _, m := range members {
		other := members[0]
		if setting(m) == first {
			other = members[odd]
		}
		conflicts = append(conflicts, conflict{member: m, at: at, message: fmt.Sprintf(format, other)})
	}
	return conflicts
}

// splitBuffers refuses schedulers that can be open at once and have different targets.
func splitBuffers(sharing []*member, now time.Time) []conflict {
	targets := make(map[topicAt]int) // For each target, the index of the first member that has it.
	contenders := make([]window.Contender, len(sharing))
	for i, m := range sharing {
		// The zone was checked when the file was read.
		contenders[i].Schedule, _ = m.config.Schedule()
		contenders[i].Side = i
		target := m.targets()
		for _, topic := range target {
			if first, known := targets[topic]; known {
				contenders[i].Side = first
			}
		}
		for _, topic := range target {
			targets[topic] = contenders[i].Side
		}
	}

	var conflicts []conflict
	overlaps := window.Overlaps(contenders, now)
	for i, m := range sharing {
		overlap, found := overlaps[i]
		if !found {
			continue
		}
		conflicts = append(conflicts, conflict{member: m, at: keyGroup, message: fmt.Sprintf(
			"%s reads the same buffer with the same group, and its window %q can be open together with window %q here, "+
				"so each target would get only some of the messages: give each its own group, or windows that do not overlap",
			sharing[overlap.Other], overlap.OtherWindow, overlap.Window)})
	}
	return conflicts
}

// targets returns the target under each of its addresses. If it has no topic, its settings identify it.
func (m *member) targets() []topicAt {
	if m.target.Topic != "" {
		return locate(m.target, m.target.Topic)
	}
	settings, _ := m.config.Target.MarshalJSON() // It does not fail.
	return []topicAt{{address: string(settings)}}
}

// sharingWarnings warns of sharing that may be intended: schedulers that are never open together, or that have the same
// target. Each scheduler gets at most one such warning.
func sharingWarnings(sharing []*member, warned map[*member]bool) []conflict {
	var conflicts []conflict
	first := sharing[0]
	for _, m := range sharing[1:] {
		if warned[m] {
			continue
		}
		warned[m] = true
		effect := "each message goes only to the target of the one that is open: " +
			"for both to get every message, give each its own group"
		if slices.ContainsFunc(m.targets(), func(t topicAt) bool { return slices.Contains(first.targets(), t) }) {
			effect = "the target gets the sum of their rates while both are open, and each counts only its own messages: " +
				"put all the windows in one scheduler"
		}
		conflicts = append(conflicts, conflict{
			member: m, at: keyGroup, warning: true,
			message: fmt.Sprintf("%s reads the same buffer with the same group, so %s", first, effect),
		})
	}
	return conflicts
}
