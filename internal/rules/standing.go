package rules

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strings"
	"time"
	"unicode"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/frequency"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
)

// Standing shows how much of a rule's limit one key has used, for either kind of rule. The explain command prints it,
// and a diverted message carries it.
type Standing struct {
	Rule      string           `json:"rule"`
	Code      int              `json:"code"`
	Period    frequency.Period `json:"period"`
	Threshold int              `json:"threshold"`
	Action    apilimit.Action  `json:"action"`
	Count     int              `json:"count"`
	// FreesAt is when the key will have room. It is zero if the key has room now, or never will.
	FreesAt time.Time `json:"frees_at,omitzero"`
	// Events has the newest few of the counted events. Only a frequency rule has them.
	Events []frequency.Recorded `json:"events,omitempty"`
}

// shownEvents is the most events that a Standing lists.
const shownEvents = 20

// Explain returns a standing for each rule whose fields are all among the given values. It charges nothing.
func (g *Gate) Explain(ctx context.Context, values map[string]string) ([]Standing, error) {
	standings := []Standing{}
	for _, stage := range g.stages {
		more, err := stage.explain(ctx, values)
		if err != nil {
			return nil, err
		}
		standings = append(standings, more...)
	}
	return standings, g.fault()
}

var keySeed = maphash.MakeSeed()

// refusal returns the ruling for a message that is over the limit of a rule that drops, diverts or defers.
func refusal(hit Standing, r config.Reaction, key ...string) forward.Ruling {
	switch r.Action {
	case apilimit.Drop:
		return forward.Ruling{Action: forward.Drop}
	case apilimit.Divert:
		return forward.Ruling{Action: forward.Divert, Topic: r.DivertTopic, Explanation: hit.explanation()}
	default:
		pace := hit.Period.Length() / time.Duration(max(hit.Threshold, 1))
		v := forward.Ruling{Action: forward.Defer, FreesAt: hit.FreesAt, Pace: pace}
		for _, part := range append(key, hit.Rule) {
			v.Key = maphash.Comparable(keySeed, [2]uint64{v.Key, maphash.String(keySeed, part)})
		}
		return v
	}
}

// explanation encodes the standing as JSON that a broker accepts as a property. Control characters are escaped, and
// events are left out if needed, to leave room for the message's own properties.
func (s Standing) explanation() string {
	const longest = 4 << 10
	encoded, _ := json.Marshal(s) // It could fail only for a year outside 0 to 9999.
	for len(encoded) > longest && len(s.Events) > 0 {
		s.Events = s.Events[:len(s.Events)/2]
		encoded, _ = json.Marshal(s)
	}
	var text strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsControl(r) {
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	return text.String()
}
