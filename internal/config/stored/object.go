// Package stored has the forms in which releases have written a config to Temporal. A config's digest is a hash of that
// JSON, so not a byte of it may change: the first apply after an upgrade would undo every signal.
package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
)

// Object is a JSON object that keeps its keys in their order, and their values as they are.
type Object []Member

// Member is one key of an Object.
type Member struct {
	Key   string
	Value json.RawMessage
}

// Get returns nil for a key that is not there.
func (o Object) Get(key string) json.RawMessage {
	i := slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
	if i < 0 {
		return nil
	}
	return o[i].Value
}

// Without returns a copy that lacks the key.
func (o Object) Without(key string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return m.Key == key })
}

// MarshalJSON implements json.Marshaler.
func (o Object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, m := range o {
		key, _ := json.Marshal(m.Key) // Any string can be encoded.
		members[i] = slices.Concat(key, []byte(":"), m.Value)
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}")), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(text []byte) error {
	*o = nil
	decoder := json.NewDecoder(bytes.NewReader(text))
	first, err := decoder.Token()
	if err != nil || first == nil {
		return err
	}
	if first != json.Delim('{') {
		return errors.New("a block of the config is no JSON object")
	}
	for decoder.More() {
		key, errKey := decoder.Token()
		var m Member
		m.Key, _ = key.(string) // Anything else comes with an error.
		err = errors.Join(errKey, decoder.Decode(&m.Value))
		if err != nil {
			return err
		}
		*o = append(*o, m)
	}
	return nil
}
