package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker/nsq"
	"github.com/bufferbridge/bufferbridge/internal/nsqadmin"
)

// checkNSQTopic fails for what is missing, though NSQ would create it: a mistyped name would show in no other way.
func (e *exam) checkNSQTopic(ctx context.Context, c *chart, d end) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	name := d.role + " topic"
	stats, err := d.NSQAdmin().Inspect(ctx, d.topic, d.Group)
	switch {
	case errors.Is(err, nsqadmin.ErrNoLookupd):
		c.fail(d.role+" lookupd", err.Error(), fmt.Sprintf("start nsqlookupd, or mend %slookupd", d.keys))
		c.skip(name, "it needs nsqlookupd", "")
		return
	case err != nil:
		c.fail(name, err.Error(), fmt.Sprintf("start nsqd, or mend %[1]saddress and %[1]shttp_address, or nsqd's --broadcast-address", d.keys))
		return
	case stats.Nodes == 0:
		c.fail(name, fmt.Sprintf("%s does not exist at %s, and NSQ would create it without a word", d.topic, d.Cluster()),
			fmt.Sprintf("mend its name, or run `curl -X POST 'http://NSQD:4151/topic/create?topic=%s'`", d.topic))
		return
	}

	sink := nsq.NewSink(nsq.SinkOptions{Endpoint: d.NSQ(), Topic: d.topic})
	defer sink.Close()
	if err := sink.Open(ctx); err != nil {
		c.fail(name, err.Error(), fmt.Sprintf("mend %[1]saddress (nsqd's TCP port, usually 4150), %[1]stls and %[1]sauth_secret_ref", d.keys))
	} else {
		c.ok(name, "%s is on %d of the nsqds at %s", d.topic, stats.Nodes, d.Cluster())
	}
	if d.Group != "" && stats.Channels == 0 {
		c.fail("channel", fmt.Sprintf("%s does not exist. NSQ would create it, with none of what other channels have been given", d.Group),
			fmt.Sprintf("mend its name, or run `curl -X POST 'http://NSQD:4151/channel/create?topic=%s&channel=%s'`", d.topic, d.Group))
	} else if d.Group != "" {
		c.ok("channel", "%s exists", d.Group)
	}
}
