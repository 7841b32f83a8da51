// Package broker defines what the forwarding loop needs from a message system. A Source reads the buffer, and a Sink
// writes to the target. A plug-in implements one or both. The other interfaces are optional: the loop uses one if the
// Source or the Sink also implements it. AbilitiesOf lists them all.
//
// A lane is one forwarding loop; a scheduler can run several. An order is a set of messages that must be sent in
// sequence: see Message.Order.
package broker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Source reads the buffer. Each lane has its own Source. Receive is never called concurrently with itself. The other
// methods are called concurrently with Receive and with each other.
//
// A delivery is in flight from when Receive returns it until it is passed to Ack, Defer or Reject, or the Source is
// closed. There is no limit on that time. If the broker leases messages for a limited time, the Source must renew the
// lease.
type Source interface {
	// Receive returns up to n messages, in the order in which they must be sent. It should wait a while for the first
	// message, and may return none. It must return promptly once ctx is done.
	Receive(ctx context.Context, n int) ([]*Delivery, error)
	// Ack permanently removes messages from the buffer. It returns one result for each delivery, at the same index.
	Ack(ctx context.Context, deliveries []*Delivery) []error
	// Defer returns a message to the broker, to be redelivered at the time until. A broker that cannot wait that long
	// redelivers it sooner.
	Defer(ctx context.Context, delivery *Delivery, until time.Time) error
	// Reject dead-letters a message that can never be sent, and returns where it went, such as a topic's name. After
	// any error other than ErrExpired, the message is still in flight.
	Reject(ctx context.Context, delivery *Delivery, reason string) (where string, err error)
	// Close returns every message that is still in flight to the broker. It must not block for long, because the next
	// lane starts only after it returns.
	Close() error
}

// ErrExpired means that a message's lease has lapsed: the broker has taken the message back and will redeliver it. It
// says nothing of the message's age.
var ErrExpired = errors.New("the message was held past its lease")

// LostError is returned by Receive when the broker has deleted messages before they were received. The Source continues
// with the messages that remain.
type LostError struct {
	// Messages is an upper bound on the number of messages lost.
	Messages int64
	// Where names the place that lost them, such as a partition.
	Where string
}

func (e *LostError) Error() string {
	return fmt.Sprintf("MESSAGES LOST: the broker deleted up to %d from %s before their turn, most likely for its retention",
		e.Messages, e.Where)
}

// Opener is a Source or a Sink that must connect before use. Its lane calls Open a few seconds before the window opens,
// and calls it again for as long as it fails. Open must neither receive nor send messages.
type Opener interface {
	Open(ctx context.Context) error
}

// Lender is a Source whose leases can lapse even though it renews them, for example while its broker is down. The
// broker is sure to redeliver such a message, so sending it now would make a duplicate. The lane defers it instead.
type Lender interface {
	// Expired reports whether the delivery's lease has lapsed. For a message that belongs to an order or a Partition,
	// it may report true only if the leases of all the later messages there have lapsed too. Otherwise they would
	// overtake it.
	Expired(delivery *Delivery) bool
}

// FaultReporter is a Source that can have a lasting fault while Receive still works, for example when one partition
// cannot be read.
type FaultReporter interface {
	// Faults returns the current faults, to be shown to the operator. It must not block.
	Faults() []Fault
}

// Fault is a problem with one part of a buffer.
type Fault struct {
	// Part names the part for an operator, such as "partition orders/3".
	Part string
	// Err says what is wrong, and how to fix it if that is known.
	Err error
}

// Diverter is a Source that can publish to other topics on its broker. Rules that divert messages need one.
type Diverter interface {
	// Divert publishes a copy of a message to the topic, with the explanation in its RuleHeader. The original stays in
	// flight. Errors mean the same as those of Sink.Send.
	Divert(ctx context.Context, delivery *Delivery, topic, explanation string) error
}

// Keeper is a Source whose broker allows a message only a limited number of delivery attempts, and counts one each time
// an ordered message is returned to it. Just before Close, the lane calls Keep for each ordered message that a rule is
// still delaying.
type Keeper interface {
	// Keep asks Close not to return this message, or the others of its order, to the broker, because each return would
	// use a delivery attempt. The Source holds them until the given time at the latest. It may pass them to another
	// lane sooner, if that uses no attempt.
	Keep(delivery *Delivery, until time.Time)
}

// Preparer is a Source that would otherwise skip the messages published before its first Receive.
type Preparer interface {
	// Prepare makes sure that no message published from now on is skipped. It is called when a scheduler gets a new
	// buffer, whether or not a window is open.
	Prepare(ctx context.Context) error
}
