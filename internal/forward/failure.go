package forward

import (
	"errors"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// failure is the error of a send, with what it means.
type failure struct {
	err  error
	kind failureKind
	// retryAfter is the wait that the target has asked for, or 0.
	retryAfter time.Duration
}

// failureKind is the meaning of a sink's error. See broker.Sink.
type failureKind int

const (
	// unexplained could be the fault of the message or of the target, as an HTTP 500 could.
	unexplained failureKind = iota
	refused
	unconfirmed
	unavailable
	throttled
)

func (l *loop) failureOf(err error) failure {
	throttle, isThrottle := errors.AsType[*broker.ThrottledError](err)
	switch {
	case errors.Is(err, broker.ErrRefused):
		return failure{err: err, kind: refused}
	case isThrottle:
		return failure{err: err, kind: throttled, retryAfter: min(throttle.RetryAfter, l.LongestRetryAfter())}
	case errors.Is(err, broker.ErrUnconfirmed):
		return failure{err: err, kind: unconfirmed}
	case errors.Is(err, broker.ErrUnavailable):
		return failure{err: err, kind: unavailable}
	default:
		return failure{err: err, kind: unexplained}
	}
}

// mayBeOwnFault reports whether a message can be dead-lettered for failures of this kind.
func (f failure) mayBeOwnFault() bool { return f.kind != unavailable && f.kind != throttled }

// rulesOutArrival reports whether the target has said that it did not take the message.
func (f failure) rulesOutArrival() bool { return f.kind == refused || f.kind == throttled }
