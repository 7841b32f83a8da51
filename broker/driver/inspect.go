package driver

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// DeadLetterCounter is a SourceClient that can count dead letters without reading them, cheaply enough for status.
type DeadLetterCounter interface {
	// CountDeadLetters fails if a part of the topic cannot be counted.
	CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error)
}

// TargetSearcher is a TargetClient whose targets the find command can search.
type TargetSearcher interface {
	// SearchTarget is like broker.Searcher's Search.
	SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string)
}

// CountDeadLetters returns the state of a scheduler's dead letters, or an error that says why that is unknown.
func (c *Clients) CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error) {
	source, _, err := c.For(s)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	counter, ok := source.(DeadLetterCounter)
	if !ok {
		buffer, _ := s.Ends()
		return backlog.DeadLetters{}, fmt.Errorf("a buffer of type %s cannot count its dead letters", buffer.Type)
	}
	return counter.CountDeadLetters(ctx, s)
}
