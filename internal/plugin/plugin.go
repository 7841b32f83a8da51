// Package plugin holds the types that a build knows: the built-in drivers, and what a custom build has added.
package plugin

import (
	"context"
	"encoding/json"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/apilimit/zookeeper"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// SchedulerType makes a lane's source and sink.
type SchedulerType struct {
	Check keys.OptionsCheck
	Open  func(context.Context, driver.Lane, secret.Resolver, json.RawMessage) (broker.Source, broker.Sink, error)
}

// LimiterType makes a lane's limiter.
type LimiterType struct {
	Check keys.OptionsCheck
	Open  func(context.Context, driver.Lane, secret.Resolver, json.RawMessage) (limiter.Limiter, error)
}

// RuleSourceType makes a source of API rules.
type RuleSourceType struct {
	Check keys.OptionsCheck
	Open  func(json.RawMessage) (apilimit.Source, error)
}

// Registry has the plug-ins by the names that configs call them.
type Registry struct {
	Drivers      []driver.Driver
	Schedulers   map[string]SchedulerType
	Limiters     map[string]LimiterType
	RuleSources  map[string]RuleSourceType
	RuleParsers  map[string]apilimit.Parser
	RuleMatchers map[string]func(apilimit.Rules) (apilimit.Matcher, error)
	FailureHooks map[string]func(ctx context.Context, scheduler string, failure forward.Failure)
}

// Catalog is what the config reader needs to know of the plug-ins.
func (r Registry) Catalog() config.Catalog {
	catalog := driver.Catalog(r.Drivers)
	catalog.Schedulers = make(map[string]keys.OptionsCheck)
	catalog.Limiters = make(map[string]keys.OptionsCheck)
	catalog.RuleSources = make(map[string]keys.OptionsCheck)
	catalog.RuleParsers, catalog.RuleMatchers = r.RuleParsers, r.RuleMatchers
	for name, t := range r.RuleSources {
		catalog.RuleSources[name] = t.Check
	}
	for name, t := range r.Schedulers {
		catalog.Schedulers[name] = t.Check
	}
	for name, t := range r.Limiters {
		catalog.Limiters[name] = t.Check
	}
	return catalog
}

// OpenRuleSource opens one of a type that is built in, or that the Catalog has.
func (r Registry) OpenRuleSource(s config.RuleSource) (apilimit.Source, error) {
	if s.Type == config.SourceZooKeeper {
		return zookeeper.New(s.Address, s.Path), nil
	}
	return r.RuleSources[s.Type].Open(json.RawMessage(s.Options))
}
