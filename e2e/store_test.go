package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// newLoneSite has the binary that can open a data folder.
func newLoneSite(t *testing.T) *site {
	t.Helper()
	s := newOfflineSite(t)
	s.Binary = rig.Full(t)
	return s
}

func (s *site) awaitState(id, state string) {
	s.t.Helper()
	testenv.Eventually(s.t, id+" is "+state, func() bool { return s.Call(http.MethodGet, "/"+id, "").State == state })
}

func TestTheFirstMinuteNeedsNoOtherServer(t *testing.T) {
	s := newLoneSite(t)
	require.NoError(t, os.RemoveAll(s.Path("conf")))
	printed := s.Do("init")
	s.Do("validate", "--strict")
	token, err := os.Stat(s.Path("conf/secrets/ingress-token"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), token.Mode())

	s.Serving()
	curl := regexp.MustCompile(`(?s)curl .*?}'`).FindString(printed)
	require.Contains(t, s.Must("sh", "-c", strings.Replace(curl, "127.0.0.1:8235", s.Ingress, 1)), `"repeat":false`)
	require.Contains(t, s.Do("tail", "orders", "--count", "1"), `{"order": 1}`)
	s.Do("publish", "orders", "--count", "5", "--key", "k")
	s.AwaitOf("orders", "all have left", func(s status.Scheduler) bool { return s.Counts.Forwarded == 6 && waiting(0)(s) })
	found := s.Do("find", "orders", "--key", "k")
	require.Equal(t, []int{5, 5}, []int{strings.Count(found, "\nsent "), strings.Count(found, "\narrived ")}, found)
	require.Contains(t, s.Do("doctor"), "0 failed")
}

func TestTheStoreHasEveryAbilityWithNoRedisAndNoSideTopic(t *testing.T) {
	s := newLoneSite(t)
	endpoint := testenv.StartEndpoint(t)
	endpoint.Follow(func(w http.ResponseWriter, r *http.Request, store func()) {
		if r.Header.Get("Bufferbridge-Tag") == "bad" || r.Header.Get("Content-Type") != "application/json" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		store()
	})
	s.MainKeys = "budgets: {vendor: {rate: 50}}"
	s.List(s.Name)
	s.SaveStore(endpoint.URL("in"), rig.Always, "lanes: 2", "budget: vendor", "expiry: {max_age: 1h, action: drop}", `frequency_rules:
  rules:
    - {name: slow, fields: [body.slow], threshold: 1, period: 8s, action: defer}
    - {name: once, fields: [body.once], threshold: 1, period: 1h, action: divert, divert_topic: excess}`)
	process := s.Serving()
	post := func(body string, headers ...string) string {
		return s.Post(body, append(headers, "Content-Type", "application/json")...)
	}

	group := []string{post(`{"slow":1}`, "Bufferbridge-Group", "g"), post(`{"slow":1}`, "Bufferbridge-Group", "g"), post(`{}`, "Bufferbridge-Group", "g")}
	s.awaitState(group[1], "deferred")
	s.awaitState(post(`{"once":1}`), "sent")
	s.awaitState(post(`{"once":1}`, "Bufferbridge-Keys", "second"), "diverted")
	require.Contains(t, s.Do("find", s.Name, "--key", "second"), "by rule once")
	s.awaitState(post(`{}`, "Bufferbridge-Timestamp", "2020-01-01T00:00:00Z"), "dropped")
	bad := post(`{}`, "Bufferbridge-Tag", "bad")
	testenv.Eventually(t, "the refused one is dead", func() bool {
		post(`{}`)
		return s.Call(http.MethodGet, "/"+bad, "").State == "dead"
	})
	require.Contains(t, s.Do("dead-letters", s.Name), "400")
	endpoint.Follow(nil)
	s.Do("redrive", s.Name)
	s.awaitState(bad, "sent")

	s.awaitState(group[2], "sent")
	var order []string
	for _, m := range endpoint.Read(t, "in") {
		if m.Group == "g" {
			order = append(order, m.Properties["bufferbridge_source_id"])
		}
	}
	require.Equal(t, group, order)

	before := endpoint.Count(t, "in")
	s.PostBatches(250, `{"body": {}}`)
	s.Await("all have left", waiting(0))
	var arrivals []time.Time
	for _, m := range endpoint.Read(t, "in")[before:] {
		arrivals = append(arrivals, m.Arrived)
	}
	require.Len(t, arrivals, 250)
	require.LessOrEqual(t, judge.Busiest(arrivals, time.Second), 150, "the budget holds")
	require.Contains(t, s.Do("doctor"), "keeps it in its own process")
	_, metrics := fetch(t, process.URL()+"/metrics")
	require.Contains(t, metrics, fmt.Sprintf(`bufferbridge_ingress_requests_total{scheduler=%q,status="202"}`, s.Name))
}

func TestARestoredFolderStartsPaused(t *testing.T) {
	s := newLoneSite(t)
	endpoint := testenv.StartEndpoint(t)
	s.SaveStore(endpoint.URL("in"), `{id: 1, start: "00:00", end: "24:00", rate: 5}`)
	original := s.Serving()
	s.PostBatches(1000, `{"body": "a"}`)
	testenv.Eventually(t, "it sends", func() bool { return endpoint.Count(t, "in") > 0 })
	s.Do("backup", "a backup")
	require.Contains(t, s.Refuse("backup", "a backup"), "is not empty")
	require.Contains(t, s.Refuse("restore", "a backup"), "is not empty")
	require.Contains(t, s.Refuse("restore", "conf", "--data-dir", "other"), "no whole backup")
	original.Stop(syscall.SIGTERM)

	require.NoError(t, os.RemoveAll(s.Path("bufferbridge-data")))
	s.Do("restore", "a backup")
	sent := endpoint.Count(t, "in")
	restored := s.Serving()
	paused := s.Await("it is paused", func(s status.Scheduler) bool { return s.State == workflows.StatePaused && s.Backlog.Known != nil })
	require.Equal(t, "restored from a backup", paused.Reason)
	require.GreaterOrEqual(t, int(paused.Backlog.Messages), 1000-sent)
	s.Post("it accepts while paused")
	time.Sleep(3 * time.Second)
	require.Equal(t, sent, endpoint.Count(t, "in"))

	s.Do("resume", "--all")
	restored.Kill()
	sent = endpoint.Count(t, "in")
	again := s.Serving()
	testenv.Eventually(t, "only the first start was paused", func() bool { return endpoint.Count(t, "in") > sent+1 })
	again.Kill()
	sent = endpoint.Count(t, "in")
	s.Serving("--paused")
	s.Await("it is paused", rig.In(workflows.StatePaused))
	time.Sleep(3 * time.Second)
	require.Equal(t, sent, endpoint.Count(t, "in"))
}

func TestAWorkerRefusesAStoreInADataFolder(t *testing.T) {
	s := newSite(t)
	s.SaveStore("http://127.0.0.1:1/", rig.Always)
	s.Worker()
	_, _, _ = s.Execute(s.Binary, "apply") // It fails if the worker answers in time.
	s.Await("it is refused", func(s status.Scheduler) bool { return strings.Contains(s.Reason, "add a url_ref") })
}

func TestTheIngressFillsEachBrokerWhileTemporalIsDown(t *testing.T) {
	for name, system := range map[string]func(*testing.T) testenv.System{
		"rocketmq": func(t *testing.T) testenv.System { return testenv.RocketMQ(t) },
		"kafka":    func(t *testing.T) testenv.System { return testenv.Kafka(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := rig.NewPipe(t, system(t), false)
			p.TopLevel = "ingress: {token_ref: 'file:token'}"
			s.Write("conf/secrets/token", rig.Token)
			s.Save(p, rig.Always)
			s.Start("ingress", "--temporal-address", testenv.FreeAddress(t)).AwaitLog("serving the ingress")
			s.Post("one", "Bufferbridge-Keys", "k")
			s.PostBatches(9, `{"body": "more"}`)
			require.Equal(t, "unsupported", s.Call(http.MethodPost, "", "late", "Bufferbridge-Delay", "1h").Code)
			s.Worker()
			s.Do("apply")
			p.AwaitArrivals(10)
		})
	}
}

func TestInitsPairMovesKafkaThroughTheStore(t *testing.T) {
	s := newLoneSite(t)
	k, endpoint := testenv.Kafka(t), testenv.StartEndpoint(t)
	p := rig.NewPipe(t, k, true)
	require.NoError(t, os.RemoveAll(s.Path("conf")))
	s.Do("init", "--source", "kafka", "--via-store", "--target", "http")
	set := func(file, key, value string) {
		text := readText(t, s.Path("conf/schedulers/"+file))
		first := regexp.MustCompile(`(?m)^ *` + key + `: \S+`).FindString(text)
		require.NotEmpty(t, first, key)
		indented, _, _ := strings.Cut(first, ":")
		s.Write("conf/schedulers/"+file, strings.Replace(text, first, indented+": "+value, 1))
	}
	set("orders-feed.yml", "topic", p.Buffer)
	set("orders-feed.yml", "group", p.Group)
	set("orders-feed.yml", "dead_letter_topic", k.Topic(t, false))
	set("orders.yml", "url", endpoint.URL("in"))
	const count = 200
	for _, key := range []string{"a", "b"} {
		s.Do("publish", "orders-feed", "--count", fmt.Sprint(count/2), "--key", key, "--message-group", key)
	}
	s.Launch(s.Embedding())
	testenv.Eventually(t, "all have arrived", func() bool { return endpoint.Count(t, "in") == count })

	// Reading the topic again is what a crash of the feed does.
	s.Do("pause", "orders-feed")
	s.Do("seek", "orders-feed", "--earliest", "--yes")
	s.Do("resume", "orders-feed")
	s.AwaitOf("orders-feed", "it has sent them again", func(s status.Scheduler) bool { return s.Counts.Forwarded == 2*count })
	s.AwaitOf("orders", "nothing waits", waiting(0))
	next := make(map[string]int)
	for _, m := range endpoint.Read(t, "in") {
		next[m.Keys[0]]++
		require.Contains(t, string(m.Body), fmt.Sprintf(`"sample":%d,`, next[m.Keys[0]]))
	}
	require.Equal(t, map[string]int{"a": count / 2, "b": count / 2}, next)
}

func TestAChangeOfTopicTellsWhatStaysBehind(t *testing.T) {
	s := newLoneSite(t)
	url := testenv.StartEndpoint(t).URL("in")
	s.SaveStore(url, rig.Never)
	process := s.Serving()
	s.Post("a")
	s.Await("it is prepared", rig.Prepared)
	s.StoreKeys = ", topic: another"
	s.SaveStore(url, rig.Never)
	process.AwaitLog("leaves 1 message in the former one")
}
