package nsq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	gonsq "github.com/nsqio/go-nsq"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
)

// Sink publishes to one topic, and fails over from one nsqd to the next. It must be closed.
type Sink struct {
	options SinkOptions
	pool    *publishers
}

// NewSink returns a sink for a topic. NSQ creates the topic if it is missing.
func NewSink(options SinkOptions) *Sink {
	options.MaxMessageBytes = cmp.Or(options.MaxMessageBytes, nsqhttp.DefaultMaxMessageBytes)
	return &Sink{options: options, pool: newPublishers(options.Endpoint, options.Topic)}
}

// Open implements broker.Opener. It fails unless some nsqd answers.
func (s *Sink) Open(ctx context.Context) error {
	return s.pool.do(ctx, probe()...)
}

// Send implements broker.Sink. The id is always empty, because nsqd does not return one.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	return "", s.SendBatch(ctx, []*broker.Message{message})[0].Err
}

// maxPublishBytes bounds one MPUB. It is well under nsqd's default --max-body-size of 5 MiB.
const maxPublishBytes = 1 << 20

// SendBatch implements broker.BatchSink. NSQ keeps no order for its readers.
func (s *Sink) SendBatch(ctx context.Context, messages []*broker.Message) []broker.Receipt {
	var (
		receipts = make([]broker.Receipt, len(messages))
		bodies   [][]byte
		owners   []*broker.Receipt
		size     int
	)
	for i, m := range messages {
		body := s.encode(m)
		switch {
		case len(body) == 0:
			receipts[i].Err = fmt.Errorf("%w: NSQ takes no empty body without an envelope", broker.ErrRefused)
			continue
		case len(body) > s.options.MaxMessageBytes:
			// nsqd would close the connection in the middle of the write, and its error frame might be lost.
			receipts[i].Err = fmt.Errorf("%w: max_message_bytes is %d, and %s",
				broker.ErrRefused, s.options.MaxMessageBytes, s.explainSize(m, s.options.MaxMessageBytes))
			continue
		case size+len(body) > maxPublishBytes:
			s.publish(ctx, bodies, owners)
			bodies, owners = nil, nil
			size = 0
		}
		bodies = append(bodies, body)
		owners = append(owners, &receipts[i])
		size += len(body) + 4 // MPUB puts a 4-byte length before each body.
	}
	s.publish(ctx, bodies, owners)
	for i, m := range messages {
		limit, exceeded := exceededLimit(receipts[i].Err)
		if exceeded {
			receipts[i].Err = fmt.Errorf("%w: %s", receipts[i].Err, s.explainSize(m, limit))
		}
	}
	return receipts
}

// publish sends the bodies in one command, which nsqd accepts or refuses as a whole. If nsqd refuses a batch, each body
// is retried alone.
func (s *Sink) publish(ctx context.Context, bodies [][]byte, receipts []*broker.Receipt) {
	if len(bodies) == 0 {
		return
	}
	command, err := publishCommand(s.options.Topic, bodies)
	if err == nil {
		err = s.pool.do(ctx, command)
	}
	for i, receipt := range receipts {
		switch {
		case isBadMessage(err) && len(bodies) > 1:
			s.publish(ctx, bodies[i:i+1], receipts[i:i+1])
		case isBadMessage(err):
			receipt.Err = fmt.Errorf("%w: %w", broker.ErrRefused, err)
		case err != nil:
			receipt.Err = fmt.Errorf("%w: topic %q: %w", broker.ErrUnavailable, s.options.Topic, err)
		}
	}
}

// publishCommand uses PUB for a single message, because nsqd's --max-body-size applies only to MPUB.
func publishCommand(topic string, bodies [][]byte) (*gonsq.Command, error) {
	if len(bodies) == 1 {
		return gonsq.Publish(topic, bodies[0]), nil
	}
	return gonsq.MultiPublish(topic, bodies)
}

// Close disconnects.
func (s *Sink) Close() error {
	s.pool.close()
	return nil
}

// encode returns the bytes to publish for a message.
func (s *Sink) encode(m *broker.Message) []byte {
	if !s.options.Envelope {
		return m.Body
	}
	return sealWithin(m, s.options.MaxMessageBytes)
}

// explainSize says whether a message is over a limit by itself, or only with what BufferBridge has added.
func (s *Sink) explainSize(m *broker.Message, limit int) string {
	if len(m.Body) > limit {
		return fmt.Sprintf("the body has %d bytes", len(m.Body))
	}
	size := len(s.encode(m))
	unstamped := *m
	unstamped.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h broker.Header) bool {
		return h.Name == broker.SourceIDHeader || h.Name == broker.DedupIDHeader
	})
	if len(s.encode(&unstamped)) <= limit {
		return fmt.Sprintf("the message would fit but for the ids that BufferBridge adds, with which its envelope has %d bytes", size)
	}
	return fmt.Sprintf("the body of %d bytes would fit, but BufferBridge's envelope with it and the headers has %d", len(m.Body), size)
}

// exceededLimit returns nsqd's --max-msg-size, if err says that a message exceeded it.
func exceededLimit(err error) (limit int, exceeded bool) {
	reason, isRefusal := errors.AsType[refusal](err)
	if !isRefusal {
		return 0, false
	}
	var size int
	_, err = fmt.Sscanf(string(reason), "E_BAD_MESSAGE PUB message too big %d > %d", &size, &limit)
	return limit, err == nil
}
