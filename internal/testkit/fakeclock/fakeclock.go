// Package fakeclock runs tests on the clock of testing/synctest.
package fakeclock

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	mu sync.Mutex
	// running counts the calls of Test in progress, and usualCores is what GOMAXPROCS was before the first of them.
	running, usualCores int
)

// Test is synctest.Test on one core. Under the race detector, Go 1.26 gives all the timers of a bubble one context, and
// crashes if two cores run such timers at once. The detector finds the same races on one core.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	enter()
	defer leave()
	synctest.Test(t, test) //nolint:forbidigo // This is the one place for it.
}

func enter() {
	mu.Lock()
	defer mu.Unlock()
	if running == 0 {
		usualCores = runtime.GOMAXPROCS(1)
	}
	running++
}

func leave() {
	mu.Lock()
	defer mu.Unlock()
	running--
	if running == 0 {
		runtime.GOMAXPROCS(usualCores)
	}
}
