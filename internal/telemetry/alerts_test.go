package telemetry

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
)

type alertRule struct {
	Alert, Expr string
	Labels      struct{ Severity string }
}

func alertRules(t *testing.T) map[string]alertRule {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alertRule } }
	require.NoError(t, yaml.Unmarshal([]byte(read(t, alertsPath)), &file))
	rules := make(map[string]alertRule)
	for _, rule := range file.Groups[0].Rules {
		rules[strings.TrimPrefix(rule.Alert, "BufferBridge")] = rule
	}
	return rules
}

// alertConcerns has, for each alert, the concern that `status` shows when it fires.
var alertConcerns = map[string]status.Code{
	"NothingMoving": "nothing_moving", "HeldBack": "held_by_backpressure", "NoReading": "no_reading", "PartFailing": "part_failing",
	"OpeningLate": "late_opening", "NoWorker": "no_worker", "NoAnswer": "no_answer", "LimiterHolding": "limiter_holding",
	"ReloadRefused": "config_refused", "DeadLettersRising": "new_dead_letters", "MessagesLost": "messages_lost",
	"RetentionRisk": "retention_risk", "BacklogUnreadable": "backlog_unreadable", "NextWindowFailing": "next_window_failing",
	"CalendarRunsOut": "calendar_runs_out", "PauseForgotten": "long_pause", "BufferFull": "buffer_full",
	"MessageBlocked": "message_stuck", "FallingBehind": "slow_opening", "KeysHeld": "keys_held",
}

func TestEachAlertIsAsSevereAsItsConcern(t *testing.T) {
	rules := alertRules(t)
	delete(rules, "StatusUnknown") // It fires when there is no status.
	require.Len(t, rules, len(alertConcerns))
	severities := map[status.Level]string{status.Warning: "warning", status.Trouble: "critical"}
	for name, rule := range rules {
		require.Contains(t, status.Declared, alertConcerns[name], name)
		require.Equal(t, severities[status.Declared[alertConcerns[name]].Level], rule.Labels.Severity, name)
	}
}

func TestTheAlertsAndTheDashboardNameOnlyCodesThatExist(t *testing.T) {
	matchers := regexp.MustCompile(`concern=~?\\?"([\w|]+)`).FindAllStringSubmatch(read(t, alertsPath)+read(t, dashboardPath), -1)
	require.NotEmpty(t, matchers)
	for _, matcher := range matchers {
		for code := range strings.SplitSeq(matcher[1], "|") {
			require.Contains(t, status.Declared, status.Code(code))
		}
	}
	rules := alertRules(t)
	for alert, state := range map[string]string{
		"NoWorker": string(status.StateNoWorker), "NoAnswer": string(status.StateUnknown),
		"ReloadRefused": string(status.StateFailed), "NothingMoving": string(report.Deferring + "|" + report.Limited + "|" + report.Withheld),
	} {
		require.Regexp(t, `\{state=~?"`+regexp.QuoteMeta(state)+`"\}`, rules[alert].Expr)
	}
}

func TestTheAlertsKeepToTheThresholdsOfTheirConcerns(t *testing.T) {
	rules := alertRules(t)
	// threshold reads the first comparison of a rule, with a product of seconds such as 24 * 3600.
	threshold := func(alert string) time.Duration {
		length := time.Second
		for factor := range strings.SplitSeq(regexp.MustCompile(`[<>] (\d+( \* \d+)*)`).FindStringSubmatch(rules[alert].Expr)[1], " * ") {
			n, err := strconv.Atoi(factor)
			require.NoError(t, err)
			length *= time.Duration(n)
		}
		return length
	}
	require.Equal(t, status.ImminentWithin, threshold("RetentionRisk"))
	require.Equal(t, config.CalendarNotice, threshold("CalendarRunsOut"))
	// These two wake someone only later than `status` tells of them, and must never do so sooner.
	require.GreaterOrEqual(t, threshold("PauseForgotten"), status.LongPauseAfter)
	require.GreaterOrEqual(t, threshold("OpeningLate"), status.LateAfter)
}
