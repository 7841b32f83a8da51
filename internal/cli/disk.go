package cli

import (
	"context"
	"log/slog"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

const (
	defaultDataDir = "bufferbridge-data"

	diskCheckPeriod = 5 * time.Second
)

// watchDisk checks the disk of the embedded Temporal until ctx ends. The log and the readiness probe tell of a fault.
func (l *temporalLink) watchDisk(ctx context.Context, dataDir string, log *slog.Logger) {
	ticks := time.Tick(diskCheckPeriod)
	for {
		err := datadir.CheckDisk(dataDir)
		before := l.diskFault.Swap(&err)
		switch {
		case err != nil:
			log.Error("make room on the disk, or no window opens and no pause is recorded; to halt sending, stop this process", "error", err)
		case before != nil && *before != nil:
			log.Info("the disk of the data folder has room again")
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
