package broker

import (
	"context"
	"net/http"
	"time"
)

// Requester is a Sink whose target is an API: messages become requests, and each request gets an answer. The lane
// calls these methods in place of Send.
type Requester interface {
	Sink
	// Draft works out a message's part of a request. The lane calls it once for each delivery, so a retry is the same
	// request. After an error, the message is dead-lettered without being sent.
	Draft(message *Message) (Draft, error)
	// Request makes one attempt at one request. The drafts have the same Destination, and no two have the same Order.
	// There are several only if the sink is a LimitedSink with a Batch.
	Request(ctx context.Context, drafts []Draft) Exchange
}

// Draft is a message that is ready to be sent.
type Draft struct {
	Message *Message
	// Destination is all that the message decides of a request besides the body, in a form of the sink's own.
	Destination string
	Body        []byte
}

// Batch says how many messages one request may have. With the zero value, each message is a request.
type Batch struct {
	MaxMessages int
	// MaxBytes limits the sum of the drafts' bodies. A larger draft goes alone.
	MaxBytes int
	// MaxWait is how long a message waits for others to fill its request.
	MaxWait time.Duration
}

// Exchange is the result of one request.
type Exchange struct {
	// Receipts has one element for each draft, at the same index.
	Receipts []Receipt
	// FailedWhole means that the answer does not tell the messages apart. Every receipt then has the same error.
	FailedWhole bool
	// NotSent means that the request never left, so that it counts towards no limit.
	NotSent bool
	// Remaining is what the answer says is left of the target's own limits.
	Remaining []Remaining
}

// Response is what a target has answered about one message. It may repeat the message, so it belongs in no log.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
	// Partial means that Body is only the start of the body.
	Partial bool
}

// Remaining is what is left of one of a target's limits.
type Remaining struct {
	// Unit is UnitRequests, or what else the limit counts, such as "tokens".
	Unit   string
	Amount int64
	// ResetsIn is how long until the target has room again.
	ResetsIn time.Duration
}

// UnitRequests is the Unit of a limit on requests.
const UnitRequests = "requests"

// Replier is a Source that can publish a target's answers to another topic on its broker. A reply_topic needs one.
type Replier interface {
	// Reply publishes a message. Errors mean the same as those of Sink.Send.
	Reply(ctx context.Context, topic string, reply *Message) error
}

// The headers of a reply, beside the SourceIDHeader and the properties of the message that it answers.
const (
	// ReplyToHeader has the dedup id of that message.
	ReplyToHeader = "bufferbridge_reply_to"
	// StatusHeader has the status of the answer, such as 200.
	StatusHeader = "bufferbridge_status"
	// OutcomeHeader has Sent if the answer confirmed the message, and Dead if it made it a dead letter.
	OutcomeHeader = "bufferbridge_outcome"
	// PartialHeader is there if the body is only the start of the answer's.
	PartialHeader = "bufferbridge_partial"
)

// ContentTypeHeader has the media type of a message that was posted to the ingress, or of a reply.
const ContentTypeHeader = "bufferbridge_content_type"
