package web

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/status/forecast"
	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/internal/window"
	"github.com/bufferbridge/bufferbridge/limiter"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	desktop, phone = 1280, 360
	names          = ".scheduler h2"
	markup         = `<img src=x onerror="alert(1)"><script>alert(2)</script></bdi>&amp;'`
)

// visit is a tab on a page whose schedulers the test makes up.
type visit struct {
	*browser.Tab
	*specimen.Source
	// down has the proxy in front of the page answer with an error.
	down         atomic.Bool
	fileErrors   atomic.Pointer[[]string]
	historyReads atomic.Int64
}

type openFunc func(width int64, schedulers ...status.Scheduler) *visit

func TestInChromium(t *testing.T) {
	chromium := browser.Start(t)
	for name, test := range map[string]func(*testing.T, openFunc){
		"markup stays text":      testMarkupStaysText,
		"every state":            testEveryState,
		"the scheduler's zone":   testZone,
		"200 schedulers":         testMany,
		"updates keep place":     testUpdatesKeepPlace,
		"the rate in force":      testRateInForce,
		"a shared link":          testSharedLink,
		"operators' reasons":     testReasons,
		"what the windows allow": testWhatWindowsAllow,
		"the reader's zone":      testReadersZone,
		"a clock change":         testClockChange,
		"what is not known":      testWhatIsNotKnown,
		"errors in files":        testFileErrors,
		"past openings":          testPastOpenings,
		"a discard":              testDiscard,
		"stale data":             testStale,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(width int64, schedulers ...status.Scheduler) *visit {
				v := &visit{Source: &specimen.Source{}}
				v.Answer(schedulers...)
				history := func(name string) string { return "http://127.0.0.1:1/" + url.PathEscape(name) }
				v.fileErrors.Store(new([]string))
				fileErrors := func() []string { return *v.fileErrors.Load() }
				page := http.StripPrefix("/behind/a/proxy", newPage(Options{
					Read: v.Read, History: v.history, FileErrors: fileErrors, HistoryURL: history,
				}))
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if v.down.Load() {
						w.WriteHeader(http.StatusBadGateway)
						return
					}
					page.ServeHTTP(w, r)
				}))
				t.Cleanup(server.Close)
				v.Tab = chromium.Open(t, server.URL+"/behind/a/proxy/", width)
				v.Await("#age", "Live")
				return v
			})
		})
	}
}

func (v *visit) expandAll() {
	browser.Eval[bool](v.Tab, `(document.querySelectorAll("[aria-expanded=false]").forEach((button) => button.click()), true)`)
}

// requireFit also looks inside the list, which would hide what sticks out of it.
func (v *visit) requireFit(t *testing.T) {
	t.Helper()
	require.False(t, browser.Eval[bool](v.Tab, `document.documentElement.scrollWidth > document.documentElement.clientWidth`))
	require.Empty(t, browser.Eval[[]string](v.Tab, `[...document.querySelectorAll(".glance, .cell, .card, .panel")]
		.filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.className)`))
}

func testMarkupStaysText(t *testing.T, open openFunc) {
	text := markup + strings.Repeat("W", 120)
	s, now := specimen.Failing(text, text), time.Now()
	s.Reason, s.Timezone, s.Openings[0].Window, s.Lanes[0].Worker, s.Backlog.Forecast, s.Backlog.Risk = text, text, text, text, text, text
	s.Refused, s.Warnings, s.IdleWorkers = report.NewFault(now, text), []string{text}, []string{text}
	s.Override = &workflows.Override{Rate: 5, Since: now, Until: now.Add(time.Hour), Reason: text}
	s.Redrive = &workflows.Redrive{Since: now, Reason: text}
	s.Redrive.Note = text
	s.Controls = []workflows.Record{{At: now, Signal: text, Reason: text, Refusal: text}}
	v := open(phone, s)

	require.Equal(t, []string{text}, v.Texts(names))
	require.Equal(t, []string{text, text, text}, v.Texts(".message"))
	for _, part := range []string{".why", ".card.trouble", ".card.operator", ".bar", ".panel.windows td", ".panel.backlog", ".lanes td", ".controls td"} {
		require.Contains(t, strings.Join(v.Texts(part), ""), text, part)
	}
	require.Equal(t, "http://127.0.0.1:1/"+url.PathEscape(text), browser.Eval[string](v.Tab, `document.querySelector(".history a").getAttribute("href")`))
	v.Fail(errors.New(text))
	v.Await("#notice", text)
	require.Empty(t, v.Texts("main img, #notice img, body script"))
	for _, width := range []int64{desktop, 700, phone} {
		v.Do(chromedp.EmulateViewport(width, 800))
		v.requireFit(t)
	}
	v.Photograph("markup")
}

func everyState() []status.Scheduler {
	now := time.Now()
	risky := specimen.Closed("archive")
	risky.Backlog.Oldest, risky.Backlog.Risk = now.Add(-71*time.Hour), "the oldest message is deleted an hour before its turn"

	orphan := status.Scheduler{Backlog: status.Backlog{Unknown: "its config cannot be read"}}
	orphan.Lanes = []status.Lane{}
	orphan.Status = workflows.Status{Scheduler: "orphan", State: status.StateNoWorker, Reason: "no worker is polling"}

	paused := specimen.Closed("billing")
	paused.State, paused.Reason, paused.Openings = workflows.StatePaused, "ledger migration", paused.Openings[1:]
	paused.Pause = &workflows.Pause{Since: now.Add(-time.Hour), Until: now.Add(12 * time.Hour)}
	paused.Release = &workflows.Release{Quota: workflows.Quota{Max: 10, Used: 10}, Forwarded: 10, Since: now.Add(-time.Minute), Reason: "canary", Ended: true}
	paused.Controls = []workflows.Record{
		{At: now.Add(-time.Hour), Signal: "pause", Reason: "ledger migration"},
		{At: now.Add(-time.Minute), Signal: "override", Refusal: "give a rate above 0"},
	}

	hurried := specimen.Open("mail")
	hurried.Override = &workflows.Override{Rate: 500, Open: true, Since: now.Add(-time.Hour), Until: now.Add(7 * time.Hour), Reason: "catch up"}
	hurried.Limit = &limiter.Limit{Rate: 500, Burst: 500}
	hurried.Openings[0] = forecast.Opening{
		Opening: window.Opening{Window: "override", Opens: hurried.Override.Since, Closes: hurried.Override.Until}, Limit: hurried.Limit, ByOperator: true,
	}
	hurried.Redrive = &workflows.Redrive{Since: now}
	hurried.Redrive.Moved, hurried.Redrive.Total = 120, 400

	counted := specimen.Open("sms")
	warming := report.Verdict{Kind: report.KindWarmUp, Rate: new(99.0)}
	counted.Backlog, counted.Pace = status.Backlog{Unknown: "set rocketmq.admin_address"}, &report.Pace{InForce: &warming, Verdicts: []report.Verdict{warming}}
	counted.Quota = &workflows.Account{Quota: workflows.Quota{Max: 50_000, Used: 31_000}}
	return []status.Scheduler{counted, hurried, paused, specimen.Failing("search", "send: no route to the topic"), orphan, risky}
}

func testEveryState(t *testing.T, open openFunc) {
	v := open(desktop, everyState()...)
	require.Equal(t, []string{"archive", "orphan", "search", "billing", "mail", "sms"}, v.Texts(names))
	require.Equal(t, []string{"3 of 6 schedulers need attention"}, v.Texts("#verdict"))
	require.Equal(t, "(3) BufferBridge", browser.Eval[string](v.Tab, "document.title"))
	require.Equal(t, []string{"Retention risk", "Target failing", "Override, 500 msg/s", "Redrive, 120 of 400", "Quota, 31,000 of 50,000", "Warming up"},
		v.Texts(".badges .badge"))
	require.Equal(t, []string{"held", "rate unknown", "limit 100", "held", "limit 500", "limit 99"}, v.Texts(".cell.rate .caption"))
	v.Photograph("glance")

	v.expandAll()
	for i, texts := range [][]string{
		{"deleted an hour before its turn", "1,204,000 messages", "2 d 23 h of the 3 d", "window night clears it"},
		{"no worker is polling", "History in Temporal"},
		{"send: no route to the topic", "target failing", "7@pod-a"},
		{"Paused by an operator", "10 of 10 released", "give a rate above 0"},
		{"500 msg/s in or out of a window", "Operator's override", "Dead letters moved back", "120 of about 400 moved so far"},
		{"19,000 more may leave", "set rocketmq.admin_address"},
	} {
		for _, text := range texts {
			require.Contains(t, v.Texts(".details")[i], text)
		}
	}
	require.Equal(t, []string{"paused", "override · 500 msg/s"}, v.Texts(".details .bar.operator"))
	v.Photograph("details")
	v.Do(chromedp.EmulateViewport(phone, 800))
	v.requireFit(t)
	v.Photograph("phone")

	v.Answer()
	v.Await("#verdict", "No scheduler")
	require.Empty(t, v.Texts(names))
}

func testRateInForce(t *testing.T, open openFunc) {
	lag := report.Verdict{Kind: report.KindLag, Entry: 1, Rate: new(40.0), Reason: "the lag of " + markup + " is 4,800 of 5,000"}
	tried := report.Verdict{Kind: report.KindHealth, Entry: 2, Rate: new(0.0), Held: true, Observed: true, Reason: "the health check answers 503"}
	following := specimen.Open("backfill")
	following.Rate = 39
	following.Pace = &report.Pace{InForce: &lag, Verdicts: []report.Verdict{lag, tried}, Budget: &report.Shares{
		Name: "database", Rate: 200, Members: []report.Share{
			{Member: report.Member{Scheduler: "orders", Priority: 1, Weight: 1}, Rate: 80},
			{Member: report.Member{Scheduler: "backfill", Priority: 2, Weight: 3, MinRate: 10}, Rate: 39},
		},
	}}
	blind := report.Verdict{Kind: report.KindPrometheus, Entry: 1, Rate: new(0.0), Held: true, Failed: true, Reason: "the query gives NaN"}
	held := specimen.Open("reindex")
	held.Rate = 0
	held.Pace = &report.Pace{InForce: &blind, Verdicts: []report.Verdict{blind}}
	v := open(desktop, following, held)

	require.Equal(t, []string{"Held for want of a reading", "Following a metric", "Following a consumer"}, v.Texts(".badges .badge"))
	require.Equal(t, []string{"held", "limit 40"}, v.Texts(".cell.rate .caption"))
	v.expandAll()
	require.Equal(t, []string{"0 of 100 msg/s: the query gives NaN", "40 of 100 msg/s: " + lag.Reason}, v.Texts(".panel.rate .in-force"))
	require.Subset(t, v.Texts(".panel.pace dd"), []string{
		"only observed; would set 0 of 100 msg/s: " + tried.Reason, "backfill: 39.0 msg/s (priority 2, weight 3, min_rate 10)",
	})
	v.Photograph("pace")
	v.Do(chromedp.EmulateViewport(phone, 800))
	v.requireFit(t)
}

func testZone(t *testing.T, open openFunc) {
	s := specimen.Open("a")
	s.Timezone = "Asia/Kathmandu" // 5:45 from UTC
	zone, err := time.LoadLocation(s.Timezone)
	require.NoError(t, err)
	v := open(desktop, s)
	require.Contains(t, v.Texts(".cell.windows")[0], s.Closes.In(zone).Format("15:04"))
	require.Subset(t, v.Texts(".tick"), []string{"06:00", "12:00", "18:00"})
	require.True(t, browser.Eval[bool](v.Tab, `(() => {
		const [bar, now] = [".bar", ".now"].map((part) => document.querySelector(".details " + part).getBoundingClientRect());
		return Math.abs((now.right - bar.left) / bar.width - 1 / 8) < 0.02;
	})()`), "one of the window's eight hours has passed")
	v.Click(".panel.windows button:nth-child(2)")
	require.Equal(t, []string{"4 h"}, v.Texts(".panel.windows [aria-pressed=true]"))
	require.Regexp(t, `\d:30`, strings.Join(v.Texts(".tick"), " "))

	// On that night Berlin's clocks skip from 02:00 to 03:00.
	require.Equal(t, []string{"00:00", "01:00", "03:00", "04:00"}, browser.Eval[[]string](v.Tab, `import("./assets/zone.js").then(({zoneOf}) => {
		const berlin = zoneOf("Europe/Berlin");
		return berlin.ticks(Date.parse("2027-03-27T22:30Z"), Date.parse("2027-03-28T02:30Z"), 3600e3).map((time) => berlin.clock(time));
	})`))
}

func fleet(n int) []status.Scheduler {
	schedulers := make([]status.Scheduler, n)
	for i := range schedulers {
		schedulers[i] = specimen.Open(fmt.Sprintf("tenant-%03d", i))
	}
	return schedulers
}

func testMany(t *testing.T, open openFunc) {
	v := open(phone, append(fleet(199), specimen.Failing("the-last", "no route"))...)
	require.Len(t, v.Texts(names), 200)
	require.Equal(t, "the-last", v.Texts(names)[0])
	require.Empty(t, v.Texts(".details"))
	v.requireFit(t)

	v.Click(".filter button:nth-child(2)")
	require.Equal(t, []string{"the-last"}, v.Texts(names))
	v.Click(".filter button")
	// Type would send the character even if the page took the key.
	v.Do(input.DispatchKeyEvent(input.KeyDown).WithKey("/").WithText("/"))
	v.Type("T-15")
	require.Len(t, v.Texts(names), 10)
	v.Type("7" + strings.Repeat(kb.Tab, 7) + kb.Enter)
	require.Equal(t, []string{"tenant-157"}, v.Texts(".expanded h2"))

	testenv.Eventually(t, "the address has the choices", func() bool {
		return browser.Eval[string](v.Tab, "location.hash") == "#filter=T-157&open=tenant-157"
	})
	v.Do(chromedp.Reload())
	v.Await(".expanded", "tenant-157")
	require.Len(t, v.Texts(names), 1)
}

func testUpdatesKeepPlace(t *testing.T, open openFunc) {
	schedulers := fleet(40)
	v := open(desktop, schedulers...)
	v.Click(".scheduler:nth-child(21) h2 button")
	browser.Eval[bool](v.Tab, `(document.querySelector(".expanded").scrollIntoView({block: "center"}),
		getSelection().selectAllChildren(document.querySelector(".expanded .lanes bdi")), true)`)
	place := func() []string {
		return browser.Eval[[]string](v.Tab, `[document.activeElement.textContent, String(getSelection())]`)
	}
	top := func() float64 {
		return browser.Eval[float64](v.Tab, `document.querySelector(".expanded").getBoundingClientRect().top`)
	}
	before := top()
	require.Equal(t, []string{"tenant-020", "7@pod-a"}, place())

	// Rows below jump above it, and then it changes places itself.
	for _, i := range []int{39, 38, 20} {
		schedulers = slices.Clone(schedulers)
		schedulers[i].ConfigRefused, schedulers[20].Rate = true, float64(i)
		schedulers = append(schedulers, specimen.Failing(fmt.Sprint("new-", i, "a"), "-"), specimen.Failing(fmt.Sprint("new-", i, "b"), "-"))
		v.Answer(schedulers...)
		v.Await(".expanded .legend", fmt.Sprint(i, " msg/s"))
		require.Equal(t, []string{"tenant-020", "7@pod-a"}, place())
		require.InDelta(t, before, top(), 2)
	}
	require.Equal(t, "tenant-020", v.Texts(names)[6])
	// The plot's top is 120, so 20 msg/s is a sixth of the way up, and the limit five sixths.
	path := func(class string) string {
		return browser.Eval[string](v.Tab, `document.querySelector(%s).getAttribute("d")`, ".expanded .chart "+class)
	}
	require.Regexp(t, `^M\d+ 183.*L1000 833$`, path(".measured"))
	require.Regexp(t, `H1000V167$`, path(".limit"))
}

func testStale(t *testing.T, open openFunc) {
	v := open(desktop, specimen.Open("a"))
	require.Equal(t, []string{""}, v.Texts("#notice"))

	v.Fail(errors.New("connection refused"))
	v.Await("[role=alert]", "Temporal cannot be read")
	require.Regexp(t, `may no longer be true.*connection refused`, v.Texts("#notice")[0])
	require.Equal(t, []string{"a"}, v.Texts(names))
	require.Equal(t, "(stale) BufferBridge", browser.Eval[string](v.Tab, "document.title"))
	v.Photograph("stale")

	v.down.Store(true)
	v.Await("[role=alert]", "does not answer")
	v.Answer(specimen.Open("b"))
	v.down.Store(false)
	v.Await(names, "b")
	require.Equal(t, []string{""}, v.Texts("#notice"))
	for _, complaint := range v.Complaints() {
		require.Contains(t, complaint, "502")
	}
}
