package frequency

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// Config holds the rules of one resource. It can be decoded from fctrl's config files.
type Config struct {
	// Resource names what is limited. Limiters with the same store and resource share their counts. They
	// should have the same rules, because each limiter drops the events that its own rules no longer need.
	Resource string `json:"resource" yaml:"resource" toml:"resource"`
	// RecordFields are stored with each admitted event, to explain later hits. Values are cut to 256 bytes.
	RecordFields []string `json:"record_fields,omitempty" yaml:"record_fields" toml:"record_fields"`
	Rules        []Rule   `json:"rules" yaml:"rules" toml:"rules"`
}

// Rule admits Threshold events in a Period, for each combination of the values of its Fields.
type Rule struct {
	// Name defaults to the rule's Summary.
	Name   string `json:"name" yaml:"name" toml:"name"`
	Period Period `json:"period" yaml:"period" toml:"period"`
	// A Threshold of 0 admits nothing.
	Threshold int `json:"threshold" yaml:"threshold" toml:"threshold"`
	// Code is any number that the caller chooses. It is returned with each hit of the rule.
	Code   int      `json:"code,omitempty" yaml:"code" toml:"code"`
	Fields []string `json:"fields" yaml:"fields" toml:"fields"`
	// Observe makes the rule report its hits and refuse nothing.
	Observe bool `json:"observe,omitempty" yaml:"observe" toml:"observe"`
}

// Limits on a Config.
const (
	MaxRules     = 100
	MaxFields    = 16 // in a rule's Fields, and in RecordFields
	MaxThreshold = math.MaxInt32
)

// Summary describes the rule, as in "4 per 10s by uid, ip".
func (r Rule) Summary() string {
	return fmt.Sprintf("%d per %s by %s", r.Threshold, r.Period, strings.Join(r.Fields, ", "))
}

func (c Config) check() error {
	switch {
	case c.Resource == "":
		return errors.New("name the resource")
	case len(c.Rules) > MaxRules:
		return fmt.Errorf("there are %d rules, and the limit is %d", len(c.Rules), MaxRules)
	case len(c.RecordFields) > MaxFields:
		return fmt.Errorf("there are %d record fields, and the limit is %d", len(c.RecordFields), MaxFields)
	}
	for i, rule := range c.Rules {
		if err := rule.check(); err != nil {
			return fmt.Errorf("rule %d (%s): %w", i+1, rule.Name, err)
		}
	}
	return nil
}

func (r Rule) check() error {
	length := r.Period.Length()
	switch {
	case length != 0 && length < time.Microsecond:
		return errors.New("the period is under a microsecond, or a multiple of Day, Week or Month, which are not lengths: " +
			"for seven days, write Sliding(7 * 24 * time.Hour)")
	case length < time.Millisecond || length > longest:
		return fmt.Errorf("the period is %s: %w", r.Period, errPeriod)
	case r.Threshold < 0 || r.Threshold > MaxThreshold:
		return fmt.Errorf("the threshold is %d: give one from 0 to %d", r.Threshold, MaxThreshold)
	case len(r.Fields) == 0 || len(r.Fields) > MaxFields || slices.Contains(r.Fields, ""):
		return fmt.Errorf("name from 1 to %d fields", MaxFields)
	default:
		return nil
	}
}
