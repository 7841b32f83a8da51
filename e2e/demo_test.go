package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/browser"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestDemo(t *testing.T) {
	s := newOfflineSite(t)
	require.Contains(t, s.Refuse("demo"), "slim build")
	page := browser.Start(t).Open(t, "about:blank", 1280)
	demo := s.Launch(s.Command(t.Context(), rig.Full(t), "demo", "--duration", "25s"))
	demo.AwaitLog("a live page")
	browser.Eval[string](page, `location.href = %s`, regexp.MustCompile(`Status +(\S+),`).FindStringSubmatch(demo.Log())[1])

	number := func(text string) int {
		n, _ := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(text), ",", "")) // "unknown" counts as 0.
		return n
	}
	printed := func() (backlogs []int) {
		_, draining, _ := strings.Cut(demo.Log(), "The window opens")
		for _, line := range regexp.MustCompile(`(?m)^ *\d+s +\w+ +(\d+)`).FindAllStringSubmatch(draining, -1) {
			backlogs = append(backlogs, number(line[1]))
		}
		return backlogs
	}

	// From the opening on, the backlog only falls. So a reading lies between an earlier line and a later one, except that
	// it leaves out the messages that the lane holds.
	const mostHeld = 250
	testenv.Eventually(t, "the window is open", func() bool { return len(printed()) > 0 })
	earlier, shown := printed()[0], 0
	testenv.Eventually(t, "the page has a reading from after the opening", func() bool {
		figures := page.Texts(".totals div:nth-child(2) dd")
		if len(figures) > 0 && strings.Contains(strings.Join(page.Texts(".state"), " "), "open") {
			shown = number(figures[0])
		}
		return shown > 0 && shown <= earlier
	})
	page.Await(".cell.backlog", "all out")
	page.Await(".panel.backlog", "in window")
	lines := len(printed())
	testenv.Eventually(t, "the terminal has another line", func() bool { return len(printed()) > lines })
	require.GreaterOrEqual(t, shown, printed()[lines]-mostHeld)
	page.Await(".panel.past td", "catch-up")
	page.Photograph("demo")

	demo.AwaitCleanExit()
	require.Contains(t, demo.Log(), "in front of the store")
	require.Regexp(t, `published [1-9]\d+, delivered [1-9]\d+, lost 0, duplicated 0`, demo.Log())
	page.Await("#verdict", "The demo is over")
	require.Equal(t, []string{""}, page.Texts("#notice"))
	require.NotContains(t, page.Texts("main")[0], "no worker")
	page.Photograph("demo-over")
	for _, complaint := range page.Complaints() {
		require.Contains(t, complaint, ".json")
	}
}
