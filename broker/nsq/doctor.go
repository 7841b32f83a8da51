package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// CheckSource does not look for the dead-letter and divert topics, since nsqd creates each for its first message.
func (c client) CheckSource(ctx context.Context, r *driver.Checkup) {
	endCheck{Checkup: r, end: settingsOf(r.Config.Source), role: "buffer", keyPrefix: "source."}.run(ctx, c)
	r.CheckBacklog(ctx)
}

func (c client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	endCheck{Checkup: r, end: settingsOf(r.Config.Target), role: "target", keyPrefix: "target."}.run(ctx, c)
	checkLoop(ctx, r)
}

// endCheck checks the buffer or the target.
type endCheck struct {
	*driver.Checkup
	end  *settings
	role string
	// keyPrefix begins the names of the end's keys in the config.
	keyPrefix string
}

func (e endCheck) isBuffer() bool { return e.end.Channel != "" }

// run fails for a missing topic or channel, although NSQ would create it. A mistyped name would show in no other way.
func (e endCheck) run(ctx context.Context, c client) {
	if e.end.AuthSecret != "" {
		e.UsesLogin = true
	}
	endpoint, err := endpointOf(e.end, c.Secrets)
	if err != nil {
		e.MissingSecret(e.role, err)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	name, topic := e.role+" topic", e.end.Topic
	stats, err := adminOf(e.end).Inspect(ctx, topic, e.end.Channel)
	switch {
	case errors.Is(err, nsqhttp.ErrNoLookupd):
		e.failLookupd(err)
		e.Skip(name, "it needs nsqlookupd", "")
	case err != nil:
		e.Fail(name, err.Error(), e.nsqdFix())
	case stats.Nodes == 0 && len(stats.Outages) > 0:
		e.reportOutages(stats.Outages)
		e.Skip(name, "no server that answers has "+topic, "")
	case stats.Nodes == 0:
		e.Fail(name, fmt.Sprintf("%s does not exist at %s", topic, e.end.servers()),
			fmt.Sprintf("mend its name, or run `curl -X POST 'http://NSQD:4151/topic/create?topic=%s'`", topic))
	default:
		e.reportOutages(stats.Outages)
		e.checkSettings(ctx, stats)
		e.checkConnection(ctx, endpoint, stats)
		e.checkChannel(stats)
	}
}

func (e endCheck) checkConnection(ctx context.Context, endpoint Endpoint, stats nsqhttp.Stats) {
	name, topic := e.role+" topic", e.end.Topic
	sink := NewSink(SinkOptions{Endpoint: endpoint, Topic: topic})
	defer sink.Close()
	err := sink.Open(ctx)
	switch {
	case err != nil:
		e.Fail(name, err.Error(), fmt.Sprintf("mend %[1]stls, %[1]sauth_secret_ref or %[2]s", e.keyPrefix, e.nsqdAddressSetting()))
	case !e.isBuffer() && stats.Unread == stats.Nodes:
		e.Warn(name, topic+" has no channel, so nothing reads it", "mend its name, or start its consumer; until then it keeps its messages")
	default:
		e.OK(name, "%s is on %d of the nsqds at %s", topic, stats.Nodes, e.end.servers())
	}
}

func (e endCheck) checkChannel(stats nsqhttp.Stats) {
	const name = "channel"
	switch {
	case !e.isBuffer():
	case stats.Channels == 0:
		e.Fail(name, fmt.Sprintf("%s does not exist. NSQ would create it, with none of what other channels have been given", e.end.Channel),
			fmt.Sprintf("mend its name, or run `curl -X POST 'http://NSQD:4151/channel/create?topic=%s&channel=%s'`", e.end.Topic, e.end.Channel))
	default:
		e.OK(name, "%s exists", e.end.Channel)
	}
}

func (e endCheck) reportOutages(outages []nsqhttp.Outage) {
	for _, outage := range outages {
		if errors.Is(outage.Err, nsqhttp.ErrNoLookupd) {
			e.failLookupd(outage.Err)
		} else {
			e.Fail(e.role+" nsqd", outage.Err.Error(), e.nsqdFix())
		}
	}
}

func (e endCheck) failLookupd(err error) {
	e.Fail(e.role+" lookupd", err.Error(), fmt.Sprintf("start nsqlookupd, or mend %slookupd", e.keyPrefix))
}

func (e endCheck) checkSettings(ctx context.Context, stats nsqhttp.Stats) {
	name := e.role + " settings"
	hazards := stats.TargetHazards()
	if e.isBuffer() {
		hazards = stats.BufferHazards()
	}
	more, err := stats.SettingHazards(ctx, cmp.Or(e.end.MaxMessageBytes, nsqhttp.DefaultMaxMessageBytes))
	hazards = append(hazards, more...)
	for _, hazard := range hazards {
		e.Warn(name, hazard.Problem, hazard.Fix)
	}
	if err != nil {
		e.Skip(name, err.Error(), "")
	} else if len(hazards) == 0 {
		e.OK(name, "nothing is paused, and no setting of the nsqds that answer drops messages")
	}
}

func (e endCheck) nsqdFix() string {
	return "start nsqd, or mend " + e.nsqdAddressSetting() + "; the HTTP port is the next, unless http_address names it"
}

// nsqdAddressSetting names the setting that the address of an nsqd comes from.
func (e endCheck) nsqdAddressSetting() string {
	if e.end.Lookupd != "" {
		return "nsqd's --broadcast-address"
	}
	return e.keyPrefix + "address (nsqd's TCP port, usually 4150)"
}

// checkLoop finds a target that is the buffer itself. The files do not show that if one end is found through
// nsqlookupd.
func checkLoop(ctx context.Context, r *driver.Checkup) {
	buffer, target := settingsOf(r.Config.Source), settingsOf(r.Config.Target)
	if r.Config.Source.Type != typeName || buffer.Topic != target.Topic {
		return
	}
	bufferNodes := nodeAddresses(ctx, buffer)
	if bufferNodes != "" && config.ShareAddress(bufferNodes, nodeAddresses(ctx, target)) {
		r.Fail("target topic", "it is the buffer, on the same nsqd, so messages would go round for ever", "name another topic")
	}
}

// nodeAddresses joins the TCP addresses of the nsqds that have the end's topic.
func nodeAddresses(ctx context.Context, end *settings) string {
	nodes, _, _ := adminOf(end).Nodes(ctx, end.Topic) // The check of the topic reports an error.
	addresses := make([]string, len(nodes))
	for i, node := range nodes {
		addresses[i] = node.TCP
	}
	return strings.Join(addresses, ",")
}
