package config

import (
	"maps"
	"slices"
)

// readEnds reads the buffer, the target and the dead-letter topic. The first two come either from the rocketmq block,
// or from the blocks source and target.
func (r schedulerReader) readEnds(top *Block, s *Scheduler) {
	var targetTopic Value
	legacy, source, target := top.Get("rocketmq"), top.Get("source"), top.Get("target")
	switch {
	case source.node == nil && target.node == nil:
		targetTopic = r.readRocketMQBlock(top, s)
	case legacy.node != nil:
		legacy.Redacted().Fail("give this block, or source and target; not both")
	default:
		source = top.Require("source", "{type: kafka, address: HOST:9092, topic: orders-buffer, group: bridge}")
		s.Source, _ = readEnd(source, r.catalog.SourceTypes)
		target = top.Require("target", "{type: kafka, address: HOST:9092, topic: orders}")
		s.Target, targetTopic = readEnd(target, r.catalog.TargetTypes)
	}

	deadLetters := top.Get("dead_letter_topic")
	from, to := s.Ends()
	if from == nil || to == nil {
		s.Source, s.Target = nil, nil
		return
	}
	for _, endType := range []EndType{r.catalog.SourceTypes[from.Type], r.catalog.TargetTypes[to.Type]} {
		if endType.SetDefaults != nil {
			endType.SetDefaults(s)
		}
	}
	if from.SameCluster(to) && to.Topic != "" && to.Topic == from.Topic {
		targetTopic.Fail("that is the buffer, so messages would go round for ever: name another topic")
	}
	s.DeadLetterTopic = r.readDeadLetterTopic(deadLetters, s)
}

// readRocketMQBlock reads the rocketmq block into s, and returns the Value of the target's topic.
func (r schedulerReader) readRocketMQBlock(top *Block, s *Scheduler) Value {
	v := top.Require("rocketmq", "{buffer_consumer_topic: ORDERS_BUFFER, …}; or the blocks source and target")
	b := v.Block()
	if b == nil {
		return v
	}
	defer b.Done()
	return r.catalog.SourceTypes[BrokerRocketMQ].ReadRocketMQBlock(b, s)
}

// readEnd reads a source or target block. It also returns the Value of the topic, for reporting problems there.
func readEnd(v Value, types map[Broker]EndType) (_ *End, topic Value) {
	b := v.Block()
	if b == nil {
		return nil, v
	}
	typeName := b.Require("type", "kafka")
	end := &End{Type: Choice(typeName, slices.Sorted(maps.Keys(types))...)}
	if typeName.Absent() || end.Type == "" {
		return nil, v // Without a type, the other keys have no meaning.
	}
	defer b.Done()
	endType := types[end.Type]
	if endType.ReadTopic != nil {
		topic = b.Require("topic", "orders")
		end.Topic = endType.ReadTopic(topic)
	}
	endType.Read(b, end)
	return end, topic
}

func (r schedulerReader) readDeadLetterTopic(key Value, s *Scheduler) string {
	buffer, _ := s.Ends()
	bufferType := r.catalog.SourceTypes[buffer.Type]
	if bufferType.ReadTopic == nil && !key.Absent() {
		key.Fail("a buffer of type %s has no topics, and keeps its dead letters in its own way: remove this key", buffer.Type)
		return ""
	}
	name := r.readSideTopic(key, s)
	if name == "" && bufferType.DefaultDeadLetterTopic != nil {
		return bufferType.DefaultDeadLetterTopic(key, buffer)
	}
	return name
}

// readSideTopic reads the name of another topic on the buffer's cluster, for dead letters or for diverted messages.
func (r schedulerReader) readSideTopic(v Value, s *Scheduler) string {
	from, to := s.Ends()
	if from == nil || r.catalog.SourceTypes[from.Type].ReadTopic == nil {
		return v.Text()
	}
	name := r.catalog.SourceTypes[from.Type].ReadTopic(v)
	taken := []string{from.Topic, from.DeferTopic, s.DeadLetterTopic}
	if from.SameCluster(to) {
		taken = append(taken, to.Topic)
	}
	if name != "" && slices.Contains(taken, name) {
		v.Fail("name a topic that is neither the buffer nor the target, and has no other use")
	}
	return name
}

// checkEnds lets the drivers check their ends against the rest of the scheduler.
func (r schedulerReader) checkEnds(top *Block, s *Scheduler) {
	source, target := s.Ends()
	if source == nil {
		return
	}
	for _, endType := range []EndType{r.catalog.SourceTypes[source.Type], r.catalog.TargetTypes[target.Type]} {
		if endType.Check != nil {
			endType.Check(top, s)
		}
	}
}
