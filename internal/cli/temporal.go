package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/bufferbridge/bufferbridge/internal/server"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
)

func (a *app) dial(ctx context.Context) (taskqueue.Queue, error) {
	options, err := a.temporalOptions()
	if err != nil {
		return taskqueue.Queue{}, err
	}
	temporal, err := taskqueue.Dial(ctx, options, a.log)
	return taskqueue.Queue{Client: temporal, Name: a.taskQueue}, err
}

// awaitQueue waits for Temporal to come up, and then calls use. It is for commands that keep running.
func (a *app) awaitQueue(ctx context.Context, e *server.Server, use func(taskqueue.Queue) error) error {
	queue, err := backoff.Retry(ctx, func() (taskqueue.Queue, error) { return a.dial(ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { a.log.Warn("waiting for Temporal", "error", err) }))
	if err != nil {
		return nil // Only a request to stop ends the retries.
	}
	defer queue.Client.Close()
	e.Connect(ctx, queue)
	return use(queue)
}

// withQueue connects to Temporal and calls use, or fails if Temporal is down. It is for commands that report and exit.
func (a *app) withQueue(ctx context.Context, use func(taskqueue.Queue) error) error {
	queue, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer queue.Client.Close()
	return use(queue)
}

// temporalOptions returns Temporal's address and credentials. The address is empty if no setting names one. The
// settings are read on first use, so that a broken profile does not stop the offline commands.
func (a *app) temporalOptions() (client.Options, error) {
	if a.temporal != nil {
		return *a.temporal, nil
	}
	var options client.Options
	if !a.localTemporal {
		var err error
		options, err = loadTemporalProfile(a.temporalProfile)
		if err != nil {
			return options, fmt.Errorf("the TEMPORAL_* variables or the temporal CLI's profile: %w", err)
		}
	}
	options.HostPort = cmp.Or(a.temporalAddress, options.HostPort)
	options.Namespace = cmp.Or(a.namespace, options.Namespace, client.DefaultNamespace)
	a.temporal = &options
	return options, nil
}

// embeddedNamespace and useEmbedded ignore the temporal CLI's settings, which are for another server.
func (a *app) embeddedNamespace() string { return cmp.Or(a.namespace, client.DefaultNamespace) }

func (a *app) useEmbedded(address string) {
	a.temporal = &client.Options{HostPort: address, Namespace: a.embeddedNamespace()}
	a.temporal.ConnectionOptions.GrpcCompression = &client.GrpcCompressionNone{} // On loopback it only costs CPU.
}

func loadTemporalProfile(name string) (client.Options, error) {
	// The library would ignore any other value, and connect in plaintext.
	if value := os.Getenv("TEMPORAL_TLS"); !slices.Contains([]string{"", "true", "false", "1", "0"}, strings.ToLower(value)) {
		return client.Options{}, fmt.Errorf("TEMPORAL_TLS is %q: write true or false", value)
	}
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{ConfigFileProfile: name})
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		// The parser's error would quote the file, which may hold an API key.
		file := cmp.Or(os.Getenv("TEMPORAL_CONFIG_FILE"), envconfig.DefaultConfigFilePath())
		return options, fmt.Errorf("%s:%d: this is not valid TOML", file, syntax.Position.Line)
	}
	return options, err
}
