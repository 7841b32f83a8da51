package rocketmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
)

const (
	pullBackoff = time.Second
	// retryQueuePoll is how often a retry queue is looked for, until it has had a message.
	retryQueuePoll = 3 * time.Second
	// maxReadyBytes is for the bodies that have been pulled from one queue, and that the lane has yet to receive.
	maxReadyBytes = 4 << 20
	// longestSettling is how long an early record waits for the lane to finish those before it. One of them may be stuck.
	longestSettling = 30 * time.Second
)

// queuePlace names a queue apart from its broker's address, which may change.
type queuePlace struct {
	broker string
	// id is the queue's number. For a retry queue, it is the index among the broker's RetryQueues. Deferred messages wait
	// there, and so do those that the group received over gRPC and did not ack.
	id      int
	isRetry bool
}

func (p queuePlace) on(b remoting.Broker, group string) remoting.Queue {
	if p.isRetry {
		return b.RetryQueues(group)[p.id]
	}
	return b.Queue(p.id)
}

// puller reads one queue for a source, through any number of tenures.
type puller struct {
	source *ClassicSource
	queuePlace
	name   string
	reader remoting.Reader
	// resumeAt is where the last tenure ended, which the broker may not have been told. If mustResume is set, it counts
	// even if the broker has a later offset.
	resumeAt   int64
	mustResume bool

	// The rest is guarded by source.mu.
	tenure *tenure // nil between tenures
	// lockErr is from the last attempt to take or keep the queue, and pullErr from the last attempt to read it.
	lockErr, pullErr error
}

func (p *puller) fault() error { return cmp.Or(p.lockErr, p.pullErr) }

// note sets one of the puller's errors.
func (p *puller) note(field *error, err error) {
	if err != nil {
		p.source.route.Doubt()
	}
	p.source.mu.Lock()
	defer p.source.mu.Unlock()
	*field = err
	if err != nil {
		p.source.mu.Notify()
	}
}

// findBroker returns only a master. A replica's offsets are overwritten by the master's, and it may refuse pulls.
func (p *puller) findBroker() (remoting.Broker, error) {
	brokers := p.source.route.Brokers()
	i := slices.IndexFunc(brokers, func(b remoting.Broker) bool { return b.Name == p.broker })
	switch {
	case i < 0 || !brokers[i].IsReadable || !p.isRetry && p.id >= brokers[i].Queues:
		return remoting.Broker{}, errLeftRoute
	case !brokers[i].IsMaster:
		return remoting.Broker{}, fmt.Errorf("the master of %s is down, so its messages wait", p.broker)
	default:
		return brokers[i], nil
	}
}

func (p *puller) findQueue() (remoting.Queue, error) {
	b, err := p.findBroker()
	return p.on(b, p.reader.Group), err
}

// run serves one tenure after another, until ctx ends.
func (p *puller) run(ctx context.Context) {
	for p.isRetry && !p.exists(ctx) {
		if !sleep(ctx, retryQueuePoll) {
			return
		}
	}
	defer p.unlock()
	for ctx.Err() == nil {
		t, err := p.beginTenure(ctx)
		if ctx.Err() != nil {
			return
		}
		p.note(&p.lockErr, err)
		if err != nil {
			sleep(ctx, pullBackoff)
			continue
		}
		p.serve(ctx, t)
	}
}

func (p *puller) exists(ctx context.Context) bool {
	q, err := p.findQueue()
	if err != nil {
		return false // The pullers of the buffer's own queues tell of that.
	}
	exists, denial := q.HasHadRecords(ctx, p.reader.Group)
	p.note(&p.pullErr, denial)
	return exists
}

// pull fills a tenure with messages until ctx ends. It fails only with a remoting.MovedError.
func (p *puller) pull(ctx context.Context, t *tenure) error {
	for p.awaitRoom(ctx, t) {
		stretch, err := p.read(ctx)
		if _, moved := errors.AsType[*remoting.MovedError](err); moved {
			return err
		}
		if err == nil {
			err = p.accept(ctx, t, stretch)
		}
		if ctx.Err() != nil {
			break
		}
		p.note(&p.pullErr, err)
		if err != nil {
			p.reader.SetNext(t.next)
			sleep(ctx, pullBackoff)
		} else if len(stretch.Records) == 0 {
			sleep(ctx, 10*time.Millisecond) // A broker need not hold a pull, and may answer at once.
		}
	}
	return nil //nolint:nilerr // The other errors have been noted.
}

func (p *puller) read(ctx context.Context) (remoting.Stretch, error) {
	q, err := p.findQueue()
	if err != nil {
		return remoting.Stretch{}, err
	}
	return p.reader.Read(ctx, q)
}

// awaitRoom waits until the tenure has fewer messages ready than the lane asks for at a time. It reports false if ctx ends.
func (p *puller) awaitRoom(ctx context.Context, t *tenure) bool {
	s := p.source
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.AwaitWhile(ctx, func() bool {
		return t.readyBytes >= maxReadyBytes || len(t.ready) >= max(s.maxRequested/4, maxBatchSize)
	})
	return ctx.Err() == nil
}

// accept adds a stretch to the tenure. It leaves out the records of other tags, and defers those again that have come early.
func (p *puller) accept(ctx context.Context, t *tenure, stretch remoting.Stretch) error {
	var (
		messages []*pulledMessage
		bytes    int
	)
	handOver := func(next int64) {
		p.handOver(t, messages, next, stretch.Lost)
		messages, bytes, stretch.Lost = nil, 0, 0
	}
	settleBy := time.Now().Add(longestSettling)
	for _, r := range stretch.Records {
		switch until := notBeforeIn(r.Properties); {
		case p.source.tags != nil && !slices.Contains(p.source.tags, r.Properties[tagProperty]):
		case until.After(time.Now()):
			handOver(r.Offset)
			if err := p.putOff(ctx, t, r, settleBy); err != nil {
				return err
			}
			handOver(r.Offset + 1)
		default:
			m := p.messageOf(r, t)
			messages = append(messages, m)
			bytes += len(m.Body)
		}
		if bytes > maxReadyBytes { // Bodies can inflate a thousandfold.
			handOver(r.Offset + 1)
			if !p.awaitRoom(ctx, t) {
				return ctx.Err()
			}
		}
	}
	handOver(stretch.Next)
	return nil
}

// handOver gives the tenure the messages before an offset, and tells of those that the broker has deleted.
func (p *puller) handOver(t *tenure, messages []*pulledMessage, next, lost int64) {
	s := p.source
	s.mu.Lock()
	defer s.mu.Unlock()
	if lost > 0 {
		s.losses = append(s.losses, &broker.LostError{Messages: lost, Where: "queue " + p.name})
	}
	t.add(messages, next)
	s.mu.Notify()
}

// putOff writes a delayed copy of a record that has come early. It first waits for the records before it. Otherwise a stop
// would leave the offset before this one, and the next lane would make another copy.
func (p *puller) putOff(ctx context.Context, t *tenure, r remoting.Record, settleBy time.Time) error {
	settling, cancel := context.WithDeadline(ctx, settleBy)
	defer cancel()
	mu := &p.source.mu
	mu.Lock()
	mu.AwaitWhile(ctx, func() bool { return len(t.ready) > 0 })
	mu.AwaitWhile(settling, func() bool { return t.lent > 0 })
	mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A copy that was begun must be seen through, for the same reason.
	if err := p.sendLater(context.WithoutCancel(ctx), r, notBeforeIn(r.Properties)); err != nil {
		return fmt.Errorf("a deferred message is not due yet, and cannot be put off again: %w", err)
	}
	return nil
}

// pulledMessage is a record from when it is pulled until it is finished.
type pulledMessage struct {
	*broker.Delivery
	record remoting.Record
	// group is the message's own, which the Delivery lacks if the source ignores order.
	group    string
	tenure   *tenure
	finished bool
}

func (m *pulledMessage) IsFinished() bool { return m.finished }

func (p *puller) messageOf(r remoting.Record, t *tenure) *pulledMessage {
	d := deliveryOfRecord(r)
	m := &pulledMessage{Delivery: d, record: r, group: d.OrderKey, tenure: t}
	d.Attempt = r.Redeliveries + 1
	d.Partition = p.name
	d.Location = p.name + "/" + strconv.FormatInt(r.Offset, 10)
	switch {
	case p.source.options.IgnoreOrder:
		d.OrderKey = ""
	case d.OrderKey == "" && !p.isRetry:
		// A classic producer keeps an order by choosing the queue, and names no group.
		d.Sequence = t.sequence
	}
	d.Movable = d.OrderKey == ""
	return m
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
