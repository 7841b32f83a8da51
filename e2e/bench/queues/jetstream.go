package main

import (
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
)

// serveJetStream runs one node with sync_interval: always.
func serveJetStream(folder string, port int) error {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: port, JetStream: true, StoreDir: folder, SyncAlways: true})
	if err != nil {
		return err
	}
	s.Start()
	s.WaitForShutdown()
	return nil
}

// publish prints how many messages a second were confirmed. Each connection has one in flight.
func publish(port, connections, seconds int) error {
	var (
		confirmed atomic.Int64
		clients   errgroup.Group
		streams   []nats.JetStreamContext
	)
	for range connections {
		conn, err := nats.Connect(fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return err
		}
		stream, err := conn.JetStream()
		if err != nil {
			return err
		}
		streams = append(streams, stream)
	}
	if _, err := streams[0].AddStream(&nats.StreamConfig{Name: "orders", Storage: nats.FileStorage}); err != nil {
		return err
	}
	body := make([]byte, bodyBytes)
	_, _ = rand.Read(body)
	began := time.Now()
	for _, stream := range streams {
		clients.Go(func() error {
			for time.Since(began) < time.Duration(seconds)*time.Second {
				if _, err := stream.Publish("orders", body); err != nil {
					return err
				}
				confirmed.Add(1)
			}
			return nil
		})
	}
	err := clients.Wait()
	fmt.Print(float64(confirmed.Load()) / time.Since(began).Seconds())
	return err
}
