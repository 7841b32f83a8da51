package logging

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

func TestCollapse(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(Collapse(slog.NewTextHandler(&out, nil)))
		for range 31 {
			log.With("scheduler", "a").Warn("down", "error", "refused")
			time.Sleep(time.Second)
		}
		log.With("scheduler", "b").Warn("down", "error", "refused")
		log.With("scheduler", "a").Warn("down", "error", "timeout")
		log.Info("routine")
		log.Info("routine")

		var got []string
		for line := range strings.Lines(out.String()) {
			_, message, _ := strings.Cut(strings.TrimSpace(line), "msg=")
			got = append(got, message)
		}
		require.Equal(t, []string{
			"down scheduler=a error=refused", "down scheduler=a error=refused repeats=29",
			"down scheduler=b error=refused", "down scheduler=a error=timeout", "routine", "routine",
		}, got)
	})
}
