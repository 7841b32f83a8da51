package config

import (
	"cmp"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/keys"
)

const maxSchedulers = 10_000

// Files reads what a config refers to.
type Files interface {
	// Find reads the file that a key names.
	Find(key keys.Value) (path string, text []byte, err error)
	// Fetch reads a rule source, unless the load is offline.
	Fetch(RuleSource) (_ SourceReading, online bool)
}

// Main is the main file.
type Main struct {
	Schedulers []Listing
	// CalendarProblems are those in the calendars' own files. They refuse only the schedulers that use such a calendar.
	CalendarProblems keys.Problems

	catalog   Catalog
	files     Files
	timezone  string
	budgets   map[string]declaredBudget
	calendars map[string]declaredCalendar
}

// Listing is what the main file says of one scheduler.
type Listing struct {
	Name    string
	Enabled bool
	// File is the key that names the scheduler's file. It is absent if there is no file to read.
	File     keys.Value
	typeName string
}

// ReadMain reads the top block of the main file.
func ReadMain(top *keys.Block, catalog Catalog, files Files) *Main {
	m := &Main{catalog: catalog, files: files}
	top.Read(m.keys())
	return m
}

func (m *Main) keys() keys.Set {
	names := make(map[string]bool)
	listing := keys.BlockOf(func(l *Listing) keys.Set { return m.listingKeys(l, names) })
	calendars := &calendarReader{files: m.files}
	return keys.Set{
		zoneKey(&m.timezone, "For the schedulers that name none.").ByDefault("that of the host that first applies the config"),
		keys.Optional(&m.budgets, "budgets", budgetsType, "Rates that several schedulers share, by name."),
		keys.Optional(&m.calendars, "calendars", calendars.calendars(), "Days off and working days, by name."),
		keys.Required(&m.Schedulers, "schedulers", keys.List(maxSchedulers, listing), "[{name: nightly, config_file: nightly.yml}]", "Each has a file of its own."),
		keys.Check(func(top *keys.Block) {
			m.CalendarProblems = calendars.fileProblems
			if len(m.Schedulers) == 0 && !top.HasErrors() {
				top.Get("schedulers").Warn("is empty, so nothing will be forwarded")
			}
		}),
	}
}

func (m *Main) listingKeys(l *Listing, names map[string]bool) keys.Set {
	var path string
	return append(keys.Set{
		keys.Required(&l.Name, "name", nameType, "nightly", "Unique within the Temporal namespace."),
		keys.Optional(&l.Enabled, "enabled", keys.Bool.Or(true), "`false` stops the scheduler, and its file is not read."),
		keys.Check(func(b *keys.Block) {
			if l.Name != "" && names[l.Name] {
				b.Get("name").Fail("another scheduler has this name: give each its own")
			}
			names[l.Name] = true
		}),
	}, keys.Set{
		keys.Optional(&l.typeName, "type", m.catalog.schedulerType(), "Leave this out, unless the scheduler is a plug-in."),
		keys.Required(&path, "config_file", keys.Text, "schedulers/nightly.yml", "The scheduler's file, from this file's folder or else the working directory."),
		keys.Check(func(b *keys.Block) {
			if path != "" && l.typeName != "" {
				l.File = b.Get("config_file")
			}
		}),
	}.When(func() bool { return l.Enabled }, func(keys.Value) {})...)
}

// Defaults are for the schedulers whose own files lack these keys.
type Defaults struct {
	// Timezone takes precedence over the zone in the main file.
	Timezone string
	Lanes    int
}

// ReadScheduler reads the top block of a scheduler's file. It also returns each inline redis_password.
func (m *Main) ReadScheduler(top *keys.Block, l Listing, defaults Defaults, files Files) (*Scheduler, map[RedisOwner]string) {
	r := &reader{
		catalog: m.catalog, files: files, passwords: make(map[RedisOwner]string), budgets: m.budgets, calendars: m.calendars,
		s: &Scheduler{Name: l.Name, Type: l.typeName, Timezone: cmp.Or(defaults.Timezone, m.timezone), Lanes: defaults.Lanes},
	}
	top.Read(r.keys())
	return r.s, r.passwords
}

// named is the type of a block of blocks with names that the user chooses. An error suggests the example for such a
// block. The result is indexed by the names in lower case.
func named[T any](noun, example string, declare func(item *T, name string) keys.Set) keys.Type[map[string]T] {
	item := func(name string) keys.Type[T] {
		return keys.BlockOf(func(item *T) keys.Set { return declare(item, name) })
	}
	return keys.Map(keys.MaxKeys, noun, item(""), func(name string, v keys.Value) (key string, value T) {
		if keys.IsExtension(name) {
			return "", value
		}
		if err := CheckName(name); err != nil {
			v.Fail("%v", err)
		}
		if v.Absent() {
			v.Fail("is missing: add a line such as %s: %s", strings.ToLower(name), example)
		}
		value = item(name).Read(v)
		if !v.IsBlock() {
			return "", value
		}
		return strings.ToLower(name), value
	})
}
