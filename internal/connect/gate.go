package connect

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/limits"
	"github.com/bufferbridge/bufferbridge/internal/rules"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// Gate makes the gate of a scheduler that has rules. The caller must call release when it is done with the gate.
// sendTimeout is 0 unless the sink has a timeout of its own.
func (c *Connector) Gate(s *config.Scheduler, sendTimeout time.Duration) (_ *rules.Gate, release func(), err error) {
	options := rules.Options{SendTimeout: sendTimeout}
	stores := &ruleStores{connector: c, scheduler: s}
	if f := s.FrequencyRules; f != nil {
		options.Frequency, err = stores.open(f.RuleStore, config.OwnerFrequencyRules)
	}
	if a := s.APIRules; a != nil && err == nil {
		options.API, err = stores.open(a.RuleStore, config.OwnerAPIRules)
		options.NewMatcher = c.Plugins.RuleMatchers[a.Matcher]
		if a.Matcher != "" && options.NewMatcher == nil {
			err = fmt.Errorf("this worker's build has no matcher %q", a.Matcher)
		}
	}
	var gate *rules.Gate
	if err == nil {
		gate, err = rules.New(s, options)
	}
	if err != nil {
		stores.close()
		return nil, nil, err
	}
	return gate, stores.close, nil
}

// Limits makes one lane's set of limits, for a scheduler that has some. The caller must call release when the lane has ended.
func (c *Connector) Limits(s *config.Scheduler) (_ *limits.Set, release func(), err error) {
	stores := &ruleStores{connector: c, scheduler: s}
	store, err := stores.open(s.LimitsStore.RuleStore, config.OwnerLimits)
	if err != nil {
		return nil, nil, err
	}
	set, err := limits.New(s, store)
	if err != nil {
		stores.close()
		return nil, nil, err
	}
	return set, stores.close, nil
}

// ruleStores opens the stores of a scheduler's counts, and closes their connections.
type ruleStores struct {
	connector *Connector
	scheduler *config.Scheduler
	clients   []io.Closer
}

func (r *ruleStores) open(settings config.RuleStore, owner config.RedisOwner) (*rules.Store, error) {
	c := r.connector
	local, err := c.memoryStore(r.scheduler.Name)
	if err != nil {
		return nil, err
	}
	store := &rules.Store{Name: "memory", Usual: local, Local: local, OnError: settings.OnError}
	if settings.Store != config.StoreRedis {
		return store, nil
	}
	client, err := c.RedisClient(r.scheduler, owner)
	if err != nil {
		return nil, err
	}
	r.clients = append(r.clients, client)
	store.Name = "Redis at " + cmp.Or(settings.Address, c.Redis.Address)
	store.Usual = sliding.NewRedis(client, c.Redis.KeyPrefix, cmp.Or(time.Duration(settings.Timeout), c.Redis.CheckTimeout))
	return store, nil
}

func (r *ruleStores) close() {
	for _, client := range r.clients {
		_ = client.Close()
	}
}

// memoryStore returns a scheduler's in-memory store on this worker. The connector keeps it, so that the counts survive
// the restart of a lane. With a data folder they survive the worker too.
func (c *Connector) memoryStore(scheduler string) (sliding.Store, error) {
	c.memoriesMu.Lock()
	defer c.memoriesMu.Unlock()
	switch {
	case c.memories[scheduler] != nil:
	case c.Journals == nil:
		c.memories[scheduler] = sliding.NewMemory()
	default:
		restored, err := sliding.Restore(c.Journals(scheduler))
		if err != nil {
			return nil, fmt.Errorf("read the rules' counts: %w", err)
		}
		c.memories[scheduler] = restored
	}
	return c.memories[scheduler], nil
}
