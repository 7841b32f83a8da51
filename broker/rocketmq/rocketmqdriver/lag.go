package rocketmqdriver

import (
	"context"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

func readLagGroup(v config.Value, _ *config.Scheduler) string { return readName(v, longestGroup) }

// targetWithAdmin returns the target. If that names no name server and is on the buffer's cluster, it gets the buffer's.
func targetWithAdmin(s *config.Scheduler) *config.End {
	buffer, target := s.Ends()
	completed := *target
	if target.AdminAddress == "" && buffer.SameCluster(target) {
		completed.AdminAddress = buffer.AdminAddress
		completed.AdminTLS = buffer.AdminTLS
		completed.AdminPlaintext = buffer.AdminPlaintext
	}
	return &completed
}

func (c *client) Lag(ctx context.Context, s *config.Scheduler, group string) (backlog.Lag, error) {
	target := targetWithAdmin(s)
	cluster, err := c.clusterOf(target)
	if err != nil {
		return backlog.Lag{}, err
	}
	return cluster.Lag(ctx, target.Topic, group)
}
