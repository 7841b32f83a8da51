package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func (c *client) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	buffer := settingsOf(s.Source)
	read := func(ctx context.Context) (backlog.Measurement, error) {
		cluster, errSecret := c.clusterOf(buffer)
		reading, err := cluster.Backlog(ctx, buffer.Topic, buffer.Group, buffer.assumedRetention(), s.MaxAge())
		switch {
		case errSecret != nil && (errors.Is(err, remoting.ErrDenied) || errors.Is(err, remoting.ErrAway)):
			err = fmt.Errorf("this command needs the buffer's secrets, as a worker does: %w. Without them: %w", errSecret, err)
		case buffer.AcceptSkippedBacklog && errors.Is(err, remoting.ErrNoAccess):
			// The user knows that the offsets cannot be reached, and on a hosted service may be unable to change that.
			err = fmt.Errorf("%w: %w", backlog.ErrNotOffered, err)
		}
		return reading, err
	}
	return backlog.Reader{Cluster: cmp.Or(buffer.nameServer(), buffer.Address), Read: read}, nil
}

// clusterOf returns the ways to an end's brokers. If a secret cannot be read, it returns that error and a cluster whose
// requests are unsigned. Those may still work, since often only the proxy checks keys.
func (c *client) clusterOf(end *settings) (remoting.Cluster, error) {
	e, err := endpointOf(end, c.Secrets)
	return e.cluster(&c.admin, end.AdminAddress), err
}

// targetWithAdmin returns the target. If that names no name server and is on the buffer's cluster, it gets the buffer's.
func targetWithAdmin(s *config.Scheduler) *settings {
	buffer, target := settingsOf(s.Source), settingsOf(s.Target)
	if target.nameServer() == "" && buffer.Namespace == target.Namespace && config.ShareAddress(buffer.Address, target.Address) {
		target.AdminAddress = buffer.AdminAddress
		target.AdminTLS = buffer.AdminTLS
		target.AdminPlaintext = buffer.AdminPlaintext
	}
	return target
}

func (c *client) Lag(ctx context.Context, s *config.Scheduler, group string) (backlog.Lag, error) {
	target := targetWithAdmin(s)
	cluster, err := c.clusterOf(target)
	if err != nil {
		return backlog.Lag{}, err
	}
	return cluster.Lag(ctx, target.Topic, group)
}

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
