package connect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// CheckRedis asks each Redis without which a lane would send nothing. It changes nothing there.
func (c *Connector) CheckRedis(ctx context.Context, lane driver.Lane) error {
	s, w := lane.Config, lane.Config.Window(lane.Window)
	var errs []error
	check := func(owner config.RedisOwner, onError config.OnError, key string) {
		if onError == config.OnErrorHold {
			errs = append(errs, c.askForKey(ctx, s, owner, key))
		}
	}
	if s.Budget != nil {
		check(config.OwnerBudget, s.Budget.OnError, c.BudgetKey(s.Budget))
	} else if w.UsesRedis() {
		check(config.RedisOwner(w.ID), w.Limiter.OnError, c.BucketKey(lane))
	}
	for _, block := range s.RuleBlocks() {
		if block.Store == config.StoreRedis {
			check(block.Owner, block.OnError, sliding.KeyPrefix(c.Redis.KeyPrefix, block.Resource))
		}
	}
	return cmp.Or(errs...)
}

// askForKey checks that Redis answers for a key. A ping would not do: on a cluster it may go to any shard, and only
// the key's shard matters.
func (c *Connector) askForKey(ctx context.Context, s *config.Scheduler, owner config.RedisOwner, key string) error {
	client, err := c.RedisClient(s, owner)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*c.Redis.LoadTimeout)
	defer cancel()
	err = client.Exists(ctx, key).Err()
	if err == nil || redis.HasErrorPrefix(err, "NOPERM") { // A lane's user needs only the commands of the scripts.
		return nil
	}
	return fmt.Errorf("Redis at %s: %w", cmp.Or(s.RedisOf(owner).Address, c.Redis.Address), err) //nolint:staticcheck // Redis is a proper noun.
}
