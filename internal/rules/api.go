package rules

import (
	"context"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/frequency"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/lookup"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/sliding"
)

// allAPIRules is the rule name under which a message is counted as skipped, if it has no app or no valid URL.
const allAPIRules = "api_rules"

// apiStage applies the API rules.
type apiStage struct {
	*config.APIRules
	scheduler string
	apps      map[string]bool // those that the rules name
	fields    lookup.Set
	limiter   *apilimit.Limiter
}

func newAPIStage(s *config.Scheduler, options Options) (*apiStage, error) {
	a := &apiStage{APIRules: s.APIRules, scheduler: s.Name, apps: make(map[string]bool)}
	for _, app := range a.Configs {
		a.apps[app.ID] = true
	}
	var err error
	a.fields, err = lookup.NewSet(a.AppField, a.URLField)
	if err != nil {
		return nil, err
	}
	a.limiter, err = apilimit.New(a.Rules(), apilimit.Options{
		Store: sliding.Wrap(options.API), Resource: a.Resource, NewMatcher: options.NewMatcher, Pending: options.sendTime(),
	})
	return a, err
}

// requestOf makes a request from a message's field values. If either field is missing, the request has no URL, and the
// limiter reports it as invalid.
func (a *apiStage) requestOf(values map[string]string) apilimit.Request {
	app, present := values[a.AppField]
	if !present {
		return apilimit.Request{}
	}
	return apilimit.Request{App: app, URL: withoutDotSegments(values[a.URLField])}
}

// withoutDotSegments resolves . and .. as most servers do. The limiter takes such a URL for invalid, and the message
// would then be sent with no limit.
func withoutDotSegments(text string) string {
	if !strings.Contains(text, "/.") && !strings.Contains(text, "%") {
		return text
	}
	withoutFragment, _, _ := strings.Cut(text, "#")
	parsed, err := url.ParseRequestURI(withoutFragment)
	if err != nil || parsed.Path == "" {
		return text
	}
	return (&url.URL{Path: path.Clean(parsed.Path)}).EscapedPath()
}

func (a *apiStage) requestsOf(messages []*broker.Delivery) []apilimit.Request {
	requests := make([]apilimit.Request, len(messages))
	for i, m := range messages {
		requests[i] = a.requestOf(a.fields.Of(&m.Message))
		requests[i].ID = eventID(a.scheduler, m)
		requests[i].Copy = m.Location
	}
	return requests
}

func (a *apiStage) check(ctx context.Context, messages []*broker.Delivery) ([]stageRuling, error) {
	requests := a.requestsOf(messages)
	rulings := make([]stageRuling, len(messages))
	for i, result := range a.limiter.CheckAll(ctx, requests) {
		v := &rulings[i]
		v.repeated = result.Repeated
		switch result.Outcome {
		case apilimit.StoreFailed:
			return nil, result.Err
		case apilimit.InvalidURL:
			v.Rules = []report.RuleCounts{{Rule: allAPIRules, Skipped: 1}}
		case apilimit.OverLimit:
			hit := a.standingOf(requests[i].App, result)
			if !result.Allowed() {
				v.Ruling = refusal(hit, config.Reaction{Action: hit.Action, DivertTopic: a.DivertTopic}, requests[i].App)
			}
			v.Rules = []report.RuleCounts{{Rule: hit.Rule, Hits: 1}}
		case apilimit.WithinLimit, apilimit.NoLimit:
		}
	}
	return rulings, nil
}

// standingOf converts the limiter's result. The rule's name includes the app only if the rules name that app. A plug-in
// matcher may accept other apps, whose names come from messages and so must stay out of counts and metrics.
func (a *apiStage) standingOf(app string, r apilimit.Result) Standing {
	s := Standing{
		Rule: app + " " + r.Limit.API, Period: frequency.Sliding(time.Duration(r.Limit.Unit) * time.Second),
		Threshold: r.Limit.Limit, Action: r.Limit.Action, Count: r.Count,
	}
	if !a.apps[app] {
		s.Rule = "* " + r.Limit.API
	}
	if r.RetryAfter > 0 {
		s.FreesAt = time.Now().Add(r.RetryAfter)
	}
	return s
}

func (a *apiStage) confirm(ctx context.Context, messages []*broker.Delivery) {
	_ = a.limiter.Confirm(ctx, a.requestsOf(messages)...) // If the store is failing, the next check reports it.
}

func (a *apiStage) refund(ctx context.Context, messages []*broker.Delivery) {
	// If this fails, the charge stays. The message reuses it when it is checked again.
	_ = a.limiter.Forget(ctx, a.requestsOf(messages)...)
}

func (a *apiStage) explain(ctx context.Context, values map[string]string) ([]Standing, error) {
	request := a.requestOf(values)
	result := a.limiter.Look(ctx, request)
	switch {
	case result.Outcome == apilimit.NoLimit || request.URL == "":
		return nil, nil
	case result.Err != nil:
		return nil, result.Err
	default:
		return []Standing{a.standingOf(request.App, result)}, nil
	}
}
