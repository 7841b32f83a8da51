package kafka

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/logs"
)

const (
	receiveWait = 3 * time.Second
	// minCapacity is how many records any lane can hold, however few it asks for at a time.
	minCapacity = 1024
)

// Receive implements broker.Source.
func (s *Source) Receive(ctx context.Context, n int) ([]*broker.Delivery, error) {
	if s.isOutdated() {
		_ = s.leave() // drop has logged any records that will be redelivered.
	}
	err := s.startFetching()
	if err != nil {
		return nil, err
	}
	return s.take(ctx, n)
}

// take waits up to receiveWait for deliveries. Deferred records that are due come before fresh ones.
func (s *Source) take(ctx context.Context, n int) ([]*broker.Delivery, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.maxRequested = max(s.maxRequested, n)
	until := time.Now().Add(receiveWait)
	for ctx.Err() == nil && !s.outdated && time.Now().Before(until) {
		if lost := s.lost; lost != nil {
			s.lost = nil
			return nil, lost
		}
		if fault := s.fault; fault != nil {
			s.fault = nil
			return nil, fault
		}
		deliveries, due := s.takeDeferred(n, until)
		deliveries = s.takeFresh(deliveries, n)
		if len(deliveries) > 0 {
			return deliveries, nil
		}
		wait, cancel := context.WithDeadline(ctx, due)
		s.mu.Await(wait)
		cancel()
	}
	return nil, cmp.Or(ctx.Err(), s.outage)
}

// takeFresh appends records from the buffer topic to deliveries, up to n in all. It must be called with s.mu held.
func (s *Source) takeFresh(deliveries []*broker.Delivery, n int) []*broker.Delivery {
	capacity := s.maxRequested
	first := func(a, b *partition) int { return a.lent - b.lent }
	if s.options.Ordering != ByPartition {
		// Records that keep failing stay in the lane. They must cost their partition neither its share nor its turn.
		capacity = max(capacity, minCapacity)
		first = func(a, b *partition) int { return cmp.Compare(a.servedAt, b.servedAt) }
	}
	var partitions []*partition
	lent := 0
	parked := 0
	for _, p := range s.partitions {
		if p.topic == s.options.Topic && !p.leaving.Load() {
			partitions = append(partitions, p)
			lent += p.lent
			parked += p.parking.bytes
		}
	}
	slices.SortFunc(partitions, first)
	room := logs.NewRoom(capacity, len(partitions), lent)
	bytes := 0
	for _, p := range partitions {
		parked -= p.parking.bytes
		maxParked := max(s.fullQueue(), queuedBytes-parked)
		p.progress.prune()
		for ; len(deliveries) < n && room.Admits(p.lent) && bytes < queuedBytes; room.Fill() {
			entry := s.nextFresh(p, maxParked)
			if entry == nil {
				break
			}
			deliveries = append(deliveries, s.lend(entry))
			bytes += len(entry.Body)
		}
		parked += p.parking.bytes
		s.resume(p)
	}
	if len(deliveries) > 0 {
		s.mu.Notify()
	}
	return deliveries
}

// nextFresh returns the partition's next record for the lane, or nil if there is none for now.
func (s *Source) nextFresh(p *partition, maxParked int) *inFlightRecord {
	if entry := p.parking.takeReady(); entry != nil {
		return entry
	}
	for p.mayDequeue(s.finishedBits) && p.parking.bytes < maxParked {
		entry, r := p.dequeue()
		if entry == nil {
			continue
		}
		if s.options.Ordering != ByPartition {
			detach(r)
		}
		entry.Delivery = broker.Delivery{
			Message: messageOf(r), Attempt: 1, Partition: p.name, GapsKept: true, Movable: s.options.DeferTopic != "",
		}
		switch {
		case s.options.Ordering == ByPartition:
			entry.Sequence = p.name
			return entry
		case s.options.Ordering == ByKey && r.Key != nil:
			entry.Sequence = p.name + "/" + string(r.Key)
		}
		if p.parking.admit(entry, s.options.MaxPerKey) {
			return entry
		}
	}
	return nil
}

// lend records that the lane holds a record. It must be called with s.mu held.
func (s *Source) lend(entry *inFlightRecord) *broker.Delivery {
	s.held[&entry.Delivery] = entry
	s.served++
	entry.from.lent++
	entry.from.servedAt = s.served
	return &entry.Delivery
}
