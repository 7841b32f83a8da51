package rocketmq

import (
	"context"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/check"
)

const addNameServer = `add the name server to the buffer's block, as in admin_address: "HOST:9876"`

// checkThroughProxy makes the checks that need no name server.
func (c *client) checkThroughProxy(ctx context.Context, r *driver.Checkup, source *settings) {
	const name = "offsets"
	tally, err := c.offsetsThroughProxy(ctx, source)
	fix := "open port 8080 of a cluster-mode proxy, or " + addNameServer
	switch {
	case err == nil:
		tally.report(r)
		r.CheckBacklog(ctx)
		return
	case r.Prepared || source.AcceptSkippedBacklog:
		r.Warn(name, "a new group or queue may skip what waits, and deleted messages go unnoticed: "+err.Error(), fix)
	default:
		r.Fail(name, "a new scheduler receives nothing, since its group could skip what waits: "+err.Error(),
			fix+"; or set accept_skipped_backlog: true, if the group has read the buffer before or nothing waits")
	}
	r.Skip("backlog", "the offsets cannot be read", "")
}

func (c *client) offsetsThroughProxy(ctx context.Context, source *settings) (tally offsetTally, _ error) {
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	cluster, _ := c.clusterOf(source) // A missing secret has been reported.
	brokers, err := cluster.Brokers(ctx, source.Topic)
	if err != nil {
		return tally, err
	}
	for _, b := range brokers {
		err = tally.add(ctx, b, source.Group)
		if err != nil {
			return tally, err
		}
	}
	return tally, nil
}

// offsetTally sums up a group's offsets on the brokers that answer.
type offsetTally struct {
	unpinned int
	lost     int64
	// partial is set if a broker did not answer.
	partial bool
}

func (t *offsetTally) add(ctx context.Context, b remoting.Broker, group string) error {
	unpinned, err := b.Unpinned(ctx, group)
	if err != nil {
		return err
	}
	t.unpinned += unpinned
	positions, _ := b.Positions(ctx, group) // They need more rights, and the check of the backlog names those.
	for _, p := range positions {
		t.lost += p.Lost
	}
	return nil
}

func (t *offsetTally) report(r *driver.Checkup) {
	const name = "offsets"
	switch {
	case t.lost > 0:
		r.Fail(name, fmt.Sprintf("the brokers have deleted up to %d messages that the group had yet to forward", t.lost),
			"they are gone; raise fileReservedTime on the brokers or a window's rate, or add a window")
	case t.unpinned > 0:
		r.OK(name, "the group has none in %d queues, where it will start at the earliest message", t.unpinned)
	case t.partial:
		r.Skip(name, "a broker cannot be asked", "")
	default:
		r.OK(name, "the group has one in every queue")
	}
}
