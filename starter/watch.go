package starter

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
)

// The back-off after a failed apply doubles from firstRetry up to longestRetry.
const firstRetry, longestRetry = time.Second, 30 * time.Second

// WatchObserver is notified of what Watch does.
type WatchObserver interface {
	// Loaded is called each time that the files have been read, with the errors in them. It is called again if
	// some are then refused for the broker's retention.
	Loaded(errors []string)
	// Applied is called after each attempt to make Temporal match the files. If settled is false, Watch will try again.
	Applied(settled bool)
}

// Watch applies the loaded files, and then every change to them, until ctx ends. Force and PauseFor affect only the first
// apply. A scheduler that is removed from the main file while Watch runs is stopped, even without Prune.
func (s Starter) Watch(
	ctx context.Context, loader load.Loader, loaded *load.Set, options ApplyOptions, log *slog.Logger, observer WatchObserver,
) {
	w := &watcher{
		Starter: s, log: log, observer: observer, options: options,
		applied: make(map[string]load.Entry), undecidedFiles: make(map[string]bool),
	}
	w.accept(loaded)
	var retryAt time.Time
	files := loader.Follow(loaded)
	ticks := time.Tick(load.PollPeriod)
	for {
		if !w.settled && !time.Now().Before(retryAt) {
			w.apply(ctx)
			observer.Applied(w.settled)
			retryAt = time.Now().Add(w.wait)
			w.wait = min(2*w.wait, longestRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if set := files.Poll(); set != nil {
			w.accept(set)
			retryAt = time.Time{}
		}
	}
}

type watcher struct {
	Starter
	log      *slog.Logger
	observer WatchObserver
	options  ApplyOptions

	set            *load.Set
	fileErrors     []string
	refusals       int                   // how many valid files the observer has been told are refused
	applied        map[string]load.Entry // what Temporal is known to match
	undecidedFiles map[string]bool       // the applied schedulers whose file no worker has yet accepted or refused
	wait           time.Duration
	settled        bool // Temporal matches set
}

func (w *watcher) accept(set *load.Set) {
	w.set = set
	w.settled = false
	w.wait = firstRetry
	w.fileErrors = nil
	w.refusals = 0
	for _, problem := range set.Problems {
		if problem.Warning {
			problem.Warning = false
			w.log.Warn("config", "problem", problem.String())
		} else {
			w.log.Error("config refused; what runs is left as it is", "problem", problem.String())
			w.fileErrors = append(w.fileErrors, problem.String())
		}
	}
	w.observer.Loaded(w.fileErrors)
}

func (w *watcher) apply(ctx context.Context) {
	w.checkAcceptance(ctx)
	w.settled = true
	steps := w.changes()
	if w.options.Prune {
		unlisted, err := w.unlisted(ctx, w.set.Entries)
		w.options.Prune = err != nil // Prune only until it has succeeded once.
		if err != nil && ctx.Err() == nil {
			w.settled = false
			w.log.Warn("cannot prune; trying again", "error", err)
		}
		steps = append(steps, unlisted...)
	}
	var refusals []string
	reachedAll := true // A refused file may stay so for ever, and must not keep the others starting paused.
	for i, outcome := range w.applySteps(ctx, steps, w.options) {
		if outcome.unsafe {
			refusals = append(refusals, fmt.Sprintf("scheduler %q: %s", outcome.Scheduler, outcome.Detail))
		}
		log := w.log.With("scheduler", outcome.Scheduler)
		switch {
		case ctx.Err() != nil:
			return
		case outcome.Action == Failed:
			w.settled = false
			reachedAll = reachedAll && outcome.unsafe
			w.applied[outcome.Scheduler] = load.Entry{} // The signal may have arrived, so the workflow's config is unknown.
			delete(w.undecidedFiles, outcome.Scheduler)
			log.Warn("cannot apply the config; trying again", "error", outcome.Detail)
			continue
		case steps[i].removed:
			delete(w.applied, outcome.Scheduler)
		default:
			w.applied[outcome.Scheduler] = steps[i].Entry
		}
		delete(w.undecidedFiles, outcome.Scheduler)
		if outcome.awaitsAcceptance() {
			w.undecidedFiles[outcome.Scheduler] = true
		}
		outcome.log(log)
	}
	if len(refusals) != w.refusals { // Their texts may have the time of day, and change at each try.
		w.refusals = len(refusals)
		w.observer.Loaded(slices.Concat(w.fileErrors, refusals))
	}
	w.options.Force = w.options.Force && !w.settled
	if reachedAll && w.options.PauseFor != "" {
		w.options.PauseFor = ""
		if w.options.Paused != nil {
			w.options.Paused()
		}
	}
	w.settled = w.settled && len(w.undecidedFiles) == 0
}

// checkAcceptance looks up the files that no worker had judged. It marks a refused file to be applied again, since the next
// worker may accept it.
func (w *watcher) checkAcceptance(ctx context.Context) {
	for name := range w.undecidedFiles {
		v := w.acceptanceOf(ctx, name, w.applied[name].Digest)
		if v == refused {
			w.applied[name] = load.Entry{}
			w.log.Error(refusalDetail, "scheduler", name)
		}
		if v != undecided {
			delete(w.undecidedFiles, name)
		}
	}
}

// changes returns a step for each scheduler whose entry differs from what was last applied.
func (w *watcher) changes() []step {
	var steps []step
	gone := maps.Clone(w.applied)
	for _, entry := range w.set.Entries {
		delete(gone, entry.Name)
		before := w.applied[entry.Name]
		known := before.Name != ""
		if entry.Enabled && entry.Scheduler == nil {
			w.applied[entry.Name] = before // Its last good file may be running, so a later removal must still stop it.
			continue
		}
		if !known || before.Enabled != entry.Enabled || before.Digest != entry.Digest {
			// Enabling a scheduler is asking for it to run, even if it had been stopped by hand before.
			steps = append(steps, step{Entry: entry, force: w.options.Force || known && !before.Enabled})
		}
	}
	for name := range gone {
		steps = append(steps, step{Entry: load.Entry{Name: name}, removed: true})
	}
	return steps
}

func (o Outcome) log(log *slog.Logger) {
	attrs := []any{"action", o.Action}
	if o.Timezone != "" {
		attrs = append(attrs, "timezone", o.Timezone)
	}
	if o.Detail != "" {
		attrs = append(attrs, "detail", o.Detail)
	}
	log.Info("config applied", attrs...)
	if o.Warning != "" {
		log.Warn(o.Warning)
	}
}
