package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// redisUse is a key that a scheduler keeps in Redis for its rate.
type redisUse struct {
	owner config.RedisOwner
	key   string
	// script is empty for the built-in one.
	script string
}

// checkLimiters checks each distinct Redis setting once, however many windows share it.
func (c *checker) checkLimiters(ctx context.Context, r *check.Report, s *config.Scheduler) {
	for _, use := range c.redisUses(r, s) {
		settings := s.RedisOf(use.owner).Redis
		encoded, _ := json.Marshal(settings) //nolint:gosec // It holds references to passwords, not passwords.
		identity := string(encoded) + use.script
		// In a cluster, each key may be on another shard.
		if settings.PasswordInFile || c.connector.IsRedisCluster(settings) {
			identity += use.key
		}
		findings, _ := c.redisFindings.Get(identity, func() ([]check.Finding, error) { return c.checkRedis(ctx, s, use), nil })
		for _, finding := range findings {
			finding.Scheduler = r.Scheduler
			if !slices.Contains(r.Findings, finding) {
				r.Findings = append(r.Findings, finding)
			}
		}
	}
}

// redisUses lists what there is to check. It reports the limiters of plug-ins as not checked.
func (c *checker) redisUses(r *check.Report, s *config.Scheduler) (uses []redisUse) {
	if s.Budget != nil && c.connector.BudgetNeedsNoRedis(s, config.OwnerBudget) {
		r.OK("budget", "`run` keeps it in its own process; `worker` would need a Redis")
		return nil
	}
	if s.Budget != nil {
		return []redisUse{{owner: config.OwnerBudget, key: c.connector.BudgetKey(s.Budget)}}
	}
	skipped := make(map[string]bool)
	for _, w := range s.Windows {
		owner, boardInRedis := c.connector.BoardOwner(s, &w)
		switch {
		case !w.Enable:
			continue
		case w.UsesRedis():
			key := c.connector.BucketKey(driver.Lane{Config: s, Window: w.ID})
			uses = append(uses, redisUse{owner, key, cmp.Or(w.Limiter.Script, c.Worker.Redis.Script)})
			continue
		case boardInRedis:
			uses = append(uses, redisUse{owner: owner, key: c.connector.BoardKey(s)})
		}
		if w.Limiter != nil && w.LimiterType != config.LimiterLocal && !skipped[w.LimiterType] {
			skipped[w.LimiterType] = true
			r.Skip("limiter", fmt.Sprintf("it belongs to the plug-in %q, which has no check", w.LimiterType), "")
		}
	}
	return uses
}

func (c *checker) checkRedis(ctx context.Context, s *config.Scheduler, use redisUse) []check.Finding {
	const name = "redis"
	r := c.newReport("")
	settings := s.RedisOf(use.owner)
	address := cmp.Or(settings.Address, c.Worker.Redis.Address)
	unchecked := func(why string) []check.Finding {
		r.Skip("limiter script", why, "")
		r.Skip("redis clock", why, "")
		r.Skip("redis eviction", why, "")
		return r.Findings
	}
	client, err := c.connector.RedisClient(s, use.owner)
	if err != nil {
		r.Fail(name, err.Error(), check.MissingSecretFix)
		return unchecked("a secret is missing")
	}
	defer client.Close()

	ping, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	server, err := shardOf(ping, client, use.key, address)
	if err == nil {
		err = server.Ping(ping).Err()
	}
	address = server.address
	switch {
	case redis.IsAuthError(err):
		r.Fail(name, fmt.Sprintf("%s refuses the login: %v", address, err),
			"mend the window's or the budget's redis_username and redis_password_ref, or the workers' --limiter_redis_password")
		return unchecked("Redis refuses the login")
	case server.Cmdable == nil, err != nil && !redis.IsPermissionError(err): // A user need not be allowed PING.
		r.Fail(name, fmt.Sprintf("%s: %v", address, err),
			"start Redis, or mend the window's or the budget's redis_address, redis_mode and redis_tls, or the workers' --limiter_redis_address")
		return unchecked("Redis cannot be reached")
	}
	r.OK(name, "%s answers", address)
	scratch := server.scratchKey(ctx, client, c.Worker.Redis.KeyPrefix+s.Name+":doctor-")
	c.checkScript(ctx, r, client, scratch, use.script)
	r.Clock(ctx, "redis clock", address, func(ctx context.Context) (time.Time, error) { return server.Time(ctx).Result() })
	checkEviction(ctx, r, "redis eviction", server, "it may drop a bucket, which comes back full and lets a burst more through")
	return r.Findings
}

// checkScript asks twice for the only token of a scratch bucket. The bucket's key has the prefix of a window's key,
// so that the same ACL applies.
func (c *checker) checkScript(ctx context.Context, r *check.Report, client redis.UniversalClient, key, script string) {
	const (
		name = "limiter script"
		mend = "mend the script in script_path or --limiter_script_path; conf/redis_rate_limiter.lua states the contract"
	)
	bucket := limiter.NewRedis(ctx, client, limiter.RedisOptions{Key: key, Script: script, LoadTimeout: check.Timeout, CheckTimeout: check.Timeout})
	defer bucket.Close()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), check.Timeout)
		defer cancel()
		client.Del(ctx, key) // If that is not allowed, it expires within the hour.
	}()

	var granted [2]int
	quickest := check.Timeout
	for i := range granted {
		asked := time.Now()
		grant, err := bucket.Take(ctx, limiter.Limit{Rate: 0.001, Burst: 1}, 1)
		if err != nil {
			fix := "use a Redis that takes writes, with a user that may load and run scripts on the keys of the scheduler"
			if script != "" {
				fix = mend + "; or " + fix
			}
			r.Fail(name, err.Error(), fix)
			return
		}
		granted[i] = grant.Tokens
		quickest = min(quickest, time.Since(asked))
	}
	allowed := c.Worker.Redis.CheckTimeout
	switch {
	case granted[0] == 0:
		r.Fail(name, "it grants no token from a full bucket, so nothing would be sent", mend)
	case granted[1] > 0:
		r.Fail(name, "it grants a token from an empty bucket, so the rate would not be kept", mend)
	case quickest > allowed:
		r.Warn(name, fmt.Sprintf("it takes %s from this host, and a worker waits %s", quickest.Round(time.Millisecond), allowed),
			"if the workers are as far from Redis, raise their --limiter_check_timeout_ms")
	default:
		r.OK(name, "it grants a token from a full bucket, and none from an empty one")
	}
}
