package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bufferbridge/bufferbridge/internal/yamltext"
)

// Limits on a config, all far above real use.
const (
	MaxLanes       = 64
	maxThreads     = 1024
	maxWindows     = 1440
	maxSchedulers  = 10_000
	maxNameBytes   = 200
	maxFileBytes   = 2 << 20
	maxScriptBytes = 64 << 10
	maxJSONBytes   = 256 << 10 // Temporal warns of larger payloads.
)

const defaultMaxAttempts = 16

// schedulerReader reads the keys of one scheduler.
type schedulerReader struct {
	catalog Catalog
	// files is nil when the config comes from a workflow's input or a signal, which may not refer to files.
	files *files
	// passwords collects each inline redis_password. It is nil whenever files is.
	passwords map[RedisOwner]string
	// budgets are those of the main file. Without files, a config has its budget's settings itself.
	budgets map[string]declaredBudget
	// calendars are those of the main file, or else of the config itself.
	calendars map[string]declaredCalendar
}

// read fills in s. The caller has already set its name, its type, and the defaults for its zone and lanes.
func (r schedulerReader) read(top *Block, s *Scheduler) {
	defer top.Done()
	s.Timezone = cmp.Or(top.Get("timezone").zone(), s.Timezone)
	s.Lanes = top.Get("lanes").Integer(1, MaxLanes, max(s.Lanes, 1))
	s.WorkerThreads = top.Get("worker_threads").Integer(0, maxThreads, 0)
	s.IntervalSeconds = top.Get("scheduler_interval_seconds").Integer(1, 86_400, 10)
	s.MaxAttempts = top.Get("max_attempts").Integer(2, 1_000_000, 0) // The target may have a default of its own.

	if check, isPlugin := r.catalog.Schedulers[s.Type]; isPlugin {
		s.Options = top.Get("options").Options(check)
	} else {
		r.readEnds(top, s)
	}
	s.MaxAttempts = cmp.Or(s.MaxAttempts, defaultMaxAttempts)
	if r.files == nil {
		r.calendars = new(calendarReader).read(top.Get("calendars"))
	}
	s.Windows = r.readWindows(top.Get("time_windows"), s, !top.Get("budget").Absent())
	r.warnOfCalendarEnds(top.Get("time_windows"), s)
	s.Expiry = r.readExpiry(top.Get("expiry"), s)
	s.AcceptRetentionLoss = top.Get("accept_retention_loss").Bool(false)
	s.Budget = r.readBudget(top.Get("budget"), s)
	s.Backpressure = r.readBackpressure(top.Get("backpressure"), s)
	warnOfDefaultRedis(top.Get("backpressure"), s)
	s.FrequencyRules = r.readFrequencyRules(top.Get("frequency_rules"), s)
	s.APIRules = r.readAPIRules(top.Get("api_rules"), s)
	r.checkEnds(top, s)

	encoded, _ := json.Marshal(s)
	if len(encoded) > maxJSONBytes {
		top.Fail("comes to %d bytes of JSON with its scripts, rules and calendars, and the limit is %d", len(encoded), maxJSONBytes)
	}
	checkLaneBytes(top, s)
}

// ParseJSON reads a scheduler's config as a workflow receives it. The name is that of the workflow's scheduler. The zone,
// which may be empty, is the default for a config that names none. The scheduler is nil if there is any error.
func ParseJSON(text []byte, name, zone string, catalog Catalog) (*Scheduler, Problems) {
	var (
		r       report
		compact bytes.Buffer
	)
	err := json.Compact(&compact, text)
	if err != nil || !bytes.HasPrefix(compact.Bytes(), []byte("{")) {
		return nil, Problems{{Message: "send the config as one JSON object, as the config query and `bufferbridge render` print it"}}
	}
	top := r.document(yamltext.FromJSON(compact.Bytes()), asWritten)
	if top == nil {
		return nil, r.problems
	}
	if v := top.Get("name"); !v.Absent() && v.Text() != name {
		v.Fail("this workflow is scheduler %q: write that, or leave the name out", name)
	}
	s := &Scheduler{Name: name, Type: top.Get("type").withoutNewKeys().schedulerType(catalog), Timezone: zone}
	if s.Type == "" {
		return nil, r.problems
	}
	schedulerReader{catalog: catalog}.read(top, s)
	if s.Timezone == "" && top.Get("timezone").Absent() {
		top.Require("timezone", `"Asia/Shanghai"`)
	}
	if r.errors > 0 {
		return nil, r.problems
	}
	return s, r.problems
}

func (v Value) schedulerType(catalog Catalog) string {
	return Choice(v, withPluginNames(catalog.Schedulers, TypeRocketMQ)...)
}

// withPluginNames returns the options for a Choice: the built-in names, and then the names of the plug-ins, sorted.
func withPluginNames[T any](plugins map[string]T, builtIn ...string) []string {
	return slices.Concat(builtIn, slices.Sorted(maps.Keys(plugins)))
}

func (v Value) zone() string {
	name := v.Text()
	if err := CheckZone(name); name != "" && err != nil {
		v.Fail("%v", err)
		return ""
	}
	return name
}

// CheckZone returns an error unless name is a time zone that means the same on every worker.
func CheckZone(name string) error {
	if _, err := time.LoadLocation(name); err != nil || name == "Local" || name == "localtime" {
		return errors.New(`write an IANA zone in its exact letter case, such as "Asia/Shanghai" or "UTC"`)
	}
	return nil
}

// CheckName returns an error unless name is valid as a scheduler's name.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("write a name of 1 to %d bytes, on one line", maxNameBytes)
	}
	return nil
}
