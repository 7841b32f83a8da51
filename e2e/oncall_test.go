package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/oauth2-proxy/mockoidc"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const phoneWidth = 390

// phone is an operator's tab.
type phone struct {
	*browser.Tab
	t *testing.T
}

func openPhone(t *testing.T, url string) phone {
	t.Helper()
	return phone{browser.Start(t).Open(t, url, phoneWidth), t}
}

// press waits for a button, and uses it by keyboard.
func (p phone) press(selector string) {
	p.t.Helper()
	p.Await(selector, "")
	browser.Eval[bool](p.Tab, `(document.querySelector(%s).focus(), true)`, selector)
	p.Type(kb.Enter)
}

// confirm awaits what an action says that it will do, gives a reason, and awaits the outcome.
func (p phone) confirm(intent, outcome string) {
	p.t.Helper()
	p.Await("#intent", intent)
	p.Type("ticket 7" + kb.Enter)
	p.Await("#outcome.good", outcome)
	require.False(p.t, browser.Eval[bool](p.Tab, `[document.documentElement, sheet].some((e) => e.scrollWidth > e.clientWidth)`))
}

func (p phone) close() {
	p.t.Helper()
	p.Type(kb.Escape)
	testenv.Eventually(p.t, "the sheet has closed", func() bool { return len(p.Texts("#sheet *")) == 0 })
}

func TestAnOperatorDoesEveryJobOnAPhone(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	s := newLoneSite(t)
	var mended atomic.Bool
	endpoint := (&testenv.Vendor{Judge: func(r *http.Request) *testenv.Answer {
		if body, _ := io.ReadAll(r.Body); !mended.Load() && strings.Contains(string(body), "bad") {
			return &testenv.Answer{Status: http.StatusUnprocessableEntity, Body: markup}
		}
		return nil
	}}).Start(t)
	s.SaveStore("http://"+endpoint.Address, `{id: day, start: "00:00", end: "24:00", rate: 200}`, "per_key: {field: body.tenant}")
	run := s.Serving()
	for i := range 25 {
		s.Post(fmt.Sprintf(`{"tenant": "acme", "bad": "%s %d"}`, markup, i))
	}
	testenv.Eventually(t, "good messages show that the others are bad", func() bool {
		s.Post(`{"tenant": "acme"}`)
		return s.deadLetters().Waiting == 25
	})

	// A reader on loopback sees the causes, and is asked to log in for more.
	p := openPhone(t, run.URL())
	p.Await(".card.warning", "422")
	p.press(".card.warning [data-action=letters]")
	p.Await("#waiting", "25 dead letters waiting")
	p.press("#sheet [data-action=list]")
	p.press("#sheet [data-action=older]")
	testenv.Eventually(t, "the second page has the rest", func() bool { return len(p.Texts("#sheet [data-action=open]")) == 5 })
	p.press("#sheet [data-action=open]")
	p.press("#sheet [data-action=reveal]")
	p.Await("#sheet h2", "Log in")
	p.Type(run.Token() + kb.Enter)
	p.Await("#body", markup)
	p.Await("#answer", markup)
	require.Empty(t, p.Texts("#sheet img"))
	p.Photograph("phone-letter")

	p.press("#sheet [data-action=discard]")
	p.confirm("1 dead letter will be discarded", "1 discarded")
	p.press("#sheet .back")
	p.Await("#waiting", "24 dead letters waiting")
	p.Photograph("phone-causes")
	mended.Store(true)
	p.press("#sheet [data-action=redrive]")
	p.press("#sheet form button")
	p.confirm("24 dead letters will go back", "24 moved back")
	p.close()
	s.Await("no letter is a concern", func(s status.Scheduler) bool { return len(s.Concerns) == 0 && s.Backlog.Messages == 0 })

	p.press("#account button")
	p.Await("#account", "Log in")
	p.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(run.URL()+"/#token="+run.Token()))
	p.Await("#account", "operator")
	require.NotContains(t, browser.Eval[string](p.Tab, "location.href"), run.Token())

	p.press(".offers [data-action=pause]")
	p.Type("2h" + kb.Enter)
	p.Await("#intent", "Nothing will be sent until")
	p.Photograph("phone-pause")
	p.confirm("Nothing will be sent until", "Paused until")
	p.close()
	p.Await(".card.operator", "by the page's token")
	require.Regexp(t, `paused +until .*, by the page's token`, s.Do("status", s.Name))

	for range 10 {
		s.Post(`{"tenant": "globex", "campaign": "spring"}`)
	}
	id := s.Post(`{"tenant": "initech"}`)
	p.press(".offers [data-action=find]")
	p.Type(" " + id + kb.Enter)
	p.Await("#findings", "waiting")
	p.close()

	p.press(".offers [data-action=keys]")
	p.Await("#largest li", "globex 10 waiting")
	p.press("#largest [data-action=pause_key]")
	p.press("#sheet form button")
	p.confirm("No message of the key globex will be sent", "The key is paused")
	p.press("#sheet .back")
	p.Await("#held", "ticket 7 (by the page's token)")
	p.Photograph("phone-tenants")
	p.close()

	p.press(".offers [data-action=release]")
	p.Type("1" + kb.Enter)
	p.confirm("Up to 1 message will be sent now", "1 of 1 released")
	s.awaitState(id, "sent")
	p.close()

	p.press(".offers [data-action=cancel]")
	p.Type(kb.Tab + "body.campaign == 'spring'" + kb.Enter)
	p.confirm("10 waiting messages would be cancelled", "10 messages cancelled")
	p.close()
	p.press(".offers [data-action=keys]")
	p.press("#held [data-action=resume_key]")
	p.confirm("The key globex will take its turns again", "takes its turns")
	p.close()

	p.press(".card [data-action=resume]")
	p.confirm("sending goes on at once", "Resumed")
	p.close()
	p.press(".offers [data-action=override]")
	p.Type("5" + kb.Tab + "30m" + kb.Enter)
	p.confirm("Up to 5 msg/s will be sent inside the windows", "5 msg/s")
	p.close()
	p.Await(".legend", "limit 5")
	p.Photograph("phone-details")
	p.press(".card [data-action=end_override]")
	p.confirm("The override will end", "No override")

	s.Do("pause", s.Name)
	last := s.Await("it is paused", rig.In(workflows.StatePaused))
	require.Contains(t, last.Pause.By, " on ")
	require.Contains(t, s.Do("status", s.Name, "--json"), "key-paused")
	require.NotRegexp(t, "acme|globex|initech|onerror", run.Log()+s.Do("status", s.Name, "--json"))
}

func TestATeamLogsInByOIDCAndSkipsAMessage(t *testing.T) {
	s := newSite(t)
	kafka, endpoint := testenv.Kafka(t), startEndpointThatFailsBadTags(t)
	pipe := rig.NewPipeBetween(t, kafka, endpoint, false)
	pipe.TopLevel = "dead_letter_topic: " + kafka.Topic(t, false)
	s.Save(pipe, rig.AllDay("local", "rate: 100"))
	pipe.Publish(5, func(i int, m *testenv.Stored) {
		m.Group, m.Keys, m.Tag = "one", []string{"one"}, map[int]string{0: "bad"}[i]
	})
	issuer, err := mockoidc.Run()
	require.NoError(t, err)
	t.Cleanup(func() { _ = issuer.Shutdown() })
	s.Write("conf/secrets/oidc", issuer.ClientSecret)
	address := testenv.FreeAddress(t)
	run := s.Start("run", "--http-address", address, "--page-url", "http://"+address, "--oidc-issuer", issuer.Issuer(),
		"--oidc-client-id", issuer.ClientID, "--oidc-client-secret-ref", "file:oidc", "--operators", "group:on-call", "--viewers", "group:staff")

	p := openPhone(t, run.URL())
	logIn := func(name, group string) {
		issuer.QueueUser(&mockoidc.MockUser{Subject: name, Groups: []string{group}})
		p.press("#login a")
		p.Await("#account", name)
		p.Await(".card", "Message blocking")
	}
	p.Await("#login", "Log in with your account")
	p.Photograph("phone-login")
	logIn("first-account", "staff")
	require.Equal(t, []string{"Dead letters"}, p.Texts("[data-action]"))
	p.press("#account button")
	logIn("second-account", "on-call")

	p.press(".card [data-action=skip]")
	p.confirm("will be tried once more", "is tried once more")
	pipe.AwaitArrivals(4)
	require.Regexp(t, `skip, .*, by second-account: ticket 7`, s.Do("status", s.Name))
}

func TestWhatIsSaidOfDeadLettersIsTrueOnEveryBuffer(t *testing.T) {
	t.Parallel()
	for name, start := range everyBroker {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), start(t)
			pipe := newInspectablePipe(t, system)
			pipe.TopLevel = "expiry: {field: until}\ndead_letter_topic: " + system.Topic(t, false)
			s.Save(pipe, rig.AllDay("local", "rate: 500"))
			s.tellTheTruthOfLetters(s.Start("run"), func(n int) { pipe.Publish(n, expiredMessage) })
		})
	}
	t.Run("the store", func(t *testing.T) {
		s := newLoneSite(t)
		s.SaveStore("http://"+testenv.StartEndpoint(t).Address, rig.Always, "expiry: {field: body.until}")
		s.tellTheTruthOfLetters(s.Serving(), func(n int) {
			for range n {
				s.Post(`{"until": "2020-01-01T00:00:00Z"}`)
			}
		})
	})
}

func (s *site) tellTheTruthOfLetters(run *rig.Process, publishExpired func(n int)) {
	t := s.t
	s.Await("it is prepared", rig.Prepared)
	publishExpired(4)
	s.Await("they have expired", hasExpired(4))
	s.Await("that is a warning", hasConcern("new_dead_letters"))
	require.Contains(t, s.Do("status", s.Name), "New dead letters: the latest: expired at")
	testenv.Eventually(t, "the page lists them", func() bool {
		return strings.Contains(postJSON(t, run.URL()+"/desk/letters", fmt.Sprintf(`{"scheduler": %q}`, s.Name)), "4 dead letters waiting")
	})

	s.Do("discard", s.Name, "--yes")
	s.Await("no redrive is advised", func(s status.Scheduler) bool { return !hasConcern("new_dead_letters")(s) })
	require.Regexp(t, `discard +4 discarded, by \S+ on `, s.Do("status", s.Name))

	s.Do("stop", s.Name)
	s.Do("apply", "--force", s.Name)
	publishExpired(1)
	s.Await("one more is a warning again", hasConcern("new_dead_letters"))
	require.Contains(t, s.Do("history", s.Name), "5 expired")
}

func postJSON(t *testing.T, url, body string) string {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}

func TestASlowOpeningDoesNotTurnGreenAsItCloses(t *testing.T) {
	t.Parallel()
	t.Run("by its order", func(t *testing.T) { slowOpening(t, "", "per_key: {field: body.tenant, ordered: true}") })
	t.Run("by its slots", func(t *testing.T) { slowOpening(t, ", max_in_flight: 1", "") })
}

func slowOpening(t *testing.T, targetKeys, line string) {
	t.Helper()
	s := newLoneSite(t)
	endpoint := testenv.StartEndpoint(t)
	endpoint.Follow(func(_ http.ResponseWriter, _ *http.Request, store func()) {
		time.Sleep(200 * time.Millisecond)
		store()
	})
	s.SaveStore("http://"+endpoint.Address, rig.Never, line)
	s.Serving()
	s.PostBatches(5000, `{"body": "{\"tenant\": \"one\"}"}`)
	night := rig.Between("night", rig.Opening(4*time.Second, 18*time.Second), "local", "rate: 2000")
	s.Write("conf/"+s.Name+".yml", fmt.Sprintf("source: {type: store}\ntarget: {type: http, url: 'http://%s'%s}\ntime_windows: [%s]\n%s",
		endpoint.Address, targetKeys, night, line))

	closed := s.Await("the slow opening is a warning", hasConcern("slow_opening"))
	require.Equal(t, workflows.StateClosed, closed.State)
	require.Less(t, closed.LastReach.Rate, 7.0)
	require.Contains(t, closed.Backlog.Forecast, "as in the last opening")
	require.Zero(t, closed.Backlog.DrainsAt, "at 5 a second for 18 seconds a day, it takes over 30 days")
}

func TestAnOpeningThatEndsInAPauseIsNotCalledEmpty(t *testing.T) {
	s := newLoneSite(t)
	endpoint := testenv.StartEndpoint(t)
	s.SaveStore("http://"+endpoint.Address, rig.Never)
	s.Serving()
	id := s.Post("first")
	s.SaveStore("http://"+endpoint.Address, rig.Between("night", rig.Opening(4*time.Second, 20*time.Second), "local", "rate: 10"))
	s.awaitState(id, "sent")
	s.Do("pause", s.Name)
	s.Post("second")
	testenv.Eventually(t, "the opening has ended", func() bool {
		var rows []workflows.HistoryRow
		require.NoError(t, json.Unmarshal([]byte(s.Do("history", s.Name, "--json")), &rows))
		return !rows[0].InProgress
	})
	require.Regexp(t, `night .* 1 +\S+ +- +\? +held by .*pause`, s.Do("history", s.Name))
}
