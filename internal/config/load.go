package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Loader reads a main config file and the files that it names.
type Loader struct {
	Path    string
	Catalog Catalog
	// Timezone and Lanes, if set, are defaults for the schedulers whose own files lack those keys. Timezone takes
	// precedence over the zone in the main file.
	Timezone string
	Lanes    int
	// Sources is nil for an offline load. The schedulers then lack the API rules that come from a RuleSource.
	Sources Sources
}

// Set is the result of one load.
type Set struct {
	// Entries has every scheduler that the main file names.
	Entries []Entry
	// MainValid is false if the main file has errors. Entries may then be incomplete.
	MainValid bool
	Problems  Problems
	Snapshot  Snapshot

	urls []namedURL
}

// Entry is one scheduler of a Set.
type Entry struct {
	Name    string
	Enabled bool
	// Scheduler is nil if the entry is disabled or has errors.
	Scheduler *Scheduler
	// HostZone is true if no file or flag names a time zone. Scheduler then has the zone of this host.
	HostZone bool
	// Digest changes when the scheduler's meaning does, and is the same on every host.
	Digest string
	// Passwords holds each inline redis_password.
	Passwords map[RedisOwner]string
	// NewBufferWarning, unless empty, is what to tell the operator if the scheduler has not used this buffer before.
	NewBufferWarning string

	declared declaration
	file     string
	keys     [keyRoles]keyPlace
	// lastGood is what the scheduler was running before a reload. It is empty after a first load.
	lastGood version
}

// version is a scheduler's config as one load accepted it.
type version struct {
	config *Scheduler
	digest string
}

// effective returns the config that the scheduler runs once the entry is applied.
func (e *Entry) effective() version {
	switch {
	case !e.Enabled:
		return version{}
	case e.Scheduler == nil:
		return e.lastGood
	default:
		return version{e.Scheduler, e.Digest}
	}
}

// refuse discards everything that was read from the scheduler's own file.
func (e *Entry) refuse() {
	*e = Entry{Name: e.Name, Enabled: e.Enabled, declared: e.declared, file: e.file, lastGood: e.lastGood}
}

// declaration is what the main file says of a scheduler.
type declaration struct {
	typeName, timezone string
	lanes              int
	file               Value
	budgets            map[string]declaredBudget
	calendars          map[string]declaredCalendar
}

// Load reads all the files and reports every problem. An error in one scheduler's file does not affect the other
// schedulers. Schedulers that conflict with each other are all refused.
func (l Loader) Load() *Set {
	set := &Set{Snapshot: make(Snapshot)}
	l.readMain(set)
	l.readSchedulers(set)
	return set
}

// LoadAlone reads only the main file and one scheduler's file. So it never refuses that scheduler for a conflict with
// another.
func (l Loader) LoadAlone(name string) (Entry, error) {
	set := &Set{Snapshot: make(Snapshot)}
	l.readMain(set)
	set.Entries = slices.DeleteFunc(set.Entries, func(e Entry) bool { return e.Name != name })
	l.readSchedulers(set)
	return set.Entry(name)
}

// Reload is like Load, with two differences. While the main file has errors, it keeps the list of schedulers from
// previous, so that changes to their own files still apply. And when schedulers conflict, it refuses only those that
// have changed since previous.
func (l Loader) Reload(previous *Set) *Set {
	set := &Set{Snapshot: make(Snapshot)}
	l.readMain(set)
	if !set.MainValid {
		set.Entries = slices.Clone(previous.Entries)
	}
	running := make(map[string]version)
	for _, e := range previous.Entries {
		running[e.Name] = e.effective()
	}
	for i, e := range set.Entries {
		set.Entries[i].lastGood = running[e.Name]
	}
	l.readSchedulers(set)
	return set
}

// Entry returns the scheduler of that name. It fails if the scheduler is unknown, disabled or invalid, or if the main
// file is invalid.
func (s *Set) Entry(name string) (Entry, error) {
	i := slices.IndexFunc(s.Entries, func(e Entry) bool { return e.Name == name })
	switch {
	case !s.MainValid || i >= 0 && s.Entries[i].Enabled && s.Entries[i].Scheduler == nil:
		return Entry{}, fmt.Errorf("the config has errors:\n%s", s.Problems.Errors())
	case i < 0:
		names := make([]string, len(s.Entries))
		for i, e := range s.Entries {
			names[i] = e.Name
		}
		return Entry{}, fmt.Errorf("the config has no scheduler %q; it has: %s", name, shorten(strings.Join(names, ", ")))
	case !s.Entries[i].Enabled:
		return Entry{}, fmt.Errorf("scheduler %q is disabled in the config", name)
	default:
		return s.Entries[i], nil
	}
}

// ProblemsOf returns the set's problems, except those in the files of schedulers other than entries.
func (s *Set) ProblemsOf(entries []Entry) Problems {
	others := make(map[string]bool)
	for _, e := range s.Entries {
		others[e.file] = true
	}
	for _, e := range entries {
		delete(others, e.file)
	}
	return slices.DeleteFunc(slices.Clone(s.Problems), func(p Problem) bool { return others[p.File] })
}

func (l Loader) readMain(set *Set) {
	r := &report{file: l.Path}
	calendarReader := calendarReader{files: l.files(set.Snapshot)}
	defer func() {
		set.MainValid = r.errors == 0
		set.Problems = append(r.sortedByLine(), calendarReader.fileProblems...)
	}()

	text, err := l.files(set.Snapshot).read(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("no such file: write a first config with `bufferbridge init`, or name the main config with -c")
	}
	if err != nil {
		r.add(Problem{Message: err.Error()})
		return
	}
	top := r.document(text, withVariables)
	if top != nil {
		l.readMainKeys(top, set, &calendarReader)
	}
}

func (l Loader) readMainKeys(top *Block, set *Set, calendarReader *calendarReader) {
	defer top.Done()
	zone := cmp.Or(l.Timezone, top.Get("timezone").zone())
	budgets := readBudgets(top.Get("budgets"))
	calendars := calendarReader.read(top.Get("calendars"))
	list := top.Require("schedulers", "[{name: nightly, config_file: nightly.yml}]")
	names := make(map[string]bool)
	for _, item := range list.List(maxSchedulers) {
		b := item.Block()
		if b == nil {
			continue
		}
		name := b.Require("name", "nightly")
		e := Entry{Name: name.Text(), Enabled: b.Get("enabled").Bool(true)}
		if err := CheckName(e.Name); e.Name != "" && err != nil {
			name.Fail("%v", err)
		} else if e.Name != "" && names[e.Name] {
			name.Fail("another scheduler has this name: give each its own")
		}
		names[e.Name] = true
		e.declared = declaration{timezone: zone, lanes: l.Lanes, budgets: budgets, calendars: calendars}
		typeName := b.Get("type")
		b.Get("config_file") // This marks the key as known, also for a disabled scheduler.
		if e.Enabled {
			e.declared.typeName = typeName.schedulerType(l.Catalog)
			e.declared.file = b.Require("config_file", "schedulers/nightly.yml")
			if e.declared.file.Text() == "" {
				e.declared.typeName = "" // There is no file to read.
			}
		}
		b.Done()
		set.Entries = append(set.Entries, e)
	}
	if len(set.Entries) == 0 && !top.HasErrors() {
		list.Warn("is empty, so nothing will be forwarded")
	}
}

func (l Loader) readSchedulers(set *Set) {
	var zoneless []*Entry
	for i := range set.Entries {
		e := &set.Entries[i]
		*e = Entry{Name: e.Name, Enabled: e.Enabled, declared: e.declared, lastGood: e.lastGood}
		if e.Enabled && e.declared.typeName != "" {
			l.readScheduler(set, e)
		}
		if e.HostZone {
			zoneless = append(zoneless, e)
		}
	}
	if len(zoneless) > 0 {
		l.useHostZone(set, zoneless)
	}
	set.refuseConflicts(l.Catalog, time.Now())
	set.Problems = append(set.Problems, sharedResources(set.Entries)...)
}

// useHostZone gives this host's time zone to the schedulers that have none. It refuses them if that zone has no name.
func (l Loader) useHostZone(set *Set, zoneless []*Entry) {
	zone, err := HostZone()
	problem := Problem{File: l.Path, Key: "timezone", Warning: true, Message: fmt.Sprintf(
		"is not given, so a new scheduler takes this host's, %[1]s (pods mostly run in UTC); to be sure, add timezone: %[1]q", zone)}
	if err != nil {
		problem.Warning = false
		problem.Message = `is not given, and this host's has no known name: add a line such as timezone: "Asia/Shanghai"`
	}
	set.Problems = append(set.Problems, problem)
	for _, e := range zoneless {
		e.Scheduler.Timezone = zone
		if err != nil {
			e.Scheduler = nil
		}
	}
}

func (l Loader) readScheduler(set *Set, e *Entry) {
	files := l.files(set.Snapshot)
	// The key is in the main file, whose report is already complete. Use a new report, because a missing scheduler file
	// must not make the main file invalid.
	key := e.declared.file
	key.report = &report{file: l.Path}
	path, text, err := files.find(key)
	if err != nil {
		key.Fail("%v", err)
	}
	e.file = path
	set.Problems = append(set.Problems, key.report.problems...)
	if err != nil {
		return
	}
	r := &report{file: path, text: text}
	s := &Scheduler{Name: e.Name, Type: e.declared.typeName, Timezone: e.declared.timezone, Lanes: e.declared.lanes}
	passwords := make(map[RedisOwner]string)
	top := r.document(text, withVariables)
	if top != nil {
		reader := schedulerReader{
			catalog: l.Catalog, passwords: passwords, files: files, budgets: e.declared.budgets, calendars: e.declared.calendars,
		}
		reader.read(top, s)
	}
	set.Problems = append(set.Problems, r.sortedByLine()...)
	set.urls = append(set.urls, r.urls...)
	if r.errors > 0 {
		return
	}
	e.Scheduler = s
	e.HostZone = s.Timezone == ""
	e.Digest = s.Digest() // Taken before the host's zone is filled in, so that it is the same on every host.
	e.Passwords = passwords
	e.NewBufferWarning = l.Catalog.newBufferWarning(s)
	e.keys = placesOfKeys(top)
}
