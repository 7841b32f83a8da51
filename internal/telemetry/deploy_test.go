package telemetry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"gopkg.in/yaml.v3"

	measured "github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/forward"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const (
	alertsPath     = "../../deploy/prometheus/alerts.yml"
	alertTestsPath = "../../deploy/prometheus/alerts_test.yml"
	dashboardPath  = "../../deploy/grafana/dashboard.json"
)

// fullPage is that of a process to which everything has happened.
func fullPage(t *testing.T) string {
	t.Helper()
	m := NewMetrics(quiet)
	ruled := busy()
	ruled.Counts.Rules = []report.RuleCounts{{Rule: "r", Hits: 1}}
	ruled.Counts.Expired, ruled.Backlog.Expiring = 1, 1
	ruled.Counts.Replies, ruled.Counts.ZoneUnknown = 1, 1
	ruled.Backlog.Keys = new(measured.Keys)
	ruled.Backlog.Room = &measured.Room{Bytes: 1, MaxBytes: 2}
	m.Ingress()(ingress.Answer{Scheduler: "a", Status: 202, Stored: 1})
	ruled.Calendars = []config.CalendarEnd{{Calendar: "cn"}}
	limited := paced()
	limited.Pace.Verdicts = append(limited.Pace.Verdicts, report.Verdict{Kind: report.KindLimit, Name: "messages/1m", Value: new(1.0), Max: 2})
	m.Schedulers(returning(ruled.Completed(time.Now()), limited, paused()))
	m.Files().Loaded(nil)
	meter := new(forward.Meter)
	meter.Add(ruled.Counts)
	m.Lanes()(laneOf("a"), meter)
	handler, err := m.Temporal()
	require.NoError(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = client.DialContext(ended, client.Options{HostPort: testenv.FreeAddress(t), MetricsHandler: handler, Logger: quiet})
	require.Error(t, err)
	return page(t, m)
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestEveryMetricThatIsNamedIsServed(t *testing.T) {
	names := regexp.MustCompile(`\b(bufferbridge|temporal|process|go)_[a-z0-9_]+`)
	served := names.FindAllString(strings.Join(slices.Collect(maps.Keys(testenv.Series(t, fullPage(t)))), " "), -1)
	for _, path := range []string{alertsPath, alertTestsPath, dashboardPath} {
		named := names.FindAllString(read(t, path), -1)
		require.NotEmpty(t, named, path)
		for _, name := range named {
			require.True(t, slices.Contains(served, name), "%s names %s", path, name)
		}
	}
}

func TestEveryMetricThatIsDeclaredIsServed(t *testing.T) {
	var names, served []string
	for _, d := range declared {
		names = append(names, d.name)
	}
	for _, match := range regexp.MustCompile(`# TYPE (bufferbridge_\w+)`).FindAllStringSubmatch(fullPage(t), -1) {
		served = append(served, match[1])
	}
	require.ElementsMatch(t, names, served)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.Need(t, "TEST_PROMTOOL"), args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, alertsPath), -1) {
		require.Contains(t, read(t, alertTestsPath), "alertname: "+match[1]+"\n", "no test sees it fire")
	}
	promtool(t, "", "test", "rules", alertTestsPath)
}

func TestOurMetricsKeepPrometheussConventions(t *testing.T) {
	promtool(t, strings.Join(regexp.MustCompile(`(?m)^(# \w+ )?bufferbridge_.*\n`).FindAllString(fullPage(t), -1), ""), "check", "metrics")
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			ID      int
			Targets []struct{ RefID, Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, dashboardPath)), &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{
				"record": fmt.Sprint("panel", panel.ID, target.RefID), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"),
			})
		}
	}
	require.NotEmpty(t, rules)
	text, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	promtool(t, "", "check", "rules", path)
}
