// Package demo scripts what `bufferbridge demo` shows. It only writes files and publishes, as a user
// would. The production code does the forwarding, and the messages are counted at the target.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/rocketmq"
	"github.com/bufferbridge/bufferbridge/internal/demo/fakerocketmq"
	"github.com/bufferbridge/bufferbridge/internal/embedded"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

// Bounds on Options.Duration.
const (
	Shortest = 10 * time.Second
	Longest  = time.Hour
)

const (
	name, buffer, target, group = "demo", "DEMO_BUFFER", "DEMO_TARGET", "DEMO_BRIDGE"
	firstRate, secondRate       = 20, 50
	catchUpRate                 = 150
	// The target has a consumer, whose lag the scheduler keeps under maxLag.
	consumerGroup         = "DEMO_DATABASE"
	usualSpeed, slowSpeed = 200, 30
	maxLag                = 400
)

// Options are the settings of a Story.
type Options struct {
	// Dir is where the config files go.
	Dir             string
	Duration        time.Duration
	Temporal, Redis embedded.Server
	Out             io.Writer
	Log             *slog.Logger
}

// Story is one run of the demo.
type Story struct {
	Options

	proxy      *fakerocketmq.Proxy
	nameServer *fakerocketmq.NameServer
	began      time.Time
	published  []string // the ids that the buffer gave the published messages

	// The demo's timeline. The first window closes with a backlog left, and the second window clears it. The
	// target's consumer is slow for a part of the second window.
	opens, changes, closes, reopens, slows, recovers, ends time.Time
}

// New starts the stand-in broker and writes the first config, which has no window yet.
func New(options Options) (*Story, error) {
	proxy, err := fakerocketmq.Start()
	if err != nil {
		return nil, err
	}
	proxy.CreateTopic(buffer, fakerocketmq.TopicOptions{})
	proxy.CreateTopic(target, fakerocketmq.TopicOptions{})
	proxy.PinGroup(target, consumerGroup)
	nameServer, err := proxy.StartNameServer()
	if err != nil {
		proxy.Stop()
		return nil, err
	}
	s := &Story{Options: options, proxy: proxy, nameServer: nameServer}
	main := fmt.Sprintf("timezone: UTC\nschedulers:\n  - {name: %s, config_file: scheduler.yml}\n", name)
	return s, errors.Join(os.WriteFile(s.ConfigPath(), []byte(main), 0o600), s.save(0))
}

// ConfigPath is the main config file.
func (s *Story) ConfigPath() string { return filepath.Join(s.Dir, "conf.yml") }

// Close stops the stand-in.
func (s *Story) Close() {
	s.nameServer.Stop()
	s.proxy.Stop()
}

// save writes the scheduler's file, with rate as the first window's rate. With a rate of 0 it writes no windows.
func (s *Story) save(rate int) error {
	text := fmt.Sprintf(`rocketmq:
  buffer_consumer_topic: %s
  buffer_consumer_access_point: %[4]q
  buffer_consumer_group: %[2]s
  target_producer_topic: %[3]s
  target_producer_access_point: %[4]q
  admin_address: %[5]q
backpressure:
  - {type: lag, group: %[6]s, max: %[7]d}
time_windows:
`, buffer, group, target, s.proxy.Address(), s.nameServer.Address(), consumerGroup, maxLag)
	window := func(id string, opens, closes time.Time, rate int) {
		text += fmt.Sprintf("  - {id: %s, start: %q, end: %q, overnight: true, rate: %d, burst: %d, rate_limiter_type: redis}\n",
			id, opens.UTC().Format(time.TimeOnly), closes.UTC().Format(time.TimeOnly), rate, rate/10)
	}
	if rate > 0 {
		window("night", s.opens, s.closes, rate)
		window("catch-up", s.reopens, s.ends, catchUpRate)
	}
	return os.WriteFile(filepath.Join(s.Dir, "scheduler.yml"), []byte(text), 0o600)
}

// Play runs the demo and prints what happens. It fails if a message was lost or duplicated.
func (s *Story) Play(ctx context.Context, queue taskqueue.Queue) error {
	fmt.Fprintf(s.Out, "Temporal  %s, embedded; its UI is at %s\n", s.Temporal.Address, s.Temporal.UI)
	fmt.Fprintf(s.Out, "Redis     %s, embedded\n", s.Redis.Address)
	fmt.Fprintf(s.Out, "RocketMQ  %s, an in-memory STAND-IN that speaks the proxy's gRPC protocol\n\n", s.proxy.Address())

	pool := rocketmq.NewPool(s.Log)
	defer pool.Close()
	sink := pool.Sink(rocketmq.Endpoint{Address: s.proxy.Address()}, buffer)
	defer sink.Close()
	if err := sink.Open(ctx); err != nil {
		return err
	}
	fmt.Fprintln(s.Out, "Waiting for the scheduler to prepare its buffer.")
	for !s.status(ctx, queue).Prepared {
		if !sleepUntil(ctx, time.Now().Add(200*time.Millisecond)) {
			return nil
		}
	}

	s.began = time.Now().Truncate(time.Second).Add(time.Second)
	after := func(part float64) time.Time {
		return s.began.Add(time.Duration(part * float64(s.Duration)).Round(time.Second))
	}
	s.opens = after(0.1)
	s.changes = after(0.2)
	s.closes = after(0.35)
	s.reopens = after(0.42)
	s.slows = after(0.5)
	s.recovers = after(0.78)
	s.ends = after(1)
	if err := s.save(firstRate); err != nil {
		return err
	}
	consuming, stopConsuming := context.WithCancel(ctx)
	defer stopConsuming()
	go s.consume(consuming)
	if err := s.watch(ctx, queue, sink); err != nil && ctx.Err() == nil {
		return err
	}
	return s.report()
}

// backlog returns how many messages to publish: more than can be sent before the consumer recovers, and well under what
// can be sent by the end.
func (s *Story) backlog() int {
	return int(s.changes.Sub(s.opens).Seconds()*firstRate + s.closes.Sub(s.changes).Seconds()*secondRate +
		s.slows.Sub(s.reopens).Seconds()*catchUpRate + s.recovers.Sub(s.slows).Seconds()*slowSpeed +
		s.ends.Sub(s.recovers).Seconds()*catchUpRate*2/3)
}

// consume plays the target's consumer until ctx ends.
func (s *Story) consume(ctx context.Context) {
	const ticksPerSecond = 10
	for at := time.Now(); sleepUntil(ctx, at); at = at.Add(time.Second / ticksPerSecond) {
		speed := usualSpeed
		if !at.Before(s.slows) && at.Before(s.recovers) {
			speed = slowSpeed
		}
		s.proxy.Consume(target, consumerGroup, speed/ticksPerSecond)
	}
}

func (s *Story) publish(ctx context.Context, sink broker.Sink, upTo int) error {
	for len(s.published) < upTo {
		id, err := sink.Send(ctx, &broker.Message{Body: fmt.Appendf(nil, `{"order":%d}`, len(s.published)+1)})
		if err != nil {
			return err
		}
		s.published = append(s.published, id)
	}
	return nil
}

// status returns the scheduler's status, which is empty until the workflow has started.
func (*Story) status(ctx context.Context, queue taskqueue.Queue) status.Scheduler {
	statuses, err := status.Ask(ctx, queue, name)
	if err != nil {
		return status.Scheduler{}
	}
	return statuses[0]
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(t)):
		return true
	}
}
