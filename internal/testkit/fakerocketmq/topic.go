package fakerocketmq

import (
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// TopicOptions describes a topic.
type TopicOptions struct {
	FIFO bool
	// Brokers is the number of brokers that the topic is spread over. The default is 1.
	Brokers int
}

const queuesPerBroker = 4

type topic struct {
	messageType v2.MessageType
	queues      []*queue
	stored      []*v2.Message // of all queues, in order of arrival
	polls       int           // counts the polls, so that each starts at the next queue
}

type queue struct {
	broker   string
	id       int32
	messages []*v2.Message
	first    int                // the messages before this offset have been deleted
	cursors  map[string]*cursor // by group
}

// cursor is a group's place in a queue.
type cursor struct {
	next   int      // the first message never delivered
	leases []*lease // delivered and not acknowledged, in order
}

// lease is a message that has been delivered to a group. It is invisible to that group until the time in until.
type lease struct {
	offset   int
	attempts int32
	handle   string
	until    time.Time
	acked    bool // an acked lease is kept only in an orderly group, behind an unacked message
}

// CreateTopic adds an empty topic.
func (p *Proxy) CreateTopic(name string, options TopicOptions) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.topics[name] = newTopic(options)
}

func newTopic(options TopicOptions) *topic {
	t := &topic{messageType: v2.MessageType_NORMAL}
	if options.FIFO {
		t.messageType = v2.MessageType_FIFO
	}
	for broker := range max(options.Brokers, 1) {
		for id := range int32(queuesPerBroker) {
			q := &queue{broker: fmt.Sprintf("broker-%d", broker), id: id, cursors: make(map[string]*cursor)}
			t.queues = append(t.queues, q)
		}
	}
	return t
}

// Store puts a message in a topic without any check, as a remoting client can.
func (p *Proxy) Store(topic string, message *v2.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.topics[topic]
	t.store(t.queueFor(message), message)
	p.notify()
}

// Messages returns every message that a topic has stored, in order of arrival.
func (p *Proxy) Messages(topic string) []*v2.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.topics[topic]; t != nil {
		return slices.Clone(t.stored)
	}
	return nil
}

// Unacknowledged returns the messages of a topic that a group has not finished with, whether delivered or not.
func (p *Proxy) Unacknowledged(topic, group string) []*v2.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	var messages []*v2.Message
	for _, q := range p.topics[topic].queues {
		c := q.cursors[group]
		if c == nil {
			c = new(cursor)
		}
		for _, l := range c.leases {
			messages = append(messages, q.messages[l.offset])
		}
		messages = append(messages, q.messages[c.next:]...)
	}
	return messages
}

func (t *topic) queueFor(message *v2.Message) *queue {
	if group := message.GetSystemProperties().GetMessageGroup(); group != "" {
		return t.queues[int(crc32.ChecksumIEEE([]byte(group))>>1)%len(t.queues)]
	}
	return t.queues[len(t.stored)%len(t.queues)]
}

func (t *topic) store(q *queue, message *v2.Message) {
	message = proto.CloneOf(message)
	system := message.GetSystemProperties()
	system.StoreTimestamp = timestamppb.Now()
	system.QueueId = q.id
	system.QueueOffset = proto.Int64(int64(len(q.messages)))
	if message.UserProperties == nil {
		message.UserProperties = make(map[string]string)
	}
	// A real broker keeps these as properties, and the proxy shows them as both system and user properties.
	if group := system.GetMessageGroup(); group != "" {
		message.UserProperties["__SHARDINGKEY"] = group
	}
	if trace := system.GetTraceContext(); trace != "" {
		message.UserProperties["TRACE_CONTEXT"] = trace
	} else if trace := message.GetUserProperties()["TRACE_CONTEXT"]; trace != "" {
		system.TraceContext = &trace
	}
	q.messages = append(q.messages, message)
	t.stored = append(t.stored, message)
}

// Expire deletes the oldest n messages of each of a topic's queues, read or not, as a broker does after its retention.
func (p *Proxy) Expire(topic string, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.topics[topic].queues {
		q.first = min(q.first+n, len(q.messages))
	}
}

// PinGroup makes a group start at the earliest message of a topic.
func (p *Proxy) PinGroup(topic, group string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.topics[topic].queues {
		q.cursors[group] = new(cursor)
	}
}

// Consume plays a consumer of a pinned group. It finishes up to n messages of a topic, and returns how many are left.
func (p *Proxy) Consume(topic, group string, n int) (lag int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.topics[topic].queues {
		c := q.cursors[group]
		taken := min(n, len(q.messages)-c.next)
		c.next += taken
		n -= taken
		lag += len(q.messages) - c.next
	}
	return lag
}
