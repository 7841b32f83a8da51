package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/broker/store/internal/database"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/datadir"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Driver returns the driver of the type store.
func Driver() driver.Driver {
	shared := &stores{open: make(map[location]*store)}
	return driver.Driver{
		Type: "store", Source: &bufferType, Target: &targetType,
		Abilities: new(broker.AbilitiesOf((*source)(nil), sink{})),
		NewClient: func(env driver.Environment) driver.Client {
			shared.join()
			return &client{Environment: env, stores: shared}
		},
	}
}

type client struct {
	driver.Environment
	stores *stores
	closed sync.Once
}

var _ interface {
	driver.SourceClient
	driver.TargetClient
	driver.Publisher
	driver.Tailer
	driver.DeadLetterCounter
	driver.TargetSearcher
	driver.TargetWatcher
} = (*client)(nil)

func (c *client) Close() {
	c.closed.Do(func() {
		if err := c.stores.leave(); err != nil {
			c.Log.Warn("cannot close the store", "error", err)
		}
	})
}

var errNoDataDir = errors.New("the store is in the data folder of `run`, and there is none at --data-dir")

const noDataDirFix = "run this command in the folder in which `run` was started, or give it the same --data-dir"

// topicOf returns an end's topic, and does not connect.
func (c *client) topicOf(end *config.End, secrets secret.Resolver) (*topic, error) {
	s := settingsOf(end)
	url, err := secrets.Resolve(s.URL)
	switch {
	case err != nil:
		return nil, err
	case s.URL != "" && url == "":
		return nil, fmt.Errorf("secret %s is empty", s.URL)
	case s.URL != "":
		return c.stores.at(location{url: url}).topic(s.Topic), nil
	case c.DataDir == "":
		return nil, fmt.Errorf("%w: %s", errNoDataDir, noDataDirFix)
	default:
		return c.stores.at(location{file: filepath.Join(c.DataDir, datadir.Store)}).topic(s.Topic), nil
	}
}

func (c *client) NewSource(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Source, error) {
	t, err := c.topicOf(lane.Config.Source, secrets)
	if err != nil {
		return nil, err
	}
	s := settingsOf(lane.Config.Source)
	p, err := newPolicy(lane.Config.PerKey, lane.Config.LocalHours)
	if err != nil {
		return nil, err
	}
	source := newSource(t, s.maxBytes(), lane.Config.DivertTopics(), p)
	source.run = max(c.Catalog.Target(lane.Config).BatchSize, 1)
	return source, nil
}

func (c *client) NewSink(_ context.Context, lane driver.Lane, secrets secret.Resolver) (broker.Sink, error) {
	t, err := c.topicOf(lane.Config.Target, secrets)
	if err != nil {
		return nil, err
	}
	return sink{topic: t, moves: c.Catalog.Buffer(lane.Config).SameCluster(c.Catalog.Target(lane.Config))}, nil
}

func (c *client) NewPublisher(end *config.End, secrets secret.Resolver) (broker.Sink, error) {
	t, err := c.topicOf(end, secrets)
	if err != nil {
		return nil, err
	}
	return sink{topic: t, firstMaxBytes: int64(settingsOf(end).MaxBytes)}, nil
}

func (c *client) NewTail(_ context.Context, s *config.Scheduler, group string) (driver.Tail, error) {
	if group != "" {
		return driver.Tail{}, errors.New("the store has no consumer groups: leave out --group")
	}
	t, err := c.topicOf(s.Target, c.Secrets)
	note := "reading " + settingsOf(s.Target).Topic + " from its oldest message; any that another scheduler takes first are missed"
	return driver.Tail{Source: &tail{topic: t}, SentAt: storedAt, Note: note}, err
}

func (c *client) SearchTarget(ctx context.Context, s *config.Scheduler, q broker.Query) (missed []string) {
	t, err := c.topicOf(s.Target, c.Secrets)
	if err != nil {
		return []string{"the target: " + err.Error()}
	}
	return t.search(ctx, q, broker.Arrived)
}

func (c *client) BacklogReader(s *config.Scheduler) (backlog.Reader, error) {
	t, err := c.topicOf(s.Source, c.Secrets)
	if err != nil {
		return backlog.Reader{}, err
	}
	read := func(ctx context.Context) (backlog.Measurement, error) {
		m, err := t.measure(ctx)
		if err == nil && s.TakesTurns() {
			err = t.read(ctx, func(tx *database.Tx, r topicRow) { m.Keys = measureKeys(tx, r, s.PerKey) })
		}
		for _, name := range append(s.DivertTopics(), s.ReplyTopic) {
			if name != "" {
				m.Hazards = append(m.Hazards, t.store.topic(name).fillingUp(ctx)...)
			}
		}
		return m, err
	}
	return backlog.Reader{Cluster: c.Catalog.Buffer(s).Addresses, Read: read}, nil
}

func (c *client) TargetHazards(ctx context.Context, target *config.End) []report.Hazard {
	t, err := c.topicOf(target, c.Secrets)
	if err != nil {
		return nil
	}
	return t.fillingUp(ctx)
}

func (c *client) CountDeadLetters(ctx context.Context, s *config.Scheduler) (backlog.DeadLetters, error) {
	t, err := c.topicOf(s.Source, c.Secrets)
	if err != nil {
		return backlog.DeadLetters{}, err
	}
	return t.countDeadLetters(ctx)
}

func (c *client) CheckSource(ctx context.Context, r *driver.Checkup) {
	if c.check(ctx, r, "buffer", r.Config.Source) {
		r.CheckBacklog(ctx)
	}
}

func (c *client) CheckTarget(ctx context.Context, r *driver.Checkup) {
	c.check(ctx, r, "target", r.Config.Target)
}

// check reports whether the store has answered.
func (c *client) check(ctx context.Context, r *driver.Checkup, role string, end *config.End) bool {
	name := role + " topic"
	t, err := c.topicOf(end, c.Secrets)
	switch {
	case errors.Is(err, errNoDataDir):
		r.Skip(name, errNoDataDir.Error(), noDataDirFix)
		return false
	case err != nil:
		r.MissingSecret(role, err)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	m, err := t.measure(ctx)
	switch {
	case err != nil:
		r.Fail(name, err.Error(), "start the database, or mend the URL that url_ref names")
	case m.Room == nil:
		r.OK(name, "%s has had no message yet", t.name)
	case m.Room.DiskFull:
		r.Fail(name, "the store's disk is full, so "+t.name+" refuses new messages", "make room on it")
	case len(m.Hazards) > 0:
		r.Fail(name, m.Hazards[0].Problem, m.Hazards[0].Fix)
	case m.Room.Share() >= backlog.NearlyFull:
		r.Warn(name, fmt.Sprintf("%s holds %s, and refuses a message that does not fit", t.name, m.Room), "raise max_bytes or a rate, or discard dead letters")
	case t.store.file != "":
		r.OK(name, "%s holds %s, on this machine's disk alone", t.name, m.Room)
	default:
		r.OK(name, "%s holds %s", t.name, m.Room)
	}
	return err == nil
}
