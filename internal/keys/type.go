package keys

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Type is what a key's value may be. It reads such a value, and describes it.
type Type[T any] struct {
	shape shape
	// read is given a value that is there. If the result is not usable, it has reported why.
	read      func(Value) (_ T, usable bool)
	byDefault *T
}

// shape describes a Type.
type shape struct {
	form form
	// values says in a few words what may be written, and byDefault what holds otherwise.
	values, byDefault string
	options           []string // of a choice
	item              *shape   // of a list or a map
	// variants has the keys of a block: one variant with no name, or one for each value of its key type.
	variants func() []variant
	// orScalar means that one value may stand in place of the block.
	orScalar bool
	// title names a block that several keys share.
	title string
}

type variant struct {
	name string
	keys Set
}

type form int

const (
	formAny form = iota
	formText
	formTexts
	formNumber
	formBool
	formChoice
	formSecret
	formBlock
	formList
	formMap
)

// Read reads a value outside a Set. It returns the default if the value is absent or wrong.
func (t Type[T]) Read(v Value) (value T) {
	t.store(v, &value)
	return value
}

func (t Type[T]) store(v Value, into *T) {
	if t.byDefault != nil {
		*into = *t.byDefault
	}
	if v.Absent() {
		return
	}
	value, usable := t.read(v)
	if usable {
		*into = value
	}
}

// IsZero reports whether there is no type at all.
func (t Type[T]) IsZero() bool { return t.read == nil }

// Or gives the type a default.
func (t Type[T]) Or(value T) Type[T] {
	t.byDefault = &value
	return t.Implying(value)
}

// Implying names the default that the zero value stands for. Unlike that of Or, it is not stored.
func (t Type[T]) Implying(value T) Type[T] {
	t.shape.byDefault = "`" + strings.ReplaceAll(fmt.Sprint(value), " ", ", ") + "`"
	return t
}

// Titled marks a type of block that several keys have. The reference describes it once, under the title.
func (t Type[T]) Titled(title string) Type[T] {
	t.shape.title = title
	return t
}

// As returns a type that looks like t, and is read in another way.
func As[T, U any](t Type[T], read func(Value) U) Type[U] {
	return Type[U]{shape: t.shape, read: always(read)}
}

func always[T any](read func(Value) T) func(Value) (T, bool) {
	return func(v Value) (T, bool) { return read(v), true }
}

// BlockOf is the type of a block whose keys fill in a T.
func BlockOf[T any](declare func(*T) Set) Type[T] {
	variants := func() []variant { return []variant{{keys: declare(new(T))}} }
	return Type[T]{shape: shape{form: formBlock, variants: variants}, read: func(v Value) (value T, usable bool) {
		b := v.Block()
		if b != nil {
			b.Read(declare(&value))
		}
		return value, b != nil
	}}
}

// ByType is the type of a block whose key type decides which other keys it has. An error suggests the example for it.
func ByType[T any, Name ~string](names []Name, example Name, declare func(*T, Name) Set) Type[T] {
	choice := Choice(names...)
	withType := func(value *T, name Name) Set {
		typeKey := Key{name: "type", shape: choice.shape, required: true, read: func(*Block) {}}
		return append(Set{typeKey}, declare(value, name)...)
	}
	variants := func() (all []variant) {
		for _, name := range names {
			all = append(all, variant{string(name), withType(new(T), name)})
		}
		return all
	}
	return Type[T]{shape: shape{form: formBlock, options: choice.shape.options, variants: variants}, read: func(v Value) (value T, usable bool) {
		b := v.Block()
		if b == nil {
			return value, false
		}
		typeName := b.Require("type", string(example))
		name := choice.Read(typeName)
		if typeName.Absent() || name == "" {
			return value, false // Without a type, the other keys have no meaning.
		}
		b.Read(withType(&value, name))
		return value, true
	}}
}

// OrJust lets one value stand for a block that has only the named key.
func (t Type[T]) OrJust(key string) Type[T] {
	return t.orScalar(func(v Value) (Value, bool) {
		name := &yaml.Node{Kind: yaml.ScalarNode, Value: key, Line: v.line}
		v.node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{name, v.node}}
		return v, true
	})
}

// OrJSON lets a string that holds JSON stand for the block. An error suggests the example.
func (t Type[T]) OrJSON(example string) Type[T] {
	return t.orScalar(func(v Value) (Value, bool) {
		v = v.Redacted()
		var document yaml.Node
		err := yaml.Unmarshal([]byte(strings.TrimSpace(v.node.Value)), &document)
		if err != nil || len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
			v.Fail("is not a JSON object: write it like '%s'", example)
			return v, false
		}
		v.node = document.Content[0]
		v.inString = true
		return v, true
	})
}

func (t Type[T]) orScalar(asBlock func(Value) (Value, bool)) Type[T] {
	readBlock := t.read
	t.shape.orScalar = true
	t.read = func(v Value) (value T, usable bool) {
		if !v.IsScalar() {
			return readBlock(v)
		}
		block, ok := asBlock(v)
		if !ok {
			return value, false
		}
		return readBlock(block)
	}
	return t
}

// Pointer is like t, and leaves nil for a value that is absent or unusable.
func Pointer[T any](t Type[T]) Type[*T] {
	return Type[*T]{shape: t.shape, read: func(v Value) (*T, bool) {
		value, usable := t.read(v)
		return &value, usable
	}}
}

// List is the type of a list of at most so many items.
func List[T any](most int, item Type[T]) Type[[]T] {
	s := shape{form: formList, item: &item.shape, values: "a list of up to " + grouped(float64(most))}
	return Type[[]T]{shape: s, read: always(func(v Value) (values []T) {
		for _, each := range v.List(most) {
			value, usable := item.read(each)
			if usable {
				values = append(values, value)
			}
		}
		return values
	})}
}

// Map is the type of a block whose keys the user chooses, at most so many. The noun, such as "headers", is for errors.
// The values look like item. The function read gives each entry's name as it is to be kept, or "" to leave it out.
func Map[T, Item any](most int, noun string, item Type[Item], read func(name string, v Value) (string, T)) Type[map[string]T] {
	s := shape{form: formMap, item: &item.shape, values: "up to " + grouped(float64(most)) + " " + noun}
	return Type[map[string]T]{shape: s, read: func(v Value) (map[string]T, bool) {
		b := v.Block()
		if b == nil {
			return nil, false
		}
		if len(b.order) > most {
			v.Fail("has %d %s, and the limit is %d", len(b.order), noun, most)
			return nil, false
		}
		entries := make(map[string]T)
		for written, content := range b.All() {
			name, value := read(written, content)
			if name != "" {
				entries[name] = value
			}
		}
		return entries, len(entries) > 0
	}}
}

// Choice is the type of one of the options, in any letter case. The first is the default. Any other value reads as "".
func Choice[T ~string](options ...T) Type[T] {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = string(option)
	}
	return Type[T]{shape: shape{form: formChoice, options: names}, read: func(v Value) (T, bool) {
		text := v.OneLine()
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
		switch {
		case text == "":
			return "", false
		case i < 0:
			v.Fail("write one of: %s", strings.Join(names, ", "))
			return "", true
		default:
			return options[i], true
		}
	}}.Or(cmp.Or(options...))
}

// ChoiceUnlessFirst is like Choice, but reads the first option as "". A config then has one digest whether it names the
// default or not.
func ChoiceUnlessFirst[T ~string](options ...T) Type[T] {
	choice := Choice(options...)
	return As(choice, func(v Value) T {
		chosen := choice.Read(v)
		if chosen == options[0] {
			return ""
		}
		return chosen
	})
}

// WithoutDefault is for a Choice whose default depends on other keys.
func (t Type[T]) WithoutDefault() Type[T] {
	t.byDefault = nil
	t.shape.byDefault = ""
	return t
}
