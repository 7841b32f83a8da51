// Package browser gives tests a real Chromium, which can reach loopback only.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// Browser is one running Chromium.
type Browser struct{ ctx context.Context }

// Start runs Chromium until the test ends, or skips the test.
func Start(tb testing.TB) Browser {
	tb.Helper()
	allocator, stop := chromedp.NewExecAllocator(context.Background(),
		chromedp.ExecPath(testenv.Need(tb, "TEST_CHROMIUM")), chromedp.WSURLReadTimeout(testenv.Patience),
		chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.NoDefaultBrowserCheck,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root otherwise.
		chromedp.Flag("disable-dev-shm-usage", true),
		chromedp.Flag("disable-background-networking", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	tb.Cleanup(stop)
	// chromedp logs an error for each event that it is too old to know.
	ctx, _ := chromedp.NewContext(allocator, chromedp.WithErrorf(func(string, ...any) {}))
	require.NoError(tb, chromedp.Run(ctx))
	tb.Cleanup(func() { _ = chromedp.Cancel(ctx) })
	return Browser{ctx}
}

// Tab is a page in a window of its own.
type Tab struct {
	tb  testing.TB
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// Open loads a page at the given width. The test fails if the console has any message when the test ends.
func (b Browser) Open(tb testing.TB, url string, width int64) *Tab {
	tb.Helper()
	ctx, closeTab := chromedp.NewContext(b.ctx)
	tab := &Tab{tb: tb, ctx: ctx}
	chromedp.ListenTarget(ctx, tab.listen)
	tb.Cleanup(func() {
		defer closeTab()
		if tb.Failed() {
			var text string
			_ = tab.try(chromedp.Evaluate("document.body.innerText", &text))
			tb.Logf("the page says:\n%.3000s", text)
		}
		require.Empty(tb, tab.Complaints())
	})
	require.NoError(tb, chromedp.Run(ctx)) // The tab lives as long as the context of its first run.
	tab.Do(emulation.SetFocusEmulationEnabled(true), chromedp.EmulateViewport(width, 800), chromedp.Navigate(url))
	return tab
}

func (t *Tab) listen(event any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		t.complaints = append(t.complaints, e.ExceptionDetails.Error())
	case *runtime.EventConsoleAPICalled:
		t.complaints = append(t.complaints, "console."+e.Type.String())
	case *log.EventEntryAdded:
		if e.Entry.Level == log.LevelError || e.Entry.Level == log.LevelWarning {
			t.complaints = append(t.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// Complaints returns the console's messages since the last call.
func (t *Tab) Complaints() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	complaints := t.complaints
	t.complaints = nil
	return complaints
}

func (t *Tab) try(actions ...chromedp.Action) error {
	ctx, cancel := context.WithTimeout(t.ctx, testenv.Patience)
	defer cancel()
	return chromedp.Run(ctx, actions...)
}

// Do runs actions that must succeed.
func (t *Tab) Do(actions ...chromedp.Action) {
	t.tb.Helper()
	require.NoError(t.tb, t.try(actions...))
}

// Click uses the mouse on the first element that a selector finds.
func (t *Tab) Click(selector string) {
	t.tb.Helper()
	at := Eval[[2]float64](t, `(() => {
		const element = document.querySelector(%s);
		element.scrollIntoView({block: "nearest"});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})()`, selector)
	t.Do(chromedp.MouseClickXY(at[0], at[1]))
}

// Type presses keys.
func (t *Tab) Type(keys string) {
	t.tb.Helper()
	t.Do(chromedp.KeyEvent(keys))
}

// Texts returns the text of each element that a selector finds.
func (t *Tab) Texts(selector string) []string {
	t.tb.Helper()
	return Eval[[]string](t, `[...document.querySelectorAll(%s)].map((e) => e.textContent.replaceAll("\u00a0", " "))`, selector)
}

// Await waits until an element that a selector finds contains the given text.
func (t *Tab) Await(selector, text string) {
	t.tb.Helper()
	testenv.Eventually(t.tb, fmt.Sprintf("%s has %q", selector, text), func() bool {
		return Eval[bool](t, `[...document.querySelectorAll(%s)].some((e) => e.textContent.includes(%s))`, selector, text)
	})
}

// Photograph saves screenshots in the light and the dark theme, if TEST_SCREENSHOTS names a folder.
func (t *Tab) Photograph(name string) {
	t.tb.Helper()
	dir := os.Getenv("TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		var png []byte
		shoot := chromedp.FullScreenshot(&png, 100)
		if len(t.Texts("dialog[open]")) > 0 {
			shoot = chromedp.CaptureScreenshot(&png)
		}
		t.Do(emulation.SetEmulatedMedia().WithFeatures([]*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}), shoot)
		require.NoError(t.tb, os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), png, 0o600))
	}
}

// Eval returns the value of a JavaScript expression, in which each %s stands for one of the strings.
func Eval[T any](t *Tab, expression string, strings ...string) (value T) {
	t.tb.Helper()
	literals := make([]any, len(strings))
	for i, s := range strings {
		literals[i], _ = json.Marshal(s) // Any string can be encoded.
	}
	t.Do(chromedp.Evaluate(fmt.Sprintf(expression, literals...), &value,
		func(p *runtime.EvaluateParams) *runtime.EvaluateParams { return p.WithAwaitPromise(true) }))
	return value
}
