package worker

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// Plugin is something that a custom build adds. SchedulerType and LimiterType make one.
type Plugin struct {
	name      string
	scheduler *plugin.SchedulerType
	limiter   *plugin.LimiterType
}

// Lane tells a plug-in whom it serves.
type Lane struct {
	Scheduler string
	// Window is the id of the window that opens. It is empty when a scheduler's ends are only checked.
	Window string
	// Index is which of the scheduler's Count lanes this is, from 0.
	Index, Count int

	secrets secret.Store
}

// Secret resolves a reference, env:BUFFERBRIDGE_NAME or file:NAME. Temporal stores a plug-in's options
// in the clear, so they should hold references and never secrets.
func (l Lane) Secret(ref string) (string, error) { return l.secrets.Resolve(secret.Ref(ref)) }

func laneOf(l plugin.Lane) Lane {
	return Lane{Scheduler: l.Scheduler, Window: l.Window, Index: l.Index, Count: l.Count, secrets: l.Secrets}
}

// SchedulerType adds a value for a scheduler's type key. open is called for each lane, and again after
// an error.
//
// The scheduler's options block is decoded into an O, by its JSON tags, and unknown keys are refused.
// If O has a method Validate() error, a config that fails it is refused too.
func SchedulerType[O any](name string, open func(ctx context.Context, lane Lane, options O) (broker.Source, broker.Sink, error)) Plugin {
	return Plugin{name: name, scheduler: &plugin.SchedulerType{
		Check: checkOptions[O],
		Open: func(ctx context.Context, lane plugin.Lane, raw json.RawMessage) (broker.Source, broker.Sink, error) {
			options, err := decodeOptions[O](raw)
			if err != nil {
				return nil, nil, err
			}
			return open(ctx, laneOf(lane), options)
		},
	}}
}

// LimiterType adds a value for a window's rate_limiter_type key. open is called for each lane, and the
// limiter is given the window's whole limit. If it is an io.Closer, its lane closes it.
//
// The options block inside rate_limiter_config is decoded as for SchedulerType.
func LimiterType[O any](name string, open func(ctx context.Context, lane Lane, options O) (limiter.Limiter, error)) Plugin {
	return Plugin{name: name, limiter: &plugin.LimiterType{
		Check: checkOptions[O],
		Open: func(ctx context.Context, lane plugin.Lane, raw json.RawMessage) (limiter.Limiter, error) {
			options, err := decodeOptions[O](raw)
			if err != nil {
				return nil, err
			}
			return open(ctx, laneOf(lane), options)
		},
	}}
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
	registry := plugin.Registry{Schedulers: make(map[string]plugin.SchedulerType), Limiters: make(map[string]plugin.LimiterType)}
	for _, p := range plugins {
		_, isScheduler := registry.Schedulers[p.name]
		_, isLimiter := registry.Limiters[p.name]
		switch {
		case !pluginName.MatchString(p.name):
			return registry, fmt.Errorf("plug-in %q: name it with lower-case letters, digits, _ and -", p.name)
		case p.scheduler != nil && !isScheduler && p.name != config.TypeRocketMQ:
			registry.Schedulers[p.name] = *p.scheduler
		case p.limiter != nil && !isLimiter && p.name != config.LimiterLocal && p.name != config.LimiterRedis:
			registry.Limiters[p.name] = *p.limiter
		default:
			return registry, fmt.Errorf("plug-in %q: that name is taken", p.name)
		}
	}
	return registry, nil
}
