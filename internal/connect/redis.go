package connect

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// The library would print, unstructured, the errors that it also returns.
var muteRedisLog = sync.OnceFunc(logging.Disable)

// RedisClient returns a client for the Redis of a lane's window, not yet connected. It must be closed.
func (c *Connector) RedisClient(lane Lane) (redis.UniversalClient, error) {
	settings := lane.Config.Window(lane.Window).Limiter.Redis
	muteRedisLog()
	// A secret that cannot be had is a fault of the config, and not an outage for on_error to ride out.
	if _, err := c.redisPassword(lane, settings); err != nil {
		return nil, err
	}
	sentinelPassword, err := c.Secrets.Resolve(settings.SentinelPassword)
	if err != nil {
		return nil, err
	}
	options := &redis.UniversalOptions{
		Addrs:            strings.Split(cmp.Or(settings.Address, c.Redis.Address), ","),
		MasterName:       settings.MasterName,
		IsClusterMode:    settings.Mode == config.RedisCluster,
		DB:               settings.DB,
		SentinelPassword: sentinelPassword,
		CredentialsProviderContext: func(context.Context) (string, string, error) {
			password, err := c.redisPassword(lane, settings)
			return settings.Username, password, err
		},
		ContextTimeoutEnabled: true,
		DialTimeout:           c.Redis.LoadTimeout,
		DialerRetries:         1,
		MaxRetries:            -1, // The limiter has its own way back, and a repeated script would charge twice.
		PoolSize:              2,
	}
	if settings.TLS != nil {
		pem, err := c.Secrets.ResolveTLS(*settings.TLS)
		if err != nil {
			return nil, err
		}
		if options.TLSConfig, err = pem.Config(); err != nil {
			return nil, fmt.Errorf("redis_tls: %w", err)
		}
	}
	return redis.NewUniversalClient(options), nil
}

func (c *Connector) redisPassword(lane Lane, settings config.Redis) (string, error) {
	switch {
	case settings.PasswordInFile:
		return c.inlinePassword(lane, settings)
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
	scheduler, window, address string
	useTLS                     bool
	tls                        secret.TLS
}

func newPasswordKey(scheduler, window string, settings config.Redis) passwordKey {
	key := passwordKey{scheduler: scheduler, window: window, address: settings.Address}
	if settings.TLS != nil {
		key.useTLS, key.tls = true, *settings.TLS
	}
	return key
}

// inlinePassword reads the worker's own copy of the files, and remembers what it finds in case they
// are later saved with an error.
func (c *Connector) inlinePassword(lane Lane, settings config.Redis) (string, error) {
	entry, err := c.Files.Load().Entry(lane.Config.Name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		for id, password := range entry.Passwords {
			c.passwords[newPasswordKey(entry.Name, id, entry.Scheduler.Window(id).Limiter.Redis)] = password
		}
	}
	password, found := c.passwords[newPasswordKey(lane.Config.Name, lane.Window, settings)]
	if !found {
		return "", fmt.Errorf("the window's redis_password is not sent through Temporal, and this worker's %s does not have it "+
			"for that address: give the worker the same files with -c, or use redis_password_ref", c.Files.Path)
	}
	return password, nil
}
