package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// seekPlan is the output of `seek --dry-run --json`. It counts offsets, so the counts are upper bounds.
type seekPlan struct {
	Repeated int64         `json:"repeated"`
	Skipped  int64         `json:"skipped"`
	Moves    []broker.Move `json:"moves"`
}

func (p seekPlan) String() string {
	return fmt.Sprintf("%s would be repeated, and %d skipped for good", plural(int(p.Repeated), "record"), p.Skipped)
}

func (a *app) planSeek(ctx context.Context, name string, to broker.Position, secrets secret.Store) (plan seekPlan, _ error) {
	err := a.withSubject(ctx, name, runningOnly, secrets, func(s subject) (err error) {
		planner := broker.AbilitiesOf(s.source, nil).SeekPlanner
		if planner == nil {
			return errors.New("this type of buffer cannot tell what a seek would do")
		}
		plan.Moves, err = planner.PlanSeek(ctx, to)
		return err
	})
	for _, move := range plan.Moves {
		plan.Repeated += max(move.From-move.To, 0)
		plan.Skipped += max(move.To-move.From, 0)
	}
	return plan, err
}

func (a *app) printSeekPlan(plan seekPlan) error {
	if a.json {
		return a.printJSON(plan)
	}
	rows := [][]string{{"PARTITION", "FROM", "TO"}}
	for _, move := range plan.Moves {
		rows = append(rows, []string{fmt.Sprint(move.Partition), fmt.Sprint(move.From), fmt.Sprint(move.To)})
	}
	return a.printSections([][]string{{plan.String()}}, rows)
}

// confirmSeek asks even if it cannot count. Only the workers may be able to reach the broker.
func (a *app) confirmSeek(ctx context.Context, name string, to broker.Position, secrets secret.Store) error {
	plan, err := a.planSeek(ctx, name, to, secrets)
	if err != nil {
		warn("cannot tell how many records would be repeated or skipped: " + err.Error())
		return confirm(ctx, "Seek anyway?")
	}
	return confirm(ctx, plan.String()+". Seek?")
}
