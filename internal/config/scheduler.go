// Package config reads and checks configuration: the YAML files, and the JSON of one scheduler that a
// workflow takes. One reader serves both, so what is valid in a file is valid in a signal.
package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
)

// The built-in types.
const (
	TypeRocketMQ = "rocketmq_delay_scheduler"
	LimiterLocal = "local"
	LimiterRedis = "redis"
)

// Scheduler is a checked config with its defaults filled in. Its JSON has the YAML's field names,
// holds no secret, and reads back as the same value.
type Scheduler struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Timezone string `json:"timezone"`
	Lanes    int    `json:"lanes"`
	// WorkerThreads is the most polls that a lane has open on each RocketMQ broker, or 0 for the default.
	WorkerThreads   int       `json:"worker_threads"`
	IntervalSeconds int       `json:"scheduler_interval_seconds"`
	MaxAttempts     int       `json:"max_attempts"`
	DeadLetterTopic string    `json:"dead_letter_topic,omitempty"`
	RocketMQ        *RocketMQ `json:"rocketmq,omitempty"`
	// A config has either RocketMQ, or Source and Target. Ends returns the buffer and the target in both cases.
	Source *End `json:"source,omitempty"`
	Target *End `json:"target,omitempty"`
	// Options belong to a plug-in type.
	Options json.RawMessage `json:"options,omitempty"`
	Windows []Window        `json:"time_windows,omitempty"`

	// Calendars has a copy of each calendar that a window names, since a worker reads no files.
	Calendars map[string]*window.Calendar `json:"calendars,omitempty" since:"2"`

	Expiry       *Expiry        `json:"expiry,omitempty" since:"2"`
	Budget       *Budget        `json:"budget,omitempty" since:"2"`
	Backpressure []Backpressure `json:"backpressure,omitempty" since:"2"`

	// AcceptRetentionLoss allows windows and pauses that keep messages waiting until the broker deletes them.
	AcceptRetentionLoss bool `json:"accept_retention_loss,omitempty"`

	FrequencyRules *FrequencyRules `json:"frequency_rules,omitempty"`
	APIRules       *APIRules       `json:"api_rules,omitempty"`

	// lostKeys are the keys that a worker dropped when it decoded the config, because it was too old to know them.
	lostKeys []string
}

// Window is a time of day during which messages may be sent, with its limits.
type Window struct {
	ID          string        `json:"id"`
	Start       window.Clock  `json:"start"`
	End         window.Clock  `json:"end"`
	Overnight   bool          `json:"overnight,omitempty"`
	Days        window.Days   `json:"days,omitempty"`
	ExceptDates []window.Date `json:"except_dates,omitempty"`
	AlsoDates   []window.Date `json:"also_dates,omitempty" since:"2"`
	DaysOfMonth []int         `json:"days_of_month,omitempty" since:"2"`
	// Calendar names one of the scheduler's Calendars, and CalendarDays chooses days by it.
	Calendar     string         `json:"calendar,omitempty" since:"2"`
	CalendarDays window.DayKind `json:"calendar_days,omitempty" since:"2"`
	// MaxMessages is the quota of each opening, over all lanes, or 0 for none.
	MaxMessages int64    `json:"max_messages,omitempty"`
	WarmUp      Duration `json:"warm_up,omitempty"`
	Spread      bool     `json:"spread,omitempty" since:"2"`
	LimiterType string   `json:"rate_limiter_type"`
	// Limiter is nil for an unlimited window.
	Limiter *Limiter `json:"rate_limiter_config,omitempty"`
	Enable  bool     `json:"enable"`
}

// Limiter is a window's rate limit, and where its token bucket is kept.
type Limiter struct {
	limiter.Limit
	Redis
	// Options belong to a plug-in type.
	Options json.RawMessage `json:"options,omitempty"`
}

// Redis has the settings with which a window, a budget or a block of rules uses Redis.
type Redis struct {
	OnError OnError   `json:"on_error,omitempty"`
	Mode    RedisMode `json:"redis_mode,omitempty"`
	// Address is host:port, or several joined by commas. Empty means the worker's default.
	Address          string     `json:"redis_address,omitempty"`
	MasterName       string     `json:"redis_master_name,omitempty"`
	DB               int        `json:"redis_db,omitempty"`
	Username         string     `json:"redis_username,omitempty"`
	Password         secret.Ref `json:"redis_password_ref,omitempty"`
	SentinelPassword secret.Ref `json:"redis_sentinel_password_ref,omitempty"`
	// PasswordInFile replaces an inline redis_password. A worker reads the password from its own copy of the files.
	PasswordInFile bool        `json:"redis_password_in_file,omitempty"`
	TLS            *secret.TLS `json:"redis_tls,omitempty"`
	// Script is the text of a custom script.
	Script string `json:"script,omitempty"`
}

// OnError is what a lane does while Redis fails.
type OnError string

// The values of on_error.
const (
	OnErrorHold  OnError = "hold"
	OnErrorLocal OnError = "local"
	OnErrorAllow OnError = "allow"
)

// RedisMode is how a Redis is deployed.
type RedisMode string

// The values of redis_mode.
const (
	RedisSingle   RedisMode = "single"
	RedisSentinel RedisMode = "sentinel"
	RedisCluster  RedisMode = "cluster"
)

// MaxBackoff is the longest wait after an error.
func (s *Scheduler) MaxBackoff() time.Duration { return time.Duration(s.IntervalSeconds) * time.Second }

// Digest is a short hash of everything in the config.
func (s *Scheduler) Digest() string {
	encoded, _ := json.Marshal(s) // This cannot fail, because every field was read from text.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// Buffer identifies the buffer that the scheduler reads, and its consumer group. When the result changes, the new
// buffer must be prepared.
func (s *Scheduler) Buffer() string {
	source, _ := s.Ends()
	switch {
	case source == nil:
		return pluginBuffer(s.Type, s.Options)
	case source.Options != "":
		return pluginBuffer(string(source.Type), json.RawMessage(source.Options))
	default:
		return source.Cluster() + source.Namespace + "/" + source.Topic + "/" + source.Group
	}
}

func pluginBuffer(typeName string, options json.RawMessage) string {
	return typeName + "/" + (&Scheduler{Options: options}).Digest()
}

// Window returns the window with that id, or nil.
func (s *Scheduler) Window(id string) *Window {
	for i := range s.Windows {
		if s.Windows[i].ID == id {
			return &s.Windows[i]
		}
	}
	return nil
}

// RedisOwner identifies a part of a config that has its own Redis settings: a window, by its id, a block of rules, or
// the budget.
type RedisOwner string

// The owners that are not windows. The tab sets them apart from window ids, which have no control characters.
const (
	OwnerFrequencyRules RedisOwner = "\tfrequency_rules"
	OwnerAPIRules       RedisOwner = "\tapi_rules"
	OwnerBudget         RedisOwner = "\tbudget"
	// OwnerWorker has no settings, and so stands for the worker's default Redis.
	OwnerWorker RedisOwner = "\tworker"
)

// RedisOf returns an owner's Redis settings. The scheduler must have that owner.
func (s *Scheduler) RedisOf(owner RedisOwner) RedisPool {
	switch owner {
	case OwnerFrequencyRules:
		return s.FrequencyRules.RedisPool
	case OwnerAPIRules:
		return s.APIRules.RedisPool
	case OwnerBudget:
		return RedisPool{Redis: s.Budget.Redis}
	case OwnerWorker:
		return RedisPool{}
	default:
		return RedisPool{Redis: s.Window(string(owner)).Limiter.Redis}
	}
}

// WindowOrAny returns the window whose limiter an override or a release uses. That is the window with the id, or else
// the first window. If the scheduler has no windows, it is a placeholder with no limit.
func (s *Scheduler) WindowOrAny(id string) *Window {
	if w := s.Window(id); w != nil {
		return w
	}
	if len(s.Windows) > 0 {
		return &s.Windows[0]
	}
	return &Window{ID: "operator", LimiterType: LimiterLocal}
}

// Schedule returns the enabled windows in their zone.
func (s *Scheduler) Schedule() (window.Schedule, error) {
	zone, err := time.LoadLocation(s.Timezone)
	if err != nil {
		return window.Schedule{}, fmt.Errorf("scheduler %q: %w", s.Name, err)
	}
	schedule := window.Schedule{Zone: zone}
	for _, w := range s.Windows {
		if w.Enable {
			schedule.Windows = append(schedule.Windows, s.Daily(&w))
		}
	}
	return schedule, nil
}

// Limit returns the window's limit, or nil if it has none.
func (w *Window) Limit() *limiter.Limit {
	if w.Limiter == nil {
		return nil
	}
	return &w.Limiter.Limit
}

// LimitAt returns the window's limit at another rate. The burst is scaled with the rate, so that an evenly paced window
// stays evenly paced. It is at most one second of the rate, and at least 1. With a strict limit, or none, the result is
// strict.
func (w *Window) LimitAt(rate float64) limiter.Limit {
	own := w.Limit()
	if own == nil || own.Strict {
		return limiter.PerSecond(rate)
	}
	seconds := min(own.Burst/own.Rate, 1)
	return limiter.Limit{Rate: rate, Burst: max(math.Round(rate*seconds), 1)}
}

// Daily returns the times and the days of one of the scheduler's windows.
func (s *Scheduler) Daily(w *Window) window.Window {
	return window.Window{
		ID: w.ID, Start: w.Start, End: w.End, Days: w.Days, DaysOfMonth: w.DaysOfMonth,
		Calendar: s.Calendars[w.Calendar], DayKind: w.CalendarDays, Also: w.AlsoDates, Except: w.ExceptDates,
	}
}
