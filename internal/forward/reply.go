package forward

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// Replies says where a target's answers go.
type Replies struct {
	Topic string
	// Unwritten must be the same for all of a scheduler's lanes on this worker.
	Unwritten *Unwritten
}

// replies writes answers to the reply topic. A confirmed message stays active until its reply is written, so the replies
// of an order keep that order.
type replies struct {
	// Replies is nil if answers are not kept.
	*Replies
	to broker.Replier
	// bytes counts the bodies of the replies that are being written, and failing those replies whose first write has failed.
	bytes, failing int
}

const (
	// maxReplyBytes bounds the replies that are being written. No request begins beyond it.
	maxReplyBytes = 32 << 20
	// replyPatience is for how long one call keeps trying to write a reply. It is what a stopping lane waits.
	replyPatience = 5 * time.Second
	// maxFailureBytes is how much of an answer is kept while its message waits for a retry.
	maxFailureBytes = 16 << 10
	// ownPrefix begins the names of the headers that BufferBridge writes.
	ownPrefix = "bufferbridge_"
)

// areBehind reports whether more requests would only make answers that cannot be written.
func (r *replies) areBehind() bool { return r.failing > 0 || r.bytes > maxReplyBytes }

// newReply returns the reply to a message. It has the message's ids, keys and own properties.
func newReply(m *broker.Message, response *broker.Response, outcome broker.State) *broker.Message {
	reply := &broker.Message{Body: response.Body, Tag: m.Tag, Keys: m.Keys, OrderKey: m.OrderKey, Timestamp: time.Now()}
	for _, h := range m.Headers {
		if !strings.HasPrefix(h.Name, ownPrefix) {
			reply.Headers = append(reply.Headers, h)
		}
	}
	add := func(name, value string) {
		if value != "" {
			reply.Headers = append(reply.Headers, broker.Header{Name: name, Value: []byte(value)})
		}
	}
	add(broker.SourceIDHeader, m.SourceID())
	add(broker.ReplyToHeader, m.DedupID())
	add(broker.StatusHeader, strconv.Itoa(response.Status))
	add(broker.OutcomeHeader, string(outcome))
	add(broker.ContentTypeHeader, response.Header.Get("Content-Type"))
	if response.Partial {
		markPartial(reply)
	}
	return reply
}

// write cuts a reply that the topic refuses, since nothing else can make it fit: first its body, and if that is not enough,
// the properties that it has from its message. It reports whether the written reply lacks something.
func (r *replies) write(ctx context.Context, whole *broker.Message) (partial bool, err error) {
	partial, err = r.writeCut(ctx, *whole)
	if !errors.Is(err, broker.ErrRefused) {
		return partial, err
	}
	bare := *whole
	bare.Headers = slices.DeleteFunc(slices.Clone(whole.Headers), func(h broker.Header) bool { return !strings.HasPrefix(h.Name, ownPrefix) })
	markPartial(&bare)
	return r.writeCut(ctx, bare)
}

func (r *replies) writeCut(ctx context.Context, reply broker.Message) (partial bool, err error) {
	for {
		err = r.to.Reply(ctx, r.Topic, reply.Stamped())
		if !errors.Is(err, broker.ErrRefused) || len(reply.Body) == 0 {
			_, partial = reply.Header(broker.PartialHeader)
			return partial, err
		}
		reply.Body = reply.Body[:len(reply.Body)/2]
		markPartial(&reply)
	}
}

func markPartial(reply *broker.Message) {
	if _, marked := reply.Header(broker.PartialHeader); !marked {
		reply.Headers = append(slices.Clip(reply.Headers), broker.Header{Name: broker.PartialHeader, Value: []byte("true")})
	}
}

var errPartialReply = errors.New("the answer is too long for a reply, which is marked " + broker.PartialHeader)

// writeReply writes an active message's reply, and then acknowledges the message. It never sends the request again.
func (l *loop) writeReply(m *heldMessage) {
	l.replies.bytes += len(m.reply.Body)
	l.tryReply(m, false)
}

func (l *loop) tryReply(m *heldMessage, hasFailed bool) {
	l.calls.startTimed(func(ctx context.Context) func() {
		tries := backoff.WithMaxTries(1) // so that the lane hears of a failure at once
		if hasFailed {
			tries = backoff.WithMaxElapsedTime(replyPatience)
		}
		partial, err := backoff.Retry(ctx, func() (bool, error) { return l.replies.write(ctx, m.reply) }, tries)
		return func() {
			if err == nil {
				l.replyWritten(m, hasFailed, partial)
				return
			}
			l.reportError("cannot write an answer to "+l.replies.Topic, err)
			if !hasFailed {
				l.replies.failing++
				l.replies.Unwritten.keep(m.Delivery, m.reply)
			}
			if !hasFailed || !l.isDraining {
				l.tryReply(m, true)
			}
		}
	})
}

func (l *loop) replyWritten(m *heldMessage, hadFailed, partial bool) {
	if hadFailed {
		l.replies.failing--
	}
	if partial {
		l.reportError("kept only the start of the answer to "+m.SourceID(), errPartialReply)
	}
	l.replies.bytes -= len(m.reply.Body)
	l.replies.Unwritten.forget(m.Delivery)
	l.meter.Add(report.Counts{Replies: 1})
	l.queueAck(m, broker.Sent)
}

// unwrittenFor returns the reply that an earlier lane could not write for the message, or nil.
func (r *replies) unwrittenFor(d *broker.Delivery) *broker.Message {
	if r.Replies == nil {
		return nil
	}
	return r.Unwritten.find(d)
}

// Unwritten has the replies whose writes have failed. It outlasts a lane, so that the next lane on this worker writes
// them in place of repeating their requests. The zero value is ready, and safe for concurrent use.
type Unwritten struct {
	mu      sync.Mutex
	replies map[string]*broker.Message
}

// unwrittenLife lets go of a reply whose message has gone to another worker. It outlasts a week's closure.
const unwrittenLife = 8 * 24 * time.Hour

func unwrittenKey(d *broker.Delivery) string { return d.ID + "\n" + d.DedupID() }

func (u *Unwritten) keep(d *broker.Delivery, reply *broker.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.replies == nil {
		u.replies = make(map[string]*broker.Message)
	}
	u.replies[unwrittenKey(d)] = reply
}

func (u *Unwritten) find(d *broker.Delivery) *broker.Message {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.replies) == 0 {
		return nil
	}
	return u.replies[unwrittenKey(d)]
}

func (u *Unwritten) forget(d *broker.Delivery) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.replies) > 0 {
		delete(u.replies, unwrittenKey(d))
	}
}

// prune forgets the replies that no lane has come back for.
func (u *Unwritten) prune() {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.replies, func(_ string, reply *broker.Message) bool { return time.Since(reply.Timestamp) > unwrittenLife })
}
