package config

import (
	"maps"
	"slices"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// Catalog has the types that a build knows, by the names that configs use for them.
type Catalog struct {
	// SourceTypes and TargetTypes come from the drivers, both built in and plugged in.
	SourceTypes, TargetTypes map[string]EndType

	// The rest come from plug-ins.
	Schedulers, Limiters, RuleSources map[string]keys.OptionsCheck
	RuleParsers                       map[string]apilimit.Parser
	RuleMatchers                      map[string]func(apilimit.Rules) (apilimit.Matcher, error)
}

// MainFile describes the keys of the main file.
func (c Catalog) MainFile() keys.File {
	return keys.File{Title: "the main file", Keys: (&Main{catalog: c}).keys(), Places: map[string]string{
		"": "the main file", "schedulers[]": "an item of the main file's schedulers",
		"budgets": "the main file's budgets", "calendars": "the main file's calendars",
	}}
}

// SchedulerFile describes the keys of a scheduler's file.
func (c Catalog) SchedulerFile() keys.File {
	r := &reader{catalog: c, s: new(Scheduler)}
	return keys.File{Title: "a scheduler's file", Keys: r.keys(), Places: map[string]string{"": "the top level of a scheduler's file"}}
}

// Hints says where each key belongs.
func (c Catalog) Hints() keys.Hints {
	return keys.HintsFrom(func() []keys.File { return []keys.File{c.SchedulerFile(), c.MainFile()} })
}

func (c Catalog) schedulerType() keys.Type[string] {
	return keys.Choice(withPlugins(c.Schedulers, BuiltInType)...)
}

// withPlugins returns the options for a choice: the built-in names, and then the names of the plug-ins, sorted.
func withPlugins[T any](plugins map[string]T, builtIn ...string) []string {
	return slices.Concat(builtIn, slices.Sorted(maps.Keys(plugins)))
}
