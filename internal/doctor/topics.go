package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/mqadmin"
)

// end is one of a scheduler's topics, and the way to it.
type end struct {
	role, topic string
	// keys begins the names of its keys in the config.
	keys string
	// kind is the message.type that it should be created with.
	kind     string
	endpoint rocketmq.Endpoint
	err      error // from reading its secrets
}

// checkTopics asks the proxies, and returns the buffer if it was found.
func (e *exam) checkTopics(ctx context.Context, c *chart, s *config.Scheduler) *rocketmq.Topic {
	mq := s.RocketMQ
	from := end{role: "buffer", topic: mq.BufferTopic, keys: "buffer_consumer", kind: "NORMAL"}
	from.endpoint, from.err = connect.BufferEndpoint(mq, e.Worker.Secrets)
	buffer := e.checkTopic(ctx, c, from)

	to := end{role: "target", topic: mq.TargetTopic, keys: "target_producer", kind: "NORMAL"}
	if ordered(mq, buffer) {
		to.kind = "FIFO"
	}
	to.endpoint, to.err = connect.TargetEndpoint(mq, e.Worker.Secrets)
	checkTypes(c, mq, buffer, e.checkTopic(ctx, c, to))

	aside := func(role, key, topic string) {
		from.role, from.topic = role, topic
		if found := e.checkTopic(ctx, c, from); found != nil && !found.Normal {
			c.fail(role+" type", topic+" does not take NORMAL messages, which are all that it would be sent", "name a "+key+" whose message.type is NORMAL")
		}
	}
	if s.DeadLetterTopic != "" {
		aside("dead-letter", "dead_letter_topic", s.DeadLetterTopic)
	}
	for _, topic := range s.DivertTopics() {
		aside("divert", "divert_topic", topic)
	}
	if mq.BufferAccessKey != "" || mq.TargetAccessKey != "" {
		c.skip("permissions", "only a receive and a send would show what an access key may do",
			"once it is applied, pause it and run `bufferbridge release "+s.Name+" 1`")
	}
	return buffer
}

// ordered reports whether the scheduler forwards message groups alone.
func ordered(mq *config.RocketMQ, buffer *rocketmq.Topic) bool {
	return buffer != nil && buffer.FIFO && !buffer.Normal && !mq.IgnoreMessageGroup
}

func (e *exam) checkTopic(ctx context.Context, c *chart, d end) *rocketmq.Topic {
	name, credentials := d.role+" topic", d.role+" credentials"
	if d.err != nil {
		c.fail(credentials, d.err.Error(), "give this command the workers' --secrets-dir and variables; if it has them, add the secret")
		c.skip(name, "a secret is missing", "")
		return nil
	}
	var topic rocketmq.Topic
	away := func(err error) bool { return errors.Is(err, broker.ErrUnavailable) }
	err := e.unlessAway(ctx, d.endpoint, away, func(ctx context.Context) (err error) {
		topic, err = rocketmq.DescribeTopic(ctx, d.endpoint, d.topic)
		return err
	})
	missing := errors.Is(err, mqadmin.ErrNoTopic)
	if d.endpoint.AccessKey != "" && (err == nil || missing) {
		c.ok(credentials, "the proxy does not refuse the access key")
	}
	switch {
	case errors.Is(err, mqadmin.ErrDenied):
		c.fail(credentials, err.Error(), fmt.Sprintf("give a %[1]s_access_key and a %[1]s_secret_key_ref that may use %s", d.keys, d.topic))
		c.skip(name, "the proxy refuses to tell", "")
	case missing:
		c.fail(name, fmt.Sprintf("%s does not exist at %s", d.topic, d.endpoint.Address), fmt.Sprintf(
			"mend its name, or run `mqadmin updateTopic -n NAME_SERVER -c CLUSTER -t %s -a +message.type=%s`; the proxy sees that within about 20 seconds",
			d.topic, d.kind))
	case err != nil:
		c.fail(name, err.Error(), fmt.Sprintf("start the proxy, or mend %[1]s_access_point (its gRPC port, usually 8081) and %[1]s_tls", d.keys))
	case d.role == "buffer" && !topic.Readable:
		c.fail(name, d.topic+" has no queue that may be read", permit(d.topic))
	case d.role != "buffer" && !topic.Writable:
		c.fail(name, d.topic+" has no queue that may be written", permit(d.topic))
	default:
		c.ok(name, "%s at %s, %s", d.topic, d.endpoint.Address, typeOf(topic))
		return &topic
	}
	return nil
}

func permit(topic string) string {
	return fmt.Sprintf("run `mqadmin updateTopicPerm -n NAME_SERVER -c CLUSTER -t %s -p 6`", topic)
}

func typeOf(t rocketmq.Topic) string {
	switch {
	case t.Normal && t.FIFO:
		return "MIXED"
	case t.Normal:
		return "NORMAL"
	case t.FIFO:
		return "FIFO"
	default:
		return "neither NORMAL nor FIFO"
	}
}

// checkTypes relies on a message leaving as FIFO if it has a message group, and as NORMAL whatever else it was.
func checkTypes(c *chart, mq *config.RocketMQ, buffer, target *rocketmq.Topic) {
	const name = "topic types"
	if buffer == nil || target == nil {
		c.skip(name, "it needs both the buffer and the target", "")
		return
	}
	types := fmt.Sprintf("the buffer is %s and the target %s", typeOf(*buffer), typeOf(*target))
	mixed := buffer.FIFO && buffer.Normal && !mq.IgnoreMessageGroup
	switch {
	case ordered(mq, buffer) && !target.FIFO:
		c.fail(name, types+", so it would refuse every message", "use a target whose message.type is FIFO, or set ignore_message_group: true")
	case mixed && target.FIFO != target.Normal:
		c.warn(name, types+", so one message of the other type would hold up the rest",
			"use a MIXED target (its brokers need enableMixedMessageType), or a NORMAL one with ignore_message_group: true")
	case !ordered(mq, buffer) && !target.Normal:
		c.fail(name, types+", and messages leave as NORMAL, so it would refuse them all", "use a target whose message.type is NORMAL")
	default:
		c.ok(name, "%s", types)
	}
}
