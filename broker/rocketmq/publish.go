package rocketmq

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	rmq "github.com/apache/rocketmq-clients/golang/v5"
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bufferbridge/bufferbridge/broker"
)

// notBeforeProperty holds the time until which a republished message is deferred, in Unix milliseconds. The broker
// cannot delay the copy itself, because only a DELAY topic accepts a delivery time.
const notBeforeProperty = "bufferbridge_not_before"

// notBefore returns the time in a message's notBeforeProperty. It returns zero if there is no such property, or if this
// package cannot have written its value.
func notBefore(view *rmq.MessageView) time.Time { return notBeforeIn(view.GetProperties()) }

func notBeforeIn(properties map[string]string) time.Time {
	value, marked := properties[notBeforeProperty]
	if !marked {
		return time.Time{}
	}
	millis, err := strconv.ParseInt(value, 10, 64)
	if err != nil || millis > time.Now().Add(longestInvisible+time.Hour).UnixMilli() {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

var errTagWouldBeSkipped = fmt.Errorf("%w: RocketMQ refuses the message's tag, and the tag filter would skip a copy without it", broker.ErrRefused)

// publish writes a message to the consumer's own topic, to be delivered unchanged after the wait. It uses the gRPC stub
// because the client cannot keep a message's id and original timestamp.
func (c *consumer) publish(ctx context.Context, address string, message *broker.Message, wait time.Duration) error {
	p, err := c.peerAt(address)
	if err != nil {
		return err
	}
	system := &v2.SystemProperties{
		MessageId: message.ID, BornTimestamp: timestamppb.New(message.Timestamp),
		MessageType: v2.MessageType_NORMAL, BodyEncoding: v2.Encoding_IDENTITY,
	}
	topic := c.topic
	until := time.Now().Add(wait)

	// The proxy requires the copy to match the topic's type, although a classic producer could ignore that type. So the
	// copy may need a group that the message lacks, or have to drop the group that it has. The encodedProperty then
	// records the original group.
	group := ""
	types := c.route.Load().types
	switch {
	case slices.Equal(types, []v2.MessageType{v2.MessageType_NORMAL}):
	case slices.Equal(types, []v2.MessageType{v2.MessageType_DELAY}):
		system.MessageType = v2.MessageType_DELAY
		system.DeliveryTimestamp = timestamppb.New(until)
	case slices.Equal(types, []v2.MessageType{v2.MessageType_TRANSACTION}):
		// The proxy forwards a commit without waiting for the broker, so a new transaction is never confirmed. Use the
		// group's retry topic, which accepts any type.
		if c.orderly() {
			return fmt.Errorf("nothing can be published to TRANSACTION topic %q for an orderly group", c.topic)
		}
		topic = c.retryTopic()
	case message.OrderKey != "":
		group = storedGroup(message.OrderKey)
	case slices.Equal(types, []v2.MessageType{v2.MessageType_FIFO}):
		group = groupFor(message)
	}
	if group != "" {
		system.MessageType = v2.MessageType_FIFO
		system.MessageGroup = &group
	}

	var s storedMessage
	if wait > 0 && system.DeliveryTimestamp == nil {
		roomy := grpcDialect
		roomy.maxProperties--
		s = roomy.encode(message, group)
		s.properties[notBeforeProperty] = strconv.FormatInt(until.UnixMilli(), 10)
	} else {
		s = grpcDialect.encode(message, group)
	}
	if s.tag != message.Tag && c.key.filter != "*" {
		return errTagWouldBeSkipped
	}
	system.Keys = s.keys
	if s.tag != "" {
		system.Tag = &s.tag
	}
	err = outcome(p.stub.SendMessage(c.sign(ctx), &v2.SendMessageRequest{Messages: []*v2.Message{{
		Topic: c.resource(topic), Body: s.body, UserProperties: s.properties, SystemProperties: system,
	}}}))
	if err == nil {
		return nil
	}
	refusal := refusalOfMessage(err)
	switch {
	case refusal != nil:
		return refusal
	case hasCode(err, v2.Code_TOPIC_NOT_FOUND) && topic != c.topic:
		return fmt.Errorf("TRANSACTION topic %q takes no copies, so they go to the retry topic %q, "+
			"which does not exist until the broker has redelivered a message: "+
			"create it with one queue (mqadmin updateTopic -r 1 -w 1)", c.topic, topic)
	default:
		return fmt.Errorf("topic %q at %s: %w", topic, address, err)
	}
}

// retryTopic is where the broker keeps the messages that it will deliver again, unless the group is orderly.
func (c *consumer) retryTopic() string { return "%RETRY%" + c.key.group + "_" + c.topic }
