package connect

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// muteRedisLog turns off go-redis's log, which would print as plain text the errors that it also returns.
var muteRedisLog = sync.OnceFunc(logging.Disable)

// RedisClient returns a client for the Redis of a window or a block of rules, not yet connected. It must be closed.
func (c *Connector) RedisClient(s *config.Scheduler, owner config.RedisOwner) (redis.UniversalClient, error) {
	settings := s.RedisOf(owner)
	muteRedisLog()
	if own := c.Redis.Embedded; own.Address != "" && c.BudgetNeedsNoRedis(s, owner) {
		return redis.NewClient(&redis.Options{Addr: own.Address, Password: own.Password, ContextTimeoutEnabled: true, MaxRetries: -1}), nil
	}
	// Fail now if the password cannot be read. That is a config error, and on_error must not treat it as an outage.
	if _, err := c.redisPassword(s.Name, owner, settings.Redis); err != nil {
		return nil, err
	}
	sentinelPassword, err := c.Secrets.Resolve(settings.SentinelPassword)
	if err != nil {
		return nil, err
	}
	options := &redis.UniversalOptions{
		Addrs:            strings.Split(cmp.Or(settings.Address, c.Redis.Address), ","),
		MasterName:       settings.MasterName,
		DB:               settings.DB,
		SentinelPassword: sentinelPassword,
		CredentialsProviderContext: func(context.Context) (string, string, error) {
			password, err := c.redisPassword(s.Name, owner, settings.Redis)
			return settings.Username, password, err
		},
		ContextTimeoutEnabled: true,
		DialTimeout:           c.Redis.LoadTimeout,
		DialerRetries:         1,
		MaxRetries:            -1, // No retries: the limiter recovers by itself, and a repeated script would count twice.
		PoolSize:              cmp.Or(settings.Size, max(config.DefaultPoolSize, settings.MinIdle)),
		MinIdleConns:          settings.MinIdle,
		MaxIdleConns:          settings.MaxIdle,
		PoolTimeout:           time.Duration(settings.PoolWait),
	}
	if settings.TLS != nil {
		pem, err := c.Secrets.ResolveTLS(*settings.TLS)
		if err != nil {
			return nil, err
		}
		options.TLSConfig, err = pem.Config()
		if err != nil {
			return nil, fmt.Errorf("redis_tls: %w", err)
		}
	}
	if c.IsRedisCluster(settings.Redis) {
		return newClusterClient(options), nil
	}
	return redis.NewUniversalClient(options), nil
}

// BudgetNeedsNoRedis reports whether the owner is a budget that `run` keeps in its own process.
func (c *Connector) BudgetNeedsNoRedis(s *config.Scheduler, owner config.RedisOwner) bool {
	return owner == config.OwnerBudget && s.Budget.Address == "" && !c.Redis.AddressGiven && c.DataDir != ""
}

// IsRedisCluster reports whether the settings name a cluster. Unless the mode is sentinel, a list of several addresses
// also means a cluster, because the worker's default address has no mode.
func (c *Connector) IsRedisCluster(settings config.Redis) bool {
	several := strings.Contains(cmp.Or(settings.Address, c.Redis.Address), ",")
	return settings.Mode == config.RedisCluster || settings.Mode != config.RedisSentinel && several
}

func (c *Connector) redisPassword(scheduler string, owner config.RedisOwner, settings config.Redis) (string, error) {
	switch {
	case settings.PasswordInFile:
		return c.inlinePassword(scheduler, owner, settings)
	case settings.Password != "":
		return c.Secrets.Resolve(settings.Password)
	case settings.Address == "" || settings.Address == c.Redis.Address:
		return c.Redis.Password, nil
	default:
		return "", nil
	}
}

// passwordKey ties an inline password to the server that its file names, so that a signal cannot have
// it sent anywhere else.
type passwordKey struct {
	scheduler, address string
	owner              config.RedisOwner
	useTLS             bool
	tls                secret.TLS
}

func newPasswordKey(scheduler string, owner config.RedisOwner, settings config.Redis) passwordKey {
	key := passwordKey{scheduler: scheduler, owner: owner, address: settings.Address}
	if settings.TLS != nil {
		key.useTLS, key.tls = true, *settings.TLS
	}
	return key
}

// inlinePassword reads a password from the worker's own copy of the files. It caches the passwords that it finds, in
// case the files are later saved with an error.
func (c *Connector) inlinePassword(scheduler string, owner config.RedisOwner, settings config.Redis) (string, error) {
	files := c.Files
	files.Sources = nil
	entry, err := files.LoadAlone(scheduler)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		for other, password := range entry.Passwords {
			c.passwords[newPasswordKey(scheduler, other, entry.Scheduler.RedisOf(other).Redis)] = password
		}
	}
	password, found := c.passwords[newPasswordKey(scheduler, owner, settings)]
	if !found {
		return "", fmt.Errorf("an inline redis_password is not sent through Temporal, and this worker's %s does not have it "+
			"for that address: give the worker the same files with -c, or use redis_password_ref", c.Files.Path)
	}
	return password, nil
}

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
