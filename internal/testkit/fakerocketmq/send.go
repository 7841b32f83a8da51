package fakerocketmq

import (
	"context"
	"slices"
	"strings"
	"unicode"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
)

// SendMessage implements the proxy's call, for one message.
func (p *Proxy) SendMessage(_ context.Context, request *v2.SendMessageRequest) (*v2.SendMessageResponse, error) {
	if len(request.GetMessages()) != 1 {
		return &v2.SendMessageResponse{Status: status(v2.Code_NOT_IMPLEMENTED)}, nil
	}
	message := request.GetMessages()[0]
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.topics[message.GetTopic().GetName()]
	code := check(t, message)
	if code == v2.Code_OK && p.faults.Send != nil {
		code = p.faults.Send(message)
	}
	if code != v2.Code_OK {
		return &v2.SendMessageResponse{Status: status(code)}, nil
	}
	t.store(t.queueFor(message), message)
	p.notify()
	return &v2.SendMessageResponse{Status: status(code), Entries: []*v2.SendResultEntry{
		{Status: status(code), MessageId: message.GetSystemProperties().GetMessageId()},
	}}, nil
}

// check returns the code with which a real proxy would refuse the message, or Code_OK.
func check(t *topic, message *v2.Message) v2.Code {
	system, properties := message.GetSystemProperties(), message.GetUserProperties()
	hasControl := func(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }
	size := len(system.GetTag()) + len(strings.Join(system.GetKeys(), ""))
	for name, value := range properties {
		size += len(name) + len(value)
		if hasControl(name + value) {
			return v2.Code_ILLEGAL_MESSAGE_PROPERTY_KEY
		}
	}
	fifo := system.GetMessageGroup() != "" || properties["__SHARDINGKEY"] != ""
	switch {
	case t == nil:
		return v2.Code_TOPIC_NOT_FOUND
	case len(message.GetBody()) == 0:
		return v2.Code_MESSAGE_BODY_EMPTY
	case len(message.GetBody()) > maxBodyBytes:
		return v2.Code_MESSAGE_BODY_TOO_LARGE
	case len(properties) > 128 || size > 16<<10:
		return v2.Code_MESSAGE_PROPERTIES_TOO_LARGE
	case hasControl(system.GetTag()) || strings.Contains(system.GetTag(), "|"):
		return v2.Code_ILLEGAL_MESSAGE_TAG
	case slices.ContainsFunc(system.GetKeys(), hasControl):
		return v2.Code_ILLEGAL_MESSAGE_KEY
	case hasControl(system.GetMessageGroup()) || len(system.GetMessageGroup()) >= 64:
		return v2.Code_ILLEGAL_MESSAGE_GROUP
	case fifo != (t.messageType == v2.MessageType_FIFO):
		return v2.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE
	default:
		return v2.Code_OK
	}
}
