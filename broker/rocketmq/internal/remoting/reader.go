package remoting

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// longPoll is how long a broker holds a pull at the end of a queue. It looks for expired ones every 5 seconds.
	longPoll = 15 * time.Second
	// pullsAtOnce is for a queue with a backlog. One pull at a time would leave the reader waiting on the network.
	pullsAtOnce = 4
)

// Reader reads one queue in order, for a group. It is given the queue at each call, since the broker's address may change.
// After Start, Commit may be called concurrently with Read.
type Reader struct {
	Group string

	next int64
	// end and stride are what the last answer has shown: where the queue ends, and how many records a pull gets.
	end    int64
	stride int
	// last is the offset and the store time of the last record that was read, and via the connection on which it came.
	last Record
	via  *conn

	// pullsAs is the group that is named in pulls, and steersPop makes Commit set the place of the group's next pop.
	pullsAs   string
	steersPop bool
}

// MovedError says that a reader must not go on from where it is.
type MovedError struct {
	To int64
	// IsReset means that an operator has chosen the offset. Otherwise the broker has lost the end of its log, as in a
	// power cut, and the offsets from To on may belong to new messages.
	IsReset bool
}

func (e *MovedError) Error() string {
	if e.IsReset {
		return fmt.Sprintf("an operator has reset the group's offset to %d", e.To)
	}
	return fmt.Sprintf("the broker has lost the end of its log, so reading goes back to offset %d", e.To)
}

// Start returns the group's offset. If it has none, that is the earliest, or with atEnd the latest. Start must be followed
// by SetNext.
func (r *Reader) Start(ctx context.Context, q Queue, atEnd bool) (int64, error) {
	// Some brokers begin a group's pop where its last pull ended. If the scheduler went back to gRPC, what was read ahead
	// here would be skipped. So such a broker is read under another name, and told the place with each commit.
	settings, err := q.broker.Settings(ctx)
	r.steersPop = settings.popFollowsPulls || err != nil
	r.pullsAs = r.Group
	if settings.popFollowsPulls {
		r.pullsAs = toolsGroup
	}
	offset, stored, err := q.start(ctx, r.Group)
	if err == nil && !stored && atEnd {
		return q.End(ctx)
	}
	return offset, err
}

// SetNext sets the offset of the next record to read.
func (r *Reader) SetNext(offset int64) {
	r.next = offset
	r.end = 0
}

// Commit stores the group's offset. It may fail with a MovedError.
func (r *Reader) Commit(ctx context.Context, q Queue, next int64) error {
	err := q.commit(ctx, r.Group, next)
	if refusedWith(err, groupNotFound) { // A broker that has crashed may have forgotten a new group.
		q.broker.createGroup(ctx, r.Group)
		err = q.commit(ctx, r.Group, next)
	}
	if err != nil || !r.steersPop {
		return err
	}
	answer, err := q.pull(ctx, r.Group, next-1, 1, 0)
	if answer.isReset {
		return &MovedError{To: answer.next, IsReset: true}
	}
	return err
}

// Stretch is a part of a queue.
type Stretch struct {
	Records []Record
	// Next is the offset after the stretch.
	Next int64
	// Lost counts the offsets in it whose records the broker has deleted.
	Lost int64
}

// Read returns the next stretch, which may be empty. At the end of the queue it waits a while for a record. It may fail
// with a MovedError.
func (r *Reader) Read(ctx context.Context, q Queue) (Stretch, error) {
	answers, err := r.pullAhead(ctx, q)
	if err != nil {
		return Stretch{}, err
	}
	for _, answer := range answers {
		if answer.isReset {
			return Stretch{}, &MovedError{To: answer.next, IsReset: true}
		}
	}
	first := answers[0]
	if first.via != r.via || first.end < r.next {
		err = r.checkLog(ctx, q, first.end)
		if err != nil {
			return Stretch{}, err
		}
		r.via = first.via
	}

	from, stride := r.next, int64(r.stride)
	stretch := Stretch{Next: from}
	for i, answer := range answers {
		// An answer that was short, as for large records, leaves a hole before the next one.
		if answer.via != r.via || from+int64(i)*stride != stretch.Next {
			break
		}
		err = stretch.extend(answer)
		if err != nil {
			return Stretch{}, err
		}
	}
	r.next = stretch.Next
	r.end = first.end
	r.stride = len(first.records)
	if n := len(stretch.Records); n > 0 {
		r.last = Record{Offset: stretch.Records[n-1].Offset, Stored: stretch.Records[n-1].Stored}
	}
	return stretch, nil
}

// pullAhead makes several pulls at once if the queue has enough records, each from where the one before should end. It
// returns at least the first answer, and no answer after one that has failed.
func (r *Reader) pullAhead(ctx context.Context, q Queue) ([]pulled, error) {
	count := 1
	if r.stride > 0 && r.end-r.next >= int64(pullsAtOnce*r.stride) {
		count = pullsAtOnce
	}
	answers, errs := make([]pulled, count), make([]error, count)
	var pulls sync.WaitGroup
	for i := 1; i < count; i++ {
		pulls.Go(func() { answers[i], errs[i] = q.pull(ctx, r.pullsAs, r.next+int64(i*r.stride), pullSize, 0) })
	}
	answers[0], errs[0] = q.pull(ctx, r.pullsAs, r.next, pullSize, longPoll)
	pulls.Wait()
	for i, err := range errs {
		if err != nil {
			return answers[:i], errs[0]
		}
	}
	return answers, nil
}

func (s *Stretch) extend(answer pulled) error {
	for _, r := range answer.records {
		if r.Offset < s.Next {
			return errors.New("the broker gave messages out of order")
		}
		s.Lost += r.Offset - s.Next
		s.Next = r.Offset + 1
	}
	s.Records = append(s.Records, answer.records...)
	if next := min(answer.next, answer.end); len(answer.records) == 0 && next > s.Next {
		s.Lost += next - s.Next
		s.Next = next
	}
	return nil
}

// checkLog fails with a MovedError unless the log still has what was read from it. A broker tells no epoch, so after a
// crash or a failover it gives the offsets of lost messages to new ones without notice. Its advice to jump to the end would
// skip those.
func (r *Reader) checkLog(ctx context.Context, q Queue, end int64) (err error) {
	since := r.last.Stored
	switch {
	case !since.IsZero():
		answer, err := q.pull(ctx, r.pullsAs, r.last.Offset, 1, 0)
		if answer.isReset {
			return &MovedError{To: answer.next, IsReset: true}
		}
		isSame := len(answer.records) > 0 && answer.records[0].Offset == r.last.Offset && answer.records[0].Stored.Equal(since)
		isDeleted := answer.next > r.last.Offset+int64(len(answer.records))
		if err != nil || (isSame || isDeleted) && r.next <= end {
			return err
		}
	case r.next <= end:
		return nil
	default:
		// Nothing has been read, so all that the broker has stored since its start may be new.
		since, err = q.broker.startedAt(ctx)
		if err != nil {
			return fmt.Errorf("the group's offset, %d, is past the queue's end, %d, and the broker does not tell since when: "+
				"choose a place with `mqadmin resetOffsetByTime`: %w", r.next, end, err)
		}
	}
	offset, err := q.offsetAt(ctx, since)
	if err != nil {
		return err
	}
	r.last = Record{}
	return &MovedError{To: min(offset, end)}
}
