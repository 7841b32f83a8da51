// Package rules applies a scheduler's frequency rules and API rules to messages.
package rules

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
)

// Gate implements forward.Gate. A message must pass the frequency rules and then the API rules. It is charged under
// both kinds, or under neither.
type Gate struct {
	stages []stage
	stores []*Store
}

// usualSendTime is how long a send to a broker is assumed to take.
const usualSendTime = 2 * time.Second

// stage applies one kind of rule.
type stage interface {
	// check returns a ruling for each message, and charges those that pass.
	check(ctx context.Context, messages []*broker.Delivery) ([]stageRuling, error)
	// confirm moves the time of the messages' charges to now.
	confirm(ctx context.Context, messages []*broker.Delivery)
	// refund takes back the messages' charges.
	refund(ctx context.Context, messages []*broker.Delivery)
	// explain returns how the key with these field values stands under each rule. It charges nothing.
	explain(ctx context.Context, values map[string]string) ([]Standing, error)
}

// stageRuling is one stage's answer for one message.
type stageRuling struct {
	forward.Ruling
	// repeated is set if an earlier check had already charged the message. That charge must not be refunded, because
	// the earlier send may have arrived.
	repeated bool
}

// Options are what a Gate needs beyond the config.
type Options struct {
	// Frequency and API are the stores for the two kinds of rule. Each is needed only if the scheduler has such rules.
	Frequency, API *Store
	// NewMatcher is nil for the default matcher of API rules.
	NewMatcher func(apilimit.Rules) (apilimit.Matcher, error)
	// SendTimeout is the longest that a send takes, or 0 if the sink does not say.
	SendTimeout time.Duration
}

// sendTime is how far ahead a charge is dated until the target confirms the message. The charge stays so if the worker
// dies first.
func (o Options) sendTime() time.Duration { return max(o.SendTimeout, usualSendTime) }

// New returns the gate for a scheduler that has rules.
func New(s *config.Scheduler, options Options) (*Gate, error) {
	g := new(Gate)
	if s.FrequencyRules != nil {
		stage, err := newFrequencyStage(s, options)
		if err != nil {
			return nil, err
		}
		g.stages = append(g.stages, stage)
		g.stores = append(g.stores, options.Frequency)
	}
	if s.APIRules != nil {
		stage, err := newAPIStage(s, options)
		if err != nil {
			return nil, err
		}
		g.stages = append(g.stages, stage)
		g.stores = append(g.stores, options.API)
	}
	return g, nil
}

// Check implements forward.Gate.
func (g *Gate) Check(ctx context.Context, messages []*broker.Delivery) ([]forward.Ruling, forward.Refund, error) {
	rulings := make([]forward.Ruling, len(messages))
	// charged[s][i] is set while stage s has a charge for message i that this check made.
	charged := make([][]bool, len(g.stages))
	refund := func(ctx context.Context, indexes []int) {
		for s, stage := range g.stages {
			var owed []*broker.Delivery
			for _, i := range indexes {
				if charged[s] != nil && charged[s][i] {
					owed = append(owed, messages[i])
					charged[s][i] = false
				}
			}
			if len(owed) > 0 {
				stage.refund(ctx, owed)
			}
		}
	}

	// passing has the indexes of the messages that have passed every stage so far.
	passing := make([]int, len(messages))
	for i := range passing {
		passing[i] = i
	}
	for s, stage := range g.stages {
		answers, err := stage.check(ctx, pick(messages, passing))
		if err != nil {
			refund(ctx, passing)
			return nil, nil, err
		}
		var refused []int
		charged[s] = make([]bool, len(messages))
		for n, i := range passing {
			answer := answers[n]
			answer.Rules = append(rulings[i].Rules, answer.Rules...)
			rulings[i] = answer.Ruling
			if answer.Action == forward.Pass {
				charged[s][i] = !answer.repeated
			} else {
				refused = append(refused, i)
			}
		}
		if s > 0 && len(refused) > 0 {
			refund(ctx, refused) // The earlier stages have charged them.
			undoRefusals(rulings, refused[0], passing)
		}
		passing = slices.DeleteFunc(passing, func(i int) bool { return rulings[i].Action != forward.Pass })
	}
	return rulings, refund, g.fault()
}

// undoRefusals is called when an earlier stage's charge for the message at index refunded has been taken back. That
// stage may have refused later messages only because of the charge, so their rulings become Undecided. passed has the
// indexes of the messages that the earlier stages did not refuse.
func undoRefusals(rulings []forward.Ruling, refunded int, passed []int) {
	for i := refunded + 1; i < len(rulings); i++ {
		if _, found := slices.BinarySearch(passed, i); !found {
			rulings[i] = forward.Ruling{Action: forward.Undecided}
		}
	}
}

func pick(messages []*broker.Delivery, indexes []int) []*broker.Delivery {
	picked := make([]*broker.Delivery, len(indexes))
	for n, i := range indexes {
		picked[n] = messages[i]
	}
	return picked
}

// fault returns the errors of the stores that are failing, or nil.
func (g *Gate) fault() error {
	var errs []error
	for _, store := range g.stores {
		errs = append(errs, store.Fault())
	}
	return errors.Join(errs...)
}

// Arrived implements forward.Gate.
func (g *Gate) Arrived(ctx context.Context, messages []*broker.Delivery) {
	for _, stage := range g.stages {
		stage.confirm(ctx, messages)
	}
}

// eventID identifies a message's charge. It is the same on every delivery, so that a redelivered message is not refused
// because of its own charge. It includes the dedup id, because different messages can have the same broker id. It
// includes the scheduler's name, because schedulers can share a resource and a buffer.
func eventID(scheduler string, d *broker.Delivery) string {
	return scheduler + "\n" + d.ID + "\n" + d.DedupID()
}

// formerEventID returns the id that the first release used for the same message, which lacks the dedup id. Without it,
// a message whose send failed just before an upgrade could be refused because of its own charge.
func formerEventID(id string) string { return id[:max(strings.LastIndexByte(id, '\n'), 0)] }
