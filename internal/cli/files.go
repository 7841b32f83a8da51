package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/egress"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

func (a *app) loader() (load.Loader, error) {
	if err := config.CheckZone(a.timezone); a.timezone != "" && err != nil {
		return load.Loader{}, fmt.Errorf("--timezone is %q: %w", a.timezone, err)
	}
	if a.lanes < 1 || a.lanes > config.MaxLanes {
		return load.Loader{}, fmt.Errorf("--lanes is %d: write a number from 1 to %d", a.lanes, config.MaxLanes)
	}
	return load.Loader{
		Path: a.configPath, Catalog: a.plugins.Catalog(), Timezone: a.timezone, Lanes: a.lanes, Sources: a.sources.Read,
	}, nil
}

// loadScope says whether loading the config also reads rules from remote sources.
type loadScope bool

const (
	offline     loadScope = false // Leaves out the API rules that are not in files.
	withSources loadScope = true
)

func (a *app) load(scope loadScope) (*load.Set, error) {
	loader, err := a.loader()
	if err != nil {
		return nil, err
	}
	if scope == offline {
		loader.Sources = nil
	}
	return loader.Load(), nil
}

func (a *app) loadOne(name string) (load.Entry, error) {
	set, err := a.load(offline)
	if err != nil {
		return load.Entry{}, err
	}
	return set.Entry(name)
}

// printProblems writes the problems to standard error. It returns an error if any of them is an error and not just a
// warning.
func printProblems(problems keys.Problems) error {
	for _, problem := range problems {
		fmt.Fprintln(os.Stderr, text.Printable(problem.String()))
	}
	if n := len(problems.Errors()); n > 0 {
		return fmt.Errorf("the config has %s", status.Plural(n, "error"))
	}
	return nil
}

type validation struct {
	Valid      bool             `json:"valid"`
	Schedulers []validatedEntry `json:"schedulers"`
	Problems   keys.Problems    `json:"problems"`
}

type validatedEntry struct {
	Name     string `json:"name"`
	Enabled  bool   `json:"enabled"`
	Valid    bool   `json:"valid"`
	Timezone string `json:"timezone,omitempty"`
}

func (a *app) validateCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use: "validate [NAME...]", Short: "Check the config files, offline",
		ValidArgsFunction: a.completeNames,
		RunE: func(_ *cobra.Command, names []string) error {
			set, err := a.load(offline)
			if err != nil {
				return err
			}
			entries, err := namedEntries(set, names)
			if err != nil {
				return err
			}
			problems := set.ProblemsOf(entries)
			configErr := printProblems(problems)
			if strict && configErr == nil && len(problems) > 0 {
				configErr = fmt.Errorf("the config has %s, and --strict allows none", status.Plural(len(problems), "warning"))
			}
			report := validation{
				Valid:      configErr == nil,
				Schedulers: []validatedEntry{},
				Problems:   append(keys.Problems{}, problems...),
			}
			var rows [][]string
			for _, e := range entries {
				entry := validatedEntry{Name: e.Name, Enabled: e.Enabled, Valid: !e.Enabled}
				row := []string{e.Name, "disabled"}
				if s := e.Scheduler; s != nil {
					entry.Valid = true
					entry.Timezone = s.Timezone
					row = []string{e.Name, "ok", status.Plural(len(s.Windows), "window") + " in " + s.Timezone}
				} else if e.Enabled {
					row[1] = "has errors"
				}
				report.Schedulers = append(report.Schedulers, entry)
				rows = append(rows, row)
			}
			if a.json {
				return cmp.Or(a.printJSON(report), configErr)
			}
			return cmp.Or(a.printTable(rows), configErr)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	a.addJSONFlag(cmd)
	return cmd
}

// namedEntries is like selectEntries, but it also returns entries that are disabled or have errors.
func namedEntries(set *load.Set, names []string) (entries []load.Entry, _ error) {
	if len(names) == 0 || !set.MainValid {
		return set.Entries, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(set.Entries, func(e load.Entry) bool { return e.Name == name })
		if i < 0 {
			_, err := set.Entry(name)
			return nil, err
		}
		entries = append(entries, set.Entries[i])
	}
	return entries, nil
}

func (a *app) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "render NAME", Short: "Print a scheduler's config as JSON, for the temporal CLI", Args: oneName,
		ValidArgsFunction: a.completeName,
		RunE: func(_ *cobra.Command, args []string) error {
			set, err := a.load(withSources)
			if err != nil {
				return err
			}
			entry, err := set.Entry(args[0])
			if err != nil {
				return err
			}
			for _, warning := range set.ProblemsOf([]load.Entry{entry}).Warnings() {
				if warning.Key != "timezone" { // The warning below covers this, if the scheduler uses the host's zone.
					fmt.Fprintln(os.Stderr, text.Printable(warning.String()))
				}
			}
			if entry.HostZone {
				fmt.Fprintf(os.Stderr, "warning: the files name no timezone, so this has the host's, %s\n", entry.Scheduler.Timezone)
			}
			return a.printJSON(entry.Scheduler)
		},
	}
	a.addJSONFlag(cmd) // The output is always JSON, but scripts may pass the flag to every command.
	return cmd
}

// hostsInFiles returns the hosts that the config files name. They stand in for --allow-http where a command has files
// to trust. A config that comes from Temporal is not trusted: whoever can signal could have a secret sent to any host.
func (a *app) hostsInFiles(secrets secret.Store) *egress.NamedHosts {
	return egress.NewNamedHosts(func() []*url.URL {
		set, err := a.load(offline)
		if err != nil {
			return nil
		}
		return set.URLs(secrets)
	})
}

// warnOfFileErrors prints the first error in the config files. Its caller does not need the files, so it prints nothing
// if they do not exist.
func (a *app) warnOfFileErrors() {
	if _, err := os.Stat(a.configPath); err != nil {
		return
	}
	set, err := a.load(offline)
	if err == nil && len(set.Problems.Errors()) > 0 {
		fmt.Fprintf(os.Stderr,
			"warning: a config file has errors, so it is not in force; `bufferbridge validate` lists them. The first:\n%s\n",
			text.Printable(set.Problems.Errors()[0].String()))
	}
}

// selectEntries returns the named entries, or all of them if no names are given.
func selectEntries(set *load.Set, names []string) ([]load.Entry, error) {
	if len(names) == 0 {
		return set.Entries, nil
	}
	var entries []load.Entry
	for _, name := range names {
		entry, err := set.Entry(name)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema [scheduler|main]", Short: "Print the JSON Schema of a scheduler's file or of the main file, for editors",
		ValidArgs: []string{"scheduler", "main"},
		RunE: func(_ *cobra.Command, args []string) error {
			switch strings.Join(args, " ") {
			case "", "scheduler":
				return a.printJSON(a.plugins.Catalog().SchedulerFile().Schema())
			case "main":
				return a.printJSON(a.plugins.Catalog().MainFile().Schema())
			default:
				return errors.New("name one of the schemas: scheduler or main")
			}
		},
	}
}
