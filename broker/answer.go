package broker

import "errors"

// MaxAnswerBytes is how much of a target's answer a dead letter keeps.
const MaxAnswerBytes = 1 << 10

// Answer is what a target last said about a message that it did not take. It may repeat the message, so it belongs in
// a dead letter, and never in a log or in Temporal.
type Answer struct {
	// Body has at most MaxAnswerBytes.
	Body []byte
	// Refused means that the target refused the message, and that no earlier attempt is known to have perhaps arrived.
	// A target may store its refusal under the message's dedup id, so such a letter needs a new id when it is redriven.
	Refused bool
}

// AnswerError is an error of Sink.Send that comes with the target's own words. Its text leaves those words out.
type AnswerError struct {
	Err error
	// Body is the start of the answer. The lane keeps MaxAnswerBytes of it.
	Body []byte
}

func (e *AnswerError) Error() string { return e.Err.Error() }

// Unwrap returns Err, which says what the failure means.
func (e *AnswerError) Unwrap() error { return e.Err }

// ErrUnconfirmed marks an answer that neither confirms a message nor rules out that it has arrived, such as a 200 whose
// body reports a failure. Each retry may make a duplicate, so the lane retries slowly.
var ErrUnconfirmed = errors.New("the message may have arrived")
