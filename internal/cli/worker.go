package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/bufferbridge/bufferbridge/activities"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/connect"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/telemetry"
)

type workerFlags struct {
	secrets                       secret.Store
	redis                         connect.RedisDefaults
	scriptPath, pprofAddress      string
	loadTimeoutMS, checkTimeoutMS int
	failoverTimeout, stagger      time.Duration
}

func (w *workerFlags) flags() *pflag.FlagSet {
	flags := w.serverFlags()
	flags.DurationVar(&w.failoverTimeout, "failover-timeout", defaultFailover,
		"how long a worker may be silent before its lanes go elsewhere; the longer, the fewer heartbeats")
	flags.DurationVar(&w.stagger, "stagger", defaultStagger,
		"start lanes up to this much earlier, at most 10m, so that many schedulers can open together")
	flags.StringVar(&w.pprofAddress, "pprof-address", "", "serve Go's profiles under /debug/pprof/ at this host:port, without authentication")
	markSettings(flags)
	return flags
}

// serverFlags returns the flags that a command needs to reach the servers as a worker does.
func (w *workerFlags) serverFlags() *pflag.FlagSet {
	flags := secretsFlags(&w.secrets)
	flags.StringVar(&w.redis.KeyPrefix, "redis-key-prefix", "", "put before every Redis key; the same on all workers")
	// These five are spelled as in BufferBridge MQ.
	flags.StringVar(&w.scriptPath, "limiter_script_path", "",
		"Lua script for windows with no script_path (default: the one built in)")
	flags.StringVar(&w.redis.Address, "limiter_redis_address", "",
		"Redis for windows, rules and budgets with no redis_address (default: "+defaultRedis+"; for budgets under run, an embedded one)")
	flags.StringVar(&w.redis.Password, "limiter_redis_password", "", "the password of that Redis")
	flags.IntVar(&w.loadTimeoutMS, "limiter_script_load_timeout_ms", 1000, "time allowed to connect to Redis and load the script")
	flags.IntVar(&w.checkTimeoutMS, "limiter_check_timeout_ms", 100, "time allowed for one request for tokens, or one check of rules")
	markSettings(flags)
	return flags
}

const (
	defaultRedis = "127.0.0.1:6379"
	// defaultFailover aims for a dead worker's lane to send again within 15 seconds. It leaves 6 seconds for the lane
	// to start on another worker, which takes about 5 on Kafka.
	defaultFailover = 9 * time.Second
	// embeddedFailover can be long. With the embedded Temporal no other worker could take over, and the next `run` does
	// not wait for the timeout.
	embeddedFailover = 30 * time.Second
	// longestFailover keeps a mistyped unit from leaving a dead worker's lanes unserved all night.
	longestFailover = 10 * time.Minute
	// defaultStagger is enough for 200 schedulers that open together.
	defaultStagger = 25 * time.Second
	longestStagger = 10 * time.Minute
)

// workerOptions checks the flags of a command that runs a worker, and returns them as options.
func (a *app) workerOptions(w workerFlags) (connect.Options, error) {
	if w.failoverTimeout < activities.HeartbeatTimeout || w.failoverTimeout > longestFailover {
		return connect.Options{}, fmt.Errorf("--failover-timeout must be from %s to %s", activities.HeartbeatTimeout, longestFailover)
	}
	if w.stagger < 0 || w.stagger > longestStagger {
		return connect.Options{}, fmt.Errorf("--stagger must be from 0s to %s", longestStagger)
	}
	options, err := a.serverOptions(w)
	options.FailoverTimeout = w.failoverTimeout
	options.Stagger = w.stagger
	return options, err
}

// serverOptions is like workerOptions, for a command that has only the serverFlags.
func (a *app) serverOptions(w workerFlags) (connect.Options, error) {
	loader, err := a.loader()
	if err != nil {
		return connect.Options{}, err
	}
	if w.loadTimeoutMS < 1 || w.checkTimeoutMS < 1 {
		return connect.Options{}, errors.New("--limiter_script_load_timeout_ms and --limiter_check_timeout_ms must be at least 1")
	}
	w.redis.AddressGiven = w.redis.Address != ""
	w.redis.Address = cmp.Or(w.redis.Address, defaultRedis)
	if _, _, err := net.SplitHostPort(w.redis.Address); err != nil {
		return connect.Options{}, errors.New("--limiter_redis_address must be host:port, such as 127.0.0.1:6379")
	}
	w.redis.LoadTimeout = time.Duration(w.loadTimeoutMS) * time.Millisecond
	w.redis.CheckTimeout = time.Duration(w.checkTimeoutMS) * time.Millisecond
	if w.scriptPath != "" {
		script, err := os.ReadFile(w.scriptPath)
		if err != nil {
			return connect.Options{}, fmt.Errorf("--limiter_script_path: %w", err)
		}
		w.redis.Script = config.ScriptText(script)
	}
	return connect.Options{
		Plugins: a.plugins, Secrets: w.secrets, Redis: w.redis, Egress: a.allowed, DataDir: a.dataDirInUse(), Files: loader, Log: a.log,
	}, nil
}

func (a *app) workerCommand() *cobra.Command {
	var (
		worker    workerFlags
		httpFlags httpOptions
	)
	cmd := &cobra.Command{
		Use: "worker", Short: "Run a worker; it needs no config files", Args: cobra.NoArgs,
		Long: "Run a worker; it needs no config files.\n\n" +
			"SIGINT, SIGTERM, or Enter on a terminal stops it: sends in flight are finished, and other messages go back to the broker.\n" +
			"A second signal ends it at once. The schedulers stay in Temporal.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.dataDir = "" // It belongs to `run`, whose lanes must be the only ones in it.
			options, err := a.workerOptions(worker)
			if err != nil {
				return err
			}
			if err := httpFlags.check(); err != nil {
				return err
			}
			httpFlags.Worker = options
			return a.withTelemetry(cmd.Context(), worker, httpFlags, func(e *server.Server, observers []connect.Observer) error {
				options.Observers = observers
				ctx := a.untilStopped(cmd.Context())
				return a.awaitQueue(ctx, e, func(queue taskqueue.Queue) error {
					return a.work(ctx, queue.Client, queue.Name, options)
				})
			})
		},
	}
	cmd.Flags().AddFlagSet(worker.flags())
	cmd.Flags().AddFlagSet(httpFlags.flags())
	return cmd
}

// withTelemetry starts a worker's profile server, HTTP endpoint and tracing. It then calls use, and stops them when use
// returns.
func (a *app) withTelemetry(ctx context.Context, worker workerFlags, httpFlags httpOptions,
	use func(*server.Server, []connect.Observer) error,
) error {
	stopProfiles, err := server.ServeProfiles(worker.pprofAddress, a.log)
	if err != nil {
		return err
	}
	defer stopProfiles()
	e, err := a.listen(httpFlags)
	if err != nil {
		return err
	}
	defer e.Clients.Close()
	defer e.Close()
	tracing, stopTracing, err := telemetry.StartTracing(ctx, a.log)
	if err != nil {
		return err
	}
	defer stopTracing()
	return use(e, append(e.Observers(), tracing...))
}

// untilStopped returns a context that also ends when Enter is pressed, if standard input is a terminal. End of file
// does not end it, because a service has no input.
func (a *app) untilStopped(ctx context.Context) context.Context {
	ctx, stop := context.WithCancel(ctx)
	if term.IsTerminal(int(os.Stdin.Fd())) {
		allowBackgroundRead()
		a.log.Info("press Enter or Ctrl-C to stop")
		go func() {
			if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err == nil {
				stop()
			}
		}()
	}
	context.AfterFunc(ctx, func() {
		stop()
		a.log.Info("stopping; the schedulers stay in Temporal")
	})
	return ctx
}
