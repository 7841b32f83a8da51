// Package config is the model of a scheduler, with the declaration of each key beside its field. One declaration serves
// the YAML files and the JSON that a workflow takes, so what is valid in a file is valid in a signal.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// BuiltInType is the type of every scheduler that is no plug-in. The name is BufferBridge MQ's.
const BuiltInType = "rocketmq_delay_scheduler"

// Limits on a config, all far above real use.
const (
	MaxLanes = 64
	// MaxMessages is the largest quota, and the largest value of any other message count that an operator gives.
	MaxMessages  = 1_000_000_000_000
	maxNameBytes = 200
	maxJSONBytes = 256 << 10 // Temporal warns of larger payloads.
	// maxLaneBytes limits the config's size, summed over all lanes. Each lane's input has a copy, and Temporal terminates
	// a workflow that sends it 4 MiB in one step.
	maxLaneBytes = 3 << 20
)

// LongestSend is the highest timeout that a target may have.
const LongestSend = 15 * time.Minute

// DefaultMaxAttempts holds unless the target's type has a default of its own.
const DefaultMaxAttempts = 16

// Scheduler is a checked config with its defaults filled in. Its JSON has the YAML's field names, holds no secret, and
// reads back as the same value. That JSON is inside the digest, so a new field must be left out at its default.
type Scheduler struct {
	Name            string `json:"name"`
	Type            string `json:"type"`
	Timezone        string `json:"timezone"`
	Lanes           int    `json:"lanes"`
	WorkerThreads   int    `json:"worker_threads"`
	IntervalSeconds int    `json:"scheduler_interval_seconds"`
	MaxAttempts     int    `json:"max_attempts"`
	DeadLetterTopic string `json:"dead_letter_topic,omitempty"`
	// RocketMQ is set if the file has that block. It is then stored in place of Source and Target, which have the same.
	RocketMQ stored.Object `json:"rocketmq,omitempty"`
	// Source and Target are nil for a plug-in type, which has Options instead.
	Source  *End            `json:"source,omitempty"`
	Target  *End            `json:"target,omitempty"`
	Options json.RawMessage `json:"options,omitempty"`
	Windows []Window        `json:"time_windows,omitempty"`
	// Calendars has a copy of each calendar that a window names, since a worker reads no files.
	Calendars           map[string]*window.Calendar `json:"calendars,omitempty"`
	Expiry              *Expiry                     `json:"expiry,omitempty"`
	Budget              *Budget                     `json:"budget,omitempty"`
	Backpressure        []Backpressure              `json:"backpressure,omitempty"`
	AcceptRetentionLoss bool                        `json:"accept_retention_loss,omitempty"`
	FrequencyRules      *FrequencyRules             `json:"frequency_rules,omitempty"`
	APIRules            *APIRules                   `json:"api_rules,omitempty"`
	Ingress             *Ingress                    `json:"ingress,omitempty"`
	ReplyTopic          string                      `json:"reply_topic,omitempty"`
	Limits              []Limit                     `json:"limits,omitempty"`
	// LimitsStore is nil unless there are Limits.
	LimitsStore *LimitsStore `json:"limits_store,omitempty"`
	PerKey      *PerKey      `json:"per_key,omitempty"`
	LocalHours  *LocalHours  `json:"local_hours,omitempty"`

	// lostKeys are the keys that a worker dropped when it decoded the config, because it was too old to know them.
	lostKeys []string
}

// reader has what the keys of one scheduler need to know of each other, and of the main file.
type reader struct {
	catalog Catalog
	// s already has its name, its type, and the defaults for its zone and lanes.
	s              *Scheduler
	buffer, target readEnd
	// files is nil when the config comes from a workflow's input or a signal, which may not refer to files.
	files Files
	// passwords collects each inline redis_password. It is nil whenever files is.
	passwords map[RedisOwner]string
	// budgets are those of the main file. Without files, a config has its budget's settings itself.
	budgets map[string]declaredBudget
	// calendars are those of the main file, or else of the config itself.
	calendars map[string]declaredCalendar
}

func (r *reader) keys() keys.Set {
	s := r.s
	plugin := func() keys.OptionsCheck { return r.catalog.Schedulers[s.Type] }
	return slices.Concat(keys.Set{
		zoneKey(&s.Timezone, "The zone of the windows' times.").ByDefault("`--timezone`, or the main file's"),
		keys.Optional(&s.Lanes, "lanes", keys.Integer(1, MaxLanes).Or(max(s.Lanes, 1)), "How many forwarding loops run in parallel, on any workers.").
			ByDefault("`--lanes`, or 1"),
		keys.Optional(&s.WorkerThreads, "worker_threads", keys.Integer(0, 1024), "The most receive calls at once from a lane to each RocketMQ broker. 0 means 32."),
		keys.Optional(&s.IntervalSeconds, "scheduler_interval_seconds", keys.Integer(1, 86_400).Or(10), "The longest back-off after an error."),
		keys.Optional(&s.MaxAttempts, "max_attempts", keys.Integer(2, 1_000_000), "How many failed sends, each while other messages arrive, dead-letter a message.").
			ByDefault(r.catalog.describeMaxAttempts()),
	}, r.endKeys().When(func() bool { return plugin() == nil }, nil), keys.Set{
		keys.Options(&s.Options, plugin, "For a scheduler that is a plug-in, in place of the ends."),
		keys.Optional(&r.calendars, "calendars", new(calendarReader).calendars(), "").When(r.lacksFiles, nil).Unlisted(),
	}, keys.Set{
		keys.Optional(&s.Ingress, "ingress", keys.Pointer(keys.BlockOf(r.ingressKeys)), "Takes messages for the buffer over HTTP.").
			IfEmpty("nothing can be posted"),
	}.When(func() bool { return plugin() == nil }, nil), r.windowsKeys(), r.limitsKeys(), keys.Set{
		keys.Optional(&s.PerKey, "per_key", keys.Pointer(keys.BlockOf(r.perKeyKeys)), "Makes keys, such as tenants, take turns. Only on the store.").
			IfEmpty("messages leave in the order in which they came"),
		keys.Optional(&s.LocalHours, "local_hours", keys.Pointer(keys.BlockOf(r.localHoursKeys)), "Sends by each message's own time of day. Only on the store.").
			IfEmpty("only the windows say when"),
	}.When(func() bool { return plugin() == nil }, nil), keys.Set{
		keys.Optional(&s.Expiry, "expiry", keys.Pointer(keys.BlockOf(r.expiryKeys)), "Keeps stale messages from being sent.").IfEmpty("messages never expire"),
		keys.Optional(&s.AcceptRetentionLoss, "accept_retention_loss", keys.Bool, "Allows windows and pauses that keep messages waiting until the broker deletes them."),
		keys.Optional(&s.Budget, "budget", keys.Pointer(keys.BlockOf(r.budgetKeys).OrJust("name")), "Membership of one of the main file's budgets. Its name alone will do.").
			IfEmpty("the scheduler is in no budget"),
		keys.Optional(&s.Backpressure, "backpressure", r.backpressure(), "Readings of the downstream that lower the rate.").IfEmpty("there is no backpressure"),
		keys.Check(r.warnOfDefaultRedis),
		keys.Optional(&s.FrequencyRules, "frequency_rules", keys.Pointer(keys.BlockOf(r.frequencyKeys)), "Limits for each key, such as 4 in 10 s for each user.").
			IfEmpty("no frequency rule applies"),
		keys.Optional(&s.APIRules, "api_rules", keys.Pointer(keys.BlockOf(r.apiKeys)), "Limits for each app and path.").IfEmpty("no API rule applies"),
		keys.Check(r.finish),
	})
}

func (r *reader) lacksFiles() bool { return r.files == nil }

func (c Catalog) describeMaxAttempts() string {
	text := fmt.Sprint(DefaultMaxAttempts)
	for _, name := range slices.Sorted(maps.Keys(c.TargetTypes)) {
		if own := c.TargetTypes[name].MaxAttempts; own > 0 {
			text += fmt.Sprintf("; %d for `%s`", own, name)
		}
	}
	return text
}

func (r *reader) finish(top *keys.Block) {
	s := r.s
	s.MaxAttempts = cmp.Or(s.MaxAttempts, DefaultMaxAttempts)
	r.checkEnds(top)
	if size := len(s.encode(nil)); size > maxJSONBytes {
		top.Fail("comes to %d bytes of JSON with its scripts, rules and calendars, and the limit is %d", size, maxJSONBytes)
	}
	for _, w := range s.Windows {
		if size := len(s.ForLanes(w).encode(nil)); size*s.Lanes > maxLaneBytes {
			top.Fail("gives each of %d lanes %d bytes of scripts, rules and settings, and the limit for all is %d: use fewer lanes, or shorten those",
				s.Lanes, size, maxLaneBytes)
			return
		}
	}
}

// ForLanes returns what the lanes of one window need of the config. They are told their opening, so they get the window's
// times of day, and nothing that chooses its days: no calendar and no dates.
func (s *Scheduler) ForLanes(w Window) *Scheduler {
	w.Days, w.DaysOfMonth = 0, nil
	w.ExceptDates, w.AlsoDates = nil, nil
	w.Calendar, w.CalendarDays = "", ""
	narrowed := *s
	narrowed.Calendars = nil
	narrowed.Windows = []Window{w}
	return &narrowed
}

// MaxBackoff is the longest wait after an error.
func (s *Scheduler) MaxBackoff() time.Duration { return time.Duration(s.IntervalSeconds) * time.Second }

// zoneType reads an invalid zone as "".
var zoneType = keys.One("an IANA name", func(v keys.Value) string {
	name := v.Text()
	if err := CheckZone(name); name != "" && err != nil {
		v.Fail("%v", err)
		return ""
	}
	return name
})

// zoneKey leaves into as it is, unless the key has a valid zone.
func zoneKey(into *string, about string) keys.Key {
	read := func(v keys.Value) string { return cmp.Or(zoneType.Read(v), *into) }
	return keys.Optional(into, "timezone", keys.As(zoneType, read), about).IfEmpty("the windows are in the default zone")
}

// CheckZone returns an error unless name is a time zone that means the same on every worker.
func CheckZone(name string) error {
	_, err := loadZone(name)
	return err
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		return nil, errors.New(`write an IANA zone in its exact letter case, such as "Asia/Shanghai" or "UTC"`)
	}
	return zone, nil
}

// CheckName returns an error unless name is valid as a scheduler's name.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("write a name of 1 to %d bytes, on one line", maxNameBytes)
	}
	return nil
}

// nameType is that of a name that CheckName accepts, or of none.
var nameType = keys.One("", func(v keys.Value) string {
	name := v.Text()
	if err := CheckName(name); name != "" && err != nil {
		v.Fail("%v", err)
	}
	return name
})
