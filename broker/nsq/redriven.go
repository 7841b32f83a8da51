package nsq

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bufferbridge/bufferbridge/broker"
)

// A buffer without envelopes stores only bodies. A redriven message would get new ids there, and a target that has had
// it once could not tell the duplicate. So a redrive puts a label before the body, and the source takes it off again.

// labelPrefix begins a label, which is one line of JSON. This is a stored format.
const labelPrefix = `{"bufferbridge_redriven":1,`

type label struct {
	Version  int  `json:"bufferbridge_redriven"`
	SourceID text `json:"source_id"`
	DedupID  text `json:"dedup_id"`
}

// labelled returns a message's body with its label. It returns nil if unlabel would not accept that, as for a message
// that has no dedup id, or whose id covers a tag or keys.
func labelled(m *broker.Message) []byte {
	id, _ := m.Header(broker.DedupIDHeader)
	line, _ := json.Marshal(label{Version: 1, SourceID: text(m.SourceID()), DedupID: id}) // Text and numbers always encode.
	body := slices.Concat(line, []byte("\n"), m.Body)
	if !unlabel(&broker.Message{Body: body}) {
		return nil
	}
	return body
}

// unlabel moves a label from a message's body to its headers. A dedup id has a checksum of its body, so a body that only
// looks labelled stays as it is.
func unlabel(m *broker.Message) (found bool) {
	if !bytes.HasPrefix(m.Body, []byte(labelPrefix)) {
		return false
	}
	line, body, _ := bytes.Cut(m.Body, []byte("\n"))
	var l label
	if json.Unmarshal(line, &l) != nil {
		return false
	}
	plain := *m
	plain.Body = body
	plain.Headers = []broker.Header{{Name: broker.SourceIDHeader, Value: l.SourceID}, {Name: broker.DedupIDHeader, Value: l.DedupID}}
	if plain.DedupID() != string(l.DedupID) {
		return false
	}
	*m = plain
	return true
}

// redriveSink publishes redriven messages to the buffer. It must be closed.
type redriveSink struct {
	*Sink
	// whyNoLabels is empty if bodies may be labelled.
	whyNoLabels string
	lostIDs     atomic.Bool
}

func (s *Source) newRedriveSink(ctx context.Context) *redriveSink {
	o := s.options
	sink := &redriveSink{Sink: NewSink(o.sink())}
	if o.Envelope {
		return sink
	}
	stats, err := o.admin().Inspect(ctx, o.Topic, o.Channel)
	switch {
	case err != nil || stats.Silent != nil:
		sink.whyNoLabels = "nsqd's HTTP port does not answer"
	case stats.HasOtherChannels(): // Their readers would get the label too.
		sink.whyNoLabels = "the buffer has other channels and no envelope"
	}
	return sink
}

// Send implements broker.Sink.
func (s *redriveSink) Send(ctx context.Context, m *broker.Message) (string, error) {
	if s.options.Envelope {
		return s.Sink.Send(ctx, m)
	}
	if s.whyNoLabels != "" {
		s.lostIDs.Store(true)
		return s.Sink.Send(ctx, m)
	}
	body := labelled(m)
	if body == nil || len(body) > s.options.MaxMessageBytes {
		body = m.Body
	}
	return s.Sink.Send(ctx, &broker.Message{Body: body})
}

// noting returns a report function that also tells the operator if messages could not keep their ids.
func (s *redriveSink) noting(report func(broker.Redriven)) func(broker.Redriven) {
	return func(progress broker.Redriven) {
		if s.lostIDs.Load() {
			progress.Note = strings.TrimPrefix(progress.Note+"; they get new dedup ids, since "+s.whyNoLabels, "; ")
		}
		report(progress)
	}
}
