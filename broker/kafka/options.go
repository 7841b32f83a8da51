// Package kafka is the Source and the Sink for Apache Kafka, on franz-go. docs/kafka.md describes its behaviour.
//
// It is not a stable API.
package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Endpoint says how to connect and log in to a cluster.
type Endpoint struct {
	// Address is host:port of a broker, or several joined by commas.
	Address string
	// TLS is nil for plaintext.
	TLS *tls.Config
	// Mechanism is empty for no SASL.
	Mechanism          Mechanism
	Username, Password string
	// Tokens is for the mechanism OAuthBearer.
	Tokens TokenSource
	// Compression applies to everything that is written to the cluster. The default is AutoCompression.
	Compression Compression
}

// Mechanism is a SASL mechanism.
type Mechanism string

// The mechanisms.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
)

// Ordering says which records must be sent in sequence: those of a partition, those of a key, or none.
type Ordering string

// The orderings.
const (
	ByPartition Ordering = "partition"
	ByKey       Ordering = "key"
	Unordered   Ordering = "none"
)

// SourceOptions describes a buffer topic.
type SourceOptions struct {
	Endpoint     Endpoint
	Topic, Group string
	// Ordering is by default ByPartition.
	Ordering Ordering
	// MaxPerKey limits how many records of one key are in flight under ByKey. The source holds back the rest, and
	// delivers other keys meanwhile. Leave it 0, for no limit, if the records of a key are sent in batches.
	MaxPerKey int
	// CommitInterval is how often offsets are committed. The default is one second.
	CommitInterval time.Duration
	// PollPeriod is the minimum time between two polls that return records.
	PollPeriod time.Duration
	// JoinEarly lets Open join the group if it has no active member, so that the first Receive need not wait for the
	// group to form.
	JoinEarly bool
	// Alone says that the group usually has no other member. The source then sends heartbeats less often.
	Alone bool
	// HandoverWait is how long a partition that the group wants for another member waits for its deliveries to be
	// settled. The default is 5 seconds.
	HandoverWait time.Duration
	// Placeholders, if it is set, keeps the group from becoming empty at Close, so that the next source reads at once.
	Placeholders *Placeholders

	// These topics are on the buffer's cluster. Reject fails without a DeadLetterTopic, and Defer fails without a
	// DeferTopic.
	DeadLetterTopic, DeferTopic string
	DivertTopics                []string
	ReplyTopic                  string

	Log *slog.Logger
}

// SinkOptions describes a target topic.
type SinkOptions struct {
	Endpoint Endpoint
	Topic    string
	// Timestamp is by default AutoTimestamp, and Partitioner is by default Murmur2.
	Timestamp   Timestamp
	Partitioner Partitioner
}

const defaultCommitInterval = time.Second

// callTimeout bounds one admin request or commit.
const callTimeout = 5 * time.Second

// NewClient returns a client of the cluster. It connects at its first call.
func (e Endpoint) NewClient(more ...kgo.Opt) (*kgo.Client, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(e.Address, ",")...), kgo.ClientID("bufferbridge"), kgo.DialTimeout(3 * time.Second),
		kgo.DisableClientMetrics(),
		// By default a client would take up to 5 s to notice that a broker is back.
		kgo.MetadataMinAge(time.Second),
		kgo.RetryBackoffFn(func(n int) time.Duration { return min(time.Duration(n)*200*time.Millisecond, time.Second) }),
	}
	if e.TLS != nil {
		options = append(options, kgo.DialTLSConfig(e.TLS))
	}
	login := scram.Auth{User: e.Username, Pass: e.Password}
	switch e.Mechanism {
	case "":
	case Plain:
		options = append(options, kgo.SASL(plain.Auth{User: e.Username, Pass: e.Password}.AsMechanism()))
	case ScramSHA256:
		options = append(options, kgo.SASL(login.AsSha256Mechanism()))
	case ScramSHA512:
		options = append(options, kgo.SASL(login.AsSha512Mechanism()))
	case OAuthBearer:
		if e.Tokens == nil {
			return nil, errors.New("the SASL mechanism oauthbearer needs the endpoint's Tokens")
		}
		options = append(options, kgo.SASL(bearerLogin{e.Tokens}))
	default:
		return nil, fmt.Errorf("there is no SASL mechanism %q", e.Mechanism)
	}
	return kgo.NewClient(append(options, more...)...)
}
