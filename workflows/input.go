package workflows

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Control is the input of an operator's signal. Its JSON may also have "for", such as "2h", in place of
// "until"; a bare string is a reason, and a bare number a count.
type Control struct {
	Reason string `json:"reason,omitempty"`
	// ID is for the sender to find the signal among the status's Controls.
	ID string `json:"id,omitempty"`
	// Until ends a pause, an override or a release.
	Until time.Time `json:"until,omitzero"`
	// Shorten lets a pause end sooner than the one in force, which someone else may rely on.
	Shorten bool `json:"shorten,omitempty"`
	// Rate is that of an override or a release.
	Rate float64 `json:"rate,omitempty"`
	// Open has an override hold outside the windows too, and Clear ends one.
	Open  bool `json:"open,omitempty"`
	Clear bool `json:"clear,omitempty"`
	// Count is how many messages to release or to redrive.
	Count int64 `json:"count,omitempty"`
	// Position is where to seek to.
	broker.Position
	// ByFile marks a stop that the config files asked for, so that they can also undo it.
	ByFile bool `json:"x-file,omitempty"`
}

const (
	longestReason  = 1000
	longestID      = 100
	longestControl = 366 * 24 * time.Hour
)

// Check reports whether c is a sound input for a signal that is taken at now.
func (c Control) Check(signal string, now time.Time) error {
	allowed, example := controlFor(signal, c)
	switch {
	case example == "":
		return errors.New("the signals are update-config, pause, resume, stop, override, release, redrive and seek")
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
	case signal == SignalOverride && !c.Clear && (c.Rate == 0 || c.Until.IsZero()):
		return fmt.Errorf("give a rate above 0 and a time, as in %s; to send nothing, pause", example)
	case signal == SignalRelease && c.Count == 0:
		return fmt.Errorf("give a count, as in %s", example)
	case signal == SignalSeek:
		return checkPosition(c.Position, now)
	default:
		return nil
	}
}

func checkPosition(p broker.Position, now time.Time) error {
	switch given := slices.DeleteFunc([]bool{p.Offset != nil, !p.Time.IsZero(), p.Earliest}, func(is bool) bool { return !is }); {
	case len(given) != 1:
		return errors.New("give one of offset, time and earliest")
	case p.Offset != nil && p.Partition == nil:
		return errors.New("an offset needs its partition")
	case p.Offset != nil && *p.Offset < 0 || p.Partition != nil && *p.Partition < 0:
		return errors.New("partitions and offsets count from 0")
	case p.Time.Sub(now) > time.Minute: // Clocks differ.
		return fmt.Errorf("%s is yet to come, so every message would be skipped: check its zone", p.Time.Format(time.RFC3339))
	default:
		return nil
	}
}

// controlFor returns the part of c that a signal takes, and an example of its input.
func controlFor(signal string, c Control) (allowed Control, example string) {
	allowed = Control{Reason: c.Reason, ID: c.ID}
	switch signal {
	case SignalPause:
		allowed.Until, allowed.Shorten, example = c.Until, c.Shorten, `{"for": "2h", "reason": "…"}`
	case SignalResume:
		example = `{"reason": "…"}`
	case SignalStop:
		allowed.ByFile, example = c.ByFile, `{"reason": "…"}`
	case SignalOverride:
		if allowed.Clear, example = c.Clear, `{"rate": 50, "for": "1h", "open": true} or {"clear": true}`; !c.Clear {
			allowed.Rate, allowed.Until, allowed.Open = c.Rate, c.Until, c.Open
		}
	case SignalRelease:
		allowed.Count, allowed.Rate, allowed.Until, example = c.Count, c.Rate, c.Until, `{"count": 10}`
	case SignalRedrive:
		allowed.Count, example = c.Count, `{"count": 100}`
	case SignalSeek:
		allowed.Position, example = c.Position, `{"partition": 0, "offset": 42}, {"time": "2027-01-04T09:00:00Z"} or {"earliest": true}`
	}
	return allowed, example
}

// typedControl is a Control as a person may write it: numbers may be quoted.
type typedControl struct {
	Control
	For   *config.Duration `json:"for"`
	Rate  json.Number      `json:"rate"`
	Count json.Number      `json:"count"`
}

//workflowcheck:ignore
func decodeControl(l letter, now time.Time) (Control, error) {
	var typed typedControl
	counted := l.Name == SignalRelease || l.Name == SignalRedrive
	var err error
	if len(l.Input) > 0 && (!counted || json.Unmarshal(l.Input, &typed.Count) != nil) && json.Unmarshal(l.Input, &typed.Reason) != nil {
		decoder := json.NewDecoder(bytes.NewReader(l.Input))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&typed)
	}
	c := typed.Control
	if err == nil && typed.Rate != "" {
		c.Rate, err = typed.Rate.Float64()
	}
	if err == nil && typed.Count != "" {
		if c.Count, err = typed.Count.Int64(); c.Count == 0 {
			c.Count = -1 // Written out, it must not pass for "all".
		}
	}
	switch _, example := controlFor(l.Name, c); {
	case err != nil && example != "":
		return Control{}, fmt.Errorf("the input cannot be read; send one such as %s", example)
	case typed.For != nil && !c.Until.IsZero():
		return c, errors.New("give for or until, not both")
	case typed.For != nil:
		c.Until = now.Add(time.Duration(*typed.For))
	}
	return c, c.Check(l.Name, now)
}

//workflowcheck:ignore
func decodeOrigin(input []byte) (origin Origin) {
	if json.Unmarshal(input, &origin) != nil {
		return Origin{} // Plan will say what is wrong.
	}
	return origin
}
