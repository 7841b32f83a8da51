package fakerocketmq

import (
	"context"
	"slices"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
)

// AckMessage implements the proxy's call.
func (p *Proxy) AckMessage(_ context.Context, request *v2.AckMessageRequest) (*v2.AckMessageResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	response := new(v2.AckMessageResponse)
	for _, entry := range request.GetEntries() {
		code := v2.Code_OK
		if p.faults.Ack != nil {
			code = p.faults.Ack()
		}
		if code == v2.Code_OK {
			code = p.withLease(request, entry.GetReceiptHandle(), func(_ *queue, l *lease) { l.acked = true })
		}
		response.Entries = append(response.Entries, &v2.AckMessageResultEntry{
			MessageId: entry.GetMessageId(), ReceiptHandle: entry.GetReceiptHandle(), Status: status(code),
		})
		if response.Status != nil && response.GetStatus().GetCode() != code {
			code = v2.Code_MULTIPLE_RESULTS
		}
		response.Status = status(code)
	}
	return response, nil
}

// ChangeInvisibleDuration implements the proxy's call.
func (p *Proxy) ChangeInvisibleDuration(_ context.Context, request *v2.ChangeInvisibleDurationRequest,
) (*v2.ChangeInvisibleDurationResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	response := new(v2.ChangeInvisibleDurationResponse)
	response.Status = status(p.withLease(request, request.GetReceiptHandle(), func(_ *queue, l *lease) {
		p.hide(l, request.GetInvisibleDuration().AsDuration())
		response.ReceiptHandle = l.handle
	}))
	return response, nil
}

// ForwardMessageToDeadLetterQueue implements the proxy's call.
func (p *Proxy) ForwardMessageToDeadLetterQueue(_ context.Context, request *v2.ForwardMessageToDeadLetterQueueRequest,
) (*v2.ForwardMessageToDeadLetterQueueResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	code := p.withLease(request, request.GetReceiptHandle(), func(q *queue, l *lease) {
		p.deadLetter(request.GetGroup().GetName(), q.messages[l.offset])
		l.acked = true
	})
	return &v2.ForwardMessageToDeadLetterQueueResponse{Status: status(code)}, nil
}

type leaseRequest interface {
	GetTopic() *v2.Resource
	GetGroup() *v2.Resource
}

// withLease calls change on the unexpired lease with that receipt handle, and then removes the leases that are finished.
func (p *Proxy) withLease(request leaseRequest, handle string, change func(*queue, *lease)) v2.Code {
	t := p.topics[request.GetTopic().GetName()]
	group := request.GetGroup().GetName()
	if t == nil {
		return v2.Code_TOPIC_NOT_FOUND
	}
	for _, q := range t.queues {
		c := q.cursors[group]
		if c == nil {
			continue
		}
		i := slices.IndexFunc(c.leases, func(l *lease) bool { return l.handle == handle && l.until.After(time.Now()) })
		if i < 0 {
			continue
		}
		change(q, c.leases[i])
		// An orderly group resumes from its first unacknowledged message, and repeats all that follow.
		leading := true
		c.leases = slices.DeleteFunc(c.leases, func(l *lease) bool {
			leading = leading && l.acked
			return leading || l.acked && !p.orderly[group]
		})
		p.notify()
		return v2.Code_OK
	}
	return v2.Code_INVALID_RECEIPT_HANDLE
}

func (p *Proxy) deadLetter(group string, message *v2.Message) {
	name := "%DLQ%" + group
	if p.topics[name] == nil {
		p.topics[name] = newTopic(TopicOptions{})
	}
	p.topics[name].store(p.topics[name].queues[0], message)
}
