// Package load reads the config's files, and checks the schedulers against each other.
package load

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/thlib/go-timezone-local/tzlocal"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Loader reads a main config file and the files that it names.
type Loader struct {
	Path    string
	Catalog config.Catalog
	// Timezone and Lanes, if set, are the config.Defaults.
	Timezone string
	Lanes    int
	// Sources is nil for an offline load. The schedulers then lack the API rules that come from a RuleSource.
	Sources Sources
}

// Sources reads a rule source. It is called several times a second, so only the first call for a source should block.
type Sources func(config.RuleSource) config.SourceReading

// Set is the result of one load.
type Set struct {
	// Entries has every scheduler that the main file names.
	Entries []Entry
	// MainValid is false if the main file has errors. Entries may then be incomplete.
	MainValid bool
	Problems  keys.Problems
	Snapshot  Snapshot

	// main is the latest main file that was valid, or else this load's.
	main  *config.Main
	hints keys.Hints
	urls  []keys.NamedURL
}

// Entry is one scheduler of a Set.
type Entry struct {
	Name    string
	Enabled bool
	// Scheduler is nil if the entry is disabled or has errors.
	Scheduler *config.Scheduler
	// HostZone is true if no file or flag names a time zone. Scheduler then has the zone of this host.
	HostZone bool
	// Digest changes when the scheduler's meaning does, and is the same on every host.
	Digest string
	// Passwords holds each inline redis_password.
	Passwords map[config.RedisOwner]string
	// Buffer is the scheduler's config.Catalog.BufferID.
	Buffer string
	// NewBufferWarning, unless empty, is what to tell the operator if the scheduler has not used this buffer before.
	NewBufferWarning string

	listing config.Listing
	file    string
	places  [keyRoles]keyPlace
	// lastGood is what the scheduler was running before a reload. It is empty after a first load.
	lastGood version
}

// version is a scheduler's config as one load accepted it.
type version struct {
	scheduler *config.Scheduler
	digest    string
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

// Running returns the scheduler's config, or the last one that was valid while it has errors. It is nil if there is neither.
func (e *Entry) Running() *config.Scheduler { return e.effective().scheduler }

// refuse discards everything that was read from the scheduler's own file.
func (e *Entry) refuse() {
	*e = Entry{Name: e.Name, Enabled: e.Enabled, listing: e.listing, file: e.file, lastGood: e.lastGood}
}

// Load reads all the files and reports every problem. An error in one scheduler's file does not affect the other
// schedulers. Schedulers that conflict with each other are all refused.
func (l Loader) Load() *Set {
	set := l.readMain()
	l.readSchedulers(set)
	return set
}

// LoadAlone reads only the main file and one scheduler's file. So it never refuses that scheduler for a conflict with
// another.
func (l Loader) LoadAlone(name string) (Entry, error) {
	set := l.readMain()
	set.Entries = slices.DeleteFunc(set.Entries, func(e Entry) bool { return e.Name != name })
	l.readSchedulers(set)
	return set.Entry(name)
}

// Reload is like Load, with two differences. While the main file has errors, it keeps the list of schedulers from
// previous, so that changes to their own files still apply. And when schedulers conflict, it refuses only those that
// have changed since previous.
func (l Loader) Reload(previous *Set) *Set {
	set := l.readMain()
	if !set.MainValid {
		set.main = previous.main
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
		return Entry{}, fmt.Errorf("the config has no scheduler %q; it has: %s", name, keys.Shorten(strings.Join(names, ", ")))
	case !s.Entries[i].Enabled:
		return Entry{}, fmt.Errorf("scheduler %q is disabled in the config", name)
	default:
		return s.Entries[i], nil
	}
}

// ProblemsOf returns the set's problems, except those in the files of schedulers other than entries.
func (s *Set) ProblemsOf(entries []Entry) keys.Problems {
	others := make(map[string]bool)
	for _, e := range s.Entries {
		others[e.file] = true
	}
	for _, e := range entries {
		delete(others, e.file)
	}
	return slices.DeleteFunc(slices.Clone(s.Problems), func(p keys.Problem) bool { return others[p.File] })
}

// URLs returns the URLs that the schedulers' files have the worker call. It includes those of a file that is refused
// for another key, whose scheduler may still be running. It leaves out a secret that cannot be read.
func (s *Set) URLs(secrets secret.Store) (urls []*url.URL) {
	for _, named := range s.urls {
		resolved, err := named.Resolve(secrets)
		if err == nil { // Whatever needs the secret reports that it is missing.
			urls = append(urls, resolved)
		}
	}
	return urls
}

func (l Loader) readMain() *Set {
	set := &Set{Snapshot: make(Snapshot), main: new(config.Main), hints: l.Catalog.Hints()}
	report := &keys.Report{File: l.Path, Hints: set.hints}
	files := l.files(set.Snapshot)
	text, err := files.read(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("no such file: write a first config with `bufferbridge init`, or name the main config with -c")
	}
	if err != nil {
		report.Add(keys.Problem{Message: err.Error()})
	} else if top := report.ParseYAML(text); top != nil {
		set.main = config.ReadMain(top, l.Catalog, files)
	}
	for _, listing := range set.main.Schedulers {
		set.Entries = append(set.Entries, Entry{Name: listing.Name, Enabled: listing.Enabled, listing: listing})
	}
	set.MainValid = report.Errors() == 0
	set.Problems = append(report.SortedByLine(), set.main.CalendarProblems...)
	return set
}

func (l Loader) readSchedulers(set *Set) {
	var zoneless []*Entry
	for i := range set.Entries {
		e := &set.Entries[i]
		*e = Entry{Name: e.Name, Enabled: e.Enabled, listing: e.listing, lastGood: e.lastGood}
		if !e.listing.File.Absent() {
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
	problem := keys.Problem{File: l.Path, Key: "timezone", Warning: true, Message: fmt.Sprintf(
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
	key := e.listing.File.In(&keys.Report{File: l.Path})
	path, text, err := files.Find(key)
	if err != nil {
		key.Fail("%v", err)
	}
	e.file = path
	set.Problems = append(set.Problems, key.Report().Problems...)
	if err != nil {
		return
	}
	report := &keys.Report{File: path, Hints: set.hints}
	top := report.ParseYAML(text)
	if top != nil {
		e.Scheduler, e.Passwords = set.main.ReadScheduler(top, e.listing, config.Defaults{Timezone: l.Timezone, Lanes: l.Lanes}, files)
	}
	set.Problems = append(set.Problems, report.SortedByLine()...)
	set.urls = append(set.urls, report.URLs...)
	if report.Errors() > 0 {
		e.refuse()
		return
	}
	e.HostZone = e.Scheduler.Timezone == ""
	e.Digest = e.Scheduler.Digest() // Taken before the host's zone is filled in, so that it is the same on every host.
	e.Buffer = l.Catalog.BufferID(e.Scheduler)
	e.NewBufferWarning = l.Catalog.Buffer(e.Scheduler).NewBufferWarning
	e.places = placesOfKeys(top)
}

// HostZone returns the IANA name of this host's time zone. A workflow needs the name, because it runs on workers
// that may be in other zones.
func HostZone() (string, error) {
	name, err := tzlocal.RuntimeTZ()
	if err == nil && name != "" && config.CheckZone(name) == nil {
		return name, nil
	}
	// A container often has no zone files at all.
	if abbreviation, _ := time.Now().Zone(); abbreviation == "UTC" {
		return "UTC", nil
	}
	return "", fmt.Errorf("this host's zone has no IANA name: %q", name)
}
