package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

// crm takes a contact's changes with its customer's token. A contact's id is the customer, a slash and a number.
type crm struct {
	t *testing.T
	// Until it is mended, it denies customer-1 and refuses the contact customer-2/1.
	mended atomic.Bool

	mu      sync.Mutex
	updated map[string][]time.Time
}

func (c *crm) judge(r *http.Request) *testenv.Answer {
	body, _ := io.ReadAll(r.Body)
	id, isContact := strings.CutPrefix(r.URL.EscapedPath(), "/v1/contacts/")
	tenant, n, _ := strings.Cut(id, "%2F")
	switch {
	case !isContact || r.Method != http.MethodPatch || r.Header.Get("Authorization") != "Bearer of "+tenant || string(body) != `{"properties":{"n": `+n+`}}`:
		c.t.Errorf("the CRM got %s %s with %s", r.Method, r.URL, body)
	case !c.mended.Load() && tenant == "customer-1":
		return &testenv.Answer{Status: http.StatusUnauthorized, Body: `{"error":"the token of customer-1 is revoked"}`}
	case !c.mended.Load() && id == "customer-2%2F1":
		return &testenv.Answer{Status: http.StatusBadRequest, Body: `{"error":"no such list"}`}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updated[tenant] = append(c.updated[tenant], time.Now())
	return nil
}

func (c *crm) updatesOf(tenant string) []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.updated[tenant])
}

func (c *crm) await(tenant string, n int) {
	testenv.Eventually(c.t, fmt.Sprint(tenant, " has ", n, " updates"), func() bool { return len(c.updatesOf(tenant)) >= n })
}

func hasConcern(code status.Code) func(status.Scheduler) bool {
	return func(s status.Scheduler) bool {
		return slices.ContainsFunc(s.Concerns, func(c status.Concern) bool { return c.Code == code })
	}
}

func TestTheRecipeForACRM(t *testing.T) {
	s, kafka, api := newLoneSite(t), testenv.Kafka(t), &crm{t: t, updated: make(map[string][]time.Time)}
	vendor := &testenv.Vendor{Judge: api.judge}
	endpoint := vendor.Start(t)
	p := rig.NewPipeBetween(t, kafka, endpoint, false)
	publish := func(tenant func(int) string, n int) {
		p.Publish(n, func(i int, m *testenv.Stored) {
			m.Body = fmt.Appendf(nil, `{"tenant": %q, "id": "%[1]s/%d", "changes": {"n": %[2]d}}`, tenant(i), i/100)
		})
	}
	refs := "acme: file:acme-token"
	s.Write("conf/secrets/acme-token", "Bearer of acme\n")
	for i := range 100 {
		refs += fmt.Sprintf("\n      customer-%d: file:token-%[1]d", i)
		if i != 3 {
			s.Write(fmt.Sprint("conf/secrets/token-", i), fmt.Sprint("Bearer of customer-", i))
		}
	}
	s.saveRecipe("A CRM with a hundred customers", "crm-updates", p.Buffer, "crm-bridge", p.Group, "crm-dead", kafka.Topic(t, false),
		"https://api.crm.example.com", "http://"+endpoint.Address, "acme: file:acme-token", refs)
	s.Name += "_crm"
	const imported = 3000
	publish(func(int) string { return "acme" }, imported)
	publish(func(i int) string { return fmt.Sprint("customer-", i%100) }, 200)
	publish(func(int) string { return "file:acme-token" }, 1)
	s.Do("validate", "--strict")
	run := s.Launch(s.Embedding())

	api.await("customer-99", 2)
	require.Less(t, len(api.updatesOf("acme")), imported/3, "the others waited for the import")
	s.Await("two keys are held, and two messages dead", func(s status.Scheduler) bool {
		return hasConcern("keys_held")(s) && s.Backlog.Keys.Held.Keys == 2 && s.Counts.DeadLettered == 2
	})
	listed := s.Do("keys", s.Name)
	require.Regexp(t, `customer-1 +2 .* held .* 401`, listed)
	require.Regexp(t, `customer-3 +2 .* held .* is missing`, listed)
	require.Regexp(t, `LARGEST .*\nacme `, listed)
	letters := s.Do("dead-letters", s.Name, "--body")
	require.Contains(t, letters, "no such list")
	require.Contains(t, letters, "credentials.refs does not list its body.tenant")

	s.Do("pause", s.Name, "--key", "acme", "--reason", "unpaid")
	time.Sleep(time.Second + lateness)
	sent := len(api.updatesOf("acme"))
	_, metrics := fetch(t, run.URL()+"/metrics")
	require.Contains(t, metrics, "bufferbridge_scheduler_keys_stopped{")
	require.NotRegexp(t, `acme|customer-|no such list`, run.Log()+metrics+s.Do("status", s.Name, "--json"))
	run.Kill()

	api.mended.Store(true)
	s.Launch(s.Embedding())
	s.Await("it runs again", func(s status.Scheduler) bool { return s.AnyLane(report.Withheld) })
	s.Write("conf/secrets/token-3", "Bearer of customer-3")
	s.Do("resume", s.Name, "--key", "customer-1")
	s.Do("redrive", s.Name)
	for _, tenant := range []string{"customer-1", "customer-2", "customer-3"} {
		api.await(tenant, 2)
	}
	require.Len(t, api.updatesOf("acme"), sent, "the pause did not outlast the restart")
	require.LessOrEqual(t, judge.Busiest(api.updatesOf("acme"), time.Second-lateness), 20)

	var cancelled driver.Cancelled
	require.NoError(t, json.Unmarshal([]byte(s.Do("cancel", s.Name, "--key", "acme", "--yes", "--json")), &cancelled))
	require.EqualValues(t, imported-sent, cancelled.Removed)
}

func TestTheRecipeForPushesByLocalTime(t *testing.T) {
	s, endpoint := newLoneSite(t), testenv.StartEndpoint(t)
	// The hours are open in UTC. In Tokyo they begin a little later, and five hours later in the zone that is asleep.
	opens := time.Now().Add(25 * time.Second).Truncate(time.Second)
	start := opens.UTC().Add(9 * time.Hour)
	s.saveRecipe("Pushes by local time", "https://push.example.com/send", endpoint.URL("send"),
		`start: "09:00", end: "21:00"`, fmt.Sprintf(`start: %q, end: %q, overnight: true`, start.Format(time.TimeOnly), start.Add(-8*time.Hour).Format(time.TimeOnly)))
	s.Write("conf/pushes.yml", readText(t, s.Path("conf/pushes.yml"))+"per_key: {field: property.app, max_waiting: 1000}\n")
	s.postTo("pushes")
	s.Do("validate", "--strict")
	s.Serving()
	push := func(user int, zone, campaign string) string {
		return fmt.Sprintf(`{"user": %d, "zone": %q, "campaign": %q}`, user, zone, campaign)
	}
	tokyo := s.Post(push(1, "Asia/Tokyo", "spring"))
	for range 5 {
		s.Post(push(2, "Etc/UTC", "spring"))
	}
	s.awaitState(s.Post(push(3, "Mars/Olympus", "spring")), "sent")
	s.Await("two are over the cap", func(s status.Scheduler) bool { return s.Counts.Dropped == 2 && s.Counts.ZoneUnknown == 1 })

	const asleep = "Etc/GMT-4"
	s.PostBatches(990, `{"body": `+push(4, asleep, "spring")+`}`)
	kept := s.Post(push(5, asleep, "summer"))
	full := s.Call(http.MethodPost, "/batch", strings.Repeat(`{"body": {}}`+"\n", 10))
	require.Equal(t, rig.Answer{Status: http.StatusTooManyRequests, Code: "key_full", Error: full.Error}, full)
	s.awaitState(tokyo, "sent")
	arrived := endpoint.Read(t, "send")
	require.Len(t, arrived, 5)
	i := slices.IndexFunc(arrived, func(m testenv.Stored) bool { return strings.Contains(string(m.Body), "Tokyo") })
	require.False(t, arrived[i].Arrived.Before(opens))

	night := s.Await("the rest wait", func(s status.Scheduler) bool { return s.AnyLane(report.Withheld) && waiting(991)(s) })
	require.WithinDuration(t, opens.Add(5*time.Hour), night.Backlog.DrainsAt, time.Minute)
	require.Len(t, night.Concerns, 1)
	require.True(t, hasConcern("key_missing")(night), "no push names its app, so that all fill one key")
	require.Contains(t, s.Do("status", s.Name), "991 in "+asleep)

	const spring = "body.campaign == 'spring'"
	require.Contains(t, s.Do("cancel", s.Name, spring, "--dry-run"), "990 waiting messages would be cancelled")
	require.Contains(t, s.Refuse("cancel", s.Name, spring), "give --yes")
	require.Contains(t, s.Do("cancel", s.Name, spring, "--yes"), "990 messages cancelled")
	require.Equal(t, "waiting", s.Call(http.MethodGet, "/"+kept, "").State)
	var history workflows.History
	require.NoError(t, json.Unmarshal([]byte(s.Do("history", s.Name, "--json")), &history))
	require.EqualValues(t, 990, history[0].Cancelled)
}
