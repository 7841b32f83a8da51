package main

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// folder is a buffer for one lane, in which each *.msg file is a message.
type folder struct {
	path string
	out  sync.Map // the names that the lane has
}

func (f *folder) Receive(_ context.Context, n int) ([]*broker.Delivery, error) {
	entries, err := os.ReadDir(f.path)
	var deliveries []*broker.Delivery
	for _, entry := range entries {
		name := entry.Name()
		if _, out := f.out.Load(name); out || filepath.Ext(name) != ".msg" || len(deliveries) == n {
			continue
		}
		if body, err := os.ReadFile(filepath.Join(f.path, name)); err == nil {
			f.out.Store(name, true)
			deliveries = append(deliveries, &broker.Delivery{Message: broker.Message{ID: name, Body: body, Timestamp: time.Now()}})
		}
	}
	return deliveries, err
}

func (f *folder) Ack(_ context.Context, deliveries []*broker.Delivery) []error {
	results := make([]error, len(deliveries))
	for i, d := range deliveries {
		results[i] = os.Remove(filepath.Join(f.path, d.ID))
		f.out.Delete(d.ID)
	}
	return results
}

func (f *folder) Defer(_ context.Context, d *broker.Delivery, until time.Time) error {
	time.AfterFunc(time.Until(until), func() { f.out.Delete(d.ID) })
	return nil
}

func (f *folder) Reject(_ context.Context, d *broker.Delivery, _ string) (string, error) {
	path := filepath.Join(f.path, d.ID)
	return path + ".dead", os.Rename(path, path+".dead")
}

func (*folder) Close() error { return nil }
