package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Plugin is something that a custom build adds. SourceType, TargetType, SchedulerType, LimiterType, RuleSource,
// RuleParser, RuleMatcher and FailureHook make one.
type Plugin struct {
	name string
	// register adds the plug-in to a registry. It reports false if the name is taken.
	register func(*plugin.Registry) bool
}

// register adds a plug-in to the map of its kind. It reports false if another plug-in or a built-in type has the name.
func register[T any](kind *map[string]T, name string, t T, builtIn ...string) bool {
	if _, taken := (*kind)[name]; taken || slices.Contains(builtIn, name) {
		return false
	}
	if *kind == nil {
		*kind = make(map[string]T)
	}
	(*kind)[name] = t
	return true
}

// Lane describes the lane that a plug-in is opened for.
type Lane struct {
	Scheduler string
	// Window is the id of the window that opens. It is empty when a scheduler's ends are only checked.
	Window string
	// Index is which of the scheduler's Count lanes this is, from 0.
	Index, Count int

	secrets secret.Resolver
}

// Secret resolves a reference, env:BUFFERBRIDGE_NAME or file:NAME. Temporal stores a plug-in's options
// in the clear, so they should hold references and never secrets.
func (l Lane) Secret(ref string) (string, error) {
	if l.secrets == nil { // The Lane was made by a plug-in's own test.
		return secret.Store{}.Resolve(secret.Ref(ref))
	}
	return l.secrets.Resolve(secret.Ref(ref))
}

func laneOf(l driver.Lane, secrets secret.Resolver) Lane {
	return Lane{Scheduler: l.Config.Name, Window: l.Window, Index: l.Index, Count: l.Config.Lanes, secrets: secrets}
}

// SchedulerType adds a value for a scheduler's type key, which stands for both of its ends. Prefer SourceType and
// TargetType, whose ends can be mixed with the built-in ones.
//
// open is called for each lane, and again after an error. The scheduler's options block is decoded as for SourceType.
func SchedulerType[O any](name string, open func(ctx context.Context, lane Lane, options O) (broker.Source, broker.Sink, error)) Plugin {
	t := plugin.SchedulerType{
		Check: checkOptions[O],
		Open: func(ctx context.Context, lane driver.Lane, secrets secret.Resolver, raw json.RawMessage) (broker.Source, broker.Sink, error) {
			options, err := decodeOptions[O](raw)
			if err != nil {
				return nil, nil, err
			}
			return open(ctx, laneOf(lane, secrets), options)
		},
	}
	return Plugin{name, func(r *plugin.Registry) bool { return register(&r.Schedulers, name, t, config.BuiltInType) }}
}

// LimiterType adds a value for a window's rate_limiter_type key. open is called for each lane, and the
// limiter is given the window's whole limit. If it is an io.Closer, its lane closes it.
//
// The options block inside rate_limiter_config is decoded as for SourceType.
func LimiterType[O any](name string, open func(ctx context.Context, lane Lane, options O) (limiter.Limiter, error)) Plugin {
	t := plugin.LimiterType{
		Check: checkOptions[O],
		Open: func(ctx context.Context, lane driver.Lane, secrets secret.Resolver, raw json.RawMessage) (limiter.Limiter, error) {
			options, err := decodeOptions[O](raw)
			if err != nil {
				return nil, err
			}
			return open(ctx, laneOf(lane, secrets), options)
		},
	}
	return Plugin{name, func(r *plugin.Registry) bool {
		return register(&r.Limiters, name, t, config.LimiterLocal, config.LimiterRedis)
	}}
}

// RuleSource adds a value for the source key of api_rules. The source is read by the command that applies the
// config, and never by a worker. If it is an io.Closer, it is closed.
//
// The options block beside that key is decoded as for SourceType. It is not sent to Temporal.
func RuleSource[O any](name string, open func(options O) (apilimit.Source, error)) Plugin {
	t := plugin.RuleSourceType{
		Check: checkOptions[O],
		Open: func(raw json.RawMessage) (apilimit.Source, error) {
			options, err := decodeOptions[O](raw)
			if err != nil {
				return nil, err
			}
			return open(options)
		},
	}
	return Plugin{name, func(r *plugin.Registry) bool {
		return register(&r.RuleSources, name, t, "file", config.SourceZooKeeper)
	}}
}

// RuleParser adds a value for the parser key of api_rules.
func RuleParser(name string, parse apilimit.Parser) Plugin {
	return Plugin{name, func(r *plugin.Registry) bool { return register(&r.RuleParsers, name, parse, "yaml", "json") }}
}

// RuleMatcher adds a value for the matcher key of api_rules. If newMatcher fails, the config is refused.
func RuleMatcher(name string, newMatcher func(apilimit.Rules) (apilimit.Matcher, error)) Plugin {
	return Plugin{name, func(r *plugin.Registry) bool { return register(&r.RuleMatchers, name, newMatcher, "tree") }}
}

func checkOptions[O any](raw json.RawMessage) error {
	_, err := decodeOptions[O](raw)
	return err
}

func decodeOptions[O any](raw json.RawMessage) (options O, err error) {
	if len(raw) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&options); err != nil {
			return options, err
		}
	}
	if validator, ok := any(&options).(interface{ Validate() error }); ok {
		err = validator.Validate()
	}
	return options, err
}

var pluginName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

func newRegistry(plugins []Plugin) (plugin.Registry, error) {
	registry := plugin.Registry{Drivers: builtin.Drivers()}
	for _, p := range plugins {
		if !pluginName.MatchString(p.name) {
			return registry, fmt.Errorf("plug-in %q: name it with lower-case letters, digits, _ and -", p.name)
		}
		if !p.register(&registry) {
			return registry, fmt.Errorf("plug-in %q: that name is taken", p.name)
		}
	}
	return registry, nil
}

// Failure is a send that failed, or a message that was dead-lettered.
type Failure struct {
	Scheduler string
	// Message must not be changed.
	Message *broker.Message
	// Err wraps broker.ErrRefused if the target will never take the message.
	Err error
	// DeadLetters, unless empty, is where the message has been put. While it is empty, the lane still holds the message.
	DeadLetters string
}

// FailureHook adds a function that every lane calls for each send that fails, and again for each message that is
// dead-lettered. Calls are concurrent. The message waits until the hook returns, so the hook should respect ctx, which
// ends after 5 seconds. A panic in the hook is logged.
func FailureHook(name string, hook func(ctx context.Context, failure Failure)) Plugin {
	return Plugin{name, func(r *plugin.Registry) bool {
		return register(&r.FailureHooks, name, func(ctx context.Context, scheduler string, f forward.Failure) {
			hook(ctx, Failure{Scheduler: scheduler, Message: f.Message, Err: f.Err, DeadLetters: f.DeadLetters})
		})
	}}
}
