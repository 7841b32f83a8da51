package config

import (
	"cmp"

	"github.com/bufferbridge/bufferbridge/apilimit/zookeeper"
)

// SourceZooKeeper is the built-in type of RuleSource.
const SourceZooKeeper = "zookeeper"

// RuleSource is a place, other than a file, that API rules come from.
type RuleSource struct {
	Type          string
	Address, Path string // of ZooKeeper
	Options       string // of a plug-in, as JSON
}

// String is what stands for the name of a file in a Problem.
func (s RuleSource) String() string {
	if s.Type == SourceZooKeeper {
		return "zookeeper://" + s.Address + cmp.Or(s.Path, zookeeper.DefaultPath)
	}
	return "source " + s.Type
}

// SourceReading is what a RuleSource had when it was last asked.
type SourceReading struct {
	Text []byte
	Err  error
	// Stale tells that Text is from before the error.
	Stale bool
}

// Sources reads a RuleSource. It is called several times a second, and should wait only the first time.
type Sources func(RuleSource) SourceReading
