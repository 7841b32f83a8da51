package broker

import (
	"context"
	"errors"
	"time"
)

// Sharer is a Source that decides, up to the moment of its send, whether a message may leave. It can make keys, such as
// tenants, take turns, and can limit or hold each. It must be a Lender too: it takes a message back by reporting it as
// Expired. Where it gives a Turn, it gives only one message of an order at a time. Only HoldKey may block.
type Sharer interface {
	// Permits reports whether a send of the message may begin now. If not, the lane asks again soon.
	Permits(delivery *Delivery) bool
	// Began says that a send of the message begins. That uses up its permit, so a retry needs another.
	Began(delivery *Delivery)
	// HoldKey is like Defer, for a message whose key the target has turned away. The whole key then waits.
	HoldKey(ctx context.Context, delivery *Delivery, hold Hold) error
	// PassOver names the keys of which the lane wants no more messages for now. It replaces the last call's.
	PassOver(keys []KeyID)
	// Withholds reports whether messages wait that Receive may not return yet.
	Withholds() bool
}

// Hold says why the target has turned a key away.
type Hold struct {
	Reason string
	// RetryAfter is the least wait. It may be 0.
	RetryAfter time.Duration
	// IsGeneral means that the target turns away most keys. That is no reason to make this one wait longer each time.
	IsGeneral bool
}

// KeyID stands for a key within one buffer, and tells nothing about it.
type KeyID int64

// Turn is a delivery's place among those of all keys. It is zero unless keys take turns.
type Turn struct {
	Key KeyID
	// Number orders the sends. It can be lower than that of a delivery that was received before.
	Number int64
	// IsProbe is set if the key was held, and the target has confirmed none of its messages since.
	IsProbe bool
	// IsOrdered is set if the key's next message comes only once this one is settled.
	IsOrdered bool
}

// ErrDenied marks a target's refusal of the account that a message is sent for, as with a revoked token. If keys take
// turns, the message's key is held. Otherwise it counts as any other error.
var ErrDenied = errors.New("the target denies access")
