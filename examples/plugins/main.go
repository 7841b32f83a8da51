// Command plugins is BufferBridge with a plug-in of each kind: a scheduler type that moves files from one
// folder to another, a limiter type that holds them while a flag file exists, a hook that prints failures,
// and those of rules.go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/worker"
)

func main() {
	worker.Main(
		worker.SchedulerType("folder", openFolders), worker.LimiterType("gate", openGate),
		worker.RuleSource("variable", openVariable), worker.RuleParser("lines", parseLines), worker.RuleMatcher("any-case", newAnyCase),
		worker.FailureHook("print", func(_ context.Context, f worker.Failure) {
			fmt.Fprintf(os.Stderr, "%s could not send %s: %v\n", f.Scheduler, f.Message.ID, f.Err)
		}),
	)
}

type gateOptions struct {
	HoldWhile string `json:"hold_while"`
}

func openGate(_ context.Context, lane worker.Lane, options gateOptions) (limiter.Limiter, error) {
	var bucket limiter.Local
	return limiter.Func(func(ctx context.Context, limit limiter.Limit, want int) (limiter.Grant, error) {
		if _, err := os.Stat(options.HoldWhile); err == nil {
			return limiter.Grant{RetryAfter: time.Second}, nil
		}
		return bucket.Take(ctx, limit.Share(lane.Count), want)
	}), nil
}

type folderOptions struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (o folderOptions) Validate() error {
	if o.From == "" || o.To == "" {
		return errors.New("name both from and to")
	}
	return nil
}

func openFolders(_ context.Context, _ worker.Lane, options folderOptions) (broker.Source, broker.Sink, error) {
	sink := broker.SinkFunc(func(_ context.Context, m *broker.Message) (string, error) {
		return m.ID, os.WriteFile(filepath.Join(options.To, m.ID), m.Body, 0o600)
	})
	return &folder{path: options.From}, sink, nil
}
