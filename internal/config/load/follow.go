package load

import (
	"maps"
	"time"
)

// Files are polled and compared by content, and not watched by event. Events follow an inode, so they lose a file whose
// folder or link is swapped, as Kubernetes and git-sync do. Nor do events cross network mounts.
const (
	// PollPeriod is how often to call Follower.Poll.
	PollPeriod = 250 * time.Millisecond
	// quietPeriod is how long files must stay the same before they count as saved.
	quietPeriod = 500 * time.Millisecond
)

// Follower loads the files again whenever they have been saved.
type Follower struct {
	loader Loader
	set    *Set
	seen   Snapshot
	// changedAt is zero while there is no change to read.
	changedAt time.Time
}

// Follow returns a follower that starts from a load.
func (l Loader) Follow(loaded *Set) *Follower {
	return &Follower{loader: l, set: loaded, seen: loaded.Snapshot}
}

// Poll returns the new set, or nil if there is none yet.
func (f *Follower) Poll() *Set {
	current := f.loader.Again(f.seen)
	if !maps.Equal(current, f.seen) {
		f.seen = current
		f.changedAt = time.Now()
	}
	if f.changedAt.IsZero() || time.Since(f.changedAt) < quietPeriod {
		return nil
	}
	// The reload may find a file that is newly named, or was written just now. That file must also stay unchanged for
	// quietPeriod.
	set := f.loader.Reload(f.set)
	if !maps.Equal(set.Snapshot, f.seen) {
		f.seen = set.Snapshot
		f.changedAt = time.Now()
		return nil
	}
	f.set = set
	f.changedAt = time.Time{}
	return set
}
