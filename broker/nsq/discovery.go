package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

const (
	// stragglerWait is how long Open waits for the other nsqds, once it has subscribed to one.
	stragglerWait = 2 * time.Second
	// unlistedFaultPeriod is how long an nsqd is reported as a fault after nsqlookupd stops listing it. The report ends
	// because the nsqd may have been retired on purpose.
	unlistedFaultPeriod = 15 * time.Minute
)

// errNoTopic means that there is no nsqd to subscribe to.
var errNoTopic = errors.New("nsqlookupd knows no nsqd that has the topic: create it, or publish to it")

// server is an nsqd that has the topic, or had it. It is guarded by the source's mu.
type server struct {
	nsqhttp.Node
	listedAt time.Time
	dialing  bool
	dialedAt time.Time
	err      error // of the last dial
}

// discover looks up the nsqds, and starts a dial to each one that the source is not subscribed to. It does not wait for
// the dials, so an nsqd that hangs does not delay the others.
func (s *Source) discover(ctx context.Context) {
	nodes, outages, err := s.options.Endpoint.cluster().Nodes(ctx, s.options.Topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookupErr = err
	s.outages = outages
	maps.DeleteFunc(s.subscriptions, func(_ string, sub *subscription) bool { return sub.dead.Load() })
	if len(outages) > 0 && err != nil { // No nsqlookupd answers, so use the last known list.
		for _, known := range s.servers {
			nodes = append(nodes, known.Node)
		}
	}
	now := time.Now()
	for _, n := range nodes {
		known := s.servers[n.TCP]
		switch {
		case n.Lacks:
			// Do not forget the server yet. An nsqd that is shutting down unregisters its topics one by one, so it may
			// still have messages.
			continue
		case known == nil:
			known = new(server)
			s.servers[n.TCP] = known
		}
		known.Node = n
		known.listedAt = now
		if !known.dialing && s.subscriptions[n.TCP] == nil {
			known.dialing = true
			known.dialedAt = now
			go s.dial(n.TCP, known)
		}
	}
	for address, known := range s.servers {
		switch {
		case known.listedAt.Equal(now) || known.dialing || s.subscriptions[address] != nil:
		case known.Tombstoned || now.Sub(known.listedAt) > unlistedFaultPeriod:
			delete(s.servers, address)
		default:
			known.err = errors.New("it had the topic, and nsqlookupd no longer lists it: any messages that it has wait until it is back")
		}
	}
}

func (s *Source) dial(address string, to *server) {
	sub, err := s.subscribe(s.life, address)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.notify()
	isNew := to.err == nil
	to.dialing = false
	to.err = err
	switch {
	case err == nil && s.life.Err() != nil:
		sub.hangUp()
	case err == nil:
		s.subscriptions[address] = sub
	case isNew && s.life.Err() == nil:
		s.options.Log.Warn("cannot reach one of the buffer's servers", "nsqd", address, "error", err)
	}
}

// awaitDials waits for the dials that discover started, or for stragglerWait after the first one succeeds. It returns
// nil if the source is subscribed to any nsqd.
func (s *Source) awaitDials(ctx context.Context) error {
	var stragglerTimeout <-chan time.Time
	for {
		s.mu.Lock()
		servers := slices.Collect(maps.Values(s.servers))
		dialing := slices.ContainsFunc(servers, func(known *server) bool { return known.dialing })
		subscribed := len(s.subscriptions) > 0
		err := s.failure()
		s.mu.Unlock()
		if !dialing {
			return err
		}
		if subscribed && stragglerTimeout == nil {
			stragglerTimeout = time.After(stragglerWait)
		}
		select {
		case <-s.changed:
		case <-stragglerTimeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Source) stayConnected() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(time.Second):
			s.discover(s.life)
		}
	}
}

// failure returns why the source has no subscription. It returns nil if there is one, or while a first dial is still
// under way. It must be called with s.mu held.
func (s *Source) failure() error {
	if len(s.subscriptions) > 0 {
		return nil
	}
	if len(s.servers) == 0 {
		return cmp.Or(s.lookupErr, fmt.Errorf("topic %q: %w", s.options.Topic, errNoTopic))
	}
	for _, known := range s.servers {
		if known.err != nil {
			return cmp.Or(s.lookupErr, fmt.Errorf("%s: %w", known, known.err))
		}
	}
	return s.lookupErr
}

// Faults implements broker.FaultReporter. It names each nsqd that is not being read, and each nsqlookupd that does not answer.
func (s *Source) Faults() []broker.Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	var faults []broker.Fault
	for _, outage := range s.outages {
		faults = append(faults, broker.Fault{Part: outage.Server, Err: outage.Err})
	}
	for _, known := range s.servers {
		err := known.err
		if err == nil && known.dialing && time.Since(known.dialedAt) >= stragglerWait {
			err = errors.New("it does not answer")
		}
		if err != nil {
			faults = append(faults, broker.Fault{Part: known.String(), Err: err})
		}
	}
	slices.SortFunc(faults, func(a, b broker.Fault) int { return strings.Compare(a.Part, b.Part) })
	return faults
}
