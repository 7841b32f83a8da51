package desk

import (
	"context"
	"fmt"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/server/login"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

// plan says what an order would do. Its Order can do no more than that.
type plan struct {
	Text    string   `json:"text"`
	Remarks []string `json:"remarks"`
	// Order is nil if there is nothing to do.
	Order *order `json:"order,omitempty"`
}

func (d *Desk) plan(ctx context.Context, _ login.User, o order) (plan, error) {
	r, err := o.request(time.Now())
	switch {
	case err != nil:
		return plan{}, err
	case o.takesLetters():
		return d.plans.get(ctx, o, func(ctx context.Context, count func()) (plan, error) { return d.planTaking(ctx, o, r, count) })
	case o.Action == status.ActionCancel:
		return d.plans.get(ctx, o, func(ctx context.Context, _ func()) (plan, error) { return d.planCancel(ctx, o) })
	case o.isForKey():
		return d.planForKey(ctx, o, r)
	}
	// These are no scans, so that a pause never waits for its turn.
	s, err := d.ask(ctx, o.Scheduler)
	return plan{Text: r.Intent(s, clockOf(s)), Order: &o}, err
}

func (d *Desk) planTaking(ctx context.Context, o order, r control.Request, count func()) (plan, error) {
	// One letter needs no count.
	if o.choice().SourceID != "" && !o.choice().Until.IsZero() {
		o.Count = 1
		r.Count = 1
		return plan{Text: r.LettersIntent(), Order: &o}, nil
	}
	letters, err := d.readLetters(ctx, o.Scheduler, inspect.Listing{Choice: o.choice(), Progress: count})
	if err == nil {
		r, err = r.Bounded(o.choice(), letters)
	}
	if err != nil {
		return plan{}, err
	}
	o.Choose, o.Count = r.Choose, r.Count
	p := plan{Text: r.LettersIntent(), Order: &o}
	for _, cause := range letters.Causes {
		p.Remarks = append(p.Remarks, fmt.Sprintf("%d × %s", cause.Letters, cause.Cause))
	}
	p.Remarks = append(p.Remarks, letters.Remarks()...)
	return p, nil
}

func (d *Desk) planCancel(ctx context.Context, o order) (plan, error) {
	return withSubject(ctx, d, o.Scheduler, func(s control.Subject) (plan, error) {
		steerer, err := s.Steerer()
		if err != nil {
			return plan{}, err
		}
		matches, err := steerer.CountMatches(ctx, o.selection())
		p := plan{Text: control.DescribeMatches(matches) + "."}
		if matches.Messages > 0 {
			o.Through = matches.Through
			p.Order = &o
			p.Remarks = []string{"That cannot be undone. Messages that come after this count stay."}
		}
		return p, err
	})
}

func (d *Desk) planForKey(ctx context.Context, o order, r control.Request) (plan, error) {
	return withSubject(ctx, d, o.Scheduler, func(s control.Subject) (plan, error) {
		steerer, err := s.Steerer()
		if err != nil {
			return plan{}, err
		}
		key, err := steerer.Key(ctx, lookup.ParseValue(o.Key))
		return plan{Text: r.KeyIntent(key, clockOf(s.Scheduler)), Order: &o}, err
	})
}
