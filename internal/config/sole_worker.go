package config

import (
	"errors"
	"slices"
)

// ErrNeedsDataDir is why a store with no url_ref cannot run on a worker that is one of several.
var ErrNeedsDataDir = errors.New("a store with no url_ref is in the data folder of `run` with its embedded Temporal: " +
	"for `worker` or another Temporal, add a url_ref for PostgreSQL")

// ErrNeedsSharedCounts is the same for rules whose counts are in memory.
var ErrNeedsSharedCounts = errors.New("rules with store: memory serve several lanes only under `run` with its embedded Temporal; " +
	"elsewhere each worker would admit the whole threshold, so write store: redis")

// ErrNeedsSharedLimits is the same for limits.
var ErrNeedsSharedLimits = errors.New("limits are counted in the data folder only under `run` with its embedded Temporal; " +
	"elsewhere a restart or another worker would count from zero, so add limits_store: {store: redis}")

// CheckManyWorkers returns an error if a scheduler can run only where there is one worker, with a data folder.
func (c Catalog) CheckManyWorkers(s *Scheduler) error {
	inMemory := func(block RuleBlock) bool { return block.Store == StoreMemory }
	switch {
	case c.Buffer(s).InDataDir || c.Target(s).InDataDir:
		return ErrNeedsDataDir
	case s.LimitsStore != nil && s.LimitsStore.Store == StoreMemory:
		return ErrNeedsSharedLimits
	case s.Lanes > 1 && slices.ContainsFunc(s.RuleBlocks(), inMemory):
		return ErrNeedsSharedCounts
	default:
		return nil
	}
}
