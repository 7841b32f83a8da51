package chaos

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func (tr *trial) fetched() (n int) {
	for _, f := range tr.flows {
		n += tr.cluster.Fetched(tr.t, f.Buffer, f.Group)
	}
	return n
}

func (tr *trial) relayTargets() *testenv.Relay {
	behind, relay := tr.cluster.Behind(tr.t)
	for _, f := range tr.flows {
		f.To = behind
	}
	return relay
}

// The broker would dead-letter a message after 17 invisible times.
func TestTargetDown(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.addMixed(30 * time.Second)
	relay := tr.relayTargets()
	tr.open()

	relay.Set(testenv.Fault{Cut: true})
	time.Sleep(rig.Invisible)
	before := tr.fetched()
	time.Sleep(18 * rig.Invisible)
	require.Equal(t, before, tr.fetched(), "fetching has not stopped")
	relay.Set(testenv.Fault{})
	returned := time.Now()

	tr.judge(3 * time.Second) // A send that was cut may have been stored.
	tr.note("fetched over 18 invisible times", "0")
	for _, f := range tr.flows {
		tr.within(f.name+": forwarding again after", f.resumedAfter(returned), 15*time.Second)
	}
}

func TestTargetSlow(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "single", lanes: 1, rate: 400, lasts: 30 * time.Second})
	relay := tr.relayTargets()
	tr.open()

	// The target is so slow that the lane holds messages for longer than their invisible time.
	relay.Set(testenv.Fault{Delay: 6 * time.Second})
	ahead := 0
	for range 30 {
		time.Sleep(time.Second)
		ahead = max(ahead, tr.fetched()-f.Count())
	}
	status := tr.Do("status", f.scheduler)
	relay.Set(testenv.Fault{})

	tr.judgeExactlyOnce()
	require.Contains(t, status, "by the lanes, not the limit")
	require.LessOrEqual(t, ahead, 2*int(f.limit.Rate), "fetching has not kept pace with the target")
	tr.note("most fetched and not yet at the target", "%d", ahead)
}

func TestAcksRefused(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "shared", lanes: 3, rate: 400, lasts: 25 * time.Second})
	var relay *testenv.Relay
	f.From, relay = tr.cluster.Behind(t)
	tr.open()

	// A receipt handle holds its lease's length in milliseconds. With 1 there, the proxy finds it expired.
	relay.Set(testenv.Fault{From: fmt.Sprintf(" %d ", rig.Invisible.Milliseconds()), To: " 00001 "})
	f.AwaitArrivals(f.Count() + 3*int(f.limit.Rate))
	relay.Set(testenv.Fault{})
	time.Sleep(rig.Redelivery)

	duplicates := tr.judge(15 * time.Second)
	require.Positive(t, duplicates)
	tr.AwaitOf(f.scheduler, fmt.Sprint(duplicates, " refusals are counted"), func(s status.Scheduler) bool { return s.Counts.AckFailures == int64(duplicates) })
	tr.note("refusals counted by status", "%d, one for each duplicate", duplicates)
}

func TestPoison(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	f := tr.add(load{name: "shared", lanes: 3, rate: 400, lasts: 6 * time.Second})
	deadLetters := tr.cluster.Topic(t, false)
	f.TopLevel += "\ndead_letter_topic: " + deadLetters

	// These messages are too large for any topic, so they go to the group's own dead-letter queue.
	const oversize, tooLarge, tooLargeEncoded = "the body has", "PROPERTIES_TOO_LARGE", "own properties and encoding"
	queued := []string{oversize, tooLarge, tooLargeEncoded}
	f.doomed = len(queued)

	// Each of these messages is invalid in the buffer, and its dead letter must name the reason.
	poisons := map[string]func(m *testenv.Stored){
		oversize:           func(m *testenv.Stored) { m.Body, m.Compressed = testenv.Compress(t, "zstd", make([]byte, 5<<20)), true },
		"inflates to more": func(m *testenv.Stored) { m.Body, m.Compressed = testenv.Compress(t, "gzip", make([]byte, 9<<20)), true },
		"does not decode":  func(m *testenv.Stored) { m.Compressed = true },
		tooLarge:           func(m *testenv.Stored) { m.Properties["note"] = strings.Repeat("x", 17<<10) },
		tooLargeEncoded:    func(m *testenv.Stored) { m.Properties["note"] = strings.Repeat("\n", 13<<10) },
	}
	bad := make(map[string]testenv.Stored) // by the reason
	for reason, spoil := range poisons {
		bad[reason] = f.Publish(1, func(_ int, m *testenv.Stored) { spoil(m) })[0]
		plain := bytes.Repeat([]byte(reason), 300)
		packed := f.Publish(5*int(f.limit.Rate), func(i int, m *testenv.Stored) {
			if i%20 == 0 {
				m.Body, m.Compressed = testenv.Compress(t, testenv.Codecs[i/20%len(testenv.Codecs)], plain), true
			}
		})
		for _, m := range packed {
			if m.Compressed {
				m.Body = plain
			}
			f.published = append(f.published, m)
		}
	}
	tr.open()

	tr.judgeExactlyOnce()
	letters := make(map[string]testenv.Stored)
	for _, letter := range tr.cluster.Read(t, deadLetters) {
		letters[letter.Properties[broker.SourceIDHeader]] = letter
	}
	for _, letter := range tr.cluster.Read(t, "%DLQ%"+f.Group) {
		letters[letter.ID] = letter
	}
	for reason, m := range bad {
		letter := letters[m.ID]
		recorded := letter.Properties["bufferbridge_reason"]
		if slices.Contains(queued, reason) {
			recorded = tr.logs()
		}
		require.Contains(t, recorded, reason)
		require.Equal(t, m.Body, letter.Body, reason)
	}
	tr.atFullRate("good messages meanwhile", f, tr.opening.Opens.Add(2*time.Second), tr.opening.Opens.Add(27*time.Second))
	tr.note("bad ones dead-lettered whole, with the reason", "%d of %[1]d", len(bad))
}
