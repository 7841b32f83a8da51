package remoting

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// delayProperty asks for one of the broker's delay levels. Those work on 4.x too, which has no timers.
const delayProperty = "DELAY"

var usualDelayLevels = parseDelayLevels("1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h")

// parseDelayLevels leaves out the levels from the first that is given in days. No message here waits so long.
func parseDelayLevels(list string) (levels []time.Duration) {
	for text := range strings.FieldsSeq(list) {
		delay, err := time.ParseDuration(text)
		if err != nil {
			break
		}
		levels = append(levels, delay)
	}
	return levels
}

// levelFor returns the level with the longest delay that fits into a wait, in whole seconds. If none fits, it is the first.
func levelFor(wait time.Duration, levels []time.Duration) int {
	best := 0
	for i, delay := range levels {
		if delay < wait+time.Second && delay > levels[best] {
			best = i
		}
	}
	return best + 1
}

// SendLater stores a record that a group is to get after a wait. It may come sooner, since a broker has only a few fixed
// delays. It changes the record's properties.
//
// The record goes to the group's retry topic, where no other group sees it, and where the proxy would find it too. But the
// proxy does not look there for an orderly group, and a broker may refuse that topic. The record then goes to the end of
// the queue.
func (q Queue) SendLater(ctx context.Context, group string, r Record, wait time.Duration) error {
	levels := usualDelayLevels
	if settings, _ := q.broker.Settings(ctx); len(settings.delayLevels) > 0 {
		levels = settings.delayLevels
	}
	r.Properties[delayProperty] = strconv.Itoa(levelFor(wait, levels))

	if own, err := q.broker.group(ctx, group); err == nil && (own == nil || !own.Orderly) {
		err = q.broker.RetryQueues(group)[0].Send(ctx, r)
		if err == nil || !StoredNothing(err) {
			return err
		}
	}
	if err := q.Send(ctx, r); err != nil {
		return fmt.Errorf("write a deferred copy to %s: %w", q, err)
	}
	return nil
}
