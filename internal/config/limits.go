package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bufferbridge/bufferbridge/internal/expr"
	"github.com/bufferbridge/bufferbridge/internal/keys"
)

// Limit is one of a scheduler's limits, as a vendor states it: so much in any span of Period.
type Limit struct {
	// Name is what the limit counts, such as "tokens".
	Name   string        `json:"name"`
	Limit  int64         `json:"limit"`
	Period keys.Duration `json:"period"`
	// Counts is empty unless the target has batches, and the limit counts those.
	Counts string `json:"counts,omitempty"`
	// Cost and Actual are expressions. Without a Cost, a message costs 1.
	Cost   string `json:"cost,omitempty"`
	Actual string `json:"actual,omitempty"`
}

// LimitsStore is where the limits keep their counts.
type LimitsStore struct {
	Resource string `json:"resource"`
	RuleStore
}

// The values of a limit's counts.
const (
	CountsMessages = "messages"
	CountsRequests = "requests"
)

const (
	maxLimits          = 16
	longestLimitPeriod = 366 * 24 * time.Hour
)

// ID tells the limit from the scheduler's others, such as "tokens/1m". Its counts are stored under it.
func (l Limit) ID() string { return l.Name + "/" + l.Period.String() }

// String is for people, such as "40,000 tokens in 1m".
func (l Limit) String() string {
	return fmt.Sprintf("%s %s in %s", humanize.Comma(l.Limit), l.Name, l.Period)
}

// Varies reports whether messages differ in how much of the limit they use.
func (l Limit) Varies() bool { return l.Cost != "" || l.Actual != "" || l.Counts == CountsRequests }

// ReadsAnswers reports whether the scheduler needs the bodies of its target's answers.
func (s *Scheduler) ReadsAnswers() bool {
	return s.ReplyTopic != "" || slices.ContainsFunc(s.Limits, func(l Limit) bool { return l.Actual != "" })
}

func (r *reader) limitsKeys() keys.Set {
	s := r.s
	store := keys.Pointer(keys.BlockOf(func(store *LimitsStore) keys.Set {
		return r.ruleStoreKeys(&store.Resource, &store.RuleStore, OwnerLimits)
	}))
	return keys.Set{
		keys.Optional(&s.Limits, "limits", keys.List(maxLimits, keys.BlockOf(r.limitKeys)), "Limits on the whole scheduler, each over any span of its period.").
			IfEmpty("only the windows limit the rate"),
		keys.ByHand("limits_store", store, "Where `limits` keep their counts."),
		keys.Check(func(top *keys.Block) {
			given := top.Get("limits_store")
			switch {
			case len(s.Limits) > 0:
				s.LimitsStore = store.Read(given.OrEmptyBlock())
				if shared := s.LimitsStore; shared != nil && shared.Store == StoreMemory && shared.Resource != s.Name {
					given.Peek("resource").Fail("schedulers share limits only in Redis: add store: redis, or remove this key")
				}
				checkLimitsDiffer(top.Get("limits"), s.Limits)
			case !given.Absent():
				given.Redacted().Warn("has no effect without limits")
			}
		}),
	}
}

func checkLimitsDiffer(v keys.Value, limits []Limit) {
	for i, l := range limits {
		if slices.ContainsFunc(limits[:i], func(other Limit) bool { return other.ID() == l.ID() }) {
			v.Fail("has two limits on %s in %s: remove one, or give it another name", l.Name, l.Period)
		}
	}
}

var limitName = regexp.MustCompile(`^[\pL\pN _-]{0,64}$`)

func (r *reader) limitKeys(l *Limit) keys.Set {
	return keys.Set{
		keys.Required(&l.Limit, "limit", keys.Integer[int64](1, MaxMessages), "300", "The most in any period."),
		keys.Required(&l.Period, "period", keys.Length(time.Second, longestLimitPeriod), "1m", "It slides. A new period starts a new count."),
		keys.Optional(&l.Counts, "counts", keys.Choice(CountsMessages, CountsRequests), "A `batch` is one request."),
		keys.Optional(&l.Cost, "cost", ValueType(expr.OfMessage), "What a message takes from the limit, rounded up.").ByDefault("1").IfEmpty("each message costs 1"),
		keys.Optional(&l.Actual, "actual", ValueType(expr.OfAnswer), "Corrects the cost from the answer."),
		keys.Optional(&l.Name, "name", keys.Text, "What it counts, such as `tokens`.").ByDefault("`counts`, or `units`"),
		keys.Check(func(b *keys.Block) { r.completeLimit(b, l) }),
	}
}

func (r *reader) completeLimit(b *keys.Block, l *Limit) {
	target, period := r.target.facts(), b.Get("period")
	hasCost := l.Cost != "" || l.Actual != ""
	switch {
	case l.Period > 0 && strings.HasSuffix(period.OneLine(), "M"):
		period.Fail("could mean minutes or months: write m for minutes, or days, such as 30d")
	case !limitName.MatchString(l.Name):
		b.Get("name").Fail("write at most 64 letters, digits, spaces, _ and -")
	case hasCost && l.Counts == CountsRequests:
		b.Get("counts").Fail("a cost belongs to a message: remove this key, or cost and actual")
	case l.Actual != "" && !target.Answers:
		b.Get("actual").Fail("only a target of type http gives answers: remove this key")
	case l.Actual != "" && target.SharesAnswers:
		b.Get("actual").Fail("needs an answer for each message: give the target's batch its items")
	}
	if hasCost {
		l.Name = cmp.Or(l.Name, "units")
	}
	l.Name = cmp.Or(l.Name, l.Counts)
	if target.BatchSize == 0 || l.Counts == CountsMessages {
		l.Counts = ""
	}
}
