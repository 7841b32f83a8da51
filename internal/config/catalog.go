package config

import (
	"encoding/json"
	"time"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/config/schema"
)

// Catalog has the types that a build knows, by the names that configs use for them.
type Catalog struct {
	// SourceTypes and TargetTypes come from the drivers, both built in and plugged in.
	SourceTypes, TargetTypes map[Broker]EndType

	// The rest come from plug-ins.
	Schedulers, Limiters, RuleSources map[string]OptionsCheck
	RuleParsers                       map[string]apilimit.Parser
	RuleMatchers                      map[string]func(apilimit.Rules) (apilimit.Matcher, error)
}

// OptionsCheck validates the options block of a plug-in type. Its argument is empty if the config has no such block.
type OptionsCheck func(options json.RawMessage) error

// EndType describes how to read the block of one type of buffer, or of one type of target. Only Read is required.
type EndType struct {
	// Read reads every key of the block except type and topic.
	Read func(b *Block, end *End)
	// Keys describes the keys for editors. If it is nil, they accept any key.
	Keys schema.Keys
	// Example has the lines that `bufferbridge init` writes into the block, after the type.
	Example string
	// ReadTopic reads the name of a topic, and refuses one that the broker would refuse. It is nil for a type that has
	// no topics.
	ReadTopic func(Value) string
	// SetDefaults fills in the keys whose defaults depend on the other end. It runs once both ends have been read.
	SetDefaults func(s *Scheduler)
	// Check finds the problems that involve other blocks of the file. It runs once the whole scheduler has been read.
	Check func(top *Block, s *Scheduler)
	// BodyOnly reports whether the end carries only the bodies of messages, and none of their tags, keys or properties.
	BodyOnly func(*End) bool

	// ReadLagGroup reads the name of a consumer group of the target, for backpressure. It is nil unless the type is a
	// target whose client is a driver.LagReader.
	ReadLagGroup func(v Value, s *Scheduler) string

	// The rest apply only to a buffer.

	// DefaultDeadLetterTopic is called if the key dead_letter_topic is not given. It may return "".
	DefaultDeadLetterTopic func(key Value, buffer *End) string
	// NeedsDeadLetterTopic is set if the type has nowhere else to put a dead letter.
	NeedsDeadLetterTopic bool
	// UsualRetention returns how long the broker keeps a message, as far as that can be told offline.
	UsualRetention func(buffer *End) time.Duration
	// NewBufferWarning returns what to tell the operator when a scheduler starts on this buffer, or "".
	NewBufferWarning func(buffer *End) string
	// ReadRocketMQBlock reads the rocketmq block into s. It returns the Value of the target's topic, so that the caller
	// can report problems there. Only the type rocketmq sets it.
	ReadRocketMQBlock func(b *Block, s *Scheduler) (targetTopic Value)
	RocketMQBlockKeys schema.Keys
}

// CarriesOnlyBodies calls BodyOnly. It returns false if BodyOnly is nil.
func (t EndType) CarriesOnlyBodies(end *End) bool { return t.BodyOnly != nil && t.BodyOnly(end) }

func (c Catalog) newBufferWarning(s *Scheduler) string {
	source, _ := s.Ends()
	if source == nil || c.SourceTypes[source.Type].NewBufferWarning == nil {
		return ""
	}
	return c.SourceTypes[source.Type].NewBufferWarning(source)
}
