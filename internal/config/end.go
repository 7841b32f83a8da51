package config

import (
	"cmp"
	"strings"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// Broker is the value of the type key of a buffer or a target.
type Broker string

// The types of the first release. Their keys are fields of End, because the exported API and the config's digest
// depend on those fields.
const (
	BrokerRocketMQ Broker = "rocketmq"
	BrokerKafka    Broker = "kafka"
	BrokerNSQ      Broker = "nsq"
)

// End is a buffer or a target. Only the fields of its own Type are set, and the driver of that type reads them.
type End struct {
	Type    Broker `json:"type"`
	Address string `json:"address,omitempty"`
	Topic   string `json:"topic,omitempty"`
	// Group is the consumer group, or for NSQ the channel.
	Group string      `json:"group,omitempty"`
	TLS   *secret.TLS `json:"tls,omitempty"`
	RocketMQEnd
	KafkaEnd
	NSQEnd
	// Options has the keys of any other type.
	Options Options `json:"-"`

	// unknownKey is a key of the End's JSON that this build lacks, if there was one.
	unknownKey string
}

// RocketMQEnd is RocketMQ's part of an End. It has the keys of the rocketmq block, without their prefixes.
type RocketMQEnd struct {
	AccessKey          string     `json:"access_key,omitempty"`
	SecretKey          secret.Ref `json:"secret_key_ref,omitempty"`
	AwaitSeconds       int        `json:"await_duration,omitempty"`
	BatchSize          int        `json:"batch_size,omitempty"`
	InvisibleSeconds   int        `json:"invisible_duration,omitempty"`
	TagFilter          string     `json:"tag_filter,omitempty"`
	IgnoreMessageGroup bool       `json:"ignore_message_group,omitempty"`
	AdminAddress       string     `json:"admin_address,omitempty"`
	Retention          Duration   `json:"retention,omitempty"`
	GroupByKey         bool       `json:"group_by_key,omitempty"`
	Namespace          string     `json:"namespace,omitempty" since:"2"`

	AdminTLS             *secret.TLS `json:"admin_tls,omitempty"`
	AdminPlaintext       bool        `json:"admin_plaintext,omitempty"`
	AcceptSkippedBacklog bool        `json:"accept_skipped_backlog,omitempty"`
}

// KafkaEnd is Kafka's part of an End.
type KafkaEnd struct {
	SASL           *SASL    `json:"sasl,omitempty"`
	Ordering       string   `json:"ordering,omitempty"`
	CommitInterval Duration `json:"commit_interval,omitempty"`
	PollPeriod     Duration `json:"poll_period,omitempty"`
	DeferTopic     string   `json:"defer_topic,omitempty"`
	// These three are empty at their defaults.
	Timestamp   string `json:"timestamp,omitempty" since:"2"`
	Partitioner string `json:"partitioner,omitempty" since:"2"`
	Compression string `json:"compression,omitempty" since:"2"`
	// Bearer is set if the SASL mechanism is oauthbearer.
	Bearer *Bearer `json:"oauthbearer,omitempty" since:"2"`
}

// Bearer is where the tokens for SASL OAUTHBEARER come from: Token or OAuth2.
type Bearer struct {
	Token      secret.Ref        `json:"token_ref,omitempty"`
	OAuth2     *OAuth2           `json:"oauth2,omitempty"`
	Extensions map[string]string `json:"extensions,omitempty"`
}

// OAuth2 is a client that gets its tokens by the client credentials grant.
type OAuth2 struct {
	TokenURL     string     `json:"token_url"`
	ClientID     string     `json:"client_id"`
	ClientSecret secret.Ref `json:"client_secret_ref"`
	Scopes       []string   `json:"scopes,omitempty"`
	// Params are further parameters of the request for a token, such as audience.
	Params map[string]string `json:"params,omitempty"`
	// TLS applies to the token server.
	TLS *secret.TLS `json:"tls,omitempty"`
}

// SASL is a login to Kafka. With the mechanism oauthbearer it has no user and no password.
type SASL struct {
	Mechanism string     `json:"mechanism"`
	Username  string     `json:"username,omitempty"`
	Password  secret.Ref `json:"password_ref,omitempty"`
}

// NSQEnd is NSQ's part of an End.
type NSQEnd struct {
	Lookupd         string     `json:"lookupd,omitempty"`
	HTTPAddress     string     `json:"http_address,omitempty"`
	AuthSecret      secret.Ref `json:"auth_secret_ref,omitempty"`
	Envelope        string     `json:"envelope,omitempty"`
	MaxMessageBytes int        `json:"max_message_bytes,omitempty"`
	MessageTimeout  Duration   `json:"msg_timeout,omitempty"`
}

// Cluster returns the addresses of the end's servers: Address, or else NSQ's Lookupd.
func (e *End) Cluster() string { return cmp.Or(e.Address, e.Lookupd) }

// SameCluster reports whether two ends use the same servers. It compares the addresses as text.
func (e *End) SameCluster(other *End) bool {
	return e.Type == other.Type && e.Namespace == other.Namespace && e.Options == other.Options &&
		ShareAddress(e.Cluster(), other.Cluster())
}

// Ends returns the buffer and the target, in whichever form the config gives them. Both are nil for a scheduler of
// a plug-in type.
func (s *Scheduler) Ends() (source, target *End) {
	if s.RocketMQ != nil {
		return s.RocketMQ.Ends()
	}
	return s.Source, s.Target
}

// EndsDigest returns a hash that changes when the scheduler's topics change, or the settings of its buffer or target.
func (s *Scheduler) EndsDigest() string {
	ends := Scheduler{
		Type: s.Type, RocketMQ: s.RocketMQ, Source: s.Source, Target: s.Target,
		DeadLetterTopic: s.DeadLetterTopic, Options: s.Options,
	}
	return ends.Digest() + strings.Join(s.DivertTopics(), ",")
}
