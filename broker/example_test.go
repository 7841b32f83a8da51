package broker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// A sink tells the lane what to do with a message by the error that it wraps.
func ExampleSink() {
	stored := make(chan []byte, 1)
	var sink broker.Sink = broker.SinkFunc(func(_ context.Context, m *broker.Message) (id string, err error) {
		if !json.Valid(m.Body) {
			return "", fmt.Errorf("the body is not JSON: %w", broker.ErrRefused)
		}
		select {
		case stored <- m.Body:
			return m.ID, nil
		default:
			return "", fmt.Errorf("the store is full: %w", broker.ErrUnavailable)
		}
	})

	for _, body := range []string{`{"order": 1}`, `order 2`, `{"order": 3}`} {
		_, err := sink.Send(context.Background(), &broker.Message{Body: []byte(body)})
		switch {
		case err == nil:
			fmt.Println("acknowledged")
		case errors.Is(err, broker.ErrRefused):
			fmt.Println("dead-lettered:", err)
		default:
			fmt.Println("tried again:", err)
		}
	}
	// Output:
	// acknowledged
	// dead-lettered: the body is not JSON: refused for good
	// tried again: the store is full: the target is unavailable
}

// A consumer removes duplicates by the dedup id. Here two messages share an ID, as those of one batch can, and the first
// is delivered again after a crash.
func ExampleMessage_DedupID() {
	published := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	paid := broker.Message{ID: "batch-7", Timestamp: published, Body: []byte("paid")}
	shipped := broker.Message{ID: "batch-7", Timestamp: published, Body: []byte("shipped")}

	seen := make(map[string]bool)
	for _, m := range []broker.Message{paid, shipped, paid} {
		fmt.Printf("%s, duplicate: %t\n", m.Body, seen[m.DedupID()])
		seen[m.DedupID()] = true
	}
	// Output:
	// paid, duplicate: false
	// shipped, duplicate: false
	// paid, duplicate: true
}

// Messages with the same order are sent one after another. A buffer's own sequence, such as a partition, comes before
// the message's group.
func ExampleMessage_Order() {
	m := broker.Message{OrderKey: "customer-1"}
	fmt.Println(m.Order())

	m.Sequence = "orders/3"
	fmt.Println(m.Order())
	// Output:
	// customer-1
	// orders/3
}
