package apilimit_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/apilimit"
	"github.com/bufferbridge/bufferbridge/internal/testkit/fakeclock"
)

const rulesText = `configs:
- appId: app
  limits:
  - api: /order
    limit: 50
    unit: 60
`

func TestRulesAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		rulesText,
		"\ufeff" + strings.ReplaceAll(rulesText, "\n", "\r\n"),
		"---\n" + strings.ReplaceAll(rulesText, "appId", "APPID") + "---\n",
		strings.ReplaceAll(rulesText, "\n", `\n`),
		"{\n\t\"configs\": [{\"appId\": \"app\", \"limits\": [{\"api\": \"/order\", \"limit\": \"50\", \"unit\": 60.0}]}]\n}",
		`{"configs":[{"appId":"app","limits":[{"api":"\/order","limit":50,"unit":"60","action":null}]}]}`,
		"x-usual: &usual {limit: 50, unit: 60}\nconfigs: [{appId: app, limits: [{<<: *usual, api: /order}]}]",
	} {
		rules, err := apilimit.Parse([]byte(text))
		require.NoError(t, err, text)
		require.Equal(t, rulesOf(apilimit.Limit{API: "/order", Limit: 50, Unit: 60}).Configs, rules.Configs, text)
	}
	for _, text := range []string{"", "# none\n", "configs:", "configs: []"} {
		rules, err := apilimit.Parse([]byte(text))
		require.NoError(t, err)
		require.Empty(t, rules.Configs)
	}
}

func TestBadRulesAreRefusedWithTheirLine(t *testing.T) {
	bomb := "x-l: &l {api: /a, limit: 1}\nx-a: &a {appId: a, limits: [" + strings.Repeat("*l,", 1000) + "]}\nconfigs: [" + strings.Repeat("*a,", 10_000) + "]"
	for _, c := range [][3]string{
		{"limit: 50", "limit: fifty", `line 5: write the limit as a whole number`},
		{"limit: 50", "limits: 50", `line 5: unknown key "limits"`},
		{"limit: 50", "limit:", "line 4: the limit is missing"},
		{"unit: 60", "unit: 1m", "line 6: write the unit, in seconds,"},
		{"unit: 60", "limit: 60", `line 6: not valid YAML or JSON (mapping key "limit" already defined at line 5)`},
		{"unit: 60", "action: explode", "line 4: write the action as"},
		{"unit: 60", "unit: 60\n---\nconfigs: []", "line 7: a second YAML document"},
		{"appId: app", "appId:", "line 2: give each app an appId"},
		{"/order", "order", "line 4: write the api as a path"},
		{"/order", "/order/*", `line 4: api "/order/*": there are no wildcards`},
		{"/order", "/{p:a/b}", "line 4: api \"/{p:a/b}\": a pattern is one whole segment"},
		{"/order", "/{p:(?!a)}", "line 4: api \"/{p:(?!a)}\": write the pattern in Go's syntax"},
		{"/order", "/{p:a)|(b}", "write the pattern in Go's syntax"},
		{"    limit", "\tlimit", "spaces, not tabs"},
		{"limit: 50", "limit:\u00a050", "replace the no-break spaces"},
		{rulesText, bomb, "more than 100000 apps or limits"},
	} {
		rules, err := apilimit.Parse([]byte(strings.Replace(rulesText, c[0], c[1], 1)))
		if err == nil {
			_, err = apilimit.New(rules, apilimit.Options{})
		}
		require.ErrorContains(t, err, c[2])
		require.ErrorAs(t, err, new(*apilimit.RuleError))
	}
}

func TestFollowKeepsTheLastGoodRules(t *testing.T) {
	fakeclock.Test(t, func(t *testing.T) {
		var text atomic.Value
		source := apilimit.SourceFunc(func(ctx context.Context) ([]byte, error) {
			if text.Load() == "away" {
				<-ctx.Done()
				return nil, errors.New("away")
			}
			return []byte(text.Load().(string)), nil
		})
		l, faults := newLimiter(t, apilimit.InMemory()), make(chan error, 100)
		follow := func() error { return l.Follow(t.Context(), source, apilimit.Parse, func(err error) { faults <- err }) }
		for _, bad := range []string{"away", "configs: 1"} {
			text.Store(bad)
			require.Error(t, follow())
		}
		text.Store(rulesText)
		require.NoError(t, follow())
		time.Sleep(time.Second / 2)

		for _, step := range []struct {
			text          string
			lasts         time.Duration
			limit, faults int
		}{
			{"configs:\n", time.Second, 50, 0}, // half written
			{strings.Replace(rulesText, "50", "70", 1), 3 * time.Second, 70, 0},
			{"configs: 1", time.Minute, 70, 1},
			{"away", time.Minute, 70, 2},
			{rulesText, time.Minute, 50, 2},
		} {
			text.Store(step.text)
			time.Sleep(step.lasts)
			require.Equal(t, step.limit, l.Look(t.Context(), apilimit.Request{App: "app", URL: "/order"}).Limit.Limit, step)
			require.Len(t, faults, step.faults, step)
		}
	})
}
