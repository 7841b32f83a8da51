package load

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// This file handles schedulers whose files are each valid, but conflict with each other.

// member is a scheduler that takes part in the checks across files.
type member struct {
	*Entry
	// config is what the scheduler will run: that of its file, or its last good one if the file is refused.
	config         *config.Scheduler
	source, target config.Facts
}

// String names the scheduler and its file.
func (m *member) String() string { return fmt.Sprintf("scheduler %q (%s)", m.Name, m.file) }

// conflict is a problem in a member's file that involves another file.
type conflict struct {
	member  *member
	at      keyRole
	message string
	warning bool
}

// refuseConflicts refuses every new or changed scheduler that conflicts with another. Unchanged schedulers stay valid.
// A refused scheduler keeps running its last good config, which may in turn conflict with the new config of a third
// scheduler. So the checks repeat until they refuse nothing more.
func (s *Set) refuseConflicts(catalog config.Catalog, now time.Time) {
	for {
		members := s.members(catalog)
		// The topics of a plug-in type are not known.
		withTopics := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.config.Source == nil })
		var warnings keys.Problems
		refusedAny := false
		for _, c := range slices.Concat(sharedPositions(withTopics, now), sharedDeadLetters(withTopics), cycles(withTopics), overdrawnBudgets(members)) {
			e := c.member.Entry
			key := e.places[c.at]
			problem := keys.Problem{File: e.file, Line: key.line, Key: key.path, Message: c.message, Warning: c.warning}
			switch {
			case e.Scheduler == nil: // Its file has been refused already.
			case c.warning:
				warnings = append(warnings, problem)
			case e.Digest != e.lastGood.digest:
				s.Problems = append(s.Problems, problem)
				e.refuse()
				refusedAny = true
			}
		}
		if !refusedAny {
			s.Problems = append(s.Problems, warnings...)
			return
		}
	}
}

// members returns the schedulers that will run.
func (s *Set) members(catalog config.Catalog) []*member {
	var members []*member
	for i := range s.Entries {
		e := &s.Entries[i]
		if running := e.effective().scheduler; running != nil {
			members = append(members, &member{Entry: e, config: running, source: catalog.Buffer(running), target: catalog.Target(running)})
		}
	}
	return members
}

// topicAt is a topic as it is reached through one address. Two ends are on the same cluster if they share any
// address, as in Facts.SameCluster, so indexing a topic under each address finds them without comparing every pair.
type topicAt struct {
	broker, namespace, address, topic string
}

// locate returns a topic of the end's cluster, once for each address.
func locate(end config.Facts, topic string) []topicAt {
	if topic == "" {
		return nil
	}
	var topics []topicAt
	for _, address := range config.CanonicalAddresses(end.Addresses) {
		topics = append(topics, topicAt{end.Type, end.Namespace, address, topic})
	}
	return topics
}

// keyRole identifies a key at which a conflict can be reported. Files can spell such a key in several ways.
type keyRole int

const (
	keyGroup keyRole = iota
	keyTarget
	keyDeadLetters
	keyDeferTopic
	keyRules
	keyReplies
	keyTurns
	keyBudget
	keyRoles // the number of roles
)

var keySpellings = [keyRoles][]string{
	keyGroup:       {"rocketmq.buffer_consumer_group", "source.group", "source.channel"},
	keyTarget:      {"rocketmq.target_producer_topic", "target.topic"},
	keyDeadLetters: {"dead_letter_topic", "source.topic"}, // NSQ's default dead-letter topic is named after the buffer.
	keyDeferTopic:  {"source.defer_topic"},
	keyReplies:     {"reply_topic"},
	keyRules:       {"frequency_rules.divert_topic", "api_rules.divert_topic", "expiry.divert_topic", "frequency_rules"},
	keyTurns:       {"per_key", "local_hours", "source.topic"},
	keyBudget:      {"budget"},
}

// keyPlace is where a key is in its file.
type keyPlace struct {
	path string
	line int
}

// placesOfKeys finds the key of each role in the top block of a file. The file must have no errors.
func placesOfKeys(top *keys.Block) (places [keyRoles]keyPlace) {
	for role, spellings := range keySpellings {
		for _, path := range spellings {
			outer, inner, nested := strings.Cut(path, ".")
			v := top.Get(outer)
			if nested && !v.Absent() {
				v = v.Peek(inner)
			}
			if !v.Absent() {
				at := v.Problem("")
				places[role] = keyPlace{at.Key, at.Line}
				break
			}
		}
	}
	return places
}
