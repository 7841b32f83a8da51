package config

import "fmt"

// sharedDeadLetters warns of schedulers that read one buffer in different groups, and share a dead-letter topic. A letter
// belongs to its buffer, so each would take the other's letters for its own.
func sharedDeadLetters(members []*member) (conflicts []conflict) {
	type owner struct {
		letters topicAt
		buffer  string
	}
	first := make(map[owner]*member)
	for _, m := range members {
		var other *member
		for _, letters := range m.source.locate(m.config.DeadLetterTopic) {
			key := owner{letters, m.source.Topic}
			switch earlier := first[key]; {
			case earlier == nil:
				first[key] = m
			case earlier.source.Group != m.source.Group:
				other = earlier
			}
		}
		if other != nil {
			conflicts = append(conflicts, conflict{member: m, at: keyGroup, warning: true, message: fmt.Sprintf(
				"%s has the same buffer and the same dead_letter_topic, so each lists the other's letters, and a redrive "+
					"can repeat them: give each its own dead_letter_topic", other)})
		}
	}
	return conflicts
}
