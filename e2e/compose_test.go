//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/taskqueue"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// composed is a Compose file after `docker compose up --scale worker=2`.
type composed struct {
	*engine
	cluster testenv.Cluster
	starter *rig.Process
	// These are the samples' names in this test.
	high, low, kafkaToNSQ, posted, highTarget string
}

// composeUp takes more pairs of texts to replace in the schedulers' files.
func composeUp(s *site, checkout string, replacements ...string) composed {
	cluster, own := testenv.RocketMQ(s.t), testenv.Unique("")
	for _, name := range []string{"_PRIORITY", `name: "high_priority_scheduler`, `name: "low_priority_scheduler`, `name: "kafka_to_nsq_scheduler`, `name: "posted_orders`} {
		replacements = append(replacements, name, name+own)
	}
	rename := strings.NewReplacer(replacements...)
	c := composed{
		engine: newEngine(s, checkout, rename), cluster: cluster, highTarget: rename.Replace("HIGH_PRIORITY_TARGET"),
		high: "high_priority_scheduler" + own, low: "low_priority_scheduler" + own, kafkaToNSQ: "kafka_to_nsq_scheduler" + own,
		posted: "posted_orders" + own,
	}
	c.serve("temporal", "7233", s.Temporal, nil)
	c.serve("redis", "6379", testenv.StartRedis(s.t).Address, nil)
	c.serveRocketMQ(cluster)
	c.up("worker", 2)
	c.starter = c.up("starter", 1)
	return c
}

// workers lists the names under which Temporal knows them.
func (c composed) workers() []string {
	names, err := taskqueue.Queue{Client: c.Client(), Name: c.TaskQueue}.Workers(c.t.Context())
	require.NoError(c.t, err)
	return names
}

// backlogOnThePage waits until the status page, at its published port, shows a backlog that meets a condition.
func (c composed) backlogOnThePage(name string, settled func(status.Backlog) bool) {
	c.t.Helper()
	const page = "http://127.0.0.1:8234"
	browser := c.browser()
	browser.Jar, _ = cookiejar.New(nil)
	login, err := browser.Post(page+"/login/token", "application/json", strings.NewReader(`{"token": "`+c.starter.Token()+`"}`))
	require.NoError(c.t, err)
	require.NoError(c.t, login.Body.Close())
	testenv.Eventually(c.t, "the status page shows the backlog", func() bool {
		response, err := browser.Get(page + "/view.json")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		var view struct{ Schedulers []status.Scheduler }
		require.NoError(c.t, json.NewDecoder(response.Body).Decode(&view))
		for _, s := range view.Schedulers {
			if s.Scheduler == name {
				return settled(s.Backlog)
			}
		}
		return false
	})
}

func (c composed) awaitForwarded(name string, count int64) {
	c.t.Helper()
	c.AwaitOf(name, fmt.Sprint(count, " are forwarded"), func(status status.Scheduler) bool { return status.Counts.Forwarded == count })
}

func TestComposeUpForwards(t *testing.T) {
	c := composeUp(newSite(t), "..")
	postgres := testenv.StartPostgres(t)
	postgres.AddUser(t, c.file["postgres"].Environment["POSTGRES_USER"])
	c.serve("postgres", "5432", postgres.Address, nil)
	c.up("ingress", 1)
	c.AwaitOf(c.high, "it is prepared", rig.Prepared)
	c.AwaitOf(c.low, "it is prepared", rig.Prepared)
	testenv.Eventually(t, "each worker has a name of its own", func() bool { return len(c.workers()) == 2 })

	// The sample's `tail` group is new, and would start at the last message of a broker like the tests'.
	tailGroup := c.rename.Replace("HIGH_PRIORITY_GROUP_TAIL")
	c.cluster.CreateGroup(t, tailGroup, false)
	c.cluster.Pin(t, c.highTarget, tailGroup)
	c.runCLI("publish", c.high, "--count", "150")
	c.runOutside("publish", c.high, "--count", "50")
	c.awaitForwarded(c.high, 200)
	require.Len(t, c.cluster.Read(t, c.highTarget), 200)
	require.Contains(t, c.runCLI("tail", c.high, "--count", "1"), "sample")
	require.Contains(t, c.runOutside("tail", c.high, "--count", "1"), "sample")

	// The other scheduler takes its tokens from Redis.
	c.runOutside("pause", c.low)
	c.runCLI("publish", c.low, "--count", "30")
	c.backlogOnThePage(c.low, func(b status.Backlog) bool { return b.Known != nil && b.Messages == 30 })
	c.runCLI("override", c.low, "--open", "--rate", "100", "--for", "1h")
	c.runCLI("resume", c.low)
	c.awaitForwarded(c.low, 30)

	testenv.Eventually(t, "the ingress takes a message at its published port", func() bool {
		request, err := http.NewRequest(http.MethodPost, "http://127.0.0.1:8235/v1/schedulers/"+c.posted+"/messages", strings.NewReader("an order"))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer only-for-trying")
		response, err := c.browser().Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusAccepted
	})
	require.Contains(t, c.runCLI("tail", c.posted, "--count", "1"), "an order")
	require.Regexp(t, `(?m)ok .*redis:6379`, c.runCLI("doctor"))
}

func TestComposesProfilesForwardFromKafkaToNSQ(t *testing.T) {
	s, kafka, nsq := newSite(t), testenv.Kafka(t), testenv.StartNSQ(t, 1)
	buffer, target := kafka.Topic(t, false), nsq.Topic(t, false)
	c := composeUp(s, "..", ": false", ": true", "orders-buffer", buffer, "orders-dead", kafka.Topic(t, false),
		"orders-bridge", kafka.Group(t, false), "topic: orders\n", "topic: "+target+"\n")
	c.serveKafka(kafka)
	c.serve("nsqd", "4150", nsq.Nodes[0].TCP, nil)
	c.serve("nsqd", "4151", nsq.Nodes[0].HTTP, nil)
	c.AwaitOf(c.kafkaToNSQ, "it is prepared", rig.Prepared)

	c.runCLI("publish", c.kafkaToNSQ, "--count", "20")
	c.copyRenamed("../examples/kafka-to-nsq", c.Path("example"))
	c.runOutside("publish", "orders", "--count", "10", "--config", c.Path("example/conf.yml"))
	c.awaitForwarded(c.kafkaToNSQ, 30)
	testenv.Eventually(t, "NSQ has them all", func() bool { return nsq.Count(t, target) == 30 })
}

// The first release's Compose file works only on the machine's own network. So it shows that the engine here can fail.
func TestTheFirstReleasesComposeFileForwardsNothing(t *testing.T) {
	s := newSite(t)
	c := composeUp(s, rig.FirstRelease.Source(t))
	c.runOutside("publish", c.high, "--count", "10")

	latest := c.AwaitOf(c.high, "it cannot reach the name server", func(status status.Scheduler) bool {
		return strings.Contains(fmt.Sprint(status.Reason, status.LastError), "127.0.0.1:9876")
	})
	require.False(t, latest.Prepared)
	require.Zero(t, c.cluster.Count(t, c.highTarget))
	c.backlogOnThePage(c.high, func(b status.Backlog) bool { return strings.Contains(b.Unknown, "127.0.0.1:9876") })
	require.Equal(t, []string{"1@proxy"}, c.workers())
}
