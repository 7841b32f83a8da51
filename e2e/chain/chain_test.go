// Package chain has the property test of the brokers. Any message is sent through any chain of real brokers and back.
// It must arrive unchanged with one dedup id, or be dead-lettered with a true reason. Try another seed with
//
//	go test ./e2e/chain -seed 7
package chain

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the messages and the chains")
	count = flag.Int("messages", 120, "how many messages enter each chain, at least 6")
)

func TestAnyMessageSurvivesAnyChain(t *testing.T) {
	t.Parallel()
	all := []kind{kafkaKind, rocketMQKind, nsqKind, classicKind}
	for i, start := range all {
		g := generator{rand.New(rand.NewPCG(*seed, uint64(i)))}
		others := slices.DeleteFunc(slices.Clone(all), func(k kind) bool { return k == start })
		others = append(others, oneOf(g, all...))
		g.Shuffle(len(others), func(a, b int) { others[a], others[b] = others[b], others[a] })
		kinds := slices.Concat([]kind{start}, others, []kind{start})
		grouped := *seed%2 == uint64(i%2)

		t.Run(fmt.Sprint("seed ", *seed, " ", kinds), func(t *testing.T) {
			t.Parallel()
			first := newTopic(t, start, grouped)
			published := g.messages(*count, grouped)
			var accepted []*broker.Message
			for i, receipt := range sendAll(t, first.sink, published) {
				if receipt.Err == nil {
					accepted = append(accepted, published[i])
				} else {
					require.ErrorIs(t, receipt.Err, broker.ErrRefused, describe(published[i], start))
					assertTrueReason(t, receipt.Err.Error(), start, published[i])
				}
			}
			arrived := travel(t, first, accepted, kinds[1:], grouped)
			require.GreaterOrEqual(t, arrived.count, *count-5, "only the messages over a limit may be dead letters")
		})
	}
}

// arrival is the end of a chain.
type arrival struct {
	topic
	count int
}

// travel forwards the messages of a topic through new topics of the given kinds, and checks what each topic gives back.
func travel(t *testing.T, from topic, sent []*broker.Message, kinds []kind, grouped bool) arrival {
	t.Helper()
	for hop, k := range kinds {
		to := newTopic(t, k, grouped)
		got, forwarded := forward(t, from, to, len(sent))
		requireSame(t, from.kind, sent, got)
		if hop > 0 {
			requireOneDedupID(t, sent, got)
		}
		from = to
		sent = forwarded
	}
	var got []*broker.Message
	receive(t, from.source, len(sent), func(batch []*broker.Delivery) {
		for _, d := range batch {
			got = append(got, &d.Message)
		}
		require.NoError(t, errors.Join(from.source.Ack(t.Context(), batch)...))
	})
	requireSame(t, from.kind, sent, got)
	requireOneDedupID(t, sent, got)
	return arrival{from, len(got)}
}

// forward does a lane's work on n messages. It returns all that it received, and the stamped copies that the target took.
func forward(t *testing.T, from, to topic, n int) (received, forwarded []*broker.Message) {
	t.Helper()
	rejected := make(map[string]*broker.Message) // by dedup id
	receive(t, from.source, n, func(batch []*broker.Delivery) {
		stamped := make([]*broker.Message, len(batch))
		for i, d := range batch {
			require.NoError(t, d.Defect)
			received = append(received, &d.Message)
			stamped[i] = d.Stamped()
		}
		var sent []*broker.Delivery
		for i, receipt := range sendAll(t, to.sink, stamped) {
			if receipt.Err == nil {
				forwarded = append(forwarded, stamped[i])
				sent = append(sent, batch[i])
				continue
			}
			require.ErrorIs(t, receipt.Err, broker.ErrRefused, describe(stamped[i], to.kind))
			_, err := from.source.Reject(t.Context(), batch[i], receipt.Err.Error())
			require.NoError(t, err)
			rejected[stamped[i].DedupID()] = stamped[i]
		}
		require.NoError(t, errors.Join(from.source.Ack(t.Context(), sent)...))
	})
	if len(rejected) > 0 {
		requireLetters(t, from, to.kind, rejected)
	}
	return received, forwarded
}

func sendAll(t *testing.T, sink broker.Sink, messages []*broker.Message) []broker.Receipt {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	batcher, ok := sink.(broker.BatchSink)
	if ok {
		return batcher.SendBatch(ctx, messages)
	}
	receipts := make([]broker.Receipt, len(messages))
	for i, m := range messages {
		receipts[i].ID, receipts[i].Err = sink.Send(ctx, m)
	}
	return receipts
}

func receive(t *testing.T, source broker.Source, n int, handle func([]*broker.Delivery)) {
	t.Helper()
	for n > 0 {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		var batch []*broker.Delivery
		for len(batch) == 0 {
			var err error
			batch, err = source.Receive(ctx, 200)
			require.NoError(t, err, "with %d messages to come", n)
		}
		cancel()
		handle(batch)
		n -= len(batch)
	}
}

func requireLetters(t *testing.T, from topic, target kind, rejected map[string]*broker.Message) {
	t.Helper()
	source := open(t, from.letters)
	receive(t, source, len(rejected), func(batch []*broker.Delivery) {
		for _, letter := range batch {
			original := rejected[letter.DedupID()]
			require.NotNil(t, original, "a dead letter has a new dedup id: %s", describe(&letter.Message, from.kind))
			require.Equal(t, digest(original.Body), digest(letter.Body))
			reason, _ := letter.Header("bufferbridge_reason")
			assertTrueReason(t, string(reason), target, original)
		}
		require.NoError(t, errors.Join(source.Ack(t.Context(), batch)...))
	})
}

func assertTrueReason(t *testing.T, reason string, target kind, m *broker.Message) {
	t.Helper()
	assert.True(t, isTrue(reason, target, m), "the reason is not true: %s\n%.2000s", reason, describe(m, target))
	t.Logf("%s refused a body of %d bytes with %d of metadata: %v", target, len(m.Body), metadataBytes(m), reason)
}

// requireOneDedupID checks that forwarded messages would be forwarded again with the dedup ids that they were sent with.
func requireOneDedupID(t *testing.T, sent, got []*broker.Message) {
	t.Helper()
	var before, after []string
	for _, m := range sent {
		id, _ := m.Header(broker.DedupIDHeader)
		before = append(before, string(id))
	}
	for _, m := range got {
		after = append(after, m.DedupID())
	}
	require.ElementsMatch(t, before, after)
}

// requireSame checks that a topic gave back what it was sent.
func requireSame(t *testing.T, k kind, sent, got []*broker.Message) {
	t.Helper()
	balance := make(map[string]int)
	for _, m := range sent {
		balance[describe(m, k)]++
	}
	for _, m := range got {
		balance[describe(m, k)]--
	}
	var differences []string
	for text, n := range balance {
		if n > 0 {
			differences = append(differences, fmt.Sprintf("%.1500s was sent", text))
		} else if n < 0 {
			differences = append(differences, fmt.Sprintf("%.1500s came out", text))
		}
	}
	slices.Sort(differences)
	if len(differences) > 0 {
		t.Fatalf("%s changed messages:\n%s", k, strings.Join(differences, "\n"))
	}
}

// describe writes out all of a message that a broker of that kind must keep. RocketMQ dates each message at its send,
// and keeps the order only among the headers of one name.
func describe(m *broker.Message, k kind) string {
	headers := slices.Clone(m.Headers)
	millis := m.Timestamp.UnixMilli()
	if k == rocketMQKind || k == classicKind {
		slices.SortStableFunc(headers, func(a, b broker.Header) int { return strings.Compare(a.Name, b.Name) })
		millis = 0
	}
	text := fmt.Sprintf("body %s, tag %q, group %q, keys %q, time %d, headers", digest(m.Body), m.Tag, m.OrderKey, m.Keys, millis)
	for _, h := range headers {
		text += fmt.Sprintf(" %q=%s", h.Name, digest(h.Value))
	}
	return text
}

func digest(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > 40:
		return fmt.Sprintf("(%d bytes, %.4x)", len(b), sha256.Sum256(b))
	default:
		return fmt.Sprintf("%q", b)
	}
}
