package kafkadriver

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaadmin"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func (c *client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (dead backlog.DeadLetters, _ error) {
	if s.DeadLetterTopic == "" {
		return backlog.DeadLetters{}, nil
	}
	endpoint, err := c.endpoint(s.Source, c.Secrets)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	err = c.adminClients.use(endpoint, s.Source, func(conn *kgo.Client) (err error) {
		dead, err = kafkaadmin.DeadLetters(ctx, conn, s.DeadLetterTopic, s.Source.Group)
		return err
	})
	return dead, err
}

func (c *client) SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string) {
	endpoint, err := c.endpoint(s.Target, c.Secrets)
	if err != nil {
		return []string{"the target: " + err.Error()}
	}
	return kafka.SearchTarget(ctx, endpoint, s.Target.Topic, q)
}
