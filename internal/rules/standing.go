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

// Standing is where a key stands under a rule of either kind. It is what `explain` prints, and what a diverted
// message carries.
type Standing struct {
	Rule      string           `json:"rule"`
	Code      int              `json:"code"`
	Period    frequency.Period `json:"period"`
	Threshold int              `json:"threshold"`
	Action    apilimit.Action  `json:"action"`
	Count     int              `json:"count"`
	// FreesAt is zero if there is room, or never will be.
	FreesAt time.Time `json:"frees_at,omitzero"`
	// Events are the newest few, of a frequency rule.
	Events []frequency.Recorded `json:"events,omitempty"`
}

// shownEvents is the most in a Standing.
const shownEvents = 20

// Explain returns the standings under the rules whose fields are all among the values.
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

// refusal is the verdict for a hit on a rule that does more than observe.
func refusal(hit Standing, r config.Reaction, key ...string) forward.Verdict {
	switch r.Action {
	case apilimit.Drop:
		return forward.Verdict{Action: forward.Drop}
	case apilimit.Divert:
		return forward.Verdict{Action: forward.Divert, Topic: r.DivertTopic, Explanation: hit.explanation()}
	default:
		v := forward.Verdict{Action: forward.Defer, FreesAt: hit.FreesAt, Pace: hit.Period.Length() / time.Duration(max(hit.Threshold, 1))}
		for _, part := range append(key, hit.Rule) {
			v.Key = maphash.Comparable(keySeed, [2]uint64{v.Key, maphash.String(keySeed, part)})
		}
		return v
	}
}

// explanation is JSON that a broker takes as a property: it has no control character, and leaves room for
// the message's own properties.
func (s Standing) explanation() string {
	const longest = 4 << 10
	encoded, _ := json.Marshal(s) // Text, numbers and times of this era always encode.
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
