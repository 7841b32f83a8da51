package fakerocketmq

import (
	"crypto/md5"
	"fmt"
	"slices"
	"strings"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"
)

// ReceiveMessage implements the proxy's call. As in a real broker, a waiting long poll still takes
// messages after its caller has disconnected.
func (p *Proxy) ReceiveMessage(request *v2.ReceiveMessageRequest, stream v2.MessagingService_ReceiveMessageServer) error {
	timeout := time.After(min(max(request.GetLongPollingTimeout().AsDuration(), 5*time.Second), 20*time.Second))
	var (
		messages []*v2.Message
		code     = v2.Code_MESSAGE_NOT_FOUND
	)
	for waiting := true; waiting; {
		p.mu.Lock()
		changed := p.changed
		messages, code = p.pop(clientID(stream.Context()), request)
		p.mu.Unlock()
		if code != v2.Code_MESSAGE_NOT_FOUND {
			break
		}
		select {
		case <-changed:
		case <-time.After(100 * time.Millisecond): // A message's invisible time may have run out.
		case <-timeout:
			waiting = false
		}
	}
	err := stream.Send(&v2.ReceiveMessageResponse{Content: &v2.ReceiveMessageResponse_Status{Status: status(code)}})
	for _, message := range messages {
		if err == nil {
			err = stream.Send(&v2.ReceiveMessageResponse{Content: &v2.ReceiveMessageResponse_Message{Message: message}})
		}
	}
	return err
}

func (p *Proxy) pop(client string, request *v2.ReceiveMessageRequest) ([]*v2.Message, v2.Code) {
	t := p.topics[request.GetMessageQueue().GetTopic().GetName()]
	switch {
	case !p.clients[client]:
		return nil, v2.Code_INTERNAL_SERVER_ERROR
	case t == nil:
		return nil, v2.Code_TOPIC_NOT_FOUND
	case request.GetInvisibleDuration().AsDuration() < 10*time.Second:
		return nil, v2.Code_ILLEGAL_INVISIBLE_TIME
	}
	var messages []*v2.Message
	t.polls++
	for i := range t.queues {
		q := t.queues[(t.polls+i)%len(t.queues)]
		if q.broker == request.GetMessageQueue().GetBroker().GetName() {
			messages = append(messages, p.popQueue(q, request, min(int(request.GetBatchSize()), 32)-len(messages))...)
		}
	}
	if len(messages) == 0 {
		return nil, v2.Code_MESSAGE_NOT_FOUND
	}
	return messages, v2.Code_OK
}

func (p *Proxy) popQueue(q *queue, request *v2.ReceiveMessageRequest, n int) []*v2.Message {
	group := request.GetGroup().GetName()
	now := time.Now()
	c := q.cursors[group]
	if c == nil {
		// This is the worst case on a real broker: a new group starts at the last message.
		c = &cursor{next: max(len(q.messages)-1, 0)}
		q.cursors[group] = c
	}
	c.next = max(c.next, q.first)
	hidden := func(l *lease) bool { return !l.acked && l.until.After(now) }
	if p.orderly[group] && slices.ContainsFunc(c.leases, hidden) {
		return nil
	}
	var messages []*v2.Message
	for i := 0; len(messages) < n; i++ {
		if i == len(c.leases) && !c.extend(q, request.GetFilterExpression().GetExpression()) {
			break
		}
		l := c.leases[i]
		if hidden(l) {
			continue
		}
		l.attempts++
		if l.attempts > deliveryAttempts {
			p.deadLetter(group, q.messages[l.offset])
			c.leases = slices.Delete(c.leases, i, i+1)
			i--
			continue
		}
		l.acked = false
		p.hide(l, request.GetInvisibleDuration().AsDuration())
		messages = append(messages, deliver(q.messages[l.offset], l))
	}
	return messages
}

// extend adds a lease for the next message that matches the filter, and reports whether there was one. Messages that
// do not match are skipped for good.
func (c *cursor) extend(q *queue, filter string) bool {
	for ; c.next < len(q.messages); c.next++ {
		tag := q.messages[c.next].GetSystemProperties().GetTag()
		isTag := func(t string) bool { return strings.TrimSpace(t) == tag }
		if filter == "*" || slices.ContainsFunc(strings.Split(filter, "||"), isTag) {
			c.leases = append(c.leases, &lease{offset: c.next})
			c.next++
			return true
		}
	}
	return false
}

// hide makes a message invisible for d, under a new receipt handle.
func (p *Proxy) hide(l *lease, d time.Duration) {
	p.handles++
	l.handle = fmt.Sprint(p.handles)
	l.until = time.Now().Add(d)
}

func deliver(stored *v2.Message, l *lease) *v2.Message {
	message := proto.CloneOf(stored)
	system := message.GetSystemProperties()
	system.ReceiptHandle = proto.String(l.handle)
	system.DeliveryAttempt = proto.Int32(l.attempts)
	sum := md5.Sum(message.GetBody())
	system.BodyDigest = &v2.Digest{Type: v2.DigestType_MD5, Checksum: fmt.Sprintf("%X", sum)}
	return message
}
