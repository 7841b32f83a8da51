package starter

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Files are compared by content, and not watched by event. Events follow an inode, and so lose a file
// whose folder or link is swapped, as Kubernetes and git-sync do; nor do they cross network mounts.
const (
	lookPeriod = 250 * time.Millisecond
	// quietPeriod is how long files must stay the same before they count as saved.
	quietPeriod = 500 * time.Millisecond
	// The wait before another try doubles between these.
	firstRetry, longestRetry = time.Second, 30 * time.Second
)

// WatchObserver is told how Watch fares.
type WatchObserver interface {
	// Loaded is called each time that the files have been read, with the errors in them.
	Loaded(errors []string)
	// Applied is called after each try to make Temporal match them.
	Applied(settled bool)
}

// Watch applies the loaded files, and then every change to them, until ctx ends. Force holds only for
// the first time. A scheduler that is taken out of the main file meanwhile is stopped, even without Prune.
func (s Starter) Watch(ctx context.Context, loader config.Loader, loaded *config.Set, options ApplyOptions, log *slog.Logger, observer WatchObserver) {
	w := &watcher{Starter: s, log: log, observer: observer, options: options, applied: make(map[string]config.Entry), unheard: make(map[string]bool)}
	w.accept(loaded)
	var (
		seen      = loaded.Snapshot
		changedAt time.Time // zero while there is no change to read
		retryAt   time.Time
	)
	for looks := time.Tick(lookPeriod); ; {
		if !w.settled && !time.Now().Before(retryAt) {
			w.apply(ctx)
			observer.Applied(w.settled)
			retryAt, w.wait = time.Now().Add(w.wait), min(2*w.wait, longestRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-looks:
		}
		if now := loader.Again(seen); !maps.Equal(now, seen) {
			seen, changedAt = now, time.Now()
		}
		if changedAt.IsZero() || time.Since(changedAt) < quietPeriod {
			continue
		}
		// A file that is newly named, or was written just now, has yet to keep still.
		if set := loader.Reload(w.set); maps.Equal(set.Snapshot, seen) {
			w.accept(set)
			changedAt, retryAt = time.Time{}, time.Time{}
		} else {
			seen, changedAt = set.Snapshot, time.Now()
		}
	}
}

type watcher struct {
	Starter
	log      *slog.Logger
	observer WatchObserver
	options  ApplyOptions

	set     *config.Set
	applied map[string]config.Entry // what Temporal is known to match
	unheard map[string]bool         // of those, the ones on which no worker has yet given a verdict
	wait    time.Duration
	settled bool // Temporal matches set
}

func (w *watcher) accept(set *config.Set) {
	w.set, w.settled, w.wait = set, false, firstRetry
	var errors []string
	for _, problem := range set.Problems {
		if problem.Warning {
			problem.Warning = false
			w.log.Warn("config", "problem", problem.String())
		} else {
			w.log.Error("config refused; what runs is left as it is", "problem", problem.String())
			errors = append(errors, problem.String())
		}
	}
	w.observer.Loaded(errors)
}

func (w *watcher) apply(ctx context.Context) {
	w.hearVerdicts(ctx)
	w.settled = true
	steps := w.changes()
	if w.options.Prune {
		strays, err := w.strays(ctx, w.set.Entries)
		if w.options.Prune = err != nil; err != nil && ctx.Err() == nil {
			w.settled = false
			w.log.Warn("cannot prune; trying again", "error", err)
		}
		steps = append(steps, strays...)
	}
	for i, outcome := range w.take(ctx, steps) {
		log := w.log.With("scheduler", outcome.Scheduler)
		switch {
		case ctx.Err() != nil:
			return
		case outcome.Action == Failed:
			w.settled = false
			w.applied[outcome.Scheduler] = config.Entry{} // The signal may have landed, so nothing is known.
			delete(w.unheard, outcome.Scheduler)
			log.Warn("cannot apply the config; trying again", "error", outcome.Detail)
			continue
		case steps[i].removed:
			delete(w.applied, outcome.Scheduler)
		default:
			w.applied[outcome.Scheduler] = steps[i].Entry
		}
		if delete(w.unheard, outcome.Scheduler); outcome.awaitsVerdict() {
			w.unheard[outcome.Scheduler] = true
		}
		outcome.log(log)
	}
	w.options.Force = w.options.Force && !w.settled
	w.settled = w.settled && len(w.unheard) == 0
}

// hearVerdicts has a file that was refused applied again, since the next worker may accept it.
func (w *watcher) hearVerdicts(ctx context.Context) {
	for name := range w.unheard {
		v := w.verdictOn(ctx, name, w.applied[name].Digest)
		if v == refused {
			w.applied[name] = config.Entry{}
			w.log.Error(refusalDetail, "scheduler", name)
		}
		if v != undecided {
			delete(w.unheard, name)
		}
	}
}

func (w *watcher) changes() []step {
	var steps []step
	gone := maps.Clone(w.applied)
	for _, entry := range w.set.Entries {
		delete(gone, entry.Name)
		before := w.applied[entry.Name]
		known := before.Name != ""
		if entry.Enabled && entry.Scheduler == nil {
			w.applied[entry.Name] = before // Its last good file may be running, and its removal must be seen.
			continue
		}
		if !known || before.Enabled != entry.Enabled || before.Digest != entry.Digest {
			// Enabling a scheduler is asking for it to run, even if it had been stopped by hand before.
			steps = append(steps, step{Entry: entry, force: w.options.Force || known && !before.Enabled})
		}
	}
	for name := range gone {
		steps = append(steps, step{Entry: config.Entry{Name: name}, removed: true})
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
