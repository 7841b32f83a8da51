package desk

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// outcome is what became of an order that was not refused.
type outcome struct {
	// InEffect is false if the order is recorded, and has not been seen to take effect.
	InEffect bool     `json:"in_effect"`
	Text     string   `json:"text"`
	Remarks  []string `json:"remarks"`
}

func (d *Desk) do(ctx context.Context, user login.User, o order) (outcome, error) {
	r, err := o.request(time.Now())
	if err != nil {
		return outcome{}, err
	}
	if strings.TrimSpace(r.Reason) == "" {
		return outcome{}, errors.New("give a reason")
	}
	if o.takesLetters() && (o.Count == 0 || o.Choose == nil) || o.Action == status.ActionCancel && o.Through == 0 {
		return outcome{}, errors.New("the messages must be counted first")
	}
	queue, err := d.Queue()
	if err != nil {
		return outcome{}, err
	}
	d.Log.Info("an operator acts on the page", "user", user.Name, "scheduler", o.Scheduler, "action", o.Action)
	catalog := d.Clients.Catalog
	operator := control.Operator{Queue: queue, Catalog: catalog, Retention: retention.NewGuard(d.Clients, catalog), By: user.Name}
	ctx = context.WithoutCancel(ctx) // A phone that loses its signal must not leave an order half done.
	switch {
	case o.Action == status.ActionCancel:
		return d.cancel(ctx, operator, o)
	case o.isForKey():
		return d.steerKey(ctx, operator, o, r)
	}
	result := operator.Do(ctx, r, o.Scheduler)[0]
	if result.Error != "" {
		return outcome{}, errors.New(result.Error)
	}
	return outcome{InEffect: result.InEffect, Text: result.Text}, nil
}

func (d *Desk) steerKey(ctx context.Context, operator control.Operator, o order, r control.Request) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return withSubject(ctx, d, o.Scheduler, func(s control.Subject) (outcome, error) {
		remarks, err := operator.SteerKey(ctx, s, lookup.ParseValue(o.Key), r)
		text := "the key is paused"
		if r.Signal == workflows.SignalResume {
			text = "the key takes its turns"
		}
		return outcome{InEffect: true, Text: text, Remarks: remarks}, err
	})
}

// removalShownFor is how long the answer to a cancellation waits for the last message to be removed.
const removalShownFor = 5 * time.Second

// cancel answers soon after none of the messages is sent any more. Removing a million takes a minute longer.
func (d *Desk) cancel(ctx context.Context, operator control.Operator, o order) (outcome, error) {
	var (
		result              outcome
		err                 error
		ended, waitedEnough = make(chan struct{}), make(chan struct{})
		inForce             = sync.OnceFunc(func() { time.AfterFunc(removalShownFor, func() { close(waitedEnough) }) })
	)
	go func() {
		defer close(ended)
		ctx, cancel := context.WithTimeout(ctx, longestScan)
		defer cancel()
		result, err = withSubject(ctx, d, o.Scheduler, func(s control.Subject) (outcome, error) {
			done, remarks, err := operator.Cancel(ctx, s, o.selection(), o.Reason, func(int64) { inForce() })
			return outcome{InEffect: true, Text: control.DescribeCancelled(done), Remarks: remarks}, err
		})
		// The answer may have gone by now.
		d.Log.Info("a cancellation has ended", "scheduler", o.Scheduler, "result", result.Text, "remarks", result.Remarks, "failed", err != nil)
	}()
	select {
	case <-ended:
		return result, err
	case <-waitedEnough:
		return outcome{InEffect: true, Text: "none of them is sent from now on, and they are being removed"}, nil
	}
}
