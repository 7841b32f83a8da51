package connect

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// rig is a worker with its own copy of one scheduler's file.
type rig struct {
	*Connector
	t   *testing.T
	dir string
}

func newRig(t *testing.T) rig {
	t.Helper()
	r := rig{t: t, dir: t.TempDir()}
	mainFile := r.write("conf.yml", "schedulers: [{name: s, config_file: s.yml}]")
	catalog := plugin.Registry{Drivers: builtin.Drivers()}.Catalog()
	options := Options{
		Log: slog.New(slog.DiscardHandler), Files: load.Loader{Path: mainFile, Timezone: "UTC", Catalog: catalog},
		Redis: RedisDefaults{LoadTimeout: testenv.Patience, CheckTimeout: testenv.Patience},
	}
	options.Secrets.Dir = r.dir
	r.Connector = New(options)
	return r
}

func (r rig) write(name, text string) string {
	path := filepath.Join(r.dir, name)
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// lane is lane 0 of 2, in a window whose bucket holds 10 and does not refill while a test runs.
func (r rig) lane(kind, settings string) driver.Lane {
	r.write("s.yml", fmt.Sprintf(`
lanes: 2
rocketmq: {buffer_consumer_topic: a, buffer_consumer_group: g, buffer_consumer_access_point: "127.0.0.1:1",
           target_producer_topic: b, target_producer_access_point: "127.0.0.1:1"}
time_windows:
  - {id: "9:00", start: "9:00", end: "10:00", enable: true, rate_limiter_type: %s, rate_limiter_config: {rate: 0.0001, burst: 10, %s}}
`, kind, settings))
	entry, err := r.Files.Load().Entry("s")
	require.NoError(r.t, err)
	return driver.Lane{Config: entry.Scheduler, Window: "9:00"}
}

func (r rig) open(lane driver.Lane) func(want int) (int, error) {
	l, release, err := r.Limiter(r.t.Context(), lane)
	require.NoError(r.t, err)
	r.t.Cleanup(release)
	return func(want int) (int, error) {
		grant, err := l.Take(r.t.Context(), *lane.Config.Window(lane.Window).Limit(), want)
		return grant.Tokens, err
	}
}

func requireTokens(t *testing.T, take func(int) (int, error), ask, want int) {
	t.Helper()
	got, err := take(ask)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestALocalBucketHoldsALanesShareAndSurvivesARestart(t *testing.T) {
	r := newRig(t)
	requireTokens(t, r.open(r.lane("local", "")), 100, 5)
	requireTokens(t, r.open(r.lane("local", "x-reloaded: true")), 100, 0)
	other := r.lane("local", "")
	other.Index = 1
	requireTokens(t, r.open(other), 100, 5)
	require.Equal(t, limiter.Limit{Rate: 0.5, Burst: 1}, limiter.Limit{Rate: 2, Burst: 2}.Share(4))
}

func TestOnError(t *testing.T) {
	for onError, duringOutage := range map[string]int{"hold": 0, "local": 3, "allow": 100} {
		t.Run(onError, func(t *testing.T) {
			t.Parallel()
			r, server := newRig(t), testenv.StartRedis(t)
			take := r.open(r.lane("redis", fmt.Sprintf("on_error: %s, redis_address: %q", onError, server.Address)))
			requireTokens(t, take, 2, 2)

			server.Kill()
			got, err := take(100)
			require.ErrorContains(t, err, server.Address)
			require.Equal(t, duringOutage, got)

			server.Start(t)
			testenv.Eventually(t, "Redis is used again", func() bool {
				got, err = take(100)
				return err == nil
			})
			require.Equal(t, 10, got, "a bucket that was lost adds one burst")
		})
	}
}

func TestTheDefaultRedisAndTheKey(t *testing.T) {
	r, server := newRig(t), testenv.StartRedis(t, "--requirepass", "default-secret")
	r.Redis.Address, r.Redis.Password, r.Redis.KeyPrefix = server.Address, "default-secret", "staging/"
	requireTokens(t, r.open(r.lane("redis", "redis_db: 3")), 100, 10)

	client := redis.NewClient(&redis.Options{Addr: server.Address, Password: "default-secret", DB: 3})
	defer client.Close()
	require.Equal(t, []string{"staging/s:9%3A00"}, client.Keys(t.Context(), "*").Val())

	password, err := r.redisPassword("", "", config.Redis{Address: "127.0.0.1:1"})
	require.NoError(t, err)
	require.Empty(t, password, "the default password must go to no other server")
}

func TestAnInlinePasswordComesFromTheWorkersOwnFiles(t *testing.T) {
	r, server := newRig(t), testenv.StartRedis(t, "--requirepass", " in line ")
	lane := r.lane("redis", fmt.Sprintf(`redis_address: %q, redis_password: " in line "`, server.Address))
	requireTokens(t, r.open(lane), 1, 1)

	r.write("s.yml", "broken: [")
	requireTokens(t, r.open(lane), 1, 1)

	lane.Config.Windows[0].Limiter.Address = testenv.FreeAddress(t) // as a signal could
	_, _, err := r.Limiter(t.Context(), lane)
	require.ErrorContains(t, err, "does not have it for that address")
}

// certificate writes one for 127.0.0.1, which serves as authority, server and client.
func (r rig) certificate() (cert, key string) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	pair := server.TLS.Certificates[0]
	private, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	require.NoError(r.t, err)
	return r.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))),
		r.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

func TestTLSAndAnACLUser(t *testing.T) {
	r := newRig(t)
	cert, key := r.certificate()
	server := testenv.StartRedis(t, "--port", "0", "--tls-port", "PORT", "--tls-cert-file", cert, "--tls-key-file", key,
		"--tls-auth-clients", "no", "--requirepass", "other", "--user", "bridge", "on", ">acl-secret", "~*", "+@all")
	r.write("password", "acl-secret\n")
	settings := fmt.Sprintf(`redis_address: %q, redis_username: bridge, redis_password_ref: "file:password", `, server.Address)

	requireTokens(t, r.open(r.lane("redis", settings+`redis_tls: {ca_ref: "file:cert.pem"}`)), 100, 10)
	_, err := r.open(r.lane("redis", settings+"redis_tls: true"))(1)
	require.ErrorContains(t, err, "unknown authority")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	r, master := newRig(t), testenv.StartRedis(t, "--requirepass", "master-secret")
	host, port, _ := net.SplitHostPort(master.Address)
	sentinel := testenv.StartRedis(t, r.write("sentinel.conf", fmt.Sprintf(
		"requirepass sentinel-secret\nsentinel monitor main %s %s 1\nsentinel auth-pass main master-secret\n", host, port)), "--sentinel")
	r.write("master", "master-secret")
	r.write("sentinel", "sentinel-secret")
	requireTokens(t, r.open(r.lane("redis", fmt.Sprintf(`redis_mode: sentinel, redis_master_name: main, redis_address: "%s, %s",
      redis_password_ref: "file:master", redis_sentinel_password_ref: "file:sentinel"`, testenv.FreeAddress(t), sentinel.Address))), 100, 10)
}

func TestCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	addresses := testenv.StartRedisCluster(t, "cluster-secret")
	r.write("password", "cluster-secret")
	// Whichever node is named, the bucket is the same.
	for i, address := range addresses {
		take := r.open(r.lane("redis", fmt.Sprintf(`redis_mode: cluster, redis_address: %q, redis_password_ref: "file:password"`, address)))
		requireTokens(t, take, 4, min(4, 10-4*i))
	}
}
