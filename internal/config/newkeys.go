package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Workers of two builds run side by side during an upgrade. A worker of the first release drops any key that it does
// not know when it decodes a config, and would forward without that key. But it does refuse a scheduler type that it
// does not know. So the JSON of a config that uses newer keys names them in its type:
//
//	"type": "rocketmq_delay_scheduler with target.partitioner, target.timestamp"
//
// An older worker also passes the type on unchanged. So a newer worker can tell that keys were dropped on the way.
//
// A key is newer if its field has the struct tag `since`, or if it is in an End's Options. The stored configs and their
// digests have these names. A new key needs no tag, because later releases refuse any key that they do not know.

const newKeysSeparator = " with "

// plainScheduler is Scheduler without its JSON methods, so that those methods can call encoding/json without recursion.
type plainScheduler Scheduler

// MarshalJSON adds the newer keys to the type.
func (s *Scheduler) MarshalJSON() ([]byte, error) {
	plain := plainScheduler(*s)
	keys := slices.Concat(s.newKeys(), s.lostKeys)
	if len(keys) > 0 {
		plain.Type += newKeysSeparator + strings.Join(keys, ", ")
	}
	return json.Marshal(plain)
}

// UnmarshalJSON does not fail for a key that this build lacks, because the error would fail the workflow. It records
// the key instead, and CheckKeys reports it.
func (s *Scheduler) UnmarshalJSON(text []byte) error {
	*s = Scheduler{}
	unknownKey, err := decodeLeniently(text, (*plainScheduler)(s))
	if err != nil {
		return err
	}
	for _, end := range []*End{s.Source, s.Target} {
		if end != nil {
			unknownKey = cmp.Or(unknownKey, end.unknownKey)
		}
	}

	typeName, named, hasNewKeys := strings.Cut(s.Type, newKeysSeparator)
	s.Type = typeName
	if hasNewKeys {
		present := s.newKeys()
		for key := range strings.SplitSeq(named, ", ") {
			if !slices.Contains(present, key) {
				s.lostKeys = append(s.lostKeys, key)
			}
		}
	}
	if unknownKey != "" && s.lostKeys == nil {
		s.lostKeys = []string{unknownKey}
	}
	return nil
}

// decodeLeniently decodes the keys that T has. It returns the first key that T lacks, or "".
func decodeLeniently[T any](text []byte, into *T) (unknownKey string, err error) {
	errStrict := decodeStrictly(text, into)
	if errStrict == nil {
		return "", nil
	}
	unknownKey = strings.Trim(strings.TrimPrefix(errStrict.Error(), "json: unknown field "), `"`)
	return unknownKey, json.Unmarshal(text, into)
}

// CheckKeys fails if the config had keys that were lost when it was decoded, by this worker or by another.
func (s *Scheduler) CheckKeys() error {
	if len(s.lostKeys) == 0 {
		return nil
	}
	return fmt.Errorf("the config uses %s, which this worker or another is too old to know: "+
		"upgrade every worker, and then run `bufferbridge apply --force`", shorten(strings.Join(s.lostKeys, ", ")))
}

// newKeys returns the paths of the newer keys that the config uses, sorted.
func (s *Scheduler) newKeys() []string {
	keys := appendNewKeys(nil, reflect.ValueOf(s), "")
	slices.Sort(keys)
	return slices.Compact(keys)
}

func appendNewKeys(keys []string, v reflect.Value, prefix string) []string {
	v = reflect.Indirect(v)
	switch {
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			keys = appendNewKeys(keys, v.Index(i), prefix)
		}
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case value.IsZero():
			case field.Type == reflect.TypeFor[Options]():
				for _, key := range Options(value.String()).keys() {
					keys = append(keys, prefix+key)
				}
			case field.Tag.Get("since") != "":
				keys = append(keys, prefix+name)
			case field.Anonymous:
				keys = appendNewKeys(keys, value, prefix)
			case name != "":
				keys = appendNewKeys(keys, value, prefix+name+".")
			}
		}
	}
	return keys
}

// withoutNewKeys removes the list of newer keys from a type, which a user may have copied from the config query. The
// list is not needed here, because the reader checks the keys themselves.
func (v Value) withoutNewKeys() Value {
	if !v.Absent() {
		plain := *v.node
		plain.Value, _, _ = strings.Cut(plain.Value, newKeysSeparator)
		v.node = &plain
	}
	return v
}
