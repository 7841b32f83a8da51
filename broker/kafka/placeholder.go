package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka makes the first member of an empty group wait for others: 3 seconds by default, and 3 more if any come. At a
// reload all the lanes leave before the new ones join, so nothing would move for that long. A closing source therefore
// leaves a placeholder in the group, which reads nothing, and goes as soon as the group has another member.
//
// Static membership would also avoid the wait, but a lane that the new config no longer has would then keep its
// partitions until its session ended. Whatever goes wrong with a placeholder only brings the wait back.

const (
	placeholderClientID = "bufferbridge-placeholder"
	// placeholderLife covers the start of the next lanes. It is short because no other program can set the group's
	// offsets until the placeholder has gone.
	placeholderLife = 5 * time.Second
	// placeholderSession is the least that a broker allows by default. It matters only if the worker is killed.
	placeholderSession = 6 * time.Second
	// replaceWait is how long a closing source waits to be replaced. The placeholder itself is more patient,
	// because a request that is given up can leave a member behind, which holds up the group for its whole session.
	replaceWait = 2 * time.Second
)

// Placeholders keeps the groups of closed sources from becoming empty, for a few seconds, so that the sources that follow
// them can read at once. The zero value is ready.
type Placeholders struct {
	mu      sync.Mutex
	present map[*placeholder]bool
	closed  bool
	leaving sync.WaitGroup
}

// Close makes all placeholders leave. Call it before the program ends, since one that is left behind holds up its group
// for some seconds.
func (all *Placeholders) Close() {
	all.mu.Lock()
	all.closed = true
	for p := range all.present {
		p.dismiss()
	}
	all.mu.Unlock()
	all.leaving.Wait()
}

// replace puts a placeholder in the place of a group's member. It calls silence first, which must stop the member's
// client. It reports false if it has done nothing.
//
// The member's own client cannot do the leaving. It would first finish the rebalance that a placeholder's arrival
// starts, and no placeholder takes part in one.
func (all *Placeholders) replace(endpoint Endpoint, group, member string, silence func()) bool {
	client, err := endpoint.NewClient(kgo.ClientID(placeholderClientID))
	if err != nil {
		return false
	}
	ctx, dismiss := context.WithCancel(context.Background())
	p := &placeholder{client: client, group: group, dismiss: dismiss}
	added := all.add(p)
	if !added {
		p.leave()
		return false
	}
	silence()
	replaced := make(chan struct{})
	go func() {
		defer all.remove(p)
		defer p.leave()
		err := p.join(ctx)
		p.remove(member)
		close(replaced)
		if err == nil {
			p.awaitSuccessor(ctx)
		}
	}()
	select {
	case <-replaced:
	case <-time.After(replaceWait):
	}
	return true
}

func (all *Placeholders) add(p *placeholder) (added bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return false
	}
	if all.present == nil {
		all.present = make(map[*placeholder]bool)
	}
	all.present[p] = true
	all.leaving.Add(1)
	return true
}

func (all *Placeholders) remove(p *placeholder) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.present, p)
	all.leaving.Done()
}

// placeholder is a member of a group that subscribes to nothing, and never takes part in an assignment.
type placeholder struct {
	client  *kgo.Client
	group   string
	id      string // empty until the coordinator has given one
	dismiss context.CancelFunc
}

// join returns once the group lists the placeholder.
func (p *placeholder) join(life context.Context) error {
	ctx, cancel := context.WithTimeout(life, callTimeout)
	defer cancel()
	balancer := kgo.CooperativeStickyBalancer() // The lanes' default. A group's members must have one in common.
	request := kmsg.NewPtrJoinGroupRequest()
	request.Group = p.group
	request.SessionTimeoutMillis = int32(placeholderSession / time.Millisecond)
	request.RebalanceTimeoutMillis = request.SessionTimeoutMillis
	request.ProtocolType = "consumer"
	request.Protocols = []kmsg.JoinGroupRequestProtocol{
		{Name: balancer.ProtocolName(), Metadata: balancer.JoinGroupMetadata(nil, nil, -1)},
	}
	answer, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	p.id = answer.MemberID
	err = kerr.ErrorForCode(answer.ErrorCode)
	if !errors.Is(err, kerr.MemberIDRequired) {
		return err
	}
	request.MemberID = p.id
	// The answer comes only once the other members have joined again or left, and has nothing of use.
	go func() { _, _ = request.RequestWith(life, p.client) }()
	return p.awaitMember(ctx, func(m kadm.DescribedGroupMember) bool { return m.MemberID == p.id })
}

// awaitSuccessor returns once the group has a member that is no placeholder, or after placeholderLife. If that member
// is a lane that is about to close as well, it will leave a placeholder of its own.
func (p *placeholder) awaitSuccessor(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, placeholderLife)
	defer cancel()
	_ = p.awaitMember(ctx, func(m kadm.DescribedGroupMember) bool { return m.ClientID != placeholderClientID })
}

func (p *placeholder) awaitMember(ctx context.Context, wanted func(kadm.DescribedGroupMember) bool) error {
	// The looks grow rarer, since no lane follows when a window closes, and hundreds of windows can close together.
	pauses := backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.2, MaxInterval: time.Second}
	for {
		groups, err := kadm.NewClient(p.client).DescribeGroups(ctx, p.group)
		if err != nil || slices.ContainsFunc(groups[p.group].Members, wanted) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func (p *placeholder) leave() {
	if p.id != "" {
		p.remove(p.id)
	}
	p.dismiss()
	p.client.Close()
}

func (p *placeholder) remove(member string) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	removeMember(ctx, p.client, p.group, member)
}

// evictPlaceholders takes the placeholders out of a group, whichever worker left them.
func evictPlaceholders(ctx context.Context, client *kgo.Client, group string) {
	groups, _ := kadm.NewClient(client).DescribeGroups(ctx, group) // If this fails, they soon leave by themselves.
	for _, m := range groups[group].Members {
		if m.ClientID == placeholderClientID {
			removeMember(ctx, client, group, m.MemberID)
		}
	}
}

func removeMember(ctx context.Context, client *kgo.Client, group, id string) {
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group = group
	request.MemberID = id
	request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: id}}
	_, _ = request.RequestWith(ctx, client) // If this fails, the member's session times out instead.
}
