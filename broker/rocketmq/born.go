package rocketmq

import (
	"slices"
	"strconv"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/internal/letters"
)

// bornProperty has the time of a message's first publication, in Unix milliseconds. The client dates each message at its
// send, so without this a message would become new again in each scheduler of a chain.
const bornProperty = "bufferbridge_born"

// encodeWithBorn adds the bornProperty to a forwarded message, if there is room for it. A dead letter or a diverted
// message has that time in a note already.
func encodeWithBorn(m *broker.Message) storedMessage {
	group := storedGroup(m.OrderKey)
	_, forwarded := m.Header(broker.DedupIDHeader)
	_, noted := m.Header(letters.Born)
	_, taken := m.Header(bornProperty)
	if forwarded && !noted && !taken && m.Timestamp.UnixMilli() > 0 && len(m.Headers) < maxProperties-1 {
		dated := *m
		dated.Headers = append(slices.Clip(m.Headers), broker.Header{Name: bornProperty, Value: strconv.AppendInt(nil, m.Timestamp.UnixMilli(), 10)})
		if s := encode(&dated, group, maxProperties); s.metadataBytes() <= maxMetadataBytes {
			return s
		}
	}
	return encode(m, group, maxProperties)
}

// restoreBorn undoes encodeWithBorn.
func restoreBorn(m *broker.Message) {
	text, _ := m.Header(bornProperty)
	millis, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return
	}
	m.Headers = slices.DeleteFunc(m.Headers, func(h broker.Header) bool { return h.Name == bornProperty })
	if !m.HasCopiedHeaders() {
		m.Timestamp = time.UnixMilli(millis)
	}
}

// SentAt returns when the broker stored a message that the lane holds. The message's own Timestamp may be earlier.
func (s *Source) SentAt(delivery *broker.Delivery) time.Time { return s.leaseOf(delivery).storedAt }
