package cli

import (
	"context"

	"github.com/bufferbridge/bufferbridge/internal/overview"
	"github.com/bufferbridge/bufferbridge/internal/watch"
)

// watchStatus shows the schedulers until ctx ends.
func (a *app) watchStatus(ctx context.Context, read func(context.Context) ([]overview.Scheduler, error)) error {
	return watch.Run(ctx, watch.Options{Read: read, Print: printStatuses, JSON: a.json, Out: a.out, Log: a.log})
}
