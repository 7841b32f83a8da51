package driver

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Clients has a client for each driver. It is safe for concurrent use.
type Clients struct {
	Environment

	all     []Client
	sources map[string]SourceClient
	targets map[string]TargetClient
}

// NewClients returns clients that have no connection yet.
func NewClients(drivers []Driver, env Environment) *Clients {
	env.Catalog = Catalog(drivers)
	c := &Clients{Environment: env, sources: make(map[string]SourceClient), targets: make(map[string]TargetClient)}
	for _, d := range drivers {
		client := d.NewClient(env)
		c.all = append(c.all, client)
		if d.Source != nil {
			c.sources[d.Type] = client.(SourceClient)
		}
		if d.Target != nil {
			c.targets[d.Type] = client.(TargetClient)
		}
	}
	return c
}

// Close ends all connections.
func (c *Clients) Close() {
	for _, client := range c.all {
		client.Close()
	}
}

// For returns the clients of a scheduler's buffer and target. It fails for a type that this build lacks, as when
// another build applied the config. It also fails for a scheduler of a plug-in type, which has no drivers.
func (c *Clients) For(s *config.Scheduler) (SourceClient, TargetClient, error) {
	source, target := s.Source, s.Target
	switch {
	case source == nil:
		return nil, nil, fmt.Errorf("the buffer and the target belong to the plug-in %q", s.Type)
	case c.sources[source.Type] == nil:
		return nil, nil, fmt.Errorf("this build has no source type %q", source.Type)
	case c.targets[target.Type] == nil:
		return nil, nil, fmt.Errorf("this build has no target type %q", target.Type)
	default:
		return c.sources[source.Type], c.targets[target.Type], nil
	}
}

// NewPublisher returns a sink that writes to a scheduler's buffer, and does not open it.
func (c *Clients) NewPublisher(s *config.Scheduler, secrets secret.Resolver) (broker.Sink, error) {
	source, _, err := c.For(s)
	if err != nil {
		return nil, fmt.Errorf("cannot publish to scheduler %q: %w", s.Name, err)
	}
	publisher, ok := source.(Publisher)
	if !ok {
		return nil, fmt.Errorf("cannot publish to a buffer of type %s", s.Source.Type)
	}
	return publisher.NewPublisher(s.Source, secrets)
}

// BacklogReader returns the reader of a scheduler's backlog, or an error that says why it cannot be read. Its readings
// include the hazards about the target.
func (c *Clients) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	source, target := s.Source, s.Target
	if source == nil {
		return backlog.Reader{}, fmt.Errorf("a scheduler of type %q does not tell it", s.Type)
	}
	// The backlog can be read even if this build lacks the target's type.
	client, known := c.sources[source.Type]
	if !known {
		return backlog.Reader{}, fmt.Errorf("this build has no source type %q", source.Type)
	}
	reader, err := client.BacklogReader(s)
	watcher, watches := c.targets[target.Type].(TargetWatcher)
	if err != nil || !watches {
		return reader, err
	}
	return withTargetHazards(reader, watcher, target), nil
}

// Lag reads how far a consumer group of a scheduler's target is behind.
func (c *Clients) Lag(ctx context.Context, s *config.Scheduler, group string) (backlog.Lag, error) {
	_, target, err := c.For(s)
	if err != nil {
		return backlog.Lag{}, err
	}
	reader, ok := target.(LagReader)
	if !ok {
		return backlog.Lag{}, errors.New("this type of target has no consumer groups")
	}
	return reader.Lag(ctx, s, group)
}

func withTargetHazards(reader backlog.Reader, watcher TargetWatcher, target *config.End) backlog.Reader {
	read := func(ctx context.Context) (backlog.Measurement, error) {
		hazards := make(chan []report.Hazard, 1)
		go func() { hazards <- watcher.TargetHazards(ctx, target) }()
		reading, err := reader.Read(ctx)
		if err != nil {
			return reading, err
		}
		reading.Hazards = append(reading.Hazards, <-hazards...)
		return reading, nil
	}
	return backlog.Reader{Cluster: reader.Cluster, Read: read}
}

// CountDeadLetters returns the state of a scheduler's dead letters, or an error that says why that is unknown.
func (c *Clients) CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error) {
	source, _, err := c.For(s)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	counter, ok := source.(DeadLetterCounter)
	if !ok {
		return backlog.DeadLetters{}, fmt.Errorf("a buffer of type %s cannot count its dead letters", s.Source.Type)
	}
	return counter.CountDeadLetters(ctx, s)
}
