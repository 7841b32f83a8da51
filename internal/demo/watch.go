package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// watch runs the timeline. In each second it takes the step that is due, and then prints a line of figures.
func (s *Story) watch(ctx context.Context, queue taskqueue.Queue) error {
	say := func(format string, args ...any) { fmt.Fprintf(s.Out, "      » "+format+"\n", args...) }
	fmt.Fprintf(s.Out, "\n%5s  %-7s %8s %10s %5s %6s\n", "time", "state", "backlog", "delivered", "429s", "msg/s")
	for now := s.began; !now.After(s.ends); now = now.Add(time.Second) {
		var err error
		switch {
		case now.Equal(s.began):
			say("Messages are posted. The window is closed, so they wait in the store.")
		case now.Equal(s.opens):
			say("The window opens, at %d msg/s.", firstRate)
		case now.Equal(s.changes):
			say("The config file is saved with a rate of %d.", secondRate)
			err = s.save(secondRate)
		case now.Equal(s.closes):
			say("The window closes. What is left waits in the store.")
		case now.Equal(s.reopens):
			say("A second window opens, at %d msg/s.", catchUpRate)
		case now.Equal(s.slows):
			say("The API starts to answer 429 above %d msg/s. The rate comes down, and those messages are sent again.", slowSpeed)
			s.api.setStruggling(true)
		case now.Equal(s.recovers):
			say("The API recovers, and the rate climbs again.")
			s.api.setStruggling(false)
		case now.Equal(s.ends):
			say("The window closes.")
		}
		if err == nil && now.Before(s.opens) {
			// The backlog is posted evenly over the seconds before the first window opens.
			due := float64(s.backlog()) * (now.Sub(s.began).Seconds() + 1) / s.opens.Sub(s.began).Seconds()
			err = s.post(ctx, int(due))
		}
		if err != nil || !sleepUntil(ctx, now.Add(time.Second/2)) {
			return err
		}
		state := s.status(ctx, queue).State
		if !sleepUntil(ctx, now.Add(time.Second)) {
			return nil
		}
		delivered, _ := s.api.between(s.began, now.Add(time.Second))
		rate, throttled := s.api.between(now, now.Add(time.Second))
		line := fmt.Sprintf("%4.0fs  %-7s %8d %10d %5d %6d  %s", now.Sub(s.began).Seconds()+1, state,
			len(s.posted)-delivered, delivered, throttled, rate, strings.Repeat("█", rate/5))
		fmt.Fprintln(s.Out, strings.TrimRight(line, " "))
	}
	return nil
}
