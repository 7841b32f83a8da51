package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// watch runs the timeline. In each second it takes the step that is due, and then prints a line of figures.
func (s *Story) watch(ctx context.Context, queue taskqueue.Queue, sink broker.Sink) error {
	say := func(format string, args ...any) { fmt.Fprintf(s.Out, "      » "+format+"\n", args...) }
	fmt.Fprintf(s.Out, "\n%5s  %-7s %8s %10s %5s %6s\n", "time", "state", "backlog", "delivered", "lag", "msg/s")
	for now := s.began; !now.After(s.ends); now = now.Add(time.Second) {
		var err error
		switch {
		case now.Equal(s.began):
			say("The window is closed, so a backlog builds in the buffer.")
		case now.Equal(s.opens):
			say("The window opens, at %d msg/s.", firstRate)
		case now.Equal(s.changes):
			say("The config file is saved with a rate of %d.", secondRate)
			err = s.save(secondRate)
		case now.Equal(s.closes):
			say("The window closes. What is left waits in the buffer.")
		case now.Equal(s.reopens):
			say("A second window opens, at %d msg/s.", catchUpRate)
		case now.Equal(s.slows):
			say("The target's consumer slows to %d msg/s. The rate follows, to keep its lag under %d.", slowSpeed, maxLag)
		case now.Equal(s.recovers):
			say("The consumer recovers, and so does the rate.")
		case now.Equal(s.ends):
			say("The window closes.")
		}
		if err == nil && now.Before(s.opens) {
			// The backlog is published evenly over the seconds before the first window opens.
			due := float64(s.backlog()) * (now.Sub(s.began).Seconds() + 1) / s.opens.Sub(s.began).Seconds()
			err = s.publish(ctx, sink, int(due))
		}
		if err != nil || !sleepUntil(ctx, now.Add(time.Second/2)) {
			return err
		}
		state := s.status(ctx, queue).State
		if !sleepUntil(ctx, now.Add(time.Second)) {
			return nil
		}
		delivered, rate := s.arrivals(now, now.Add(time.Second))
		line := fmt.Sprintf("%4.0fs  %-7s %8d %10d %5d %6d  %s", now.Sub(s.began).Seconds()+1, state,
			len(s.proxy.Unacknowledged(buffer, group)), delivered, s.proxy.Consume(target, consumerGroup, 0), rate, strings.Repeat("█", rate/5))
		fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
	}
	return nil
}

// arrivals counts the messages that the target stored before the time to, and those of them stored at from or later.
func (s *Story) arrivals(from, to time.Time) (total, recent int) {
	for _, message := range s.proxy.Messages(target) {
		at := message.GetSystemProperties().GetStoreTimestamp().AsTime()
		if at.Before(to) {
			total++
			if !at.Before(from) {
				recent++
			}
		}
	}
	return total, recent
}

func (s *Story) report() error {
	// The buffer is read first, so that a message in flight is seen in the buffer, the target or both, and never missed.
	waiting := make(map[string]bool)
	for _, message := range s.proxy.Unacknowledged(buffer, group) {
		waiting[message.GetSystemProperties().GetMessageId()] = true
	}
	copies := make(map[string]int)
	for _, message := range s.proxy.Messages(target) {
		copies[message.GetUserProperties()[broker.SourceIDHeader]]++
	}
	var delivered, buffered, lost, duplicated int
	for _, id := range s.published {
		switch {
		case copies[id] > 0:
			delivered++
			duplicated += copies[id] - 1
		case waiting[id]:
			buffered++
		default:
			lost++
		}
	}
	fmt.Fprintf(s.Out, "\nCounted at the target: published %d, delivered %d, lost %d, duplicated %d.\n",
		len(s.published), delivered, lost, duplicated)
	if buffered > 0 {
		fmt.Fprintf(s.Out, "%d still wait in the buffer for the next window.\n", buffered)
	}
	if lost > 0 || duplicated > 0 {
		return fmt.Errorf("%d messages were lost and %d duplicated", lost, duplicated)
	}
	return nil
}
