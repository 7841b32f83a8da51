package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// visit is one scheduler's files, to be examined with no Temporal. Package e2e has the checks that need one.
type visit struct {
	rig.Pipe
	t      *testing.T
	dir    string
	admin  string
	window string
	skew   time.Duration
}

func (v *visit) write(name, text string) {
	require.NoError(v.t, os.WriteFile(filepath.Join(v.dir, name), []byte(text), 0o600))
}

// examine returns the scheduler's checks by name.
func (v visit) examine() map[string]check.Finding {
	if v.admin != "" {
		v.RocketMQKeys += fmt.Sprintf("\n  admin_address: %q", v.admin)
	}
	v.write("conf.yml", "{timezone: UTC, schedulers: [{name: s, config_file: s.yml}]}")
	v.write("s.yml", v.YAML(cmp.Or(v.window, rig.AllDay("local", "rate: 10"))))
	registry := plugin.Registry{Drivers: builtin.Drivers()}
	loader := load.Loader{Path: filepath.Join(v.dir, "conf.yml"), Catalog: registry.Catalog()}
	set := loader.Load()
	require.Empty(v.t, set.Problems.Errors())
	checks := make(map[string]check.Finding)
	for _, c := range Run(v.t.Context(), Input{
		Entries: set.Entries, TemporalErr: errors.New("away"), Now: func() time.Time { return time.Now().Add(v.skew) },
		Worker: connect.Options{
			Plugins: registry, Secrets: secret.Store{Dir: v.dir}, Files: loader, Log: slog.New(slog.DiscardHandler),
			Redis: connect.RedisDefaults{LoadTimeout: check.Timeout, CheckTimeout: check.Timeout},
		},
	}) {
		if c.Result == check.Failed || c.Result == check.Warning {
			require.NotEmpty(v.t, c.Fix, c)
		}
		if c.Scheduler != "" {
			checks[c.Name] = c
		}
	}
	return checks
}

// trouble is a way to spoil a visit, and all that must then fail or be warned of.
type trouble struct {
	spoil func(*visit)
	// finds has "result: part of the detail", by the name of the check.
	finds map[string]string
}

func provoke(t *testing.T, sound visit, troubles map[string]trouble) {
	t.Helper()
	for name, trouble := range troubles {
		t.Run(name, func(t *testing.T) {
			v := sound
			v.t, v.dir = t, t.TempDir()
			trouble.spoil(&v)
			checks := v.examine()
			for name, want := range trouble.finds {
				result, detail, _ := strings.Cut(want, ": ")
				require.EqualValues(t, result, checks[name].Result, "%s: %+v", name, checks)
				require.Contains(t, checks[name].Detail, detail)
			}
			for name, c := range checks {
				if _, expected := trouble.finds[name]; !expected {
					require.NotContains(t, []check.Result{check.Failed, check.Warning}, c.Result, c)
				}
			}
		})
	}
}

type finds = map[string]string

func TestTroubleWithRocketMQ(t *testing.T) {
	t.Parallel()
	mq := testenv.RocketMQ(t)
	fifo, mixed, delay := mq.Topic(t, true), mq.TopicOf(t, "MIXED", testenv.ReadWrite), mq.TopicOf(t, "DELAY", testenv.ReadWrite)
	otherFIFO, orderly := mq.Topic(t, true), mq.Group(t, true)
	elsewhere := mq
	elsewhere.Proxy = testenv.FreeAddress(t)
	grpcOnly := mq
	grpcOnly.Proxy = testenv.StartRelay(t, mq.Proxy).Address
	full := rig.NewPipe(t, mq, false)
	full.Publish(1000, nil)
	testenv.Eventually(t, "the messages are indexed", func() bool { return mq.Count(t, full.Buffer) == 1000 })
	weekly := func(days string) string {
		return `{id: 1, start: "01:00", end: "06:00", enable: true, rate_limiter_config: {rate: 10}, days: [` + days + `]}`
	}

	provoke(t, visit{Pipe: rig.NewPipe(t, mq, false), admin: mq.NameServer}, map[string]trouble{
		"none": {func(*visit) {}, finds{
			"buffer topic": "ok: NORMAL", "target topic": "ok: NORMAL", "topic types": "ok: ", "name server": "ok: broker-a", "group": "ok: ",
			"offsets": "ok: every queue", "retention": "ok: 72 hours", "backlog": "ok: nothing waits", "broker clock": "ok: ", "workflow": "not_checked: ",
		}},
		"no admin_address": {func(v *visit) { v.admin = "" }, finds{
			"group": "not_checked: admin_address", "retention": "not_checked: ", "broker clock": "not_checked: ",
			"offsets": "ok: every queue", "backlog": "ok: nothing waits",
		}},
		"no remoting port": {func(v *visit) { v.admin, v.From = "", grpcOnly }, finds{"offsets": "failed: receives nothing", "backlog": "not_checked: "}},
		"no remoting port, accepted": {
			func(v *visit) { v.admin, v.From, v.RocketMQKeys = "", grpcOnly, "accept_skipped_backlog: true" }, finds{"offsets": "warning: may skip"},
		},
		"no proxy":  {func(v *visit) { v.To = elsewhere }, finds{"target topic": "failed: cannot be reached", "topic types": "not_checked: "}},
		"no buffer": {func(v *visit) { v.Buffer = testenv.Unique("typo") }, finds{"buffer topic": "failed: does not exist", "group": "not_checked: "}},
		"no target": {func(v *visit) { v.Target = testenv.Unique("typo") }, finds{"target topic": "failed: does not exist"}},
		"no dead-letter topic": {
			func(v *visit) { v.TopLevel = "dead_letter_topic: " + testenv.Unique("typo") }, finds{"dead-letter topic": "failed: does not exist"},
		},
		"FIFO dead letters": {func(v *visit) { v.TopLevel = "dead_letter_topic: " + fifo }, finds{"dead-letter type": "failed: NORMAL"}},
		"unreadable buffer": {
			func(v *visit) { v.Buffer = mq.TopicOf(v.t, "NORMAL", testenv.WriteOnly) }, finds{"buffer topic": "failed: may be read"},
		},
		"unwritable target": {
			func(v *visit) { v.Target = mq.TopicOf(v.t, "NORMAL", testenv.ReadOnly) }, finds{"target topic": "failed: may be written"},
		},
		"NORMAL to FIFO":  {func(v *visit) { v.Target = fifo }, finds{"topic types": "failed: refuse them all"}},
		"NORMAL to DELAY": {func(v *visit) { v.Target = delay }, finds{"topic types": "failed: the target DELAY"}},
		"NORMAL to MIXED": {func(v *visit) { v.Target = mixed }, finds{"topic types": "ok: MIXED"}},
		"MIXED to NORMAL": {func(v *visit) { v.Buffer = mixed }, finds{"topic types": "warning: would be held", "order": "warning: not orderly"}},
		"FIFO to NORMAL":  {func(v *visit) { v.Buffer, v.Group = fifo, orderly }, finds{"topic types": "failed: refuse every"}},
		"FIFO to FIFO":    {func(v *visit) { v.Buffer, v.Target, v.Group = fifo, otherFIFO, orderly }, finds{"group": "ok: ", "topic types": "ok: "}},
		"order ignored":   {func(v *visit) { v.Buffer, v.RocketMQKeys = fifo, "ignore_message_group: true" }, finds{"group": "ok: ", "topic types": "ok: "}},
		"unordered group": {func(v *visit) { v.Buffer, v.Target = fifo, otherFIFO }, finds{"group": "failed: not orderly"}},
		"no group":        {func(v *visit) { v.Group = testenv.Unique("typo") }, finds{"group": "warning: would be created", "offsets": "ok: none in 4"}},
		"no orderly group": {
			func(v *visit) { v.Buffer, v.Target, v.Group = fifo, otherFIFO, testenv.Unique("typo") }, finds{"group": "failed: does not exist"},
		},
		"disabled group":  {func(v *visit) { v.Group = mq.DisabledGroup(v.t) }, finds{"group": "failed: may not consume"}},
		"no name server":  {func(v *visit) { v.admin = testenv.FreeAddress(v.t) }, finds{"name server": "failed: refused", "backlog": "not_checked: "}},
		"a broker's port": {func(v *visit) { v.admin = mq.Broker }, finds{"name server": "failed: is the address a name server"}},
		"another cluster": {func(v *visit) { v.admin = testenv.StartStandIn(v.t).AdminAddress(v.t) }, finds{"name server": "failed: the proxy has"}},
		"a weekend":       {func(v *visit) { v.window = weekly("mon, tue, wed, thu, fri") }, finds{"retention": "warning: 67 hours"}},
		"a week":          {func(v *visit) { v.window = weekly("mon") }, finds{"retention": "failed: 163 hours"}},
		"a week, accepted": {
			func(v *visit) { v.window, v.TopLevel = weekly("mon"), "accept_retention_loss: true" }, finds{"retention": "ok: allows for that"},
		},
		"a wrong guess":    {func(v *visit) { v.RocketMQKeys = "retention: 168h" }, finds{"retention": "warning: assumes 168"}},
		"a backlog":        {func(v *visit) { v.Pipe = full }, finds{"backlog": "ok: 1000 waiting; clears by"}},
		"too slow a drain": {func(v *visit) { v.Pipe, v.window = full, rig.AllDay("local", "rate: 0.001") }, finds{"backlog": "warning: may delete"}},
		"too much inflow":  {func(v *visit) { v.Pipe, v.window = full, rig.AllDay("local", "rate: 0.01") }, finds{"backlog": "warning: does not clear"}},
		"a loss within a day": {
			func(v *visit) { v.Pipe, v.window, v.skew = full, rig.AllDay("local", "rate: 0.001"), 60*time.Hour },
			finds{"backlog": "failed: may delete", "broker clock": "failed: behind this host"},
		},
		"a slow clock": {func(v *visit) { v.skew = -25 * time.Second }, finds{"broker clock": "warning: ahead of this host"}},
	})
}

func TestItCreatesNothingAndTakesNothing(t *testing.T) {
	t.Parallel()
	mq, server := testenv.RocketMQ(t), testenv.StartRedis(t)
	v := visit{Pipe: rig.NewPipe(t, mq, false), t: t, dir: t.TempDir(), admin: mq.NameServer}
	v.window = rig.AllDay("redis", fmt.Sprintf("rate: 10, redis_address: %q", server.Address))
	v.Publish(8, nil)
	require.Equal(t, check.OK, v.examine()["limiter script"].Result)
	require.Equal(t, []int{0, 0, 0, 0}, mq.Offsets(t, v.Buffer, v.Group))

	v.Group = testenv.Unique("typo")
	require.Equal(t, check.Warning, v.examine()["group"].Result)
	require.False(t, mq.HasGroup(t, v.Group))
	require.Equal(t, []int{-1, -1, -1, -1}, mq.Offsets(t, v.Buffer, v.Group))
	require.Zero(t, v.Count())
	client := redis.NewClient(&redis.Options{Addr: server.Address})
	defer client.Close()
	keys, err := client.Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.Empty(t, keys)
}

func TestTroubleWithCredentials(t *testing.T) {
	t.Parallel()
	mq := testenv.SecureRocketMQ(t)
	keys := func(targetSecret, targetTLS string) func(*visit) {
		return func(v *visit) {
			v.write("ca", mq.CA)
			v.write("right", mq.SecretKey)
			v.write("wrong", "hunter2")
			v.RocketMQKeys = fmt.Sprintf("buffer_consumer_access_key: %[1]s\n  buffer_consumer_secret_key_ref: file:right\n  "+
				"target_producer_access_key: %[1]s\n  target_producer_secret_key_ref: file:%s\n  target_producer_tls: %s", mq.AccessKey, targetSecret, targetTLS)
		}
	}
	provoke(t, visit{Pipe: rig.NewPipe(t, mq, false), admin: mq.NameServer}, map[string]trouble{
		"none": {keys("right", "{ca_ref: file:ca}"), finds{
			"buffer credentials": "ok: ", "target credentials": "ok: ", "backlog": "ok: ", "permissions": "not_checked: ",
		}},
		"no key":         {func(*visit) {}, finds{"buffer credentials": "failed: ", "target credentials": "failed: ", "target topic": "not_checked: "}},
		"a wrong secret": {keys("wrong", "false"), finds{"target credentials": "failed: signature", "buffer credentials": "ok: "}},
		"no secret":      {keys("absent", "false"), finds{"target credentials": "failed: file:absent"}},
		"no trust":       {keys("right", "true"), finds{"target topic": "failed: unknown authority"}},
	})
}

func TestTroubleWithRedis(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "--requirepass", "hunter2", "--user", "reader", "on", ">hunter2", "~*", "+@all", "-@scripting")
	limit := func(address, more string) func(*visit) {
		return func(v *visit) {
			v.write("right", "hunter2")
			v.window = rig.AllDay("redis", fmt.Sprintf("rate: 10, redis_address: %q, %s", address, more))
		}
	}
	const login = "redis_password_ref: file:right"
	script := func(text string) func(*visit) {
		return func(v *visit) {
			v.write("own.lua", text)
			limit(server.Address, login+", script_path: own.lua")(v)
		}
	}
	provoke(t, visit{Pipe: rig.NewPipe(t, testenv.StartStandIn(t), false)}, map[string]trouble{
		"none":               {limit(server.Address, login), finds{"redis": "ok: ", "limiter script": "ok: ", "redis clock": "ok: "}},
		"an inline password": {limit(server.Address, "redis_password: hunter2"), finds{"redis": "ok: "}},
		"no Redis":           {limit(testenv.FreeAddress(t), login), finds{"redis": "failed: refused", "limiter script": "not_checked: "}},
		"no password":        {limit(server.Address, ""), finds{"redis": "failed: refuses the login"}},
		"a wrong password":   {limit(server.Address, "redis_password: guess"), finds{"redis": "failed: refuses the login"}},
		"no secret":          {limit(server.Address, "redis_password_ref: file:absent"), finds{"redis": "failed: file:absent"}},
		"no scripting":       {limit(server.Address, login+", redis_username: reader"), finds{"limiter script": "failed: NOPERM"}},
		"bad syntax":         {script("retrun 1"), finds{"limiter script": "failed: compiling"}},
		"an error":           {script("return redis.call('NOPE')"), finds{"limiter script": "failed: run the limiter script"}},
		"always no":          {script("return 0"), finds{"limiter script": "failed: no token"}},
		"always yes":         {script("return 1"), finds{"limiter script": "failed: empty bucket"}},
		"a wrong clock": {
			func(v *visit) { limit(server.Address, login)(v); v.skew = time.Hour }, finds{"redis clock": "failed: behind this host"},
		},
	})
}
