package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// End is a buffer or a target. Only the driver of its type understands its keys, so a workflow passes them on as they are.
type End struct {
	Type string
	Keys stored.Object
}

// Settings are the keys of one type of buffer or target, other than type. Each driver has its own.
//
// Their JSON must be readable by their Keys. It is inside the config's digest, so a new field must be left out at its
// default, and the fields must keep their order.
type Settings interface {
	Keys() keys.Set
	Facts() Facts
}

// Namer is Settings with a default that comes from the scheduler's name.
type Namer interface {
	// NameAfter is called before the Facts are asked for.
	NameAfter(scheduler string)
}

// Completer is Settings with defaults that depend on the rest of the scheduler.
type Completer interface {
	// Complete is called once both ends and the key dead_letter_topic have been read. It must not change the Facts.
	Complete(top *keys.Block, s *Scheduler, otherEnd Facts)
}

// Checker is Settings that can conflict with the rest of the scheduler.
type Checker interface {
	// Check is called once the whole scheduler has been read.
	Check(top *keys.Block, s *Scheduler, otherEnd Facts)
}

// Facts are what an end tells the rest of BufferBridge about itself. A field that does not apply is left zero.
type Facts struct {
	// Addresses are those of the end's cluster. Ends of one type and Namespace that share an address are on one cluster.
	Addresses, Namespace string
	// Topic is the one that is read or written. Group is the consumer group of a buffer.
	Topic, Group string
	// DeferTopic is one to which a buffer writes deferred messages, and from which it reads them back.
	DeferTopic string
	// Tags are the only ones that a buffer admits, sorted.
	Tags []string
	// BodyOnly means that the end carries none of a message's tags, keys or properties.
	BodyOnly bool
	// MayLackAge means that a buffer's messages need not have a Timestamp.
	MayLackAge bool
	// FailsSingly means that a target has no partitions, and that one message can fail there while the next is taken.
	FailsSingly bool
	// Answers means that a target answers each request with data, and SharesAnswers that a batch's messages all get the same.
	Answers, SharesAnswers bool
	// BatchSize is the most messages in one request, if a request can have several.
	BatchSize int
	// Timeout is the longest that a send to a target takes, if it has a timeout of its own.
	Timeout time.Duration
	// Relays means that a target only keeps messages for another scheduler, in the orders that they came with. So it needs
	// no rate, and a narrow order serves best.
	Relays bool
	// InDataDir means that the end is in the data folder of `run`, where no other worker can reach it.
	InDataDir bool
	// UsualRetention is how long a buffer keeps a message, as far as that can be told offline.
	UsualRetention time.Duration
	// NewBufferWarning is what to tell the operator when a scheduler starts on this buffer.
	NewBufferWarning string

	// Type is filled in for the end.
	Type string
}

// SameCluster reports whether two ends use the same servers. It compares the addresses as text.
func (f Facts) SameCluster(other Facts) bool {
	return f.Type == other.Type && f.Namespace == other.Namespace && ShareAddress(f.Addresses, other.Addresses)
}

// ShareAddress reports whether two lists of addresses have one in common. It compares their text, and resolves no names.
func ShareAddress(a, b string) bool {
	others := CanonicalAddresses(b)
	return slices.ContainsFunc(CanonicalAddresses(a), func(address string) bool { return slices.Contains(others, address) })
}

var canonicalSpelling = strings.NewReplacer("localhost:", "127.0.0.1:", "[::1]:", "127.0.0.1:", ",", " ", ";", " ")

// CanonicalAddresses splits a list into addresses, and returns them sorted and without duplicates.
func CanonicalAddresses(list string) []string {
	addresses := strings.Fields(canonicalSpelling.Replace(strings.ToLower(list)))
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// EndType is one type of buffer, or one type of target. Only New is required.
type EndType struct {
	// New returns a pointer to empty settings.
	New func() Settings
	// Example has the lines that `bufferbridge init` writes into the block, after the type. SCHEDULER stands for the name.
	Example string
	// ExampleByProtocol has the lines for each protocol but the default, if the type has several.
	ExampleByProtocol map[string]string
	// Suggestion is set for the one type that an error suggests if the block is missing. It is a whole block, on one line.
	Suggestion string

	// Topic reads the names of the topics beside a buffer, such as that for dead letters.
	Topic keys.Type[string]
	// NeedsDeadLetterTopic is set if a buffer has nowhere else to put a dead letter.
	NeedsDeadLetterTopic bool
	// CannotDivert is set if a buffer's source is known to lack that ability.
	CannotDivert bool
	// CanReply is set if a buffer's source is known to have that ability.
	CanReply bool
	// SharesOut is set if a buffer can make its messages take turns.
	SharesOut bool
	// CannotPublish is set if nothing can be posted to a buffer, and HasInbox if it can do all that the ingress offers.
	CannotPublish, HasInbox bool
	// RocketMQBlock declares the keys of the rocketmq block, for two new ends of this type.
	RocketMQBlock func(buffer, target Settings) keys.Set

	// LagGroup reads the name of a consumer group of a target, for backpressure.
	LagGroup keys.Type[string]
	// SendsSingly is set if a target's sink is known to take no batches.
	SendsSingly bool
	// MaxAttempts is a target's own default for that key.
	MaxAttempts int
}

// NewEnd returns the end that has the settings.
func NewEnd(typeName string, settings Settings) *End {
	end := &End{Type: typeName}
	encoded, _ := json.Marshal(settings) // They hold only what was read from text.
	_ = end.Keys.UnmarshalJSON(encoded)
	return end
}

// SettingsOf undoes NewEnd. It ignores a key that T lacks: Catalog.CheckKeys keeps a lane from running without one.
func SettingsOf[T any](end *End) (settings T) {
	_ = json.Unmarshal(end.keysAsJSON(), &settings)
	return settings
}

func (e *End) keysAsJSON() []byte {
	encoded, _ := e.Keys.MarshalJSON() // It does not fail.
	return encoded
}

// decode returns nil if there is no end, or if its type is not among the types.
func (e *End) decode(types map[string]EndType) (settings Settings, unknownKey []string) {
	if e == nil || types[e.Type].New == nil {
		return nil, nil
	}
	settings = types[e.Type].New()
	unknownKey, _ = decodeLeniently(e.keysAsJSON(), &settings) // A value of the wrong kind counts as an unknown key.
	return settings, unknownKey
}

func (e *End) facts(types map[string]EndType) (facts Facts) {
	if settings, _ := e.decode(types); settings != nil {
		facts = settings.Facts()
	}
	if e != nil {
		facts.Type = e.Type
	}
	return facts
}

// MarshalJSON puts the keys beside the type, as they are in a file.
func (e End) MarshalJSON() ([]byte, error) {
	typeName, _ := json.Marshal(e.Type) // Any string can be encoded.
	return append(stored.Object{{Key: "type", Value: typeName}}, e.Keys...).MarshalJSON()
}

// UnmarshalJSON implements json.Unmarshaler.
func (e *End) UnmarshalJSON(text []byte) error {
	var all stored.Object
	err := all.UnmarshalJSON(text)
	if err != nil {
		return err
	}
	e.Keys = all.Without("type")
	return json.Unmarshal(all.Get("type"), &e.Type)
}

// WithRepliesAsTarget returns a copy of the scheduler whose target is its reply topic, for reading that.
func (s *Scheduler) WithRepliesAsTarget() (*Scheduler, error) {
	if s.ReplyTopic == "" {
		return nil, fmt.Errorf("scheduler %q has no reply_topic", s.Name)
	}
	topic, _ := json.Marshal(s.ReplyTopic) // Any string can be encoded.
	// A side topic on NSQ always has the envelope. Other types ignore that key.
	own := stored.Object{{Key: "topic", Value: topic}, {Key: "envelope", Value: []byte(`"json"`)}}
	copied := *s
	copied.Target = &End{Type: s.Source.Type, Keys: append(s.Source.Keys.Without("topic").Without("envelope"), own...)}
	return &copied, nil
}

// Buffer returns the facts of a scheduler's buffer. There are none if that belongs to a plug-in type of scheduler.
func (c Catalog) Buffer(s *Scheduler) Facts { return s.Source.facts(c.SourceTypes) }

// Target is like Buffer.
func (c Catalog) Target(s *Scheduler) Facts { return s.Target.facts(c.TargetTypes) }

// BufferID identifies the buffer that a scheduler reads, and its consumer group. When the result changes, the new buffer
// must be prepared. Workflows have stored it.
func (c Catalog) BufferID(s *Scheduler) string {
	buffer := c.Buffer(s)
	switch {
	case s.Source == nil:
		return s.Type + "/" + (&Scheduler{Options: s.Options}).Digest()
	case buffer.Topic == "":
		return buffer.Type + "/" + (&Scheduler{Options: s.Source.keysAsJSON()}).Digest()
	default:
		return buffer.Addresses + buffer.Namespace + "/" + buffer.Topic + "/" + buffer.Group
	}
}
