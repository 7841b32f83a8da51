package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/kafka/internal/kafkaapi"
)

const (
	// maxRecordBytes bounds a record before compression. By default a broker closes the connection on a request of over
	// 100 MiB.
	maxRecordBytes = 96 << 20
	// recordRetries is enough retries for the client to follow a change of leader. After that the error goes to the
	// lane, which retries the send itself.
	recordRetries = 4
)

var errNotOpen = errors.New("the sink has not been opened")

// Sink sends to one topic. Its producer is idempotent, and waits for all replicas. It must be opened before
// use, and closed after.
type Sink struct {
	options SinkOptions
	// preassigned is true if the caller of produce chooses each record's partition and timestamp.
	preassigned bool
	more        []kgo.Opt // extra options for the producer clients

	life        context.Context // cancelled by Close, through end
	end         context.CancelFunc
	topic       topicWatch
	timestamper timestamper
	producer    producer
	roundRobin  atomic.Uint32 // picks the partition for messages that may go to any

	mu sync.Mutex
	// soloLocks has a semaphore for each partition. finishAlone holds it while it writes one caller's records.
	soloLocks map[int32]chan struct{}
}

// NewSink returns a sink for a topic, with the default options.
func NewSink(endpoint Endpoint, topic string) *Sink {
	return NewSinkWith(SinkOptions{Endpoint: endpoint, Topic: topic})
}

// NewSinkWith returns a sink for a topic.
func NewSinkWith(options SinkOptions) *Sink {
	options.Timestamp = cmp.Or(options.Timestamp, AutoTimestamp)
	options.Partitioner = cmp.Or(options.Partitioner, Murmur2)
	s := &Sink{
		options:     options,
		timestamper: timestamper{choice: options.Timestamp},
		soloLocks:   make(map[int32]chan struct{}),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.producer.connect = s.connect
	s.topic.describe = func(ctx context.Context, client *kgo.Client) (kafkaapi.Topic, error) {
		return kafkaapi.Describe(ctx, client, options.Topic)
	}
	return s
}

// Open implements broker.Opener. It fails unless the topic exists.
func (s *Sink) Open(ctx context.Context) error {
	o := s.options
	_, err := o.Endpoint.Compression.compressor(0)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]Timestamp{AutoTimestamp, OriginalTimestamp, SendTimestamp}, o.Timestamp):
		return fmt.Errorf("there is no timestamp %q", o.Timestamp)
	case !slices.Contains([]Partitioner{Murmur2, CRC32, SourcePartition}, o.Partitioner):
		return fmt.Errorf("there is no partitioner %q", o.Partitioner)
	case s.topic.state.Load() != nil:
		return nil
	}
	if s.preassigned {
		s.timestamper.choice = OriginalTimestamp
	}
	return s.topic.start(ctx, s.life, o.Endpoint)
}

func (s *Sink) connect(spec clientSpec, more ...kgo.Opt) (*kgo.Client, error) {
	compressor, err := s.options.Endpoint.Compression.compressor(spec.maxBytes)
	if err != nil {
		return nil, err
	}
	// The client applies this limit before compression, and the broker applies its own after.
	batchBytes := min(max(spec.maxBytes, 1024), maxRecordBytes)
	if spec.alone {
		batchBytes = maxRecordBytes
	}
	return s.options.Endpoint.NewClient(slices.Concat(s.more, more, []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordRetries(recordRetries),
		kgo.WithCompressor(compressor), kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.MaxBufferedRecords(math.MaxInt32), // The callers bound the records. A full buffer would block every partition.
	})...)
}

// partitions returns how many partitions the topic had when it was last described, or 0 before Open.
func (s *Sink) partitions() int {
	topic := s.topic.state.Load()
	if topic == nil {
		return 0
	}
	return topic.Partitions
}

// Send implements broker.Sink.
func (s *Sink) Send(ctx context.Context, message *broker.Message) (string, error) {
	receipt := s.SendBatch(ctx, []*broker.Message{message})[0]
	return receipt.ID, receipt.Err
}

// SendBatch implements broker.BatchSink. If a record fails for any reason but a refusal, all later records for the same
// partition fail too.
func (s *Sink) SendBatch(ctx context.Context, messages []*broker.Message) []broker.Receipt {
	receipts := make([]broker.Receipt, len(messages))
	topic := s.topic.state.Load()
	if topic == nil {
		return slices.Repeat([]broker.Receipt{{Err: errNotOpen}}, len(messages))
	}
	records := make([]outgoing, len(messages))
	free := s.anyPartition(topic)
	for i, m := range messages {
		partition, fixed := s.partitionOf(m, topic.Partitions)
		if !fixed {
			partition = free
		}
		records[i].Partition = partition
		fill(&records[i].Record, m)
	}
	s.deliver(ctx, topic, records)
	for i := range records {
		receipts[i].Err = records[i].err
		if records[i].err == nil {
			receipts[i].ID = idOf(&records[i].Record)
		}
	}
	return receipts
}

// produce writes records to the partitions that they name, and returns a result for each.
func (s *Sink) produce(ctx context.Context, assigned []*kgo.Record) []error {
	topic := s.topic.state.Load()
	if topic == nil {
		return slices.Repeat([]error{errNotOpen}, len(assigned))
	}
	records := make([]outgoing, len(assigned))
	for i, r := range assigned {
		records[i].Record = *r
		records[i].Partition = modulo(uint32(r.Partition), topic.Partitions) //nolint:gosec // It is not negative.
	}
	s.deliver(ctx, topic, records)
	errs := make([]error, len(records))
	for i := range records {
		errs[i] = records[i].err
	}
	return errs
}

// Close disconnects.
func (s *Sink) Close() error {
	s.end()
	s.producer.close()
	return nil
}
