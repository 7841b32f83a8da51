package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// classicTrial is one site and one JVM for all the scenarios, since each takes seconds to start.
type classicTrial struct {
	*site
	mq         testenv.Cluster
	java       *testenv.Classic
	schedulers []string
}

// A classicScenario publishes, and returns the check to make once the schedulers run. That is nil if it does not apply.
type classicScenario func(*classicTrial) (check func(*testing.T))

// RocketMQ's classic Java client is the producer, and the judge at a RocketMQ target.
func TestMessagesOfTheClassicJavaClient(t *testing.T) {
	t.Parallel()
	t.Run("by gRPC", func(t *testing.T) { runClassicScenarios(t, testenv.RocketMQ(t)) })
	t.Run("by the classic protocol", func(t *testing.T) { runClassicScenarios(t, testenv.RocketMQ(t).ByClassic()) })
	t.Run("on RocketMQ 4", func(t *testing.T) { runClassicScenarios(t, testenv.RocketMQ4(t)) })
}

func runClassicScenarios(t *testing.T, mq testenv.Cluster) {
	c := &classicTrial{site: newSite(t), mq: mq}
	c.java = c.mq.StartClassic(t)
	c.Env = []string{"BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=" + testenv.StartRedis(t).Address}
	checks := make(map[string]func(*testing.T))
	for name, scenario := range map[string]classicScenario{
		"dedup ids":        classicDedupIDs,
		"a frequency rule": classicRule(`frequency_rules: {store: redis, rules: [{period: 1h, threshold: 2, fields: [user], action: drop}]}`),
		"an API rule": classicRule(`api_rules: {store: redis, app_field: app, url_field: url, action: drop, configs: [{appId: shop, limits: [
			{api: /batch-different, limit: 2, unit: 3600}, {api: /batch-identical, limit: 2, unit: 3600},
			{api: /reuse-different, limit: 2, unit: 3600}, {api: /reuse-identical, limit: 2, unit: 3600}]}]}`),
		"properties":              classicProperties,
		"delay levels":            classicDelayLevels,
		"transactions":            classicTransactions,
		"ordered sends to a FIFO": classicOrderToFIFO,
		"ordered sends to Kafka":  classicOrderToKafka,
		"ordered sends to NORMAL": classicOrderToNormal,
	} {
		checks[name] = scenario(c)
	}
	c.List(c.schedulers...)
	c.Start("run")
	for name, check := range checks {
		if check != nil {
			t.Run(name, check)
		}
	}
}

// pipe returns a pipe from a buffer of the given type to a NORMAL target.
func (c *classicTrial) pipe(kind string, orderly bool) rig.Pipe {
	orderly = orderly && !c.mq.IsClassic() // That protocol must keep the order without.
	p := rig.NewPipe(c.t, c.mq, false)
	p.Buffer, p.Group = c.mq.TopicOf(c.t, kind, testenv.ReadWrite), c.mq.Group(c.t, orderly)
	c.mq.Pin(c.t, p.Buffer, p.Group)
	return p
}

func (c *classicTrial) schedule(p rig.Pipe) (name string) {
	name = fmt.Sprint(c.Name, "_", len(c.schedulers))
	c.schedulers = append(c.schedulers, name)
	c.SaveAs(name, p, rig.AllDay("local", "rate: 500"))
	return name
}

func (c *classicTrial) arrivals(t *testing.T, p rig.Pipe, n int) []testenv.ClassicMessage {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " have arrived"), func() bool { return p.To.Count(t, p.Target) >= n })
	arrived := c.java.Read(t, p.Target)
	require.Len(t, arrived, n)
	return arrived
}

// sendWithSharedIDs sends ten messages for each of four users, in the two ways that give all ten one id.
func (c *classicTrial) sendWithSharedIDs(topic string) {
	for _, way := range []testenv.ClassicSend{testenv.InOneBatch, testenv.Reusing} {
		for _, bodies := range []string{"different", "identical"} {
			user := string(way) + "-" + bodies
			messages := make([]testenv.ClassicMessage, 10)
			for i := range messages {
				messages[i] = testenv.ClassicMessage{Body: "same", Properties: map[string]string{"user": user, "app": "shop", "url": "/" + user}}
				if bodies == "different" {
					messages[i].Body = strconv.Itoa(i)
				}
			}
			c.java.Send(c.t, way, topic, messages...)
		}
	}
}

// distinctByUser counts the different values that a property has among each user's messages.
func distinctByUser(messages []testenv.ClassicMessage, property string) map[string]int {
	counts := make(map[string]int)
	seen := make(map[[2]string]bool)
	for _, m := range messages {
		pair := [2]string{m.Properties["user"], m.Properties[property]}
		if !seen[pair] {
			counts[pair[0]]++
		}
		seen[pair] = true
	}
	return counts
}

func eachUser(n int) map[string]int {
	return map[string]int{"batch-different": n, "batch-identical": n, "reuse-different": n, "reuse-identical": n}
}

func classicDedupIDs(c *classicTrial) func(*testing.T) {
	p := c.pipe("NORMAL", false)
	c.schedule(p)
	c.sendWithSharedIDs(p.Buffer)
	return func(t *testing.T) {
		arrived := c.arrivals(t, p, 40)
		require.Equal(t, eachUser(1), distinctByUser(arrived, broker.SourceIDHeader), "the client was expected to repeat its ids")
		dedupIDs := distinctByUser(arrived, broker.DedupIDHeader)
		require.Equal(t, 10, dedupIDs["batch-different"])
		require.Equal(t, 10, dedupIDs["reuse-different"])
	}
}

func classicRule(rule string) classicScenario {
	return func(c *classicTrial) func(*testing.T) {
		p := c.pipe("NORMAL", false)
		p.TopLevel = strings.ReplaceAll(rule, "\t", " ")
		name := c.schedule(p)
		c.sendWithSharedIDs(p.Buffer)
		return func(t *testing.T) {
			c.AwaitOf(name, "all are settled", func(s status.Scheduler) bool { return s.Counts.Forwarded+s.Counts.Dropped == 40 })
			require.Equal(t, eachUser(2), distinctByUser(c.java.Read(t, p.Target), "UNIQ_KEY"))
		}
	}
}

func classicProperties(c *classicTrial) func(*testing.T) {
	p := c.pipe("NORMAL", false)
	c.schedule(p)
	sent := testenv.ClassicMessage{
		Body: strings.Repeat("订单 ", 2000), // The client compresses a body of more than 4 KiB.
		Flag: 7,
		Properties: map[string]string{
			"TAGS": "paid", "KEYS": " o-1  o-2", "tenant": "acme", "note": "two\nlines", "BUYER_ID": "b-1", "CORRELATION_ID": "c-1",
		},
	}
	c.java.Send(c.t, testenv.OneByOne, p.Buffer, sent)
	return func(t *testing.T) {
		arrived := c.arrivals(t, p, 1)[0]
		require.Equal(t, sent.Body, arrived.Body)
		require.Subset(t, arrived.Properties, map[string]string{"TAGS": "paid", "KEYS": "o-1 o-2", "tenant": "acme"})
		if c.mq.IsClassic() {
			require.Subset(t, arrived.Properties, map[string]string{"note": "two\nlines", "BUYER_ID": "b-1", "CORRELATION_ID": "c-1"})
			require.NotContains(t, arrived.Properties, "bufferbridge_encoded")
			require.NotContains(t, arrived.Properties, "bufferbridge_flag")
			require.Equal(t, sent.Flag, arrived.Flag)
			return
		}
		require.Contains(t, arrived.Properties["bufferbridge_encoded"], `{"headers":[["note",{"base64":"dHdvCmxpbmVz"}]]}`)

		// The buffer has these, but the proxy does not show them. docs/rocketmq.md warns of that.
		buffered := c.java.Read(t, p.Buffer)[0]
		require.Subset(t, buffered.Properties, sent.Properties)
		require.Equal(t, sent.Flag, buffered.Flag)
		require.NotContains(t, arrived.Properties, "BUYER_ID")
		require.NotContains(t, arrived.Properties, "CORRELATION_ID")
		require.Zero(t, arrived.Flag)
	}
}

func classicDelayLevels(c *classicTrial) func(*testing.T) {
	p := c.pipe("DELAY", false)
	c.schedule(p)
	c.java.Send(c.t, testenv.OneByOne, p.Buffer,
		testenv.ClassicMessage{Body: "in two hours", Properties: map[string]string{"DELAY": "18"}},
		testenv.ClassicMessage{Body: "in a second", Properties: map[string]string{"DELAY": "1"}})
	return func(t *testing.T) {
		arrived := c.arrivals(t, p, 1)[0]
		require.Equal(t, "in a second", arrived.Body)
		require.NotContains(t, arrived.Properties, "DELAY", "it must not wait a second time")
		require.NotContains(t, arrived.Properties, "bufferbridge_encoded")
	}
}

func classicTransactions(c *classicTrial) func(*testing.T) {
	p := c.pipe("TRANSACTION", false)
	c.schedule(p)
	c.java.Send(c.t, testenv.RolledBack, p.Buffer, testenv.ClassicMessage{Body: "rolled back"})
	c.java.Send(c.t, testenv.Committed, p.Buffer, testenv.ClassicMessage{Body: "committed"})
	return func(t *testing.T) {
		arrived := c.arrivals(t, p, 1)[0]
		require.Equal(t, "committed", arrived.Body)
		require.NotContains(t, arrived.Properties, "TRAN_MSG")
		require.NotContains(t, arrived.Properties, "__transactionId__")
		require.NotContains(t, arrived.Properties, "bufferbridge_encoded")
	}
}

const orderedCustomers, orderedSteps = 4, 25

// sendOrdered sends each customer's steps through a queue selector. Each message has a key of its own.
func (c *classicTrial) sendOrdered(topic string) {
	var messages []testenv.ClassicMessage
	for step := range orderedSteps {
		for customer := range orderedCustomers {
			messages = append(messages, testenv.ClassicMessage{
				Body: fmt.Sprint(customer, " ", step), OrderBy: strconv.Itoa(customer),
				Properties: map[string]string{"KEYS": fmt.Sprint("event-", customer, "-", step)},
			})
		}
	}
	c.java.Send(c.t, testenv.Ordered, topic, messages...)
}

// requireCustomersInOrder checks that each customer's messages from sendOrdered are in one queue, and in order.
func requireCustomersInOrder(t *testing.T, arrived []testenv.ClassicMessage) {
	t.Helper()
	next := make(map[string]int)
	queues := make(map[string]int)
	for _, m := range arrived {
		customer, step, _ := strings.Cut(m.Body, " ")
		require.Equal(t, strconv.Itoa(next[customer]), step, "customer %s", customer)
		if next[customer] == 0 {
			queues[customer] = m.Queue
		}
		require.Equal(t, queues[customer], m.Queue, "customer %s", customer)
		next[customer]++
	}
	require.Equal(t, slices.Repeat([]int{orderedSteps}, orderedCustomers), slices.Collect(maps.Values(next)))
}

func classicOrderToFIFO(c *classicTrial) func(*testing.T) {
	p := c.pipe("NORMAL", true)
	p.To = struct{ testenv.System }{c.mq} // so that the file has a target block
	p.Target, p.TargetKeys = c.mq.Topic(c.t, true), "group_by_key: true"
	c.schedule(p)
	c.sendOrdered(p.Buffer)
	return func(t *testing.T) {
		arrived := c.arrivals(t, p, orderedCustomers*orderedSteps)
		requireCustomersInOrder(t, arrived)
		require.Equal(t, orderedCustomers, distinctByUser(arrived, "__SHARDINGKEY")[""], "a group for each queue")
	}
}

func classicOrderToNormal(c *classicTrial) func(*testing.T) {
	if !c.mq.IsClassic() {
		return nil // The proxy takes the target's queues in turn.
	}
	p := c.pipe("NORMAL", false)
	c.schedule(p)
	c.sendOrdered(p.Buffer)
	return func(t *testing.T) { requireCustomersInOrder(t, c.arrivals(t, p, orderedCustomers*orderedSteps)) }
}

func classicOrderToKafka(c *classicTrial) func(*testing.T) {
	p, kafka := c.pipe("NORMAL", true), testenv.Kafka(c.t)
	p.To, p.Target = kafka, kafka.Topic(c.t, false)
	c.schedule(p)
	c.sendOrdered(p.Buffer)
	return func(t *testing.T) {
		testenv.Eventually(t, "all have arrived", func() bool { return kafka.Count(t, p.Target) >= orderedCustomers*orderedSteps })
		var arrived []testenv.ClassicMessage
		for _, r := range kafka.Kcat(t).Consume(t, p.Target) {
			arrived = append(arrived, testenv.ClassicMessage{Body: *r.Value, Queue: int(r.Partition)})
		}
		requireCustomersInOrder(t, arrived)
	}
}
