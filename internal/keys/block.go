package keys

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/yamltext"
)

// Block is a YAML mapping that is being read.
type Block struct {
	Value

	entries map[string]entry // by key in lower case
	order   []string         // the keys of entries, in the order of the file
}

type entry struct{ key, value *yaml.Node }

// MaxKeys limits the keys in one block, including the blocks that it merges.
const MaxKeys = 1000

// Block reads the value as a mapping. It returns nil if the value is absent. If the value is not a mapping, it reports
// an error and returns nil.
func (v Value) Block() *Block { return v.BlockOfAtMost(MaxKeys) }

// BlockOfAtMost is like Block, with another limit on the keys.
func (v Value) BlockOfAtMost(most int) *Block {
	if v.Absent() {
		return nil
	}
	if v.node.Kind != yaml.MappingNode {
		v.Redacted().Fail("write a block of keys and values here")
		return nil
	}
	b := &Block{Value: v, entries: make(map[string]entry)}
	remaining := most
	if !b.addKeys(v.node, &remaining) {
		v.Fail("has more than %d keys, or merges itself", most)
		return nil
	}
	return b
}

// addKeys adds a mapping's own keys, and then the keys that it merges with <<. If a key occurs more than once, the first
// wins. Each key and each merge counts against remaining, which stops a mapping that merges itself. addKeys returns
// false when remaining runs out.
func (b *Block) addKeys(mapping *yaml.Node, remaining *int) bool {
	var merged []*yaml.Node
	ownLines := make(map[string]int)
	for pair := range slices.Chunk(mapping.Content, 2) {
		*remaining--
		if *remaining < 0 {
			return false
		}
		key, content := pair[0], unalias(pair[1])
		name := strings.ToLower(key.Value)
		earlierLine, repeated := ownLines[name]
		switch {
		case key.Tag == "!!merge" && content.Kind == yaml.SequenceNode:
			merged = append(merged, content.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, content)
		case repeated:
			b.at(key, nil).Fail("was already given on line %d: keep one of the two", b.lineOf(earlierLine))
		case b.entries[name].key == nil:
			b.entries[name] = entry{key, content}
			b.order = append(b.order, name)
		}
		ownLines[name] = key.Line
	}
	for _, node := range merged {
		*remaining--
		if unalias(node).Kind != yaml.MappingNode {
			b.Fail("<< can merge only blocks")
		} else if *remaining < 0 || !b.addKeys(unalias(node), remaining) {
			return false
		}
	}
	return true
}

// lineOf returns the line of the file to report. For JSON inside a string, that is the line of the string.
func (b *Block) lineOf(line int) int {
	if b.inString {
		return b.line
	}
	return line
}

func (b *Block) at(key, content *yaml.Node) Value {
	return Value{report: b.report, path: join(b.path, key.Value), line: b.lineOf(key.Line), node: content, inString: b.inString}
}

// Get returns the value of a key, which may be absent. The key must be in lower case.
func (b *Block) Get(key string) Value {
	if e, ok := b.entries[key]; ok {
		return b.at(e.key, e.value)
	}
	return Value{report: b.report, path: join(b.path, key), line: b.line}
}

// Require is like Get, but reports an error if the key is missing or blank. The error suggests example as a value. A
// blank key is absent from then on.
func (b *Block) Require(key, example string) Value {
	v := b.Get(key)
	if v.Absent() || yamltext.IsBlank(v.node) {
		if v.Given() {
			b.entries[key] = entry{b.entries[key].key, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}}
		}
		v.node = nil
		v.Fail("is missing: add a line such as %s: %s", key, example)
	}
	return v
}

// All returns the keys as they are written, and their values. It is for a block whose keys the user chooses.
func (b *Block) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, name := range b.order {
			if !yield(b.entries[name].key.Value, b.Get(name)) {
				return
			}
		}
	}
}

// HasErrors reports whether an error has been found in the file so far.
func (b *Block) HasErrors() bool { return b.report.errors > 0 }

// Read reads the declared keys and runs the checks, in their order. It then reports an error for each other key, and a
// warning for each key that has no value.
func (b *Block) Read(declared Set) {
	var known Set
	for _, key := range declared {
		applies := key.applies == nil || key.applies()
		switch {
		case applies:
			key.read(b)
		case key.instead == nil:
			continue
		case !b.Get(key.name).Absent():
			key.instead(b.Get(key.name))
		}
		if key.name != "" {
			known = append(known, key)
		}
	}
	for _, name := range b.order {
		i := slices.IndexFunc(known, func(key Key) bool { return key.name == name })
		switch {
		case i >= 0:
			warnIfEmpty(b.Get(name), known[i].ifEmpty)
		case !IsExtension(name):
			b.refuse(name, known)
		}
	}
}

// IsExtension reports whether a key is the user's own, and so is ignored. Such keys make room for YAML's anchors.
func IsExtension(key string) bool { return strings.HasPrefix(strings.ToLower(key), "x-") }

// warnIfEmpty also warns of an empty string, if the effect of that is known.
func warnIfEmpty(v Value, effect string) {
	if v.Absent() || effect != "" && yamltext.IsBlank(v.node) {
		v.WarnOnce("has no value, so " + cmp.Or(effect, "it is ignored") + ": give it one, or remove the key")
	}
}

func (b *Block) refuse(name string, known Set) {
	key := *b.entries[name].key
	// In {redis_password:hunter2} the space is missing, so YAML makes the value part of the key. Cut the value off,
	// because it may be a secret.
	var lacksSpace bool
	key.Value, _, lacksSpace = strings.Cut(key.Value, ":")
	place := b.at(&key, nil)
	switch {
	case strings.Contains(name, yamltext.NoBreakSpace):
		place.Fail(yamltext.NoBreakSpaceFix)
	case lacksSpace:
		place.Fail("put a space after the colon")
	default:
		place.Fail("unknown key: %s (keys that begin with x- are ignored)", b.suggest(name, known))
	}
}

// Peek returns a key of a block that has been read already, and does not report the block's problems again.
func (v Value) Peek(key string) Value {
	b := v.In(new(Report)).Block()
	if b == nil {
		return v.WithNode(nil)
	}
	return b.Get(key).In(v.report)
}
