package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/report"
)

// longTransaction is how old an open transaction must be to get a warning. A busy producer always has a recent one
// open.
const longTransaction = 10 * time.Second

// DefaultRetention is that of a broker whose log.retention.hours is not set.
const DefaultRetention = 7 * 24 * time.Hour

// Standing is a group's backlog in a buffer, and the problems that were found there. The measurement's Hazards have
// those of PastEnd and of SettingHazards.
type Standing struct {
	backlog.Measurement
	// New is true if the group has committed nothing.
	New bool
	// Causes has the error for each partition in the Measurement's Unreadable.
	Causes         []error
	PastEnd        []*PastEndError
	SettingHazards []report.Hazard
	// Unchecked says why hazards in a defer, dead-letter or divert topic may have been missed.
	Unchecked []error
}

// Measure reads a group's backlog, without joining the group or committing. It looks for hazards in the buffer and in
// the side topics: the defer, dead-letter and divert topics. It fails if no partition can be read. maxAge is for
// backlog.Measure.
func Measure(ctx context.Context, client *kgo.Client, name, group string, maxAge time.Duration, sideTopics ...Use) (Standing, error) {
	topic, err := Describe(ctx, client, name)
	if err != nil {
		return Standing{}, err
	}
	layout, err := LayoutOf(ctx, client, name)
	if err != nil {
		return Standing{}, err
	}
	extents, err := layout.Extents(ctx, client, group)
	if err != nil {
		return Standing{}, err
	}

	m := measurement{client: client, group: group, buffer: topic, Standing: Standing{New: true}}
	partitions := m.partitions(ctx, layout, extents)
	if len(partitions) == 0 {
		return Standing{}, fmt.Errorf("no partition of topic %q can be read: %w", name, cmp.Or(m.Causes...))
	}
	counted, err := backlog.Measure(ctx, partitions, cmp.Or(topic.Retention, DefaultRetention), maxAge, time.Now())
	if err != nil {
		return Standing{}, err
	}
	m.Cohorts = counted.Cohorts
	m.Inflow = counted.Inflow
	m.Retention = topic.Retention
	m.RetentionAssumed = !topic.Configured

	m.notePastEnd(Buffer, layout, extents)
	m.SettingHazards = append(m.SettingHazards, hazardsOf(Use{Buffer, name}, layout, topic, topic)...)
	for _, use := range sideTopics {
		err := m.inspect(ctx, use)
		if err != nil {
			m.Unchecked = append(m.Unchecked, fmt.Errorf("the %s topic cannot be checked: %w", use.Role, err))
		}
		if err != nil && use.Role == Defer && !errors.Is(err, ErrNoTopic) {
			m.Unreadable = append(m.Unreadable, "the defer topic")
		}
	}
	for _, past := range m.PastEnd {
		m.Hazards = append(m.Hazards, report.Hazard{Problem: past.Problem(), Fix: past.Fix()})
	}
	m.Hazards = append(m.Hazards, m.SettingHazards...)
	return m.Standing, nil
}

// measurement is the state of one call of Measure.
type measurement struct {
	Standing
	client *kgo.Client
	group  string
	buffer Topic
}

// partitions returns the buffer's readable partitions, and adds the others to Unreadable.
func (m *measurement) partitions(ctx context.Context, layout Layout, extents map[int32]Extent) (partitions []backlog.Partition) {
	search := &timeSearch{client: m.client, layout: layout, answers: make(map[Place]map[int32]Listed)}
	for _, id := range layout.Partitions() {
		e := extents[id]
		m.New = m.New && e.Committed.Offset < 0
		p := backlog.Partition{Next: e.Next(), End: max(e.StableEnd, e.Next()), Waiting: e.Committed.Finished.Missing}
		err := e.Err
		if err == nil && p.Next < p.End {
			p.Oldest, err = timeAt(ctx, m.client, layout, id, p.Next)
		}
		if err != nil {
			m.Unreadable = append(m.Unreadable, fmt.Sprintf("partition %d", id))
			m.Causes = append(m.Causes, fmt.Errorf("partition %s/%d: %w", layout.Topic, id, err))
			continue
		}
		m.Lost += e.Lost()
		m.noteTransaction(ctx, layout, id, e)
		p.OffsetAt = func(ctx context.Context, t time.Time) (int64, error) { return search.offsetAt(ctx, id, t, p.End) }
		search.partitions = append(search.partitions, id)
		partitions = append(partitions, p)
	}
	return partitions
}

func (m *measurement) noteTransaction(ctx context.Context, layout Layout, id int32, e Extent) {
	if e.StableEnd >= e.End {
		return
	}
	began, err := timeAt(ctx, m.client, layout, id, e.StableEnd)
	if err == nil && time.Since(began) < longTransaction {
		return
	}
	m.SettingHazards = append(m.SettingHazards, report.Hazard{
		Problem: fmt.Sprintf("an open transaction at offset %d of partition %s/%d holds back %d records",
			e.StableEnd, layout.Topic, id, e.End-e.StableEnd),
		Fix: "have its producer commit or abort it; if the producer is gone, see `kafka-transactions.sh find-hanging`",
	})
}

func (m *measurement) notePastEnd(role Role, layout Layout, extents map[int32]Extent) {
	for _, id := range layout.Partitions() {
		end, past := extents[id].pastEnd()
		if past {
			m.PastEnd = append(m.PastEnd, &PastEndError{
				Topic: layout.Topic, Group: m.group, Partition: id,
				Offset: extents[id].Committed.Offset, End: end, Seekable: role == Buffer,
			})
		}
	}
}

// inspect checks a defer, dead-letter or divert topic.
func (m *measurement) inspect(ctx context.Context, use Use) error {
	topic, err := Describe(ctx, m.client, use.Topic)
	if err != nil {
		return err
	}
	layout, err := LayoutOf(ctx, m.client, use.Topic)
	if err != nil {
		return err
	}
	m.SettingHazards = append(m.SettingHazards, hazardsOf(use, layout, topic, m.buffer)...)
	if !topic.Configured {
		m.Unchecked = append(m.Unchecked, fmt.Errorf("the settings of the %s topic %s cannot be read without DescribeConfigs on it",
			use.Role, use.Topic))
	}
	if use.Role != Defer {
		return nil
	}
	extents, err := layout.Extents(ctx, m.client, m.group)
	if err != nil {
		return err
	}
	m.notePastEnd(Defer, layout, extents)
	m.countDeferred(layout, extents)
	return nil
}

// countDeferred also counts the records of other groups that share the topic, until a lane passes over them.
func (m *measurement) countDeferred(layout Layout, extents map[int32]Extent) {
	for _, id := range layout.Partitions() {
		e := extents[id]
		if e.Err != nil {
			m.Unreadable = append(m.Unreadable, fmt.Sprintf("partition %d of the defer topic", id))
			m.Causes = append(m.Causes, fmt.Errorf("partition %s/%d: %w", layout.Topic, id, e.Err))
			continue
		}
		m.Deferred += e.Waiting()
		m.Lost += e.Lost()
	}
}

// timeSearch finds offsets by timestamp. It asks once for each timestamp and caches the answer, which covers all
// partitions.
type timeSearch struct {
	client     *kgo.Client
	layout     Layout
	partitions []int32

	mu      sync.Mutex
	answers map[Place]map[int32]Listed
}

// offsetAt returns the offset of a partition's first record at or after t, or end if there is none.
func (s *timeSearch) offsetAt(ctx context.Context, id int32, t time.Time, end int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	place := AtTime(t)
	if s.answers[place] == nil {
		s.answers[place] = s.layout.List(ctx, s.client, place, s.partitions)
	}
	found := s.answers[place][id]
	if found.Offset < 0 {
		return end, found.Err
	}
	return found.Offset, found.Err
}

// timeAt returns the timestamp of the record at an offset. It fetches that record's batch, because no other request
// gives a record's timestamp.
func timeAt(ctx context.Context, client *kgo.Client, topic Layout, id int32, offset int64) (time.Time, error) {
	r, err := recordAt(ctx, client, topic, id, offset)
	if r == nil {
		return time.Now(), err // Compaction may have left the batch empty.
	}
	return r.Timestamp, nil
}

// DeadLetters measures a dead-letter topic, as the RedriveGroup of a group sees it. It fails if a partition cannot be read.
func DeadLetters(ctx context.Context, client *kgo.Client, name, group string) (dead backlog.DeadLetters, _ error) {
	layout, err := LayoutOf(ctx, client, name)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	extents, err := layout.Extents(ctx, client, RedriveGroup(group))
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	for id, e := range extents {
		err := addLetters(ctx, client, layout, id, e, &dead)
		if err != nil {
			return backlog.DeadLetters{}, fmt.Errorf("partition %s/%d: %w", name, id, err)
		}
	}
	if dead.Waiting == 0 {
		return dead, nil
	}
	topic, err := Describe(ctx, client, name)
	dead.Retention = topic.Retention
	return dead, err
}

func addLetters(ctx context.Context, client *kgo.Client, layout Layout, id int32, e Extent, dead *backlog.DeadLetters) error {
	if e.Err != nil {
		return e.Err
	}
	dead.Lost += e.Lost()
	if e.Committed.Offset < 0 { // No redrive has taken any of the records that are gone.
		dead.Lost += e.Start
	}
	if e.Waiting() == 0 {
		return nil
	}
	dead.Waiting += e.Waiting()
	first, err := timeAt(ctx, client, layout, id, e.Next())
	if dead.Oldest.IsZero() || first.Before(dead.Oldest) {
		dead.Oldest = first
	}
	return err
}
