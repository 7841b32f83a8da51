// Package letters is what the brokers have in common about messages that are put aside: the notes that they
// gain, and the way back.
package letters

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The notes.
const (
	Reason = "bufferbridge_reason"
	// Buffer lets schedulers share a dead-letter topic, and each redrive its own.
	Buffer = "bufferbridge_buffer"
	// Undecoded marks a body that is as it was stored, and not as it was published.
	Undecoded = "bufferbridge_undecoded"
	// Born has the message's own Timestamp, where the letter's is the time at which it was put aside.
	Born = "bufferbridge_timestamp"
)

// DeadNotes are those of a dead letter.
func DeadNotes(d *broker.Delivery, buffer, reason string) []broker.Header {
	// RocketMQ refuses control characters, which a reason may quote.
	quoted := strconv.Quote(reason[:min(len(reason), 500)])
	notes := []broker.Header{
		{Name: Reason, Value: []byte(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))}, {Name: Buffer, Value: []byte(buffer)},
	}
	if d.Defect != nil {
		notes = append(notes, broker.Header{Name: Undecoded, Value: []byte("true")})
	}
	return notes
}

// DivertNotes are those of a message that a rule diverts.
func DivertNotes(explanation string) []broker.Header {
	return []broker.Header{{Name: broker.RuleHeader, Value: []byte(explanation)}}
}

// Divert is broker.Diverter's, for a source that has a sink for each topic, and dates its letters.
func Divert[S broker.Sink](ctx context.Context, sinks map[string]S, d *broker.Delivery, topic, explanation string) error {
	sink, found := sinks[topic]
	if !found {
		return fmt.Errorf("topic %q is not among the source's DivertTopics", topic)
	}
	_, err := sink.Send(ctx, Dated(&d.Message, DivertNotes(explanation)))
	return err
}

// Noted returns a copy of a message that has its source id, these notes, and no older ones.
func Noted(m *broker.Message, notes []broker.Header) *broker.Message {
	letter := m.Stamped()
	letter.Headers = append(slices.DeleteFunc(slices.Clone(letter.Headers), func(h broker.Header) bool {
		return slices.Contains([]string{Reason, Buffer, Undecoded, Born, broker.RuleHeader}, h.Name)
	}), notes...)
	return letter
}

// Dated is Noted for a broker that stores a message's Timestamp. It would count its retention from then.
func Dated(m *broker.Message, notes []broker.Header) *broker.Message {
	letter := Noted(m, append(notes, broker.Header{Name: Born, Value: m.Timestamp.UTC().AppendFormat(nil, time.RFC3339Nano)}))
	letter.Timestamp = time.Now()
	return letter
}

// Restored undoes Noted and Dated. It returns nil for a letter that cannot be published as it first was.
func Restored(letter *broker.Delivery) *broker.Message {
	if _, undecoded := letter.Header(Undecoded); undecoded || letter.Defect != nil {
		return nil
	}
	message := Noted(&letter.Message, nil)
	if born, dated := letter.Header(Born); dated {
		_ = message.Timestamp.UnmarshalText(born) // Else it is published as new.
	}
	return message
}
