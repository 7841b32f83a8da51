package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// Control is the input of an operator's signal. Its JSON may have a duration in "for", such as "2h", in place of
// "until". A bare JSON string is read as the reason, or in a skip as the source id, and a bare number as the count.
type Control struct {
	Reason string `json:"reason,omitempty"`
	// ID lets the sender find this signal in the status's Controls.
	ID string `json:"id,omitempty"`
	// Until ends a pause, an override or a release.
	Until time.Time `json:"until,omitzero"`
	// Shorten lets this pause end sooner than the pause in force. Without it the longer pause stays, because someone
	// else may rely on it.
	Shorten bool `json:"shorten,omitempty"`
	// Rate is the messages per second of an override or a release.
	Rate float64 `json:"rate,omitempty"`
	// Open makes an override apply outside the windows too. Clear ends the override in force.
	Open  bool `json:"open,omitempty"`
	Clear bool `json:"clear,omitempty"`
	// IgnoreBackpressure makes an override send at its rate whatever the downstream's readings are.
	IgnoreBackpressure bool `json:"ignore_backpressure,omitempty"`
	// Count is how many messages to release or to redrive, or how many were cancelled.
	Count int64 `json:"count,omitempty"`
	// IgnoreExpiry makes a redrive's messages be sent however old they are.
	IgnoreExpiry bool `json:"ignore_expiry,omitempty"`
	// Choose limits a redrive to some of the dead letters. Discard drops those, in place of moving them.
	Choose  *broker.Choice `json:"choose,omitempty"`
	Discard bool           `json:"discard,omitempty"`
	// SourceID names the message to skip.
	SourceID string `json:"source_id,omitempty"`
	// Position is where to seek to.
	broker.Position
	// ByFile marks a stop that the config files asked for, so that they can also undo it.
	ByFile bool `json:"x-file,omitempty"`
	// By is who sent the signal. It travels in the ActorHeader, and is no part of the input.
	By string `json:"-"`
}

const (
	longestReason  = 1000
	longestID      = 100
	longestChoice  = 1000
	longestControl = 366 * 24 * time.Hour
)

// Check returns an error unless c is a valid input for the named signal, when handled at now.
func (c Control) Check(signalName string, now time.Time) error {
	allowed, example := controlFor(signalName, c)
	switch {
	case example == "":
		return errors.New("the signals are update-config, pause, resume, stop, override, release, redrive, seek and skip")
	case c != allowed:
		return fmt.Errorf("the input has a key that this signal does not take; send one such as %s", example)
	case len(c.Reason) > longestReason || len(c.ID) > longestID:
		return fmt.Errorf("give a reason of at most %d bytes, and an id of at most %d", longestReason, longestID)
	case !c.Until.IsZero() && !c.Until.After(now):
		return fmt.Errorf("its end, %s, has passed", c.Until.Format(time.RFC3339))
	case c.Until.Sub(now) > longestControl:
		return errors.New("give a time of at most a year")
	case c.Rate != 0 && (math.IsNaN(c.Rate) || c.Rate < config.MinRate || c.Rate > config.MaxRate):
		return errors.New("give a rate from 0.000001 to 1000000000")
	case c.Count < 0 || c.Count > config.MaxMessages:
		return fmt.Errorf("give a count from 1 to %d", config.MaxMessages)
	case signalName == SignalOverride && !c.Clear && (c.Rate == 0 || c.Until.IsZero()):
		return fmt.Errorf("give a rate above 0 and a time, as in %s; to send nothing, pause", example)
	case signalName == SignalRelease && c.Count == 0:
		return fmt.Errorf("give a count, as in %s", example)
	case signalName == SignalSkip && (c.SourceID == "" || len(c.SourceID) > longestChoice):
		return fmt.Errorf("give the message's source id, of at most %d bytes, as in %s", longestChoice, example)
	case c.Discard && c.Choose == nil:
		return errors.New(`a discard must choose its letters, as in {"discard": true, "choose": {"cause": "expired"}}`)
	case c.Choose != nil:
		return checkChoice(*c.Choose)
	case signalName == SignalSeek:
		return checkPosition(c.Position, now)
	default:
		return nil
	}
}

var keyDigestPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

//workflowcheck:ignore
func checkChoice(c broker.Choice) error {
	switch {
	case c == broker.Choice{}:
		return errors.New("choose by key_digest, source_id, cause, since or until")
	case c.KeyDigest != "" && !keyDigestPattern.MatchString(c.KeyDigest):
		return errors.New("key_digest must be the key's SHA-256, in lower-case hexadecimal")
	case len(c.SourceID) > longestChoice || len(c.Cause) > longestChoice:
		return fmt.Errorf("give a source id and a cause of at most %d bytes each", longestChoice)
	default:
		return nil
	}
}

func checkPosition(p broker.Position, now time.Time) error {
	given := slices.DeleteFunc([]bool{p.Offset != nil, !p.Time.IsZero(), p.Earliest}, func(is bool) bool { return !is })
	switch {
	case len(given) != 1:
		return errors.New("give one of offset, time and earliest")
	case p.Offset != nil && p.Partition == nil:
		return errors.New("an offset needs its partition")
	case p.Offset != nil && *p.Offset < 0 || p.Partition != nil && *p.Partition < 0:
		return errors.New("partitions and offsets count from 0")
	case p.Time.Sub(now) > time.Minute: // The minute allows for clock skew.
		return fmt.Errorf("%s is yet to come, so every message would be skipped: check its zone", p.Time.Format(time.RFC3339))
	default:
		return nil
	}
}

// controlFor returns c with only the fields that the named signal takes, and an example of that signal's input. The
// example is empty for an unknown signal.
func controlFor(signalName string, c Control) (allowed Control, example string) {
	allowed = Control{Reason: c.Reason, ID: c.ID, By: c.By}
	switch signalName {
	case SignalPause:
		allowed.Until, allowed.Shorten = c.Until, c.Shorten
		example = `{"for": "2h", "reason": "…"}`
	case SignalResume:
		example = `{"reason": "…"}`
	case SignalStop:
		allowed.ByFile = c.ByFile
		example = `{"reason": "…"}`
	case SignalOverride:
		allowed.Clear = c.Clear
		if !c.Clear {
			allowed.Rate, allowed.Until, allowed.Open = c.Rate, c.Until, c.Open
			allowed.IgnoreBackpressure = c.IgnoreBackpressure
		}
		example = `{"rate": 50, "for": "1h", "open": true} or {"clear": true}`
	case SignalRelease:
		allowed.Count, allowed.Rate, allowed.Until = c.Count, c.Rate, c.Until
		example = `{"count": 10}`
	case SignalRedrive:
		allowed.Count, allowed.IgnoreExpiry = c.Count, c.IgnoreExpiry
		allowed.Choose = c.Choose
		allowed.Discard = c.Discard
		example = `{"count": 100}`
	case SignalSeek:
		allowed.Position = c.Position
		example = `{"partition": 0, "offset": 42}, {"time": "2027-01-04T09:00:00Z"} or {"earliest": true}`
	case SignalSkip:
		allowed.SourceID = c.SourceID
		example = `{"source_id": "…"}`
	case SignalCancelled:
		allowed.Count = c.Count
		example = `{"count": 100}`
	case SignalKeyPaused, SignalKeyResumed:
		example = `{}`
	}
	return allowed, example
}

// typedControl is a Control as a person may write it: numbers may be quoted.
type typedControl struct {
	Control
	For   *keys.Duration `json:"for"`
	Rate  json.Number    `json:"rate"`
	Count json.Number    `json:"count"`
}

// decode reads a signal's input, which may be empty, a bare count, a bare string or an object.
//
//workflowcheck:ignore
func (t *typedControl) decode(sig signal) error {
	if len(sig.Input) == 0 {
		return nil
	}
	if sig.Name == SignalRelease || sig.Name == SignalRedrive {
		if err := json.Unmarshal(sig.Input, &t.Count); err == nil {
			return nil
		}
	}
	bare := &t.Reason
	if sig.Name == SignalSkip {
		bare = &t.SourceID
	}
	if err := json.Unmarshal(sig.Input, bare); err == nil {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(sig.Input))
	decoder.DisallowUnknownFields()
	return decoder.Decode(t)
}

// decodeControl decodes and checks the input of an operator's signal.
//
//workflowcheck:ignore
func decodeControl(sig signal, now time.Time) (Control, error) {
	var typed typedControl
	err := typed.decode(sig)
	c := typed.Control
	c.By = sig.By
	if err == nil && typed.Rate != "" {
		c.Rate, err = typed.Rate.Float64()
	}
	if err == nil && typed.Count != "" {
		c.Count, err = typed.Count.Int64()
		if c.Count == 0 {
			c.Count = -1 // Check refuses this. An explicit 0 must not be taken for a missing count, which means "all".
		}
	}
	_, example := controlFor(sig.Name, c)
	switch {
	case err != nil && example != "":
		return Control{By: sig.By}, fmt.Errorf("the input cannot be read; send one such as %s", example)
	case typed.For != nil && !c.Until.IsZero():
		return c, errors.New(`give "for" or "until", not both`)
	case typed.For != nil:
		c.Until = now.Add(time.Duration(*typed.For))
	}
	return c, c.Check(sig.Name, now)
}

//workflowcheck:ignore
func decodeOrigin(input []byte) (origin Origin) {
	if err := json.Unmarshal(input, &origin); err != nil {
		return Origin{} // The Plan activity reads the same input, and reports what is wrong.
	}
	return origin
}
