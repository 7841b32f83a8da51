package web

import (
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/report"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/specimen"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

func (v *visit) inView(selector string) bool {
	return browser.Eval[bool](v.Tab, `(({top, bottom}) => top >= 0 && bottom <= innerHeight)(document.querySelector(%s).getBoundingClientRect())`, selector)
}

func testSharedLink(t *testing.T, open openFunc) {
	v := open(phone, fleet(30)...)
	browser.Eval[bool](v.Tab, `(history.scrollRestoration = "manual", history.replaceState(null, "", "#open=tenant-025"), true)`)
	v.Do(chromedp.Reload())
	v.Await(".expanded h2", "tenant-025")
	require.True(t, v.inView(".expanded h2"))

	browser.Eval[string](v.Tab, `location.hash = "open=" + encodeURIComponent(%s)`, markup)
	v.Await("#link", markup)
	require.True(t, v.inView("#link"))
	v.Click("#link button")
	require.Empty(t, v.Texts("#link"))

	browser.Eval[string](v.Tab, `location.hash = "filter=tenant-001&open=tenant-025"`)
	testenv.Eventually(t, "the link's row shows beside the filter's", func() bool { return len(v.Texts(names)) == 2 })
	v.Answer(fleet(2)...)
	testenv.Eventually(t, "its scheduler is gone", func() bool { return len(v.Texts(names)) == 1 })
	require.Empty(t, v.Texts("#link"))
}

func testReasons(t *testing.T, open openFunc) {
	now := time.Now()
	hurried := specimen.Open("hurried")
	hurried.Override = &workflows.Override{Rate: 500, Since: now, Until: now.Add(time.Hour), Reason: "INC-4711"}
	releasing := specimen.Open("releasing")
	releasing.Pause = &workflows.Pause{Since: now}
	releasing.Release = &workflows.Release{Quota: workflows.Quota{Max: 10}, Since: now, Until: now.Add(time.Hour), Reason: "canary"}
	releasing.PauseReason = "ledger migration"
	v := open(desktop, hurried, releasing)

	require.Equal(t, []string{"INC-4711", "ledger migration · canary"}, v.Texts(".operator-reasons"))
	require.Equal(t, []string{"Override, 500 msg/s", "Paused", "Release, 0 of 10"}, v.Texts(".badges .badge"))
	v.expandAll()
	v.Await(".card.operator", "Paused by an operatorledger migration")
	v.Click("#filter")
	v.Type("inc-47")
	require.Equal(t, []string{"hurried"}, v.Texts(names))
}

func testDiscard(t *testing.T, open openFunc) {
	s := specimen.Open("a")
	s.Redrive = &workflows.Redrive{Discard: true, Count: 7, Since: time.Now()}
	s.Redrive.Discarded = 3
	s.Controls = []workflows.Record{{At: time.Now(), Signal: workflows.SignalRedrive, Discard: true}}
	v := open(desktop, s)
	require.Equal(t, []string{"Discard, 3 of 7"}, v.Texts(".badges .badge"))
	require.Equal(t, []string{"Dead letters discarded3 discarded so far"}, v.Texts(".card.operator"))
	require.Contains(t, v.Texts(".controls td"), "discard")
}

func testWhatWindowsAllow(t *testing.T, open openFunc) {
	spent := specimen.Open("spent")
	spent.State, spent.Lanes = workflows.StateClosed, []status.Lane{}
	spent.Openings[0].Quota = new(int64(0))
	v := open(desktop, spent)
	require.Equal(t, []string{"night · quota used up"}, v.Texts(".details .bar.spent"))
	require.Len(t, v.Texts(".details .bar.good"), len(spent.Openings)-1)

	paused := specimen.Closed("paused")
	paused.State, paused.Pause = workflows.StatePaused, &workflows.Pause{Since: time.Now(), Until: paused.Opens}
	paused.Openings, paused.StaysOpen = paused.Openings[:2], true
	paused.Openings[0].Closes = paused.Openings[1].Opens
	v.Answer(paused)
	v.Await(names, "paused")
	require.Regexp(t, `^all day, from (\w+ )?\d\d:\d\d$`, v.Texts(".panel.windows td")[1])
	require.NotContains(t, browser.Eval[string](v.Tab, `document.querySelector(".details .bar.good").title`), " to ")
}

func testReadersZone(t *testing.T, open openFunc) {
	near, far := specimen.Closed("a"), specimen.Closed("b")
	near.Timezone, far.Timezone = "Asia/Singapore", "Asia/Tokyo"
	v := open(desktop, near, far)
	v.Do(emulation.SetTimezoneOverride("Asia/Shanghai"), chromedp.Reload())
	v.Await(names, "b")
	captions := v.Texts(".cell.windows .caption")
	require.Regexp(t, `\d\d:\d\d, in `, captions[0])
	require.Regexp(t, `\d\d:\d\d Asia/Tokyo, in `, captions[1])
}

// On the night of 28 March 2027 Berlin's clocks skip an hour, so a window from midnight to 06:00 lasts five hours.
func testClockChange(t *testing.T, open openFunc) {
	v := open(desktop, specimen.Open("a"))
	drawn := browser.Eval[struct {
		Title, From, To string
		Hours           float64
	}](v.Tab, `Promise.all([import("./assets/dom.js"), import("./assets/timeline.js")]).then(([{patch}, {timeline, spans}]) => {
		const night = {window: "night", from: Date.parse("2027-03-27T23:00Z"), to: Date.parse("2027-03-28T04:00Z")};
		const box = document.body.appendChild(document.createElement("div"));
		patch(box, [timeline({timezone: "Europe/Berlin"}, [night], spans[0], Date.parse("2027-03-27T12:00Z"))]);
		const bar = box.querySelector(".bar");
		const [left, width] = [parseFloat(bar.style.left), parseFloat(bar.style.width)];
		const tickAt = (place) => [...box.querySelectorAll(".tick")].find((t) => Math.abs(parseFloat(t.style.left) - place) < 0.05)?.textContent;
		return {Title: bar.title, From: tickAt(left), To: tickAt(left + width), Hours: width / 100 * 54};
	})`)
	require.Equal(t, "night: from Sun 00:00 to Sun 06:00, no limit", drawn.Title)
	require.Equal(t, []string{"Sun", "06:00"}, []string{drawn.From, drawn.To})
	require.InDelta(t, 5, drawn.Hours, 0.01)
}

func testWhatIsNotKnown(t *testing.T, open openFunc) {
	unset := specimen.Closed("unset")
	unset.Backlog = status.Backlog{Unknown: "set admin_address"}
	v := open(desktop, unset)
	require.Equal(t, []string{"No fault is seen, but 1 backlog is unknown"}, v.Texts("#verdict"))

	cutOff := specimen.Closed("cut-off")
	cutOff.Backlog = status.Backlog{Unknown: "connection refused", Failed: true, LastRisk: &status.RetentionRisk{Text: "50 may be deleted", At: time.Now()}}
	doomed := specimen.Closed("doomed")
	doomed.NextWindowError = report.NewFault(time.Now(), "Redis refuses the connection")
	doomed.Backlog.DrainsAt, doomed.Backlog.ClearsAt, doomed.Backlog.Unpredictable = time.Time{}, time.Time{}, true
	doomed.Backlog.Forecast = "depends on when the fault is mended"
	stale := specimen.Closed("stale")
	stale.Backlog.Expiry = "up to 900 of these will pass the max_age of 6h before their turn"
	stale.Calendars = []config.CalendarEnd{{Calendar: "cn", Warning: "calendar cn has no days for 2027"}}
	v.Answer(cutOff, doomed, stale)
	v.Await("#verdict", "3 of 3 schedulers need attention")
	require.Equal(t, []string{"Retention risk", "Backlog unreadable", "Next window failing", "Messages will expire", "Calendar runs out"},
		v.Texts(".badges .badge"))
	require.Equal(t, []string{"backlog unknown", "no forecast"}, v.Texts(".cell.backlog .caption")[:2])
	v.expandAll()
	for _, text := range []string{"50 may be deleted", "connection refused", "Redis refuses", stale.Backlog.Expiry, "no days for 2027"} {
		v.Await(".card", text)
	}
	v.Photograph("unknown")
}

func testFileErrors(t *testing.T, open openFunc) {
	v := open(phone)
	v.fileErrors.Store(new(slices.Repeat([]string{"new.yml:1: a mistake"}, 8)))
	v.Await("#files", "8 errors")
	require.Len(t, v.Texts("#files .message"), shownFileErrors)
	require.Regexp(t, "And 3 more.*a new one is not started", v.Texts("#files")[0])
}
