package kafkaapi

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
)

// DeadLetters measures a dead-letter topic, as the RedriveGroup of a group sees it. It fails if a partition cannot be read.
func DeadLetters(ctx context.Context, client *kgo.Client, name, group string) (dead backlog.DeadLetters, _ error) {
	layout, err := LayoutOf(ctx, client, name)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	extents, err := layout.Extents(ctx, client, RedriveGroup(group))
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	for id, e := range extents {
		err := addLetters(ctx, client, layout, id, e, &dead)
		if err != nil {
			return backlog.DeadLetters{}, fmt.Errorf("partition %s/%d: %w", name, id, err)
		}
	}
	if dead.Waiting == 0 {
		return dead, nil
	}
	topic, err := Describe(ctx, client, name)
	dead.Retention = topic.Retention
	return dead, err
}

func addLetters(ctx context.Context, client *kgo.Client, layout Layout, id int32, e Extent, dead *backlog.DeadLetters) error {
	if e.Err != nil {
		return e.Err
	}
	dead.Lost += e.Lost()
	if e.Committed.Offset < 0 { // No redrive has taken any of the records that are gone.
		dead.Lost += e.Start
	}
	if e.Waiting() == 0 {
		return nil
	}
	dead.Waiting += e.Waiting()
	first, err := timeAt(ctx, client, layout, id, e.Next())
	if dead.Oldest.IsZero() || first.Before(dead.Oldest) {
		dead.Oldest = first
	}
	return err
}
