package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

// topicKey is a topic on the cluster of an end.
type topicKey struct {
	connection, name string
}

// describe asks once for each topic, since the checks of the target need the buffer again.
func (c *client) describe(ctx context.Context, end settings, name string) (kafkaapi.Topic, error) {
	return c.topics.Get(topicKey{end.connection(), name}, func() (topic kafkaapi.Topic, err error) {
		endpoint, err := c.endpoint(end, c.Secrets)
		if err != nil {
			return topic, err
		}
		err = c.unreachable.Call(ctx, end.connection(), func(ctx context.Context) error {
			topic, err = describeAt(ctx, endpoint, name)
			return err
		})
		return topic, err
	})
}

func describeAt(ctx context.Context, endpoint Endpoint, name string) (kafkaapi.Topic, error) {
	conn, err := endpoint.NewClient()
	if err != nil {
		return kafkaapi.Topic{}, err
	}
	defer conn.Close()
	return kafkaapi.Describe(ctx, conn, name)
}

// checkTopic checks that a topic exists on the cluster of an end. The role says what the scheduler uses it for.
func (c *client) checkTopic(ctx context.Context, r *driver.Checkup, end settings, role, topicName string) {
	_, err := c.endpoint(end, c.Secrets)
	if err != nil {
		r.MissingSecret(role, err)
		return
	}
	name, keyPrefix := role+" topic", "source."
	if role == "target" {
		keyPrefix = "target."
	}
	topic, err := c.describe(ctx, end, topicName)
	switch {
	case errors.Is(err, kafkaapi.ErrNoTopic):
		r.Fail(name, fmt.Sprintf("%s does not exist at %s", topicName, end.Address),
			fmt.Sprintf("mend its name, or run `kafka-topics.sh --bootstrap-server BROKER --create --topic %s --partitions 4`", topicName))
	case errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.TopicAuthorizationFailed):
		r.Fail(role+" credentials", err.Error(), fmt.Sprintf("give %ssasl a user that may use %s", keyPrefix, topicName))
	case err != nil:
		r.Fail(name, err.Error(), fmt.Sprintf("start Kafka, or mend %[1]saddress, %[1]stls and %[1]ssasl", keyPrefix))
	case role == string(kafkaapi.Defer) && topic.Partitions < kafkaapi.MinDeferPartitions:
		r.Fail(name, fmt.Sprintf("%s has %d partitions", topicName, topic.Partitions), fmt.Sprintf("give it at least %d", kafkaapi.MinDeferPartitions))
	default:
		r.OK(name, "%s at %s, with %d partitions", topicName, end.Address, topic.Partitions)
	}
}
