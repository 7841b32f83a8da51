package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// maxLaneRuleBytes limits the size of the rules, summed over all lanes. Each lane's input has a copy of the rules, and
// all the inputs go to Temporal in one message.
const maxLaneRuleBytes = 1 << 20

// APIRules limit how often each app may call each API.
type APIRules struct {
	Resource string `json:"resource"`
	AppField string `json:"app_field"`
	URLField string `json:"url_field"`
	// Reaction is the default for the limits that name no action.
	Reaction
	// Matcher names a plug-in matcher. It is empty for the built-in one.
	Matcher string `json:"matcher,omitempty"`
	// Configs are the limits as they were last read, whether inline, from a file or from a rule source.
	Configs []apilimit.App `json:"configs"`
	RuleStore
}

// Rules returns the limits, each with its action.
func (a *APIRules) Rules() (rules apilimit.Rules) {
	for _, app := range a.Configs {
		app.Limits = slices.Clone(app.Limits)
		for i, limit := range app.Limits {
			app.Limits[i].Action = cmp.Or(limit.Action, a.Action)
		}
		rules.Configs = append(rules.Configs, app)
	}
	return rules
}

// CheckUnits fails if a path has limits over different units, such as one a second and one a day. Only the last would
// hold, and unlike a second limit over the same unit, it is hardly meant to replace the first.
func (a *APIRules) CheckUnits() error {
	type appAndPath struct{ app, path string }
	units := make(map[appAndPath]int)
	for _, app := range a.Configs {
		for _, limit := range app.Limits {
			key, unit := appAndPath{app.ID, path.Clean(limit.API)}, max(limit.Unit, 1)
			if earlier := units[key]; earlier != 0 && earlier != unit {
				return fmt.Errorf("app %.100q has limits for %.100q over %d s and over %d s, and only the last would hold: "+
					"remove one, or write it as a frequency rule", app.ID, limit.API, earlier, unit)
			}
			units[key] = unit
		}
	}
	return nil
}

const builtInMatcher = "tree"

func (r *reader) apiKeys(a *APIRules) keys.Set {
	limits := &limitsReader{reader: r}
	matcher := keys.ChoiceUnlessFirst(withPlugins(r.catalog.RuleMatchers, builtInMatcher)...)
	return slices.Concat(keys.Set{
		keys.Required(&a.AppField, "app_field", FieldType, "app_id", "The calling app."),
		keys.Required(&a.URLField, "url_field", FieldType, "url", "The URL or the path."),
		keys.Optional(&a.Matcher, "matcher", matcher, "How a path finds its limit. Any other is a plug-in."),
	}, r.reactionKeys(&a.Reaction, new(Reaction)), r.ruleStoreKeys(&a.Resource, &a.RuleStore, OwnerAPIRules), limits.keys(), keys.Set{
		keys.Check(func(b *keys.Block) { r.readLimits(b, a, limits) }),
	})
}

func (r *reader) readLimits(b *keys.Block, a *APIRules, limits *limitsReader) {
	a.Configs = []apilimit.App{}
	newMatcher := apilimit.NewTree
	if a.Matcher != "" {
		newMatcher = r.catalog.RuleMatchers[a.Matcher]
	}
	rules, from, err := limits.find(b)
	if err == nil {
		_, err = apilimit.New(rules, apilimit.Options{NewMatcher: newMatcher})
	}
	if err != nil {
		from.fail(err)
		return
	}
	for _, warning := range rules.Warnings() {
		problem := from.problem(warning)
		problem.Warning = true
		b.Report().Add(problem)
	}
	a.Configs = append(a.Configs, rules.Configs...)
	if len(a.Configs) == 0 && !from.unread {
		from.key.Redacted().Warn("has no limits, so every call is allowed")
	}
	// A worker decides whether to refuse these, because it knows whether the scheduler already runs with them.
	if err := a.CheckUnits(); err != nil && r.files != nil {
		from.key.Redacted().Warn(err.Error())
	}
	diverting := (&Scheduler{APIRules: a}).DivertTopics()
	if a.DivertTopic == "" && (len(diverting) > 0 || a.Action == apilimit.Divert) {
		b.Get("divert_topic").Fail("is missing, and a limit diverts: add a line such as divert_topic: ORDERS_EXCESS")
	}
	encoded, _ := json.Marshal(a.Configs)
	if len(encoded)*r.s.Lanes > maxLaneRuleBytes {
		from.key.Redacted().Fail("comes to %d bytes of JSON for each of %d lanes, and the limit is %d in all",
			len(encoded), r.s.Lanes, maxLaneRuleBytes)
	}
}
