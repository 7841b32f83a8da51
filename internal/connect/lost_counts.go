package connect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// CountsAtRisk returns an error if a limit would not be counted, or if a rule with a long period would keep its counts
// where they can be lost and the config does not accept that. A Redis that does not say what it keeps is taken to keep
// them.
func (c *Connector) CountsAtRisk(ctx context.Context, s *config.Scheduler) error {
	if s.APIRules != nil {
		if err := s.APIRules.CheckUnits(); err != nil {
			return fmt.Errorf("api_rules: %w", err)
		}
	}
	for _, block := range s.RuleBlocks() {
		if !block.NeedsLastingCounts() {
			continue
		}
		if loss := c.lossOfCounts(ctx, s, block); loss != "" {
			return fmt.Errorf("%s: it counts over more than an hour, and could admit its limit twice, because %s; "+
				"or write accept_lost_counts: true in that block", block.Key, loss)
		}
	}
	return nil
}

// lossOfCounts says how a block's counts can be lost and how to prevent that, or returns "".
func (c *Connector) lossOfCounts(ctx context.Context, s *config.Scheduler, block config.RuleBlock) string {
	switch {
	case block.Store == config.StoreRedis:
	case c.Journals != nil:
		return ""
	default:
		return "this worker has no data folder, and forgets the counts when it restarts or the lane moves: write store: redis"
	}
	client, err := c.RedisClient(s, block.Owner)
	if err != nil {
		return "" // The lane reports it.
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, c.Redis.LoadTimeout)
	defer cancel()
	var server redis.Cmdable = client
	if cluster, isCluster := client.(*redis.ClusterClient); isCluster {
		server, err = cluster.MasterForKey(ctx, sliding.KeyPrefix(c.Redis.KeyPrefix, block.Resource))
		if err != nil {
			return ""
		}
	}
	name := "Redis at " + cmp.Or(block.Address, c.Redis.Address)
	switch keeping := KeepingOf(ctx, server); {
	case keeping.Evicts:
		return name + " evicts keys when its memory is full: set its maxmemory-policy to noeviction"
	case keeping.Persistence == PersistsNothing:
		return name + " has no append-only file, snapshots or replica: give it appendonly yes"
	default:
		return ""
	}
}

// Keeping is what a Redis says about keeping its keys. The zero value is for one that says nothing.
type Keeping struct {
	Persistence Persistence
	// Evicts is set if it drops keys when its memory is full. All our keys expire, so the volatile policies count too.
	Evicts bool
}

// Persistence is the best means that a Redis has to keep its keys when it ends.
type Persistence int

// The values of Persistence.
const (
	PersistenceUnknown Persistence = iota
	PersistsNothing
	// PersistsSnapshots keeps the keys through a shutdown. A crash loses the changes since the last snapshot.
	PersistsSnapshots
	// PersistsChanges is an append-only file, or a replica.
	PersistsChanges
)

// KeepingOf asks one server. It goes by INFO where it can, since managed services forbid CONFIG.
func KeepingOf(ctx context.Context, server redis.Cmdable) Keeping {
	info := server.InfoMap(ctx)
	policy, replicas := info.Item("Memory", "maxmemory_policy"), info.Item("Replication", "connected_slaves")
	keeping := Keeping{Evicts: policy != "" && policy != "noeviction" && info.Item("Memory", "maxmemory") != "0"}
	appends := info.Item("Persistence", "aof_enabled")
	switch {
	case appends == "1" || replicas != "" && replicas != "0":
		keeping.Persistence = PersistsChanges
	case appends == "0":
		points, told := server.ConfigGet(ctx, "save").Val()["save"]
		if points != "" {
			keeping.Persistence = PersistsSnapshots
		} else if told {
			keeping.Persistence = PersistsNothing
		}
	}
	return keeping
}
