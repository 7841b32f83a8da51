package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/stored"
)

func (c *client) CheckSource(ctx context.Context, r *driver.Checkup) {
	s := r.Config
	buffer := c.checkTopic(ctx, r, bufferUse(s))
	c.checkSideTopic(ctx, r, "dead-letter", "dead_letter_topic", s.DeadLetterTopic)
	c.checkSideTopic(ctx, r, "reply", "reply_topic", s.ReplyTopic)
	for _, topic := range s.DivertTopics() {
		c.checkSideTopic(ctx, r, "divert", "divert_topic", topic)
	}
	c.checkBrokers(ctx, r, buffer)
}

func (c *client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	source, target := settingsOf(r.Config.Source), settingsOf(r.Config.Target)
	var buffer *Topic
	if r.Config.Source.Type == typeName && source.usesProxy() {
		buffer = c.usableBuffer(ctx, source)
	}
	// If either end ignores message groups, messages reach the target without them.
	effective := *source
	effective.IgnoreMessageGroup = source.IgnoreMessageGroup || target.IgnoreMessageGroup

	use := topicUse{end: target, role: "target", topic: target.Topic, keyPrefix: "target.", messageType: "NORMAL"}
	if r.Config.RocketMQ != nil {
		use.keyPrefix = stored.TargetPrefix
	}
	if ordered(&effective, buffer) || target.GroupByKey {
		use.messageType = "FIFO"
	}
	topic := c.checkTopic(ctx, r, use)
	if target.usesProxy() { // Only the proxy checks a message's type.
		checkTypes(r, &effective, target, buffer, topic)
	}
}

// topicUse is a topic that a scheduler uses.
type topicUse struct {
	// end has the address and the credentials of the topic's cluster.
	end         *settings
	role, topic string
	// keyPrefix begins the names of the end's keys in the config.
	keyPrefix string
	// messageType is the message.type with which the topic should be created if it is missing.
	messageType string
}

func bufferUse(s *config.Scheduler) topicUse {
	source := settingsOf(s.Source)
	use := topicUse{end: source, role: "buffer", topic: source.Topic, keyPrefix: "source.", messageType: "NORMAL"}
	if s.RocketMQ != nil {
		use.keyPrefix = stored.BufferPrefix
	}
	return use
}

func (u topicUse) addressKey() string {
	if u.keyPrefix == stored.BufferPrefix || u.keyPrefix == stored.TargetPrefix {
		return u.keyPrefix + "access_point"
	}
	return u.keyPrefix + "address"
}

// ordered reports whether the scheduler forwards only messages that have a message group.
func ordered(source *settings, buffer *Topic) bool {
	return buffer != nil && buffer.FIFO && !buffer.Normal && !source.IgnoreMessageGroup
}

type topicKey struct {
	endpoint Endpoint
	name     string
}

// describe asks once for each topic, since the checks of the target need the buffer again.
func (c *client) describe(ctx context.Context, endpoint Endpoint, name string) (Topic, error) {
	return c.topics.Get(topicKey{endpoint, name}, func() (topic Topic, err error) {
		err = c.unreachableProxies.Call(ctx, endpoint, func(ctx context.Context) error {
			topic, err = DescribeTopic(ctx, endpoint, name)
			return err
		})
		return topic, err
	})
}

// usableBuffer returns nil for a buffer that has failed its own check.
func (c *client) usableBuffer(ctx context.Context, source *settings) *Topic {
	endpoint, err := endpointOf(source, c.Secrets)
	if err != nil {
		return nil
	}
	topic, err := c.describe(ctx, endpoint, source.Topic)
	if err != nil || !topic.Readable {
		return nil
	}
	return &topic
}

// checkTopic returns the topic if it passes, and otherwise nil.
func (c *client) checkTopic(ctx context.Context, r *driver.Checkup, use topicUse) *Topic {
	if use.end.AccessKey != "" {
		r.UsesLogin = true
	}
	endpoint, err := endpointOf(use.end, c.Secrets)
	if err != nil {
		r.MissingSecret(use.role, err)
		return nil
	}
	if !use.end.usesProxy() {
		return c.checkClassicTopic(ctx, r, use, endpoint)
	}
	name, credentials := use.role+" topic", use.role+" credentials"
	topic, err := c.describe(ctx, endpoint, use.topic)
	missing := errors.Is(err, remoting.ErrNoTopic)
	if use.end.AccessKey != "" && (err == nil || missing) {
		r.OK(credentials, "the proxy does not refuse the access key")
	}
	switch {
	case errors.Is(err, remoting.ErrDenied):
		r.Fail(credentials, err.Error(), fmt.Sprintf("give a %[1]saccess_key and a %[1]ssecret_key_ref that may use %s", use.keyPrefix, use.topic))
		r.Skip(name, "the proxy refuses to tell", "")
	case missing:
		r.Fail(name, fmt.Sprintf("%s does not exist at %s", use.topic, use.end.Address), fmt.Sprintf(
			"mend its name, or run `mqadmin updateTopic -n NAME_SERVER -c CLUSTER -t %s -a +message.type=%s`; the proxy sees that within about 20 seconds",
			use.topic, use.messageType))
	case err != nil:
		r.Fail(name, err.Error(), fmt.Sprintf("start the proxy, or mend %s (its gRPC port, usually 8081) and %stls. "+
			"If that is a name server's address, add `protocol: classic`", use.addressKey(), use.keyPrefix))
	case use.role == "buffer" && !topic.Readable:
		r.Fail(name, use.topic+" has no queue that may be read", permit(use.topic))
	case use.role != "buffer" && !topic.Writable:
		r.Fail(name, use.topic+" has no queue that may be written", permit(use.topic))
	default:
		r.OK(name, "%s at %s, %s", use.topic, use.end.Address, typeOf(topic))
		return &topic
	}
	return nil
}

// checkSideTopic checks a topic beside the buffer, if the config key names one.
func (c *client) checkSideTopic(ctx context.Context, r *driver.Checkup, role, key, name string) {
	if name == "" {
		return
	}
	use := bufferUse(r.Config)
	use.role = role
	use.topic = name
	topic := c.checkTopic(ctx, r, use)
	if topic != nil && !topic.Normal {
		r.Fail(role+" type", name+" does not take NORMAL messages, which are all that it would be sent", "name a "+key+" whose message.type is NORMAL")
	}
}

func permit(topic string) string {
	return fmt.Sprintf("run `mqadmin updateTopicPerm -n NAME_SERVER -c CLUSTER -t %s -p 6`", topic)
}

func typeOf(t Topic) string {
	switch {
	case t.Normal && t.FIFO:
		return "MIXED"
	case t.Normal:
		return "NORMAL"
	case t.FIFO:
		return "FIFO"
	case t.Transaction:
		return "TRANSACTION"
	case t.Delay:
		return "DELAY"
	default:
		return "neither NORMAL nor FIFO"
	}
}

// checkTypes relies on a message leaving as FIFO if it has a message group, and as NORMAL whatever else it was.
func checkTypes(r *driver.Checkup, source, to *settings, buffer, target *Topic) {
	const name = "topic types"
	if target != nil && (r.Config.Source.Type != typeName || !source.usesProxy() || to.GroupByKey) {
		switch kind := "the target is " + typeOf(*target); {
		case to.GroupByKey && !target.FIFO:
			r.Fail(name, kind+", and with group_by_key every message has a group", "use a target whose message.type is FIFO, or remove group_by_key")
		case !to.GroupByKey && !target.Normal:
			r.Warn(name, kind+", so it refuses any message that has no group", "give the target group_by_key: true")
		default:
			r.OK(name, "%s", kind)
		}
		return
	}
	if buffer == nil || target == nil {
		r.Skip(name, "it needs both the buffer and the target", "")
		return
	}
	types := fmt.Sprintf("the buffer is %s and the target %s", typeOf(*buffer), typeOf(*target))
	mixed := buffer.FIFO && buffer.Normal && !source.IgnoreMessageGroup
	switch {
	case ordered(source, buffer) && !target.FIFO:
		r.Fail(name, types+", so it would refuse every message", "use a target whose message.type is FIFO, or set ignore_message_group: true")
	case mixed && target.FIFO != target.Normal:
		r.Warn(name, types+", so the messages of the other type would be held",
			"use a MIXED target (its brokers need enableMixedMessageType), or a NORMAL one with ignore_message_group: true")
	case !ordered(source, buffer) && !target.Normal:
		r.Fail(name, types+", and messages leave as NORMAL, so it would refuse them all", "use a target whose message.type is NORMAL")
	default:
		r.OK(name, "%s", types)
	}
}

// Topic describes a topic, as a proxy reports it.
type Topic struct {
	// Normal is true if the topic accepts messages without a message group, and FIFO if it accepts those with one.
	Normal, FIFO bool
	// Readable and Writable are true if at least one of the topic's queues is. An access key may have fewer
	// permissions.
	Readable, Writable bool
	// Delay is true if the topic accepts delayed messages, and Transaction if it accepts transactional ones.
	Delay, Transaction bool
}

// DescribeTopic asks a proxy for a topic's route. It starts no client, so it creates no group.
func DescribeTopic(ctx context.Context, endpoint Endpoint, topic string) (Topic, error) {
	l, err := newLink(endpoint, topic)
	if err != nil {
		return Topic{}, err
	}
	if _, err := l.newClient(l.config("")); err != nil {
		l.end()
		return Topic{}, err
	}
	defer l.disconnect()
	if err := l.check(ctx); err != nil {
		return Topic{}, err
	}
	r := l.route.Load()
	if len(r.addresses) == 0 {
		return Topic{}, errors.New("the topic has no queue on a broker that is up")
	}
	return Topic{
		Normal: slices.Contains(r.types, v2.MessageType_NORMAL), FIFO: slices.Contains(r.types, v2.MessageType_FIFO),
		Readable: len(r.readable) > 0, Writable: r.writable,
		Delay: slices.Contains(r.types, v2.MessageType_DELAY), Transaction: slices.Contains(r.types, v2.MessageType_TRANSACTION),
	}, nil
}
