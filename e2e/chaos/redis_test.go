package chaos

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

const redisOutage = 8 * time.Second

func TestRedisKilledAndRestartedEmpty(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.throughRedisOutage("", func() {
		tr.redis.Kill()
		time.Sleep(redisOutage)
		tr.redis.Start(t)
	})
}

func TestRedisSlow(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	relay := testenv.StartRelay(t, tr.redis.Address)
	// Redis will be too slow to give tokens in time, but fast enough to connect to.
	tr.Env = append(tr.Env, "BUFFERBRIDGE_LIMITER_CHECK_TIMEOUT_MS=500", "BUFFERBRIDGE_LIMITER_SCRIPT_LOAD_TIMEOUT_MS=3000")
	tr.throughRedisOutage(fmt.Sprintf("redis_address: %q", relay.Address), func() {
		relay.Set(testenv.Fault{Delay: 600 * time.Millisecond})
		time.Sleep(redisOutage)
		relay.Set(testenv.Fault{})
	})
}

func TestRedisFailedOver(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	host, port, _ := net.SplitHostPort(tr.redis.Address)
	replica := testenv.StartRedis(t, "--replicaof", host, port)
	testenv.Eventually(t, "the replica is in step", func() bool {
		return strings.Contains(connect(t, replica).Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	tr.Write("sentinel.conf", fmt.Sprintf("sentinel monitor main %s %s 1\nsentinel down-after-milliseconds main %d\n", host, port, redisOutage.Milliseconds()))
	sentinel := testenv.StartRedis(t, tr.Path("sentinel.conf"), "--sentinel")
	tr.throughRedisOutage(fmt.Sprintf("redis_mode: sentinel, redis_master_name: main, redis_address: %q", sentinel.Address), func() {
		tr.redis.Kill()
		watcher := connect(t, replica)
		testenv.Eventually(t, "the replica is the master", func() bool {
			return strings.Contains(watcher.Info(t.Context(), "replication").Val(), "role:master")
		})
	})
}

// throughRedisOutage runs one flow for each on_error. outage returns when Redis is back.
func (tr *trial) throughRedisOutage(keys string, outage func()) {
	t := tr.t
	hold := tr.add(load{name: "hold", lanes: 3, rate: 160, lasts: 22 * time.Second})
	local := tr.add(load{name: "local", lanes: 3, rate: 160, lasts: 30 * time.Second})
	allow := tr.add(load{name: "allow", lanes: 3, rate: 80, lasts: 30 * time.Second})
	for _, f := range tr.flows {
		f.limiterKeys, f.ownRateCheck = "on_error: "+f.name+", "+keys, f != hold
	}
	tr.open()

	began := time.Now()
	outage()
	returned := time.Now()
	// Only a new backlog can show whether the limit is enforced again.
	hold.AwaitMore()
	sleepUntil(returned.Add(5 * time.Second))
	refilled := time.Now()
	local.published = append(local.published, local.Publish(int(5*local.limit.Rate), nil)...)
	allow.published = append(allow.published, allow.Publish(int(10*allow.limit.Rate), nil)...)
	failedAt := tr.AwaitOf(local.scheduler, "the new backlog has left", func(s status.Scheduler) bool {
		return s.Counts.Forwarded >= int64(len(local.published))
	}).LastError.At

	tr.judgeExactlyOnce()
	from, until := began.Add(time.Second), began.Add(redisOutage-time.Second)
	require.Empty(t, hold.Sends(from, until))
	tr.within("hold: nothing is sent; back after", hold.resumedAfter(returned), 5*time.Second)

	twoBursts := limiter.Limit{Rate: local.limit.Rate, Burst: 2 * local.limit.Burst}
	require.NoError(t, local.CheckRate(local.Sends(tr.opening.Opens, began), local.limit))
	require.NoError(t, local.CheckRate(local.Sends(began, until), local.limit))
	require.NoError(t, local.CheckRate(local.Sends(from, time.Now()), twoBursts))
	// The lanes keep to their own buckets until each has seen that Redis is back.
	require.NoError(t, local.CheckRate(local.Sends(failedAt.Add(100*time.Millisecond), time.Now()), local.limit))
	tr.atFullRate("local: the limit is kept, and used", local, from, until)
	tr.within("local: back after", max(failedAt.Sub(returned), 0), 5*time.Second)

	require.NoError(t, allow.CheckRate(allow.Sends(tr.opening.Opens, began), allow.limit))
	require.Error(t, allow.CheckRate(allow.Sends(began, returned), allow.limit))
	require.NoError(t, allow.CheckRate(allow.Sends(refilled, time.Now()), allow.limit))
	tr.note("allow: sent in the outage; limited 5 s after it", "%d", len(allow.Sends(began, returned)))
}

func TestRedisScriptsFlushed(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	for _, onError := range []string{"hold", "local", "allow"} {
		tr.add(load{name: onError, lanes: 3, rate: 140, lasts: 20 * time.Second}).limiterKeys = "on_error: " + onError
	}
	tr.open()

	client, began := connect(t, tr.redis), time.Now()
	for range 10 {
		require.NoError(t, client.ScriptFlush(t.Context()).Err())
		time.Sleep(time.Second)
	}
	ended := time.Now()

	tr.judgeExactlyOnce()
	tr.atFullRate("hold, over ten flushes", tr.flows[0], began, ended)
}

func connect(t *testing.T, server *testenv.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
