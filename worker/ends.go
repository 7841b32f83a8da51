package worker

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
)

// Source describes a type of buffer. O is the type of its options. Only Open is required.
type Source[O any] struct {
	// Open is called for each lane, and again after an error. The lane restarts when a secret is rotated that it read
	// with Lane.Secret.
	Open func(ctx context.Context, lane Lane, options O) (broker.Source, error)
	// Backlog counts the waiting messages, for status, the status page, the metrics and doctor. It runs in the process
	// that shows them, every few seconds at most, and must not change the buffer.
	Backlog func(ctx context.Context, lane Lane, options O) (Backlog, error)
	// Check runs in doctor. It must not receive a message or create anything.
	Check func(ctx context.Context, lane Lane, options O) []Finding
}

// Target describes a type of target. O is the type of its options. Only Open is required.
type Target[O any] struct {
	// Open is called as that of a Source is.
	Open func(ctx context.Context, lane Lane, options O) (broker.Sink, error)
	// Check runs in doctor. It must not send a message or create anything.
	Check func(ctx context.Context, lane Lane, options O) []Finding
}

// Backlog is what waits in a buffer.
type Backlog struct {
	Messages int64
	// Oldest is when the oldest waiting message was stored, or zero if that is not known. The forecast takes all the
	// waiting messages to be that old.
	Oldest time.Time
	// Retention is how long the buffer keeps a message, or 0 for ever.
	Retention time.Duration
	// Inflow is how many messages arrive in a second, on average. The forecast assumes that this goes on.
	Inflow float64
}

// Finding is one row of doctor's output.
type Finding struct {
	// Name says in a word or two what was checked.
	Name   string
	Result Result
	// Detail says what was found. Fix says what to do about a warning or a failure.
	Detail, Fix string
}

// Result is the outcome of a check. Any value other than the four below counts as ResultFailed.
type Result string

// The results.
const (
	ResultOK         Result = "ok"
	ResultWarning    Result = "warning"
	ResultFailed     Result = "failed"
	ResultNotChecked Result = "not_checked"
)

// SourceType adds a value for the type key of a source block. It can be used with a target of any type.
//
// The options block inside the source block is decoded into an O, by its JSON tags, and unknown keys are refused.
// If O has a method Validate() error, a config that fails it is refused too.
func SourceType[O any](name string, source Source[O]) Plugin {
	return driverPlugin(driver.Driver{
		Type:   name,
		Source: pluginEnd[O](),
		NewClient: func(env driver.Environment) driver.Client {
			return sourceClient[O]{source: source, secrets: env.Secrets}
		},
	})
}

// TargetType adds a value for the type key of a target block. It can be used with a buffer of any type, and may have
// the name of a SourceType.
//
// The options block inside the target block is decoded as for SourceType.
func TargetType[O any](name string, target Target[O]) Plugin {
	return driverPlugin(driver.Driver{
		Type:   name,
		Target: pluginEnd[O](),
		NewClient: func(env driver.Environment) driver.Client {
			return targetClient[O]{target: target, secrets: env.Secrets}
		},
	})
}

func driverPlugin(d driver.Driver) Plugin {
	conflicts := func(other driver.Driver) bool {
		sameRole := other.Source != nil && d.Source != nil || other.Target != nil && d.Target != nil
		return other.Type == d.Type && sameRole
	}
	return Plugin{d.Type, func(r *plugin.Registry) bool {
		if slices.ContainsFunc(r.Drivers, conflicts) {
			return false
		}
		r.Drivers = append(r.Drivers, d)
		return true
	}}
}

// pluginSettings are the keys, besides type, of a source or target block that belongs to a plug-in.
type pluginSettings[O any] struct {
	Options json.RawMessage `json:"options"`
}

func pluginEnd[O any]() *config.EndType {
	return &config.EndType{New: func() config.Settings { return new(pluginSettings[O]) }}
}

func (s *pluginSettings[O]) Keys() keys.Set {
	return keys.Set{
		keys.Options(&s.Options, func() keys.OptionsCheck { return checkOptions[O] }, "The plug-in's own keys."),
		keys.Check(func(*keys.Block) {
			if len(s.Options) == 0 {
				s.Options = json.RawMessage("{}") // Stored digests have it so.
			}
		}),
	}
}

func (*pluginSettings[O]) Facts() config.Facts { return config.Facts{MayLackAge: true} }
