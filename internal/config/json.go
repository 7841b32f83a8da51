package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// plainScheduler is Scheduler without its JSON methods, so that those methods can call encoding/json without recursion.
type plainScheduler Scheduler

// MarshalJSON names the lost keys in the type, so that every worker that gets the config refuses it.
func (s *Scheduler) MarshalJSON() ([]byte, error) { return s.encode(s.lostKeys), nil }

func (s *Scheduler) encode(namedInType []string) []byte {
	plain := plainScheduler(*s)
	plain.Type = stored.JoinType(s.Type, namedInType)
	if s.RocketMQ != nil {
		plain.Source, plain.Target = nil, nil
	}
	encoded, _ := json.Marshal(plain) // This cannot fail, because every field was read from text.
	return encoded
}

// UnmarshalJSON does not fail for a key that this build lacks, because the error would fail the workflow. It records
// the key instead, and Catalog.CheckKeys reports it.
func (s *Scheduler) UnmarshalJSON(text []byte) error {
	*s = Scheduler{}
	unknownKey, err := decodeLeniently(text, (*plainScheduler)(s))
	if err != nil {
		return err
	}
	if s.RocketMQ != nil {
		buffer, target := stored.SplitBlock(s.RocketMQ)
		s.Source, s.Target = &End{rocketMQ, buffer}, &End{rocketMQ, target}
	}
	s.Type, s.lostKeys = stored.SplitType(s.Type)
	if s.lostKeys != nil {
		present := stored.NamedKeys(text)
		s.lostKeys = slices.DeleteFunc(s.lostKeys, func(key string) bool { return slices.Contains(present, key) })
	}
	if len(s.lostKeys) == 0 {
		s.lostKeys = unknownKey
	}
	return nil
}

// decodeLeniently decodes the keys that T has. It returns the first key that T lacks, if there is one.
func decodeLeniently[T any](text []byte, into *T) (unknownKey []string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	errStrict := decoder.Decode(into)
	if errStrict == nil {
		return nil, nil
	}
	name := strings.Trim(strings.TrimPrefix(errStrict.Error(), "json: unknown field "), `"`)
	return []string{name}, json.Unmarshal(text, into)
}

// CheckKeys fails if the config has a key that this build lacks, or had one that another worker dropped.
func (c Catalog) CheckKeys(s *Scheduler) error {
	unknown := slices.Concat(s.lostKeys, unknownKeyOf(s.Source, c.SourceTypes), unknownKeyOf(s.Target, c.TargetTypes))
	if len(unknown) == 0 {
		return nil
	}
	return fmt.Errorf("the config uses %s, which this worker or another is too old to know: "+
		"upgrade every worker, and then run `bufferbridge apply --force`", keys.Shorten(strings.Join(unknown, ", ")))
}

func unknownKeyOf(end *End, types map[string]EndType) []string {
	_, unknownKey := end.decode(types)
	return unknownKey
}

// Digest is a short hash of everything in the config.
func (s *Scheduler) Digest() string {
	sum := sha256.Sum256(s.encode(slices.Concat(stored.NamedKeys(s.encode(nil)), s.lostKeys)))
	return hex.EncodeToString(sum[:8])
}

// EndsDigest returns a hash that changes when the scheduler's topics change, or the settings of its buffer or target.
func (s *Scheduler) EndsDigest() string {
	ends := Scheduler{
		Type: s.Type, RocketMQ: s.RocketMQ, Source: s.Source, Target: s.Target,
		DeadLetterTopic: s.DeadLetterTopic, ReplyTopic: s.ReplyTopic, Options: s.Options,
	}
	return ends.Digest() + strings.Join(s.DivertTopics(), ",")
}

// ParseJSON reads a scheduler's config as a workflow receives it. The name is that of the workflow's scheduler. The zone,
// which may be empty, is the default for a config that names none. The scheduler is nil if there is any error.
func ParseJSON(text []byte, name, zone string, catalog Catalog) (*Scheduler, keys.Problems) {
	var compact bytes.Buffer
	err := json.Compact(&compact, text)
	if err != nil || !bytes.HasPrefix(compact.Bytes(), []byte("{")) {
		return nil, keys.Problems{{Message: "send the config as one JSON object, as the config query and `bufferbridge render` print it"}}
	}
	report := &keys.Report{Hints: catalog.Hints()}
	top := report.ParseJSON(compact.Bytes())
	if top == nil {
		return nil, report.Problems
	}
	if v := top.Get("name"); !v.Absent() && v.Text() != name {
		v.Fail("this workflow is scheduler %q: write that, or leave the name out", name)
	}
	s := &Scheduler{Name: name, Type: catalog.schedulerType().Read(withoutNamedKeys(top.Get("type"))), Timezone: zone}
	if s.Type == "" {
		return nil, report.Problems
	}
	r := &reader{catalog: catalog, s: s}
	top.Read(append(r.keys(), keys.ByHand("name", keys.Text, ""), keys.ByHand("type", keys.Text, "")))
	if s.Timezone == "" && top.Get("timezone").Absent() {
		top.Require("timezone", `"Asia/Shanghai"`)
	}
	if report.Errors() > 0 {
		return nil, report.Problems
	}
	return s, report.Problems
}

// withoutNamedKeys returns the plain type. The names are not needed here, because the reader checks the keys themselves.
func withoutNamedKeys(typeName keys.Value) keys.Value {
	if typeName.Absent() {
		return typeName
	}
	plain := *typeName.Node()
	plain.Value, _ = stored.SplitType(plain.Value)
	return typeName.WithNode(&plain)
}
