package rocketmq

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The properties that a dead letter gains.
const (
	reasonProperty   = "bufferbridge_reason"
	groupProperty    = "bufferbridge_message_group"
	metadataProperty = "bufferbridge_metadata"
)

// Reject implements broker.Source. It tries the dead-letter topic with the message as it is, then with
// its metadata packed, and then the group's own dead-letter queue, which takes anything.
func (s *Source) Reject(ctx context.Context, delivery *broker.Delivery, reason string) (string, error) {
	s.consumer.mu.Lock()
	l := s.out[delivery]
	s.consumer.mu.Unlock()

	where, err := s.options.DeadLetterTopic, broker.ErrRefused
	if s.deadLetters != nil {
		if _, err = s.deadLetters.Send(ctx, plainDeadLetter(l.Message, reason)); errors.Is(err, broker.ErrRefused) {
			_, err = s.deadLetters.Send(ctx, packedDeadLetter(l.Message, reason))
		}
	}
	if errors.Is(err, broker.ErrRefused) {
		where, err = "%DLQ%"+s.options.Group, l.sendToGroupQueue(ctx)
	}
	if errors.Is(err, broker.ErrExpired) {
		s.settle(delivery)[0].finish()
	}
	if err != nil {
		return "", err
	}
	if err := s.Ack(ctx, []*broker.Delivery{delivery})[0]; err != nil {
		s.pool.log.Warn("a dead letter is still in the buffer, and will be tried again", "topic", s.options.Topic, "error", err)
	}
	return where, nil
}

// plainDeadLetter moves the message group to a property, so that one NORMAL topic serves any buffer.
func plainDeadLetter(message broker.Message, reason string) *broker.Message {
	letter := message.Stamped()
	letter.Headers = slices.DeleteFunc(slices.Clone(letter.Headers), func(h broker.Header) bool { return h.Name == reasonProperty })
	letter.Headers = append(letter.Headers, reasonHeader(reason))
	if letter.OrderKey != "" {
		letter.Headers = append(letter.Headers, broker.Header{Name: groupProperty, Value: []byte(letter.OrderKey)})
		letter.OrderKey = ""
	}
	return letter
}

// packedMetadata is the content of metadataProperty, which holds it as base64 of JSON.
type packedMetadata struct {
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Group      string            `json:"message_group,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

func packedDeadLetter(message broker.Message, reason string) *broker.Message {
	metadata := packedMetadata{Tag: message.Tag, Keys: message.Keys, Group: message.OrderKey, Properties: make(map[string]string)}
	for _, h := range message.Headers {
		metadata.Properties[h.Name] = string(h.Value)
	}
	encoded, _ := json.Marshal(metadata) // Strings always encode.
	return &broker.Message{Body: message.Body, Headers: []broker.Header{
		{Name: broker.SourceIDHeader, Value: []byte(message.SourceID())},
		{Name: metadataProperty, Value: base64.StdEncoding.AppendEncode(nil, encoded)},
		reasonHeader(reason),
	}}
}

// reasonHeader escapes control characters, which the proxy refuses and a reason may quote.
func reasonHeader(reason string) broker.Header {
	quoted := strconv.Quote(reason[:min(len(reason), 500)])
	return broker.Header{Name: reasonProperty, Value: []byte(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))}
}

// sendToGroupQueue uses the stub because the SimpleConsumer has no such call.
func (l *lease) sendToGroupQueue(ctx context.Context) error {
	c := l.consumer
	p, err := c.peerAt(l.address)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err = outcome(p.stub.ForwardMessageToDeadLetterQueue(c.sign(ctx), &v2.ForwardMessageToDeadLetterQueueRequest{
		Group: &v2.Resource{Name: c.key.group}, Topic: &v2.Resource{Name: c.topic}, MessageId: l.ID, ReceiptHandle: l.handle,
	}))
	if err != nil {
		return fmt.Errorf("dead-letter queue of group %q: %w", c.key.group, err)
	}
	return nil
}
