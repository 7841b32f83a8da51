package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/retention"
)

// checkBrokers asks the buffer's name server and brokers. The buffer is nil if the proxy did not describe it.
func (c *client) checkBrokers(ctx context.Context, r *driver.Checkup, buffer *Topic) {
	source := settingsOf(r.Config.Source)
	if source.nameServer() == "" {
		r.Skip("group", "there is no admin_address", addNameServer)
		skipAll(r, "there is no admin_address", "buffer settings", "retention", "broker clock")
		if buffer == nil {
			skipAll(r, "the buffer cannot be read", "offsets", "backlog")
			return
		}
		c.checkThroughProxy(ctx, r, source)
		return
	}
	if !source.usesProxy() && buffer == nil {
		skipAll(r, "the buffer cannot be read", "offsets", "group", "buffer settings", "retention", "backlog", "broker clock")
		return
	}
	brokers, why := c.checkNameServer(ctx, r, source, buffer)
	if len(brokers) == 0 {
		skipAll(r, why, "group", "buffer settings", "retention", "backlog", "broker clock")
		return
	}
	c.checkGroup(ctx, r, source, brokers, ordered(source, buffer))
	if source.usesProxy() && !ordered(source, buffer) {
		c.checkOrder(ctx, r, buffer, brokers)
	}
	c.checkHazards(ctx, r, source, brokers)
	checkDurability(ctx, r, brokers)
	checkRetention(ctx, r, source, brokers)
	r.CheckBacklog(ctx)
	for _, b := range brokers {
		r.Clock(ctx, "broker clock", b.Name, b.Now)
	}
}

const reachBrokers = "start the broker. Let this host and the workers reach the brokers at the addresses that they give the name server (brokerIP1)"

func skipAll(r *driver.Checkup, why string, names ...string) {
	for _, name := range names {
		r.Skip(name, why, "")
	}
}

// checkNameServer returns the buffer's brokers that answer. If there are none, it returns the reason.
func (c *client) checkNameServer(ctx context.Context, r *driver.Checkup, source *settings, buffer *Topic) (_ []remoting.Broker, why string) {
	const name = "name server"
	cluster, _ := c.clusterOf(source) // A missing secret has been reported.
	var (
		brokers []remoting.Broker
		offsets offsetTally
	)
	err := c.unreachableServers.Call(ctx, source.nameServer(), func(ctx context.Context) (err error) {
		brokers, err = cluster.Brokers(ctx, source.Topic)
		return err
	})
	switch {
	case errors.Is(err, remoting.ErrNoTopic) && buffer == nil:
		r.OK(name, "%s answers", source.AdminAddress)
		return nil, "the buffer does not exist"
	case errors.Is(err, remoting.ErrNoTopic):
		r.Fail(name, fmt.Sprintf("the proxy has %s, and %s does not", source.Topic, source.AdminAddress),
			"set admin_address to the name server of the buffer's cluster, as in its proxy's namesrvAddr")
		return nil, "the name server does not know the buffer"
	case err != nil:
		r.Fail(name, err.Error(), "start the name server, or mend admin_address (its port is usually 9876) and admin_tls")
		return nil, "the name server cannot be asked"
	}
	var (
		names     []string
		answering []remoting.Broker
	)
	for _, b := range brokers {
		err := c.unreachableServers.Call(ctx, b.Address(), func(ctx context.Context) error { return offsets.add(ctx, b, source.Group) })
		if err != nil {
			offsets.partial = true
			fix := reachBrokers + ", and let the buffer's access key read the topic and the group"
			if source.usesProxy() {
				fix += "; or remove admin_address"
			}
			r.Fail("brokers", err.Error(), fix)
		} else {
			answering = append(answering, b)
		}
		names = append(names, b.Name)
	}
	if len(answering) == 0 {
		return nil, "no broker can be asked"
	}
	r.OK(name, "%s has the buffer on %s", source.nameServer(), strings.Join(names, ", "))
	offsets.report(r)
	return answering, ""
}

// groupsKey includes the access key, since a broker may refuse one key and not another.
type groupsKey struct{ broker, accessKey string }

// groupsOf returns all of a broker's consumer groups, by name.
func (c *client) groupsOf(ctx context.Context, b remoting.Broker, source *settings) (map[string]*remoting.Group, error) {
	return c.groups.Get(groupsKey{b.Address(), source.AccessKey}, func() (map[string]*remoting.Group, error) { return b.Groups(ctx) })
}

func (c *client) checkGroup(ctx context.Context, r *driver.Checkup, source *settings, brokers []remoting.Broker, ordered bool) {
	const name = "group"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	update := fmt.Sprintf("run `mqadmin updateSubGroup -n NAME_SERVER -c CLUSTER -g %s -s true -o %t`", source.Group, ordered)
	if !source.usesProxy() { // 4.x has no orderly groups.
		update = fmt.Sprintf("run `mqadmin updateSubGroup -n NAME_SERVER -c CLUSTER -g %s -s true`", source.Group)
	}
	var absent []string
	for _, b := range brokers {
		groups, err := c.groupsOf(ctx, b, source)
		group, exists := groups[source.Group]
		switch {
		case err != nil:
			r.Skip(name, err.Error(), "")
		case !exists:
			// A group that a broker creates by itself is not orderly.
			settings, _ := b.Settings(ctx)
			if settings.CreatesGroups && !ordered {
				absent = append(absent, b.Name)
				continue
			}
			r.Fail(name, fmt.Sprintf("%s does not exist on %s", source.Group, b.Name), "mend its name, or "+update)
		case !group.Enabled:
			r.Fail(name, fmt.Sprintf("%s may not consume on %s", source.Group, b.Name), update)
		case ordered && !group.Orderly:
			r.Fail(name, fmt.Sprintf("%s is not orderly on %s, and the buffer is FIFO", source.Group, b.Name), update+", or set ignore_message_group: true")
		default:
			continue
		}
		return
	}
	if len(absent) > 0 {
		r.Warn(name, fmt.Sprintf("%s does not exist on %s. It would be created, and be given all that the buffer still has",
			source.Group, strings.Join(absent, ", ")), "mend its name, or "+update)
		return
	}
	r.OK(name, "%s exists on every broker that answers", source.Group)
}

func checkRetention(ctx context.Context, r *driver.Checkup, source *settings, brokers []remoting.Broker) {
	const name, fix = "retention", "add a window in between, or raise fileReservedTime on the brokers"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	var retentions []time.Duration
	for _, b := range brokers {
		settings, err := b.Settings(ctx)
		if err != nil {
			r.Skip(name, err.Error(), "give the brokers' fileReservedTime as retention in the buffer's block")
			return
		}
		retentions = append(retentions, settings.Retention)
	}
	kept, assumed := slices.Min(retentions), source.assumedRetention()
	gap, warning := r.Config.LongGap(kept, r.Now())
	switch {
	case warning != "" && retention.Covered(r.Config, kept):
		r.OK(name, "%s; expiry or accept_retention_loss allows for that", warning)
	case gap >= kept:
		r.Fail(name, warning, fix)
	case warning != "":
		r.Warn(name, warning, fix)
	case kept < assumed:
		r.Warn(name, fmt.Sprintf("the brokers keep a message for %.4g hours, and `validate` assumes %.4g", kept.Hours(), assumed.Hours()),
			fmt.Sprintf("put retention: %.4gh in the buffer's block", kept.Hours()))
	default:
		r.OK(name, "the brokers keep a message for %.4g hours, and the longest closed stretch is %.4g hours", kept.Hours(), gap.Hours())
	}
}
