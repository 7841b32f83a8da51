package activities

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// PlanInput is a config to check, and the time from which to plan.
type PlanInput struct {
	Name   string
	Config []byte
	// Timezone is used if the config names none.
	Timezone string
	From     time.Time
	// New is set for a config that is not in force yet. It is also refused for risks that must not halt a running scheduler.
	New bool `json:",omitempty"`
}

// Plan is the result of checking a config. Checks, plug-ins and zone data differ between workers and releases, so the
// workflow relies only on this recorded result.
type Plan struct {
	// Refusal is why the config cannot be used. If it is set, the other fields are empty.
	Refusal string            `json:"refusal,omitempty"`
	Config  *config.Scheduler `json:"config,omitempty"`
	Identity
	Warnings []string `json:"warnings,omitempty"`
	// Openings are the next few openings. It is empty if no window is enabled, or if their calendars have run out.
	Openings []window.Opening `json:"openings,omitempty"`
	// Stagger is how much earlier than usual this scheduler starts its lanes.
	Stagger time.Duration `json:"stagger,omitempty"`
}

// Identity lets the workflow tell what has changed between two configs.
type Identity struct {
	// Digest identifies the whole config, Ends the source and the sink, and Buffer the source's topic and group.
	Digest string `json:"digest,omitempty"`
	Ends   string `json:"ends,omitempty"`
	Buffer string `json:"buffer,omitempty"`
}

const (
	openingsPerPlan = 4
	longestOpening  = 366 * 24 * time.Hour
)

func (a activities) plan(ctx context.Context, in PlanInput) (Plan, error) {
	if err := config.CheckName(in.Name); err != nil {
		return Plan{Refusal: "the workflow's id must be scheduler/<name>: " + err.Error()}, nil //nolint:nilerr // A refusal is a result. An error would be retried.
	}
	catalog := a.connector.Plugins.Catalog()
	s, problems := config.ParseJSON(in.Config, in.Name, in.Timezone, catalog)
	if s == nil {
		return Plan{Refusal: problems.Errors().String()}, nil
	}
	schedule, err := s.Schedule()
	if err == nil && in.New {
		err = a.connector.CheckCanRun(s)
	}
	if err != nil {
		return Plan{Refusal: err.Error()}, nil //nolint:nilerr // A refusal is a result. An error would be retried.
	}
	plan := Plan{
		Config: s, Openings: nextOpenings(s, schedule, in.From), Stagger: staggerOf(in.Name, a.connector.Stagger),
		Identity: Identity{Digest: s.Digest(), Ends: s.EndsDigest(), Buffer: catalog.BufferID(s)},
	}
	risk := a.connector.CountsAtRisk(ctx, s)
	switch {
	case risk == nil:
	case in.New:
		return Plan{Refusal: risk.Error()}, nil
	default:
		plan.Warnings = append(plan.Warnings, risk.Error())
	}
	for _, warning := range problems {
		warning.Warning = false // Leaves the label "warning" out of the text, since the field is named Warnings.
		plan.Warnings = append(plan.Warnings, warning.String())
	}
	return plan, nil
}

// staggerOf spreads schedulers evenly over a span, by their names.
func staggerOf(scheduler string, span time.Duration) time.Duration {
	const steps = 1000
	return span * time.Duration(xxhash.Sum64String(scheduler)%steps) / steps
}

// nextOpenings returns the next few openings. It joins the days of an all-day window into one opening, so that its
// lanes cross midnight without Temporal. Days that each have a quota stay separate.
func nextOpenings(s *config.Scheduler, schedule window.Schedule, from time.Time) []window.Opening {
	var openings []window.Opening
	for o := range schedule.Openings(from) {
		if n := len(openings); n > 0 {
			last := &openings[n-1]
			if last.Window == o.Window && last.Closes.Equal(o.Opens) && o.Closes.Sub(last.Opens) <= longestOpening &&
				s.Window(o.Window).MaxMessages == 0 {
				last.Closes = o.Closes
				continue
			}
		}
		if len(openings) == openingsPerPlan {
			break
		}
		openings = append(openings, o)
	}
	return openings
}
