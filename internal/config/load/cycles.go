package load

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// output is a topic that a scheduler writes to.
type output struct {
	topicAt
	key keyRole
}

// outputs returns the topics to which a message can go from the buffer. With keepingTag, it leaves out a target that
// drops tags.
func (m *member) outputs(keepingTag bool) []output {
	var outputs []output
	add := func(key keyRole, end config.Facts, topic string) {
		for _, at := range locate(end, topic) {
			outputs = append(outputs, output{at, key})
		}
	}
	if !keepingTag || !m.target.BodyOnly {
		add(keyTarget, m.target, m.target.Topic)
	}
	add(keyDeadLetters, m.source, m.config.DeadLetterTopic)
	add(keyReplies, m.source, m.config.ReplyTopic)
	if m.config.Defers() {
		add(keyDeferTopic, m.source, m.source.DeferTopic)
	}
	for _, topic := range m.config.DivertTopics() {
		add(keyRules, m.source, topic)
	}
	return outputs
}

// vertex is a scheduler or a topic in the graph along which messages flow. Topics are vertices so that a topic with many
// writers and many readers does not need an edge for each pair of them.
type vertex struct {
	member *member
	topic  topicAt
}

// subscription is a topic and one tag of a filter. The tag is empty for a reader with no filter.
type subscription struct {
	topic topicAt
	tag   string
}

// cycles finds the schedulers whose messages would come back to their own buffer. A message keeps its tag, so it loops
// only if every filter on the way admits that tag. A scheduler does not count as a reader of its own defer topic,
// because it takes from that topic only the records that it deferred.
func cycles(members []*member) []conflict {
	readers := make(map[subscription][]*member)
	byTag := make(map[string][]vertex)
	for _, m := range members {
		tags := m.source.Tags
		if tags == nil {
			tags = []string{""}
		}
		for _, tag := range tags {
			byTag[tag] = append(byTag[tag], vertex{member: m})
			for _, topic := range locate(m.source, m.source.Topic) {
				readers[subscription{topic, tag}] = append(readers[subscription{topic, tag}], m)
			}
		}
	}
	next := func(from vertex, tags ...string) (to []vertex) {
		if from.member != nil {
			for _, out := range from.member.outputs(tags[len(tags)-1] != "") {
				to = append(to, vertex{topic: out.topicAt})
			}
			return to
		}
		for _, tag := range tags {
			for _, m := range readers[subscription{from.topic, tag}] {
				to = append(to, vertex{member: m})
			}
		}
		return to
	}

	var conflicts []conflict
	found := make(map[*member]bool)
	for _, tag := range slices.Sorted(maps.Keys(byTag)) {
		admitting := slices.Compact([]string{"", tag})
		edges := func(from vertex) []vertex { return next(from, admitting...) }
		for _, cycle := range cyclicComponents(byTag[tag], edges) {
			conflicts = append(conflicts, describeCycle(cycle, found)...)
		}
	}
	return conflicts
}

// describeCycle returns one conflict for each scheduler in a cycle. It skips the schedulers that were already found in
// another cycle, and adds the rest to found.
func describeCycle(cycle []vertex, found map[*member]bool) []conflict {
	var members []*member
	readerOf := make(map[topicAt]*member)
	for _, v := range cycle {
		if v.member == nil {
			continue
		}
		members = append(members, v.member)
		for _, topic := range locate(v.member.source, v.member.source.Topic) {
			readerOf[topic] = v.member
		}
	}

	const maxNames = 8
	var names []string
	for _, m := range members[:min(len(members), maxNames)] {
		names = append(names, m.Name)
	}
	if len(members) > maxNames {
		names = append(names, fmt.Sprintf("and %d more", len(members)-maxNames))
	}

	var conflicts []conflict
	for _, m := range members {
		if found[m] {
			continue
		}
		found[m] = true
		outputs := m.outputs(false)
		out := outputs[slices.IndexFunc(outputs, func(o output) bool { return readerOf[o.topicAt] != nil })]
		conflicts = append(conflicts, conflict{member: m, at: out.key, message: fmt.Sprintf(
			"%s reads %s, and from there messages come back to this buffer, so they would go round for ever (through %s): "+
				"change a topic to break the circle", readerOf[out.topicAt], out.topic, strings.Join(names, ", "))})
	}
	return conflicts
}

// cyclicComponents returns the strongly connected components that have more than one vertex and can be reached from
// the roots. It is Tarjan's algorithm, which visits each vertex and each edge once.
func cyclicComponents(roots []vertex, edges func(vertex) []vertex) (components [][]vertex) {
	const finished = -1
	var (
		stack []vertex
		depth = make(map[vertex]int) // on the stack, counted from 1
		visit func(vertex) (lowest int)
	)
	visit = func(v vertex) int {
		stack = append(stack, v)
		own := len(stack)
		depth[v] = own
		lowest := own
		for _, to := range edges(v) {
			switch depth[to] {
			case 0:
				lowest = min(lowest, visit(to))
			case finished:
			default:
				lowest = min(lowest, depth[to])
			}
		}
		if lowest < own {
			return lowest
		}
		component := stack[own-1:]
		for _, v := range component {
			depth[v] = finished
		}
		if len(component) > 1 {
			components = append(components, slices.Clone(component))
		}
		stack = stack[:own-1]
		return own
	}
	for _, root := range roots {
		if depth[root] == 0 {
			visit(root)
		}
	}
	return components
}
