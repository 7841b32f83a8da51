package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// rocketMQ is the type of both ends in the rocketmq block.
const rocketMQ = "rocketmq"

// readEnd is an end that is being read. Its settings are nil if it is missing, or has no valid type.
type readEnd struct {
	EndType
	typeName string
	settings Settings
}

func newReadEnd(typeName string, types map[string]EndType) readEnd {
	return readEnd{EndType: types[typeName], typeName: typeName, settings: types[typeName].New()}
}

func (e readEnd) facts() (facts Facts) {
	if e.settings != nil {
		facts = e.settings.Facts()
		facts.Type = e.typeName
	}
	return facts
}

func endOf(types map[string]EndType) keys.Type[readEnd] {
	example, _ := suggested(types)
	return keys.ByType(slices.Sorted(maps.Keys(types)), example, func(end *readEnd, typeName string) keys.Set {
		*end = newReadEnd(typeName, types)
		return end.settings.Keys()
	})
}

func requireEnd(top *keys.Block, key string, types map[string]EndType) readEnd {
	_, example := suggested(types)
	return endOf(types).Read(top.Require(key, example))
}

func suggested(types map[string]EndType) (typeName, block string) {
	for name, t := range types {
		if t.Suggestion != "" {
			return name, t.Suggestion
		}
	}
	return "", ""
}

func (r *reader) rocketMQBlock() keys.Type[[2]readEnd] {
	return keys.BlockOf(func(ends *[2]readEnd) keys.Set {
		if r.catalog.SourceTypes[rocketMQ].New == nil {
			return nil
		}
		ends[0], ends[1] = newReadEnd(rocketMQ, r.catalog.SourceTypes), newReadEnd(rocketMQ, r.catalog.TargetTypes)
		return ends[0].RocketMQBlock(ends[0].settings, ends[1].settings)
	})
}

func (r *reader) endKeys() keys.Set {
	return keys.Set{
		keys.ByHand("source", endOf(r.catalog.SourceTypes), "The buffer, in which messages wait."),
		keys.ByHand("target", endOf(r.catalog.TargetTypes), "Where messages are released to."),
		keys.ByHand("rocketmq", r.rocketMQBlock(), "BufferBridge MQ's block, in place of `source` and `target`."),
		keys.Check(r.readEnds),
		keys.Optional(&r.s.DeadLetterTopic, "dead_letter_topic", keys.One("", r.readDeadLetterTopic),
			"A topic on the buffer's cluster, for messages that have expired or that the target refuses."),
		keys.Check(r.completeEnds),
		keys.Optional(&r.s.ReplyTopic, "reply_topic", keys.One("", r.readReplyTopic), "A topic on the buffer's cluster, for the target's answers.").
			IfEmpty("answers are not kept"),
	}
}

// readEnds reads the buffer and the target, either from the rocketmq block or from blocks of their own.
func (r *reader) readEnds(top *keys.Block) {
	var (
		ends        [2]readEnd
		targetBlock = top.Get("target")
		topicKey    = "topic"
	)
	switch {
	case !top.Get("source").Given() && !targetBlock.Given():
		targetBlock = top.Require("rocketmq", "{buffer_consumer_topic: ORDERS_BUFFER, …}; or the blocks source and target")
		topicKey = stored.BlockKey(stored.TargetPrefix, topicKey)
		ends = r.rocketMQBlock().Read(targetBlock)
	case top.Get("rocketmq").Given():
		top.Get("rocketmq").Redacted().Fail("give this block, or source and target; not both")
	default:
		ends[0] = requireEnd(top, "source", r.catalog.SourceTypes)
		ends[1] = requireEnd(top, "target", r.catalog.TargetTypes)
	}
	if ends[0].settings == nil || ends[1].settings == nil {
		return
	}
	r.buffer, r.target = ends[0], ends[1]
	if namer, ok := r.buffer.settings.(Namer); ok {
		namer.NameAfter(r.s.Name)
	}
	from, to := r.buffer.facts(), r.target.facts()
	if from.SameCluster(to) && to.Topic != "" && to.Topic == from.Topic {
		targetBlock.Peek(topicKey).Fail("that is the buffer, so messages would go round for ever: name another topic")
	}
}

func (r *reader) completeEnds(top *keys.Block) {
	if r.buffer.settings == nil {
		return
	}
	r.s.MaxAttempts = cmp.Or(r.s.MaxAttempts, r.target.MaxAttempts)
	for end, other := range r.eachEnd {
		if completer, ok := end.(Completer); ok {
			completer.Complete(top, r.s, other)
		}
	}
	r.s.Source, r.s.Target = NewEnd(r.buffer.typeName, r.buffer.settings), NewEnd(r.target.typeName, r.target.settings)
	if top.Get("rocketmq").Given() {
		r.s.RocketMQ = stored.JoinBlock(r.s.Source.Keys, r.s.Target.Keys)
		r.s.Source.Keys, r.s.Target.Keys = stored.SplitBlock(r.s.RocketMQ) // This is the order in which they read back.
	}
}

// checkEnds lets the drivers check their ends against the rest of the scheduler.
func (r *reader) checkEnds(top *keys.Block) {
	for end, other := range r.eachEnd {
		if checker, ok := end.(Checker); ok {
			checker.Check(top, r.s, other)
		}
	}
}

// eachEnd yields the settings of each end, with the facts of the other.
func (r *reader) eachEnd(yield func(Settings, Facts) bool) {
	if yield(r.buffer.settings, r.target.facts()) {
		yield(r.target.settings, r.buffer.facts())
	}
}

func (r *reader) readDeadLetterTopic(v keys.Value) string {
	if r.buffer.settings != nil && r.buffer.Topic.IsZero() {
		v.Fail("a buffer of type %s has no topics, and keeps its dead letters in its own way: remove this key", r.buffer.typeName)
		return ""
	}
	return r.readSideTopic(v)
}

func (r *reader) readReplyTopic(v keys.Value) string {
	switch {
	case r.buffer.settings == nil:
	case !r.target.facts().Answers:
		v.Fail("only a target of type http gives answers: remove this key")
	case !r.buffer.CanReply:
		v.Fail("a buffer of type %s has no topic for answers: remove this key", r.buffer.typeName)
	}
	return r.readSideTopic(v)
}

func (r *reader) divertTopicKey(into *string) keys.Key {
	read := func(v keys.Value) string {
		if r.buffer.CannotDivert {
			v.Fail("a buffer of type %s cannot divert: remove this key, and give another action", r.buffer.typeName)
		}
		return r.readSideTopic(v)
	}
	return keys.Optional(into, "divert_topic", keys.One("", read), "A topic on the buffer's cluster, for `divert`.")
}

const needsDivertTopic = "needs a topic to divert to: add a line such as divert_topic: ORDERS_EXCESS"

// readSideTopic reads the name of another topic on the buffer's cluster, for dead letters, replies or diverted messages.
func (r *reader) readSideTopic(v keys.Value) string {
	if r.buffer.Topic.IsZero() {
		return v.Text()
	}
	name := r.buffer.Topic.Read(v)
	from, to := r.buffer.facts(), r.target.facts()
	taken := []string{from.Topic, from.DeferTopic, r.s.DeadLetterTopic, r.s.ReplyTopic}
	if from.SameCluster(to) {
		taken = append(taken, to.Topic)
	}
	if name != "" && slices.Contains(taken, name) {
		v.Fail("name a topic that is neither the buffer nor the target, and has no other use")
	}
	return name
}
