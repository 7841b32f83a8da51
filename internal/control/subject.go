package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// Subject is a scheduler whose brokers are read from this process, so that no key or body passes through Temporal.
type Subject struct {
	// Scheduler has its Config set. It has little else if the config comes from the files.
	status.Scheduler
	// Source is not open.
	Source broker.Source
	target driver.TargetClient
}

// NewSubject makes the clients for a scheduler's ends. The caller closes its Source.
func NewSubject(ctx context.Context, s status.Scheduler, clients *driver.Clients, secrets secret.Store) (Subject, error) {
	buffer, target, err := clients.For(s.Config)
	if err != nil {
		return Subject{}, fmt.Errorf("cannot read the topics of scheduler %q: %w", s.Config.Name, err)
	}
	source, err := buffer.NewSource(ctx, driver.Lane{Config: s.Config}, secrets)
	if err != nil {
		return Subject{}, fmt.Errorf("this command reads the buffer itself, as a worker does: %w", err)
	}
	return Subject{Scheduler: s, Source: source, target: target}, nil
}

// SeekPlan is what a seek would do. It counts offsets, so the counts are upper bounds.
type SeekPlan struct {
	Repeated int64         `json:"repeated"`
	Skipped  int64         `json:"skipped"`
	Moves    []broker.Move `json:"moves"`
}

func (p SeekPlan) String() string {
	return fmt.Sprintf("%s would be repeated, and %d skipped for good", status.Plural(p.Repeated, "record"), p.Skipped)
}

// PlanSeek changes nothing.
func (s Subject) PlanSeek(ctx context.Context, to broker.Position) (plan SeekPlan, err error) {
	planner := broker.AbilitiesOf(s.Source, nil).SeekPlanner
	if planner == nil {
		return plan, errors.New("this type of buffer cannot tell what a seek would do")
	}
	plan.Moves, err = planner.PlanSeek(ctx, to)
	for _, move := range plan.Moves {
		plan.Repeated += max(move.From-move.To, 0)
		plan.Skipped += max(move.To-move.From, 0)
	}
	return plan, err
}
