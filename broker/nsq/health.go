package nsq

import (
	"cmp"
	"context"
	"errors"
	"time"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// After an nsqd fails, it is not probed for minBackOff. The back-off doubles with each further failure, because an nsqd
// can answer a probe and still hang in a publish, and each such publish delays its messages.
const (
	minBackOff = 5 * time.Second
	maxBackOff = 80 * time.Second
)

// health is what a pool knows of one nsqd. It is guarded by the pool's mu.
type health struct {
	calls int // under way
	// unhealthy means that the nsqd is tried last, until its back-off is over and it has answered a probe.
	unhealthy bool
	backOff   time.Duration
	probeAt   time.Time
}

// healthOf returns an nsqd's entry, and creates it if necessary. It must be called with p.mu held.
func (p *publishers) healthOf(address string) *health {
	if p.health[address] == nil {
		p.health[address] = new(health)
	}
	return p.health[address]
}

// compare orders nsqds by which to try first. Among healthy ones, that is the one with the fewest calls under way, so
// an nsqd that has just hung cannot take up the whole pool. It must be called with p.mu held.
func (p *publishers) compare(a, b nsqhttp.Node) int {
	rank := func(n nsqhttp.Node) int {
		switch {
		case p.healthOf(n.TCP).unhealthy:
			return 2
		case n.Lacks || n.Tombstoned:
			return 1
		default:
			return 0
		}
	}
	return cmp.Or(rank(a)-rank(b), p.healthOf(a.TCP).calls-p.healthOf(b.TCP).calls)
}

// record notes the result of a call.
func (h *health) record(err error) {
	switch {
	case err == nil:
		h.unhealthy = false
		h.backOff = 0
	case !h.unhealthy && !isBadMessage(err) && !errors.Is(err, context.Canceled):
		h.unhealthy = true
		h.backOff = min(max(2*h.backOff, minBackOff), maxBackOff)
		h.probeAt = time.Now().Add(h.backOff)
	}
}

// probeIfDue probes an unhealthy nsqd whose back-off is over. The probe runs in the background, so that no message
// waits to find out whether the nsqd still hangs. It must be called with p.mu held.
func (p *publishers) probeIfDue(address string) {
	h := p.healthOf(address)
	if !h.unhealthy || time.Now().Before(h.probeAt) {
		return
	}
	h.probeAt = time.Now().Add(callTimeout + minBackOff)
	go func() {
		err := p.doAt(context.Background(), address, probe())
		p.mu.Lock()
		defer p.mu.Unlock()
		h.unhealthy = h.unhealthy && err != nil
	}()
}

// probe returns commands that test an nsqd without creating a topic. nsqd answers a NOP only to refuse it, for example
// when it requires TLS. So an IDENTIFY follows, which nsqd does answer.
func probe() []*gonsq.Command {
	identify, _ := gonsq.Identify(map[string]any{"user_agent": nsqhttp.UserAgent}) // A string always encodes.
	return []*gonsq.Command{gonsq.Nop(), identify}
}
