package webhook

import (
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// RateLimitHeaders says in which headers an endpoint tells what is left of its limits. It has a Style, or else the names
// of two headers. The zero value reads none.
type RateLimitHeaders struct {
	Style     string `json:"style,omitempty"`
	Remaining string `json:"remaining,omitempty"`
	Reset     string `json:"reset,omitempty"`
}

// headerPair has the names of the headers for one limit.
type headerPair struct{ unit, remaining, reset string }

const styleIETF = "ietf"

var headerStyles = map[string][]headerPair{
	styleIETF: {{broker.UnitRequests, "RateLimit-Remaining", "RateLimit-Reset"}},
	"github":  {{broker.UnitRequests, "X-RateLimit-Remaining", "X-RateLimit-Reset"}},
	"openai": {
		{broker.UnitRequests, "X-RateLimit-Remaining-Requests", "X-RateLimit-Reset-Requests"},
		{"tokens", "X-RateLimit-Remaining-Tokens", "X-RateLimit-Reset-Tokens"},
	},
	"anthropic": {
		{broker.UnitRequests, "Anthropic-RateLimit-Requests-Remaining", "Anthropic-RateLimit-Requests-Reset"},
		{"tokens", "Anthropic-RateLimit-Tokens-Remaining", "Anthropic-RateLimit-Tokens-Reset"},
		{"input_tokens", "Anthropic-RateLimit-Input-Tokens-Remaining", "Anthropic-RateLimit-Input-Tokens-Reset"},
		{"output_tokens", "Anthropic-RateLimit-Output-Tokens-Remaining", "Anthropic-RateLimit-Output-Tokens-Reset"},
	},
}

func (h RateLimitHeaders) read(header http.Header) (all []broker.Remaining) {
	pairs := headerStyles[h.Style]
	if h.Remaining != "" {
		pairs = []headerPair{{broker.UnitRequests, h.Remaining, h.Reset}}
	}
	for _, pair := range pairs {
		remaining, reset := header.Get(pair.remaining), header.Get(pair.reset)
		if h.Style == styleIETF && remaining == "" {
			remaining, reset = tightestPolicy(header.Values("RateLimit"))
		}
		amount, err := strconv.ParseFloat(remaining, 64)
		if err == nil && amount >= 0 && amount < 1e15 { // Azure writes -1 for what it does not know.
			all = append(all, broker.Remaining{Unit: pair.unit, Amount: int64(amount), ResetsIn: resetsIn(reset, header)})
		}
	}
	return all
}

// resetsIn takes any form that a Retry-After can have. An amount with no reset is believed for a second.
func resetsIn(reset string, header http.Header) time.Duration {
	wait, understood := parseWait(reset, timeOfAnswer(header))
	if !understood || wait <= 0 {
		return time.Second
	}
	return min(wait, longestRetryAfter)
}

var (
	// The drafts have had two forms of the one header: `"burst";r=50;t=30, "day";r=900` and `remaining=50, reset=30`.
	policyRemaining = regexp.MustCompile(`(?:;\s*r|\bremaining)=(\d{1,15})`)
	policyReset     = regexp.MustCompile(`(?:;\s*t|\breset)=(\d{1,15})`)
)

// tightestPolicy returns the figures of the policy that has least left.
func tightestPolicy(lines []string) (remaining, reset string) {
	policies := []string{strings.Join(lines, ",")}
	if !strings.Contains(policies[0], "remaining=") {
		policies = strings.Split(policies[0], ",")
	}
	least := int64(math.MaxInt64)
	for _, policy := range policies {
		left := submatch(policyRemaining, policy)
		amount, err := strconv.ParseInt(left, 10, 64)
		if err == nil && amount < least {
			least = amount
			remaining, reset = left, submatch(policyReset, policy)
		}
	}
	return remaining, reset
}

func submatch(pattern *regexp.Regexp, text string) string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// waitForReset returns the wait that a 403 or a 429 stands for, if it says that nothing is left. GitHub throttles so.
func waitForReset(e *exchange, remaining []broker.Remaining) (wait retryAfter) {
	for _, r := range remaining {
		if r.Amount == 0 && (e.status == http.StatusForbidden || e.status == http.StatusTooManyRequests) {
			wait = retryAfter{present: true, understood: true, wait: max(wait.wait, r.ResetsIn)}
		}
	}
	return wait
}
