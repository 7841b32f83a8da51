package rocketmqdriver

import (
	"context"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func (c *client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (int64, error) {
	buffer, _ := s.Ends()
	endpoint, _ := endpointOf(buffer, c.Secrets) // Unsigned requests may work too, as they do for the backlog.
	source := c.pool.Source(rocketmq.SourceOptions{
		Endpoint: endpoint, Group: buffer.Group, DeadLetterTopic: s.DeadLetterTopic, AdminAddress: buffer.AdminAddress,
	})
	defer source.Close()
	return source.DeadLettersWaiting(ctx)
}

func (c *client) SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string) {
	target := targetWithAdmin(s)
	endpoint, err := endpointOf(target, c.Secrets)
	if err != nil {
		return []string{"the target: " + err.Error()}
	}
	return c.pool.SearchTarget(ctx, endpoint, target.AdminAddress, target.Topic, q)
}
