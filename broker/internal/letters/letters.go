// Package letters holds the code for dead letters and diverted messages that all brokers share: the sinks that publish
// them, the headers that they gain, and the redrive that moves dead letters back to the buffer.
package letters

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker"
)

// The notes: headers that are added to a dead letter or to a diverted message.
const (
	// Reason says why the message was dead-lettered.
	Reason = "bufferbridge_reason"
	// Buffer names the topic that the message came from. Schedulers can therefore share a dead-letter topic, and each
	// redrives only its own messages.
	Buffer = "bufferbridge_buffer"
	// Group names the consumer group that read the message, and so the position under which the letter waits.
	Group = "bufferbridge_buffer_group"
	// KeptFor is on the copy of another buffer's letter that has no Group. It names the only group that is to see the copy.
	KeptFor = "bufferbridge_kept_for"
	// Refused marks a letter whose broker.Answer was Refused.
	Refused = "bufferbridge_refused"
	// Undecoded marks a body that could not be decoded. It is as the broker stored it, and not as it was published.
	Undecoded = "bufferbridge_undecoded"
	// Born holds the message's original Timestamp. The copy's own Timestamp is when it was dead-lettered or diverted.
	Born = broker.FirstTimeHeader
)

var allNotes = []string{Reason, Buffer, Group, KeptFor, Refused, Undecoded, Born, broker.RuleHeader}

// Publish calls send with the notes of a dead letter. If the topic refuses the letter, Publish tries again without the
// notes that a redrive can do without, so that they never cost a letter its place.
func (o Owner) Publish(d *broker.Delivery, reason string, send func(notes []broker.Header) error) error {
	needed := deadNotes(d, o.Buffer, reason)
	all := append(slices.Clone(needed), broker.Header{Name: Group, Value: []byte(o.Group)})
	if d.Answer != nil && len(d.Answer.Body) > 0 {
		body := d.Answer.Body[:min(len(d.Answer.Body), broker.MaxAnswerBytes)]
		all = append(all, broker.Header{Name: broker.AnswerHeader, Value: body})
	}
	err := send(all)
	if errors.Is(err, broker.ErrRefused) {
		return send(needed)
	}
	return err
}

func deadNotes(d *broker.Delivery, buffer, reason string) []broker.Header {
	// A reason may contain control characters, which RocketMQ refuses, so they are escaped.
	quoted := strconv.Quote(reason[:min(len(reason), 500)])
	notes := []broker.Header{
		{Name: Reason, Value: []byte(strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))},
		{Name: Buffer, Value: []byte(buffer)},
	}
	if d.Defect != nil {
		notes = append(notes, broker.Header{Name: Undecoded, Value: []byte("true")})
	}
	if d.Answer != nil && d.Answer.Refused {
		notes = append(notes, broker.Header{Name: Refused, Value: []byte("true")})
	}
	return notes
}

// answerOf returns the answer that a stored dead letter keeps, or nil.
func answerOf(stored *broker.Message) *broker.Answer {
	body, answered := stored.Header(broker.AnswerHeader)
	_, refused := stored.Header(Refused)
	if !answered && !refused {
		return nil
	}
	return &broker.Answer{Body: body, Refused: refused}
}

// DivertNotes returns the headers to add to a message that a rule diverts.
func DivertNotes(explanation string) []broker.Header {
	return []broker.Header{{Name: broker.RuleHeader, Value: []byte(explanation)}}
}

// Divert implements broker.Diverter for a broker that stores a message's Timestamp. It sends a Dated copy.
func Divert[S SinkCloser](ctx context.Context, sinks map[string]S, d *broker.Delivery, topic, explanation string) error {
	return Sinks[S](sinks).Send(ctx, topic, Dated(&d.Message, DivertNotes(explanation)))
}

// Noted returns a copy of a message with its source id, its dedup id and the given notes. Older notes are removed.
func Noted(m *broker.Message, notes []broker.Header) *broker.Message {
	copied := m.Stamped()
	copied.Headers = append(slices.DeleteFunc(slices.Clone(copied.Headers), func(h broker.Header) bool {
		return slices.Contains(allNotes, h.Name)
	}), notes...)
	return copied
}

// Dated is like Noted, but also moves the message's Timestamp to the Born header and dates the copy now. A broker that
// stores the Timestamp counts retention from it, and could otherwise delete the copy early.
func Dated(m *broker.Message, notes []broker.Header) *broker.Message {
	copied := Noted(m, append(notes, broker.Header{Name: Born, Value: m.FirstPublished().UTC().AppendFormat(nil, time.RFC3339Nano)}))
	copied.Timestamp = time.Now()
	return copied
}

// Restored undoes Noted and Dated. It returns nil for a dead letter that cannot be published in its original form.
// A letter that the target refused gets a new dedup id.
func Restored(deadLetter *broker.Delivery) *broker.Message {
	if _, undecoded := deadLetter.Header(Undecoded); undecoded || deadLetter.Defect != nil {
		return nil
	}
	message := Noted(&deadLetter.Message, nil)
	if _, refused := deadLetter.Header(Refused); refused {
		message = message.Renewed()
	}
	if born, dated := deadLetter.Header(Born); dated {
		_ = message.Timestamp.UnmarshalText(born) // If the header does not parse, the dead letter's own time stays.
	}
	return message
}

// SinkCloser is a sink that must be closed.
type SinkCloser interface {
	broker.Sink
	io.Closer
}

// Sinks holds a source's sinks by topic name. They publish to the topics other than the buffer, such as the
// dead-letter topic and the divert topics.
type Sinks[S SinkCloser] map[string]S

// NewSinks calls newSink for each topic. It skips an empty name, which stands for a topic that is not configured.
func NewSinks[S SinkCloser](topics []string, newSink func(topic string) S) Sinks[S] {
	sinks := make(Sinks[S])
	for _, topic := range topics {
		if topic != "" {
			sinks[topic] = newSink(topic)
		}
	}
	return sinks
}

// Send sends a message, unchanged, to one of the topics.
func (s Sinks[S]) Send(ctx context.Context, topic string, message *broker.Message) error {
	sink, found := s[topic]
	if !found {
		return fmt.Errorf("topic %q is not in the source's options", topic)
	}
	_, err := sink.Send(ctx, message)
	return err
}

// Close closes every sink, and joins their errors.
func (s Sinks[S]) Close() error {
	var errs []error
	for _, sink := range s {
		errs = append(errs, sink.Close())
	}
	return errors.Join(errs...)
}
