package forward

import "time"

// part is a piece of the target that can fail by itself, such as a broker or a partition. Each part has its own limit
// on concurrent sends, and its own back-off. The part with no name stands for the whole target.
type part struct {
	name string
	results

	// sends counts the part's active messages. Most are being sent, but those that are being dead-lettered, diverted
	// or given back count too.
	sends int
	// extraSends is how many concurrent sends are allowed beyond minSends.
	extraSends int
	// unpartitionedBatches counts the batches in progress whose messages have no partition.
	unpartitionedBatches int
	// activeAt is when a send last ended, or began while no other was in progress.
	activeAt time.Time
	// slow is set if sends are in progress and none has ended for promptSend.
	slow bool

	// streak counts the messages that have failed for the first time since the last success.
	streak int
	// failing is set from when the part itself seems to be at fault until a send succeeds. Meanwhile the part gets one
	// message at a time, as a probe. See probe.go.
	failing      bool
	failingSince time.Time
	failedProbes int
	probeAt      time.Time    // the earliest time for the next probe
	nextProbe    *heldMessage // nil unless the next probe is already chosen
	recoveredAt  time.Time
	lastFailure  failure

	// held counts the messages that wait for this part, or are behind a message that does.
	held int
}

// results is how the sends to a part have fared so far. A failing message is judged against them.
type results struct {
	// successes counts the confirmed messages, and retriedSuccesses those among them that had failed before.
	successes, retriedSuccesses uint64
	// latestSuccess is the highest number of a confirmed send. Sends are numbered as they begin.
	latestSuccess uint64
	// overturnedAt is when the part last confirmed a message that it had refused.
	overturnedAt time.Time
}

// blocked reports whether the part is failing or slow, so that the lane should fetch messages for other parts. The
// whole target is never blocked, because there are no other parts to fetch for.
func (p *part) blocked() bool { return p.name != "" && (p.failing || p.slow) }

// adaptSends allows one more concurrent send after a prompt success. After a slow or failed send, it halves the extra
// sends.
func (p *part) adaptSends(prompt bool) {
	// A prompt answer under a light load does not show that the part could take more.
	halfUsed := 2*p.sends >= minSends+p.extraSends
	switch {
	case !prompt:
		p.extraSends /= 2
	case halfUsed:
		p.extraSends = min(p.extraSends+1, maxSends-minSends)
	}
}
