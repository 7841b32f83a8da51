package rocketmq

import (
	"context"
	"errors"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func (c *client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (dead backlog.DeadLetters, _ error) {
	buffer := settingsOf(s.Source)
	cluster, _ := c.clusterOf(buffer) // Unsigned requests may work too, as they do for the backlog.
	if s.DeadLetterTopic != "" {
		brokers, err := cluster.Brokers(ctx, s.DeadLetterTopic)
		if err == nil {
			err = addDeadLetters(ctx, cluster, s.DeadLetterTopic, brokers, buffer, &dead)
		}
		if err != nil {
			return backlog.DeadLetters{}, err
		}
	}
	queue := "%DLQ%" + buffer.Group
	brokers, err := cluster.GroupQueueBrokers(ctx, queue, buffer.Topic)
	if err == nil {
		err = addDeadLetters(ctx, cluster, queue, brokers, buffer, &dead)
	}
	if errors.Is(err, remoting.ErrNoTopic) { // The broker creates this topic with the first dead letter.
		return dead, nil
	}
	return dead, err
}

func addDeadLetters(
	ctx context.Context, cluster remoting.Cluster, topic string, brokers []remoting.Broker, buffer *settings, dead *backlog.DeadLetters,
) error {
	var waiting int64
	for _, b := range brokers {
		positions, err := b.Positions(ctx, buffer.Group)
		if err != nil {
			return err
		}
		for _, p := range positions {
			waiting += p.End - p.Next
			dead.Lost += p.Lost
			if !p.Pinned { // No redrive has taken any of the messages that are gone.
				dead.Lost += p.First
			}
		}
	}
	if waiting == 0 {
		return nil
	}
	dead.Waiting += waiting
	reading, err := cluster.Backlog(ctx, topic, buffer.Group, buffer.assumedRetention(), 0)
	if errors.Is(err, remoting.ErrNoTopic) { // The proxy does not know the topic yet, so its letters are only seconds old.
		return nil
	}
	if oldest := reading.Oldest(); !oldest.IsZero() && (dead.Oldest.IsZero() || oldest.Before(dead.Oldest)) {
		dead.Oldest = oldest
		dead.Retention = reading.Retention
	}
	return err
}

func (c *client) SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string) {
	target := targetWithAdmin(s)
	endpoint, err := endpointOf(target, c.Secrets)
	if err != nil {
		return []string{"the target: " + err.Error()}
	}
	return c.pool.SearchTarget(ctx, endpoint, target.AdminAddress, target.Topic, q)
}
