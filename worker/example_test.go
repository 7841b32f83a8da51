package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/worker"
)

// consoleOptions are those of `target: {type: console, options: {prefix: ">"}}`.
type consoleOptions struct {
	Prefix string `json:"prefix"`
}

// Validate has a config refused before any lane starts.
func (o consoleOptions) Validate() error {
	if o.Prefix == "" {
		return errors.New("give a prefix")
	}
	return nil
}

// openConsole makes a sink that prints each message.
func openConsole(_ context.Context, lane worker.Lane, options consoleOptions) (broker.Sink, error) {
	return broker.SinkFunc(func(_ context.Context, m *broker.Message) (id string, err error) {
		_, err = fmt.Printf("%s %s: %s\n", options.Prefix, lane.Scheduler, m.Body)
		return m.ID, err
	}), nil
}

// A custom build's main function passes its plug-ins to Main, which never returns.
func Example() {
	worker.Main(
		worker.TargetType("console", worker.Target[consoleOptions]{Open: openConsole}),
		worker.FailureHook("log", func(_ context.Context, f worker.Failure) {
			log.Printf("%s could not send %s: %v", f.Scheduler, f.Message.ID, f.Err)
		}),
	)
}

// A target's functions can be called without a worker, with a Lane of your own.
func ExampleTarget() {
	target := worker.Target[consoleOptions]{Open: openConsole}

	ctx := context.Background()
	sink, err := target.Open(ctx, worker.Lane{Scheduler: "orders", Count: 1}, consoleOptions{Prefix: ">"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = sink.Send(ctx, &broker.Message{ID: "1", Body: []byte("paid")})
	if err != nil {
		log.Fatal(err)
	}
	// Output: > orders: paid
}

// A limiter type is given the limit of all lanes together, and takes its own lane's share of that.
func ExampleLane() {
	lane := worker.Lane{Scheduler: "orders", Count: 4}

	var bucket limiter.Local
	grant, err := bucket.Take(context.Background(), limiter.Limit{Rate: 100, Burst: 20}.Share(lane.Count), 50)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grant.Tokens, "may be sent now")
	// Output: 5 may be sent now
}

// Options hold a reference to a secret, and the plug-in resolves it on the worker.
func ExampleLane_Secret() {
	err := os.Setenv("BUFFERBRIDGE_EXAMPLE_TOKEN", "abc\n")
	if err != nil {
		log.Fatal(err)
	}

	token, err := worker.Lane{}.Secret("env:BUFFERBRIDGE_EXAMPLE_TOKEN")
	fmt.Printf("%q %v\n", token, err)
	// Output: "abc" <nil>
}
