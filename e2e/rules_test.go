package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestFrequencyRulesDeferDivertDropAndObserve(t *testing.T) {
	const person = "alice@example.com"
	s, mq := newSite(t), testenv.RocketMQ(t)
	chromium := browser.Start(t)
	s.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	p, excess := rig.NewPipe(t, mq, false), mq.Topic(t, false)
	p.TopLevel = fmt.Sprintf(`lanes: 2
frequency_rules:
  resource: test
  record_fields: [tenant]
  rules:
    - {name: slow, period: 6s, threshold: 3, fields: [slow]}
    - {name: "<b>daily</b>", period: 1d, threshold: 2, code: 7, fields: [body.user.mail], action: divert, divert_topic: %s}
    - {name: spam, period: 1h, threshold: 1, fields: [spam, tag], action: drop}
    - {name: trial, period: 1h, threshold: 10, fields: [tenant], action: observe}`, excess)
	s.Save(p, rig.AllDay("redis", "rate: 200"))
	deferred := p.Publish(9, func(_ int, m *testenv.Stored) { m.Properties["slow"] = person })
	p.Publish(5, func(_ int, m *testenv.Stored) { m.Body = []byte(`{"user": {"mail": "` + person + `"}}`) })
	p.Publish(4, func(_ int, m *testenv.Stored) { m.Properties["spam"] = person })

	process := s.Start("run", "--log-level", "debug")
	status := s.Await("all are settled", func(status status.Scheduler) bool {
		return status.Counts.Forwarded == 12 && status.Counts.Diverted == 3 && status.Counts.Dropped == 3
	})
	require.GreaterOrEqual(t, status.Counts.Deferred, int64(6))
	run := judge.Run{Published: deferred, Arrived: p.Arrived()}
	require.Equal(t, judge.Tally{Changed: 3}, run.Tally(), "the three others are not among those published")
	require.Equal(t, 3, run.BusiestKey("slow", 6*time.Second))

	var explanation struct {
		Rule            string
		Code, Threshold int
		Events          []struct{ Fields map[string]string }
	}
	diverted := mq.Read(t, excess)
	require.Len(t, diverted, 3)
	require.NoError(t, json.Unmarshal([]byte(diverted[0].Properties[broker.RuleHeader]), &explanation))
	require.Equal(t, "{<b>daily</b> 7 2 [{map[tenant:acme]} {map[tenant:acme]}]}", fmt.Sprint(explanation))

	require.Regexp(t, `(?s)^<b>daily</b>: 2 of 2 per 1d; full \(divert\) until .*tenant="acme".*not shown: spam, which needs spam and tag`,
		s.Do("explain", s.Name, "body.user.mail="+person))
	require.Contains(t, s.Do("explain", s.Name, "slow=bob"), "slow: 0 of 3 per 6s; room for 3")
	require.Contains(t, s.Refuse("explain", s.Name, "uid=1"), `no rule counts by "uid"`)
	require.Regexp(t, `3 diverted, 3 dropped\s+<b>daily</b>: 3 hits; skipped`, s.Do("status"))
	checks, _, _ := s.Execute(s.Binary, "doctor")
	require.Regexp(t, `(?s)ok +divert topic.*ok +frequency rules' store`, checks)

	page := chromium.Open(t, process.URL(), 1280)
	page.Await(".panel.rules", "<b>daily</b>")
	page.Photograph("rules")
	metrics := get(t, process.URL()+"/metrics")
	require.EqualValues(t, 3, testenv.Series(t, metrics)[fmt.Sprintf(`bufferbridge_worker_rule_hits_total{rule="spam",scheduler=%q}`, s.Name)])

	s.Do("stop", s.Name)
	history := s.Workflow("show", "--detailed")
	require.Contains(t, history, "body.user.mail", "the payloads must be readable for this to prove anything")
	require.NotContains(t, metrics+process.Log()+history, "alice")
	s.record("rules")
}

func TestARuleKeepsAFIFOGroupInOrder(t *testing.T) {
	s := newSite(t)
	p := rig.NewPipe(t, testenv.RocketMQ(t), true)
	p.TopLevel = "frequency_rules: {rules: [{period: 3s, threshold: 4, fields: [uid]}]}"
	s.Save(p, rig.AllDay("local", "rate: 200"))
	published := p.Publish(40, func(i int, m *testenv.Stored) { m.Group, m.Properties["uid"] = fmt.Sprint(i%2), fmt.Sprint(i%2) })
	s.Start("run")
	s.Await("a lane holds a message", func(status status.Scheduler) bool { return status.Reason == "messages wait for a rule" })
	require.Equal(t, 4, requireExactlyOnce(t, published, p).BusiestKey("uid", 3*time.Second))
	require.Contains(t, s.Refuse("explain", s.Name, "uid=1"), "in a worker's memory")
}

func TestAPIRulesFollowZooKeeper(t *testing.T) {
	limits := func(n string) string {
		return `configs:\n- appId: shop\n  limits:\n  - {api: /order, unit: 3600, limit: ` + n + `}`
	}
	s := newSite(t)
	node, p := testenv.NewNode(t, limits("3")), rig.NewPipe(t, testenv.RocketMQ(t), false)
	relay := testenv.StartRelay(t, node.Address)
	p.TopLevel = fmt.Sprintf("api_rules: {app_field: app, url_field: url, action: drop, zookeeper: {address: %q, path: %s}}", relay.Address, node.Path)
	s.Save(p, rig.AllDay("local", "rate: 200"))
	expect := func(forwarded, dropped int64) status.Scheduler {
		p.Publish(5, func(i int, m *testenv.Stored) {
			m.Body = fmt.Appendf(nil, `{"app": "shop", "url": "https://shop/order/%d"}`, i)
		})
		return s.Await("five more are settled", func(status status.Scheduler) bool {
			return status.Counts.Forwarded == forwarded && status.Counts.Dropped == dropped
		})
	}
	inForce := func(generation int) {
		s.Await("only the new lane runs", func(status status.Scheduler) bool {
			return status.Generation == generation && len(status.Lanes) == 1 && !status.Lanes[0].Dismissed
		})
	}

	relay.Set(testenv.Fault{Cut: true})
	s.Do("validate")
	require.Contains(t, s.Refuse("run"), "of ZooKeeper at "+relay.Address)
	relay.Set(testenv.Fault{})
	process := s.Start("run")
	require.Equal(t, []report.RuleCounts{{Rule: "shop /order", Hits: 2}}, expect(3, 2).Counts.Rules)

	node.Set(limits("5"))
	inForce(2)
	expect(5, 5)

	node.Set(limits("many"))
	process.AwaitLog(node.Path + ":4: write the limit as a whole number")
	require.Equal(t, 2, expect(5, 10).Generation)

	node.Set(limits("6"))
	inForce(3)
	relay.Set(testenv.Fault{Cut: true})
	process.AwaitLog("the limits stay as they were")
	s.Save(p, rig.AllDay("local", "rate: 300"))
	inForce(4)
	expect(6, 14)
	require.Equal(t, 1, strings.Count(s.Workflow("query", "--name", "config", "--output", "json"), "/order"))
}
