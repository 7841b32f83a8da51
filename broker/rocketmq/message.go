package rocketmq

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	rmq "github.com/apache/rocketmq-clients/golang/v5"

	"github.com/bufferbridge/bufferbridge/broker"
)

// isInternal reports whether a property is the broker's own although the proxy shows it as a user's.
// Sent on, these would change the type or the routing of the copy. TRACE_CONTEXT is such a property
// too, but stays: it is the only way in which the client can pass a trace context on.
func isInternal(name string) bool {
	switch name {
	case "__SHARDINGKEY", "__transactionId__", "TRANSACTION_CHECK_TIMES", "CHECK_IMMUNITY_TIME_IN_SECONDS",
		"INNER_MULTI_DISPATCH", "INNER_NUM", "INNER_BASE":
		return true
	default:
		return strings.HasPrefix(name, "__RMQ.TRANSIENT.")
	}
}

const traceContextProperty = "TRACE_CONTEXT"

func fromRocketMQ(view *rmq.MessageView) broker.Message {
	message := broker.Message{
		ID:        view.GetMessageId(),
		Body:      view.GetBody(),
		Tag:       valueOf(view.GetTag()),
		Keys:      view.GetKeys(),
		OrderKey:  valueOf(view.GetMessageGroup()),
		Timestamp: valueOf(view.GetBornTimestamp()),
	}
	properties := view.GetProperties()
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !isInternal(name) {
			message.Headers = append(message.Headers, broker.Header{Name: name, Value: []byte(properties[name])})
		}
	}
	if trace := valueOf(view.GetTraceContext()); trace != "" && properties[traceContextProperty] == "" {
		message.Headers = append(message.Headers, broker.Header{Name: traceContextProperty, Value: []byte(trace)})
	}
	return message
}

// toRocketMQ fails for what the wire cannot carry, or the broker would silently change. The proxy
// judges the rest.
func toRocketMQ(message *broker.Message, topic string) (*rmq.Message, error) {
	outgoing := &rmq.Message{Topic: topic, Body: message.Body}
	if !utf8.ValidString(message.Tag) || !utf8.ValidString(message.OrderKey) {
		return nil, errors.New("the tag or the message group is not UTF-8")
	}
	if message.Tag != "" {
		outgoing.SetTag(message.Tag)
	}
	if message.OrderKey != "" {
		outgoing.SetMessageGroup(message.OrderKey)
	}
	for _, key := range message.Keys {
		if key == "" || !utf8.ValidString(key) || strings.Contains(key, " ") {
			return nil, errors.New("a key is empty, is not UTF-8, or has a space, at which RocketMQ would split it")
		}
	}
	outgoing.SetKeys(message.Keys...)
	for _, header := range message.Headers {
		if _, repeated := outgoing.GetProperties()[header.Name]; repeated {
			return nil, fmt.Errorf("property %q is repeated", header.Name)
		}
		if !utf8.ValidString(header.Name) || !utf8.Valid(header.Value) {
			return nil, fmt.Errorf("property %q is not UTF-8", header.Name)
		}
		if header.Name == "" || len(header.Value) == 0 || isInternal(header.Name) {
			return nil, fmt.Errorf("property %q is empty, or is RocketMQ's own, and would be dropped", header.Name)
		}
		outgoing.AddProperty(header.Name, string(header.Value))
	}
	return outgoing, nil
}

// groupFor hashes what is too long for a group, or is not plain text.
func groupFor(message *broker.Message) string {
	name := message.Sequence
	if len(message.Keys) > 0 {
		name = message.Keys[0]
	}
	if name == "" || len(name) >= 64 || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		sum := sha256.Sum256([]byte(name))
		return hex.EncodeToString(sum[:16])
	}
	return name
}

func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
