package store

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // The tests are built with the tag slim.

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/conformance"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const testLease = 3 * time.Second

// bench is one topic, in a database that the test has to itself.
type bench struct {
	t *testing.T
	location
	name   string
	policy policy
	sink
}

// eachDatabase calls the test with a function that makes a new topic.
func eachDatabase(t *testing.T, test func(t *testing.T, newBench func(*testing.T) bench)) {
	t.Helper()
	t.Parallel()
	for name, locate := range map[string]func(*testing.T) location{
		"sqlite":   func(t *testing.T) location { return location{file: filepath.Join(t.TempDir(), "store.db")} },
		"postgres": func(t *testing.T) location { return location{url: testenv.PostgresDatabase(t)} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			where := locate(t)
			test(t, func(t *testing.T) bench {
				return bench{t: t, location: where, name: testenv.Unique("订单")}.reopened()
			})
		})
	}
}

func onEach(t *testing.T, test func(*testing.T, bench)) {
	t.Helper()
	eachDatabase(t, func(t *testing.T, newBench func(*testing.T) bench) { test(t, newBench(t)) })
}

// reopened returns the topic as another process would have it.
func (b bench) reopened() bench {
	s := &store{location: b.location, topics: make(map[string]*topic)}
	b.t.Cleanup(func() { require.NoError(b.t, s.close()) })
	b.sink = sink{topic: s.topic(b.name)}
	return b
}

func (b bench) open(maxBytes int64) *source {
	s := newSource(b.topic, maxBytes, []string{b.name + "-excess"}, b.policy)
	s.lease = testLease
	require.NoError(b.t, s.Open(b.t.Context()))
	b.t.Cleanup(func() { _ = s.Close() })
	return s
}

func (b bench) lane() *source { return b.open(defaultMaxBytes) }

func (b bench) accept(offers ...driver.Offer) (ids []string) {
	b.t.Helper()
	accepted, err := b.Accept(b.t.Context(), offers)
	require.NoError(b.t, err)
	for _, a := range accepted {
		ids = append(ids, a.ID)
	}
	return ids
}

func offer(body, group string) driver.Offer {
	return driver.Offer{Message: broker.Message{Body: []byte(body), OrderKey: group}}
}

func numbered(n int, group string) (offers []driver.Offer) {
	for i := range n {
		offers = append(offers, offer(fmt.Sprint(group, i), group))
	}
	return offers
}

func (b bench) stateOf(id string) broker.State {
	b.t.Helper()
	standing, err := b.Lookup(b.t.Context(), id)
	require.NoError(b.t, err)
	return standing.State
}

func (b bench) ack(s *source, deliveries ...*broker.Delivery) {
	b.t.Helper()
	for _, err := range s.Ack(b.t.Context(), deliveries) {
		require.NoError(b.t, err)
	}
}

// nothingFor checks that a lane can receive nothing now.
func (b bench) nothingFor(s *source) {
	b.t.Helper()
	deliveries, _, err := s.take(b.t.Context(), 100)
	require.NoError(b.t, err)
	require.Empty(b.t, bodies(deliveries))
}

func (b bench) exec(sql string, args ...any) {
	b.t.Helper()
	require.NoError(b.t, b.topic.write(b.t.Context(), func(c *change) { c.Exec(sql, args...) }))
}

func (b bench) integers(sql string) (all []int64) {
	b.t.Helper()
	require.NoError(b.t, b.topic.read(b.t.Context(), func(tx *database.Tx, _ topicRow) { all = tx.Query(sql).Integers() }))
	return all
}

func bodies(deliveries []*broker.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Body))
	}
	return all
}

func TestTheSourceConforms(t *testing.T) {
	eachDatabase(t, func(t *testing.T, newBench func(*testing.T) bench) {
		conformance.RunSource(t, func(t *testing.T, _ bool) conformance.Topic {
			b := newBench(t)
			return conformance.Topic{
				Sink: b.sink, Lease: testLease,
				Open: func() (broker.Source, func()) {
					s := b.reopened().lane()
					return s, func() { require.NoError(t, s.Close()) }
				},
				DeadLetters: func() int {
					dead, err := b.topic.countDeadLetters(t.Context())
					require.NoError(t, err)
					return int(dead.Waiting)
				},
				AddSideTopics: func() (dead, diverted string) { return "", b.name + "-excess" },
				OpenSideTopic: func(name string) broker.Source {
					return bench{t: t, location: b.location, name: name}.reopened().lane()
				},
			}
		}, conformance.SourceTraits{})
	})
}

func TestTheSinkConforms(t *testing.T) {
	eachDatabase(t, func(t *testing.T, newBench func(*testing.T) bench) {
		conformance.RunSink(t, func(t *testing.T) conformance.Target {
			b := newBench(t)
			return conformance.Target{Sink: b.sink, TooLarge: largestMessage, Stored: func() (stored []broker.Message) {
				deliveries, err := (&tail{topic: b.topic}).Receive(t.Context(), 1000)
				require.NoError(t, err)
				for _, d := range deliveries {
					stored = append(stored, d.Message)
				}
				return stored
			}}
		}, conformance.SinkTraits{})
	})
}

func TestACommandGetsItsTurnBesideABusyProcess(t *testing.T) {
	onEach(t, func(t *testing.T, b bench) {
		busy, stop := context.WithCancel(t.Context())
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop()
		var commits atomic.Int64
		b.accept(offer("a", ""))
		for range 2 {
			writers.Go(func() {
				for busy.Err() == nil {
					_ = b.topic.write(busy, func(*change) {
						commits.Add(1)
						time.Sleep(20 * time.Millisecond)
					})
				}
			})
		}
		command := b.reopened()
		for range 5 {
			time.Sleep(30 * time.Millisecond)
			before := commits.Load()
			command.accept(offer("b", ""))
			require.Less(t, commits.Load()-before, int64(50), "commits that overtook it")
		}
	})
}
