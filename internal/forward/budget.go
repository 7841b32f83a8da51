package forward

import "slices"

// charge counts a message against the budget, from when its send begins and once only.
func (l *loop) charge(m *held) {
	if !m.charged {
		m.charged = true
		l.spent++
	}
}

// refund is for a send that stored nothing. One that failed earlier may have, whatever its error said.
func (l *loop) refund(m *held) {
	if m.failures == 0 {
		m.charged = false
		l.spent--
	}
}

// affordable is how many of n messages may be fetched. The lane never holds one that it could not send.
func (l *loop) affordable(n int) int {
	if l.Budget == 0 {
		return n
	}
	left := l.Budget - l.spent
	for _, m := range l.hand.waiting {
		if !m.charged {
			left--
		}
	}
	return int(min(int64(n), left))
}

// budgetUsed reports whether the lane has nothing left to do. It gives up on last messages that keep
// failing by their own fault: it can fetch no witness against them, and the next lane can.
func (l *loop) budgetUsed() bool {
	if l.Budget == 0 || l.spent < l.Budget || l.sends > 0 {
		return false
	}
	hopeless := l.successes > 0 && l.messageSuspected &&
		!slices.ContainsFunc(l.hand.waiting, func(m *held) bool { return m.failures < l.MaxAttempts })
	return len(l.hand.waiting) == 0 || hopeless
}

func (l *loop) reportSpent() {
	if l.Budget > 0 {
		l.Meter.update(func(r *Reading) { r.Spent = l.spent })
	}
}
