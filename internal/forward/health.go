package forward

import (
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// health is a lane's view of its target: which parts it has, and which of those are failing or slow.
type health struct {
	// router is nil if the sink does not name the parts of its target.
	router broker.Router
	// parts is indexed by name.
	parts map[string]*part
	// whole is the part with no name. It gets the messages for which the sink names no part.
	whole *part
	// troubled has the parts that are failing or blocked.
	troubled map[*part]bool

	// successes counts the successful sends to all parts.
	successes uint64
	// successesAtFailure is the value of successes when a part last began to fail.
	successesAtFailure uint64
	// succeededAt is when a send last succeeded.
	succeededAt time.Time
	// probePriorityAt is the time from which a probe may take a token that a message for a healthy part could use.
	probePriorityAt time.Time
}

// failingStreak is how many different messages must fail in a row to show that the target is at fault, and not they.
const failingStreak = 5

func newHealth(router broker.Router) health {
	whole := new(part)
	return health{router: router, parts: map[string]*part{"": whole}, whole: whole, troubled: make(map[*part]bool)}
}

// partFor asks the sink which part a message would go to now.
func (h *health) partFor(m *broker.Message) *part {
	if h.router == nil {
		return h.whole
	}
	name := h.router.Route(m)
	if h.parts[name] == nil {
		h.parts[name] = &part{name: name}
	}
	return h.parts[name]
}

func (h *health) sendBegan(p *part, now time.Time) {
	if p.sends == 0 {
		p.activeAt = now
	}
	p.sends++
}

func (h *health) sendEnded(p *part, now time.Time) {
	p.sends--
	p.activeAt = now
	if p.slow {
		p.slow = false
		h.note(p)
	}
}

// findSlowParts marks the parts that hang. This notices them well before their sends time out.
func (h *health) findSlowParts(now time.Time) {
	for _, p := range h.parts {
		p.slow = p.sends > 0 && now.Sub(p.activeAt) > promptSend
		h.note(p)
	}
}

// note updates h.troubled after a change to a part.
func (h *health) note(p *part) {
	if p.failing || p.blocked() {
		h.troubled[p] = true
	} else {
		delete(h.troubled, p)
	}
}

// succeeded records that a part has confirmed a send. The evidence is that of the message's earlier failures.
func (h *health) succeeded(p *part, send uint64, earlier *evidence, now time.Time) {
	h.successes++
	h.succeededAt = now
	p.successes++
	p.latestSuccess = max(p.latestSuccess, send)
	p.streak = 0
	if earlier != nil {
		p.retriedSuccesses++
	}
	if earlier.refused() {
		p.overturnedAt = now
	}
	h.endFailure(p, now)
	// The whole target may get no probe of its own: the messages that failed there may be gone, or have named parts now.
	h.endFailure(h.whole, now)
}

func (h *health) endFailure(p *part, now time.Time) {
	if !p.failing {
		return
	}
	p.failing = false
	p.failedProbes = 0
	p.recoveredAt = now
	h.probePriorityAt = now // Other parts may have recovered too.
	h.note(p)
}

// failed records a failure that could be the message's own. The part is blamed only if several messages have failed in
// a row, or if one has failed again and the lane has no other under way.
func (h *health) failed(p *part, e *evidence, now time.Time) {
	if e.isolated && !p.failing {
		return
	}
	if e.failures == 1 {
		p.streak++
	}
	failsAlone := e.failures > 1 && p.sends == 0
	if p.failing || p.streak >= failingStreak || failsAlone {
		h.blame(p, e.failure, now)
	}
}

// blame marks a part as failing.
func (h *health) blame(p *part, f failure, now time.Time) {
	if !p.failing {
		h.successesAtFailure = h.successes
		p.failingSince = now
	}
	p.failing = true
	p.lastFailure = f
	h.note(p)
}

// failing reports whether the target seems to accept no messages at all.
//
// If the sink names its parts, this has to be inferred. It is, if nothing has arrived since a part last began to fail,
// and either several parts are failing, or one is and no other part has ever had a success.
func (h *health) failing() bool {
	if h.whole.failing {
		return true
	}
	if h.successes > h.successesAtFailure {
		return false
	}
	failing := h.failingParts()
	return len(failing) > 1 || (len(failing) == 1 && failing[0].successes == h.successes)
}

// failingParts returns the named parts that are failing. It leaves out a part for which the lane has no message,
// because the lane cannot probe that part and would not see it recover.
func (h *health) failingParts() []*part {
	var failing []*part
	for p := range h.troubled {
		if p.failing && p != h.whole && p.held+p.sends > 0 {
			failing = append(failing, p)
		}
	}
	return failing
}
