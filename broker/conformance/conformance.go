// Package conformance tests that a broker.Source or a broker.Sink behaves as a lane needs it to. Call RunSource or
// RunSink from a plug-in's own tests, preferably with -race. The built-in brokers pass Run.
//
// The cases run in parallel, and each gets a new buffer or target. A case that does not apply to a type is left out,
// and is not reported as skipped. A case waits up to 90 seconds for a message that should arrive.
package conformance

import (
	"cmp"
	"testing"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// Topic is a new, empty buffer, and the means to fill it and read it.
type Topic struct {
	// Sink adds a message to the buffer. For RunSource it can be a broker.SinkFunc. The id that it returns must be the
	// ID that the message is delivered with, or empty.
	Sink broker.Sink
	// Open returns a new source that is ready for Receive, as a lane on another worker would have it. The sources of
	// one Topic share the buffer's messages, and begin with the earliest.
	//
	// leave closes the source, and waits until the broker can give its messages to another. Not every case calls
	// leave, so Open should also close the source with t.Cleanup.
	Open func() (source broker.Source, leave func())
	// DeadLetters counts the messages that were rejected.
	DeadLetters func() int
	// AddSideTopics makes an empty dead-letter topic and an empty topic to divert to, and returns their names. The
	// sources that are opened afterwards use them. RunSource needs it only for a broker.Diverter.
	AddSideTopics func() (dead, diverted string)
	// OpenSideTopic returns an open source that reads one of those topics from its earliest message. It must not take
	// messages from the topic's other readers. RunSource needs it only for a broker.Diverter.
	OpenSideTopic func(name string) broker.Source
	// Lease is how long the broker waits for an ack before it delivers a message again, unless the source renews the
	// lease. The cases wait longer than that, so keep it short. It is 0 for a buffer that has no leases.
	Lease time.Duration
	// NoOrder is for a buffer that carries a message's OrderKey, but may deliver a group's messages in any order.
	NoOrder bool
	// UnorderedLetters is for a buffer that keeps order, except among the dead letters that it redrives.
	UnorderedLetters bool
}

// SourceTraits says what a type of buffer lacks. The zero value asks for every case.
type SourceTraits struct {
	// BodiesOnly is for a buffer that stores no tag, keys, order key or headers.
	BodiesOnly bool
	// OneLane is for a buffer that only one source may read at a time.
	OneLane bool
	// NoDiverter is for a source that is not a broker.Diverter.
	NoDiverter bool
	// NoRedriver is for a source that is not a broker.Redriver.
	NoRedriver bool
}

// Target is a new, empty target, and the means to see what it has stored.
type Target struct {
	// Sink is ready for Send. If it must be closed, close it with t.Cleanup.
	Sink broker.Sink
	// Stored returns all the messages that the target has, in the order in which it stored them. Their ID, Timestamp and
	// Sequence are ignored. It is called repeatedly, and may lag behind the sends by up to a second.
	Stored func() []broker.Message
	// TooLarge is a size of body, in bytes, that the target refuses. The default is 5 MiB.
	TooLarge int
}

// SinkTraits says what a type of target lacks. The zero value asks for every case.
type SinkTraits struct {
	// BodiesOnly is for a target that stores no tag, keys, order key or headers.
	BodiesOnly bool
	// NoOrder is for a target that does not keep the order in which it was sent a group's messages.
	NoOrder bool
	// NoSizeLimit is for a target that refuses no message for its size.
	NoSizeLimit bool
}

// RunSource tests a source. If ordered is true, newTopic must make a buffer that keeps the order within each OrderKey,
// unless it sets NoOrder.
func RunSource(t *testing.T, newTopic func(t *testing.T, ordered bool) Topic, traits SourceTraits) {
	t.Helper()
	add := func(name string, ordered bool, test func(*testing.T, buffer)) {
		runCase(t, name, func(t *testing.T) { test(t, buffer{Topic: newTopic(t, ordered), bodiesOnly: traits.BodiesOnly}) })
	}
	add("a message arrives whole", false, arrivesWhole)
	add("receive keeps to n and to ctx", false, receiveIsBounded)
	add("a waiting receive ends with ctx", false, waitingReceiveEnds)
	add("close gives back what is unacked", false, closeGivesBack)
	add("a message in flight is not delivered again", false, inFlightIsNotRedelivered)
	add("acks can run beside a receive", false, acksAreConcurrent)
	add("a deferred message returns later", false, deferredReturns)
	add("a rejected message becomes a dead letter", false, rejectedLeavesTheBuffer)
	if !traits.OneLane {
		add("a held message stays with us", false, leasesAreRenewed)
	}
	if !traits.BodiesOnly {
		add("order survives a change of lane", true, orderSurvives)
	}
	if !traits.NoDiverter {
		add("a diverted copy is whole", false, divertedCopyIsWhole)
	}
	if !traits.NoRedriver {
		add("dead letters are redriven whole", true, deadLettersAreRedriven)
	}
}

// RunSink tests a sink. It needs no source.
func RunSink(t *testing.T, newTarget func(t *testing.T) Target, traits SinkTraits) {
	t.Helper()
	add := func(name string, test func(*testing.T, target)) {
		runCase(t, name, func(t *testing.T) { test(t, target{newTarget(t), traits}) })
	}
	add("a message is stored whole", storedWhole)
	add("an empty body is stored or refused", emptyBodyIsStoredOrRefused)
	add("sends can be concurrent", sendsAreConcurrent)
	add("messages that share an id are all stored", sharedIDsAreStored)
	add("an id can be any text", anyIDIsStored)
	add("a send can be repeated", sendCanBeRepeated)
	add("a send fails once ctx has ended", sendEndsWithContext)
	if !traits.NoOrder {
		add("a group is stored in order", groupsAreStoredInOrder)
	}
	if !traits.NoSizeLimit {
		add("only the message that is too large is refused", tooLargeIsRefused)
	}
}

// Run tests the source and the sink of one broker together. Besides the contracts of package broker, it requires
// what the built-in brokers have in common, such as dead-letter topics and the headers of a dead letter. So a plug-in
// should use RunSource and RunSink. newTopic is as for RunSource, and must set every function of the Topic.
func Run(t *testing.T, newTopic func(t *testing.T, ordered bool) Topic) {
	t.Helper()
	add := func(name string, ordered bool, test func(*testing.T, buffer)) {
		runCase(t, name, func(t *testing.T) { test(t, buffer{Topic: newTopic(t, ordered), builtIn: true}) })
	}
	add("a message arrives whole", false, arrivesWhole)
	add("receive keeps to n and to ctx", false, receiveIsBounded)
	add("close gives back what is unacked", false, closeGivesBack)
	add("a held message stays with us", false, leasesAreRenewed)
	add("a deferred message returns later", false, deferredReturns)
	add("a diverted copy is whole", false, divertedCopyIsWhole)
	add("a batch has a receipt for each message", true, batchHasReceipts)
	add("dead letters are redriven whole", true, deadLettersAreRedriven)
	add("a dead letter keeps the answer", false, answersAreKept)
	add("order survives a change of lane", true, orderSurvives)
}

func runCase(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// buffer is what a case for a source runs on.
type buffer struct {
	Topic
	bodiesOnly bool
	// builtIn adds the checks that only Run makes.
	builtIn bool
}

// lease is never 0, since a case that waited for no time would see no redelivery, and could not fail.
func (b buffer) lease() time.Duration { return cmp.Or(b.Lease, settleTime) }

// target is what a case for a sink runs on.
type target struct {
	Target
	SinkTraits
}
