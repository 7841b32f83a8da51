// Package keys reads config files. Each key is declared once, as a Key. The reader, the JSON Schema, the hints for a
// misspelt key and the reference page all come from that declaration.
//
// A block's keys are declared by a function that binds them to fields, as package flag does:
//
//	keys.Set{
//		keys.Required(&s.Topic, "topic", keys.Text, "orders", "It must exist."),
//		keys.Optional(&s.Lanes, "lanes", keys.Integer(1, 64).Or(1), "How many loops run in parallel."),
//		keys.Check(s.checkLanes),
//	}
//
// Keys are read in that order, so a later one may depend on an earlier one. Such a function is also called just to
// describe the keys, and must therefore do nothing but declare.
package keys

import "slices"

// Key is the declaration of one key.
type Key struct {
	name, about string
	shape       shape
	required    bool
	// ifEmpty is the effect of giving the key no value.
	ifEmpty  string
	unlisted bool
	// group is the title of the Set that the key shares with other blocks.
	group string

	// applies is nil for a key that always does. Otherwise, instead is called in place of read.
	applies func() bool
	instead func(Value)
	read    func(*Block)
}

// Set is the keys of a block, and the checks between them.
type Set []Key

// Optional declares a key that may be left out. If it is, into gets the type's default, or else keeps its value.
func Optional[T any](into *T, name string, t Type[T], about string) Key {
	return Key{name: name, about: about, shape: t.shape, read: func(b *Block) { t.store(b.Get(name), into) }}
}

// Required declares a key that must be given. If it is not, the error suggests the example.
func Required[T any](into *T, name string, t Type[T], example, about string) Key {
	read := func(b *Block) { t.store(b.Require(name, example), into) }
	return Key{name: name, about: about, shape: t.shape, required: true, read: read}
}

// ByHand declares a key that a Check reads, because its meaning depends on other keys.
func ByHand[T any](name string, t Type[T], about string) Key {
	return Key{name: name, about: about, shape: t.shape, read: func(*Block) {}}
}

// Check is no key. It stands in a Set, and is called once the keys before it have been read.
func Check(check func(*Block)) Key { return Key{read: check} }

// ByDefault describes a default that is not one fixed value.
func (k Key) ByDefault(text string) Key {
	k.shape.byDefault = text
	return k
}

// IfEmpty names the effect of giving no value to a key that limits or protects something. A template can leave a key
// so, and the warning then says what follows.
func (k Key) IfEmpty(effect string) Key {
	k.ifEmpty = effect
	return k
}

// Unlisted keeps a key out of the schema, the hints and the reference. It is for keys that only programs write, and for
// those that are known only in order to be refused.
func (k Key) Unlisted() Key {
	k.unlisted = true
	return k
}

// When makes the key depend on those before it. If it does not apply and is given, instead is called with its value. If
// instead is nil, the key is then unknown.
func (k Key) When(applies func() bool, instead func(Value)) Key {
	k.applies = applies
	k.instead = instead
	k.required = false // A schema cannot tell whether it applies.
	return k
}

// When is Key.When for each key.
func (s Set) When(applies func() bool, instead func(Value)) Set {
	return s.each(func(k Key) Key { return k.When(applies, instead) })
}

// Shared marks keys that several blocks have. The reference lists them once, under the title.
func (s Set) Shared(title string) Set {
	return s.each(func(k Key) Key {
		k.group = title
		return k
	})
}

// listed leaves out the checks and the unlisted keys.
func (s Set) listed() Set {
	return slices.DeleteFunc(slices.Clone(s), func(k Key) bool { return k.name == "" || k.unlisted })
}

// AnyGiven reports whether the block has a value for any key of the set.
func (s Set) AnyGiven(b *Block) bool {
	return slices.ContainsFunc(s, func(k Key) bool { return k.name != "" && !b.Get(k.name).Absent() })
}

// Unlisted is Key.Unlisted for each key.
func (s Set) Unlisted() Set { return s.each(Key.Unlisted) }

func (s Set) each(change func(Key) Key) Set {
	changed := make(Set, len(s))
	for i, key := range s {
		changed[i] = change(key)
	}
	return changed
}
