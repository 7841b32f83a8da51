package letters

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Owner is a scheduler, as far as its dead letters go. Schedulers may share a dead-letter topic: a letter belongs to
// its buffer, but the position among the letters belongs to a group, which schedulers may share too.
type Owner struct{ Buffer, Group string }

// claim is what a stored letter is to an Owner.
type claim int

const (
	// own letters are listed, moved and discarded.
	own claim = iota
	// entrusted letters are another buffer's, and may wait under the owner's position. They must still wait after that
	// has moved.
	entrusted
	// foreign letters wait under another group's position, and can be passed over.
	foreign
)

func (o Owner) claimTo(stored *broker.Message) claim {
	differs := func(note, ours string) bool {
		value, noted := stored.Header(note)
		return noted && string(value) != ours
	}
	switch {
	case differs(KeptFor, o.Group):
		return foreign
	case !differs(Buffer, o.Buffer): // The Group is not compared, so that a renamed group still finds its letters.
		return own
	case differs(Group, o.Group):
		return foreign
	default:
		return entrusted
	}
}

// marks returns the notes to add to the copy of a letter that stays. If an entrusted letter does not name its group, its
// scheduler may have a position of its own after all, and must then not see the copy as well.
func (o Owner) marks(stored *broker.Message) []broker.Header {
	_, grouped := stored.Header(Group)
	_, marked := stored.Header(KeptFor)
	if grouped || marked || o.claimTo(stored) != entrusted {
		return nil
	}
	return []broker.Header{{Name: KeptFor, Value: []byte(o.Group)}}
}

// copyOf returns a letter as it is to be written to its topic again.
func (o Owner) copyOf(stored *broker.Message) *broker.Message {
	copied := *stored
	if _, named := stored.Header(broker.SourceIDHeader); !named { // Another program wrote it, and the copy gets another ID.
		copied = *stored.Stamped()
	}
	copied.Headers = slices.Concat(copied.Headers, o.marks(stored))
	return &copied
}

// Describe returns the dead letter that a stored message of a topic stands for, or nil if it is not the owner's.
// restore is as in Redrive.
func (o Owner) Describe(stored *broker.Delivery, topic string, restore func(*broker.Delivery) *broker.Message) *broker.DeadLetter {
	if o.claimTo(&stored.Message) != own {
		return nil
	}
	reason, _ := stored.Header(Reason)
	letter := &broker.DeadLetter{
		Message: stored.Message, Unfit: true, At: stored.Timestamp, Reason: string(reason), Answer: answerOf(&stored.Message), Topic: topic,
	}
	if original := restore(stored); original != nil {
		letter.Message = *original
		letter.Unfit = false
	}
	return letter
}
