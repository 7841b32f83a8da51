package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

func (c *checker) checkRules(ctx context.Context, r *check.Report, s *config.Scheduler) {
	whose := map[config.RedisOwner]string{config.OwnerFrequencyRules: "frequency rules'", config.OwnerAPIRules: "API rules'", config.OwnerLimits: "limits'"}
	for _, block := range s.RuleBlocks() {
		if block.Store == config.StoreRedis {
			c.checkRuleStore(ctx, r, whose[block.Owner], s, block)
		}
	}
}

// checkRuleStore records an event under a scratch key of the resource. The key expires after a millisecond.
func (c *checker) checkRuleStore(ctx context.Context, r *check.Report, whose string, s *config.Scheduler, block config.RuleBlock) {
	name := whose + " store"
	address := cmp.Or(block.Address, c.Worker.Redis.Address)
	client, err := c.connector.RedisClient(s, block.Owner)
	if err != nil {
		r.Fail(name, err.Error(), check.MissingSecretFix)
		return
	}
	defer client.Close()
	shape := &sliding.Shape{Namespace: block.Resource, Name: "doctor", Windows: []sliding.Window{{Threshold: 1, Length: time.Millisecond}}}
	claims := []sliding.Claim{{Logs: []sliding.Log{{Shape: shape, Key: []string{rand.Text()}}}}}
	if err := sliding.NewRedis(client, c.Worker.Redis.KeyPrefix, check.Timeout).Apply(ctx, sliding.Op{Verb: sliding.Record}, claims); err != nil {
		r.Fail(name, address+": "+err.Error(), "start Redis, or mend the rules' redis_ keys or the workers' --limiter_redis_address; "+
			"the user must be allowed scripts on the keys "+c.Worker.Redis.KeyPrefix+"rules:*")
		return
	}
	r.OK(name, "%s takes events", address)

	// All of a resource's keys are in one slot, which the part in braces chooses.
	server, err := shardOf(ctx, client, sliding.KeyPrefix(c.Worker.Redis.KeyPrefix, block.Resource), address)
	if err != nil {
		r.Skip(whose+" eviction", err.Error(), "")
		return
	}
	checkEviction(ctx, r, whose+" eviction", server, "it may drop a key's counts, and the rules then admit that key afresh")
	if block.NeedsLastingCounts() {
		checkPersistence(ctx, r, whose+" persistence", server)
	}
}

func checkPersistence(ctx context.Context, r *check.Report, name string, server shard) {
	const fix = "give it appendonly yes, or write accept_lost_counts: true in the rules' block"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	switch connect.KeepingOf(ctx, server).Persistence {
	case connect.PersistsChanges:
		r.OK(name, "%s has an append-only file or a replica", server.address)
	case connect.PersistsSnapshots:
		r.Warn(name, server.address+" has only snapshots, so its crash loses the counts since the last one", fix)
	case connect.PersistsNothing:
		r.Fail(name, server.address+" loses all counts when it restarts, so a new config with these rules is refused", fix)
	case connect.PersistenceUnknown:
		r.Skip(name, server.address+" does not tell whether it keeps its keys", "see for yourself that it has an append-only file or a replica")
	}
}
