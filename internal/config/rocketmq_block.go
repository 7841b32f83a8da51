package config

import (
	"cmp"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// RocketMQ is the rocketmq block of BufferBridge MQ's files, which names both the buffer and the target.
type RocketMQ struct {
	BufferTopic        string      `json:"buffer_consumer_topic"`
	BufferAccessPoint  string      `json:"buffer_consumer_access_point"`
	BufferGroup        string      `json:"buffer_consumer_group"`
	AwaitSeconds       int         `json:"buffer_consumer_await_duration"`
	BatchSize          int         `json:"buffer_consumer_batch_size"`
	InvisibleSeconds   int         `json:"buffer_consumer_invisible_duration"`
	TagFilter          string      `json:"buffer_consumer_tag_filter,omitempty"`
	BufferTLS          *secret.TLS `json:"buffer_consumer_tls,omitempty"`
	BufferAccessKey    string      `json:"buffer_consumer_access_key,omitempty"`
	BufferSecretKey    secret.Ref  `json:"buffer_consumer_secret_key_ref,omitempty"`
	TargetTopic        string      `json:"target_producer_topic"`
	TargetAccessPoint  string      `json:"target_producer_access_point"`
	TargetTLS          *secret.TLS `json:"target_producer_tls,omitempty"`
	TargetAccessKey    string      `json:"target_producer_access_key,omitempty"`
	TargetSecretKey    secret.Ref  `json:"target_producer_secret_key_ref,omitempty"`
	IgnoreMessageGroup bool        `json:"ignore_message_group,omitempty"`
	// AdminAddress is the buffer's name server, or several joined by semicolons.
	AdminAddress string `json:"admin_address,omitempty"`
	// Retention is 0 for DefaultRetention.
	Retention Duration `json:"retention,omitempty"`

	AdminTLS             *secret.TLS `json:"admin_tls,omitempty"`
	AdminPlaintext       bool        `json:"admin_plaintext,omitempty"`
	AcceptSkippedBacklog bool        `json:"accept_skipped_backlog,omitempty"`
}

// Ends returns what the blocks source and target would hold for the same settings.
func (c *RocketMQ) Ends() (source, target *End) {
	source = &End{Type: BrokerRocketMQ, Address: c.BufferAccessPoint, Topic: c.BufferTopic, Group: c.BufferGroup, TLS: c.BufferTLS}
	source.RocketMQEnd = RocketMQEnd{
		AccessKey: c.BufferAccessKey, SecretKey: c.BufferSecretKey, AwaitSeconds: c.AwaitSeconds, BatchSize: c.BatchSize,
		InvisibleSeconds: c.InvisibleSeconds, TagFilter: c.TagFilter, IgnoreMessageGroup: c.IgnoreMessageGroup,
		AdminAddress: c.AdminAddress, Retention: c.Retention,
		AdminTLS: c.AdminTLS, AdminPlaintext: c.AdminPlaintext, AcceptSkippedBacklog: c.AcceptSkippedBacklog,
	}
	target = &End{Type: BrokerRocketMQ, Address: c.TargetAccessPoint, Topic: c.TargetTopic, TLS: c.TargetTLS}
	target.RocketMQEnd = RocketMQEnd{AccessKey: c.TargetAccessKey, SecretKey: c.TargetSecretKey}
	return source, target
}

// DefaultRetention is how long RocketMQ keeps a message by default.
const DefaultRetention = 72 * time.Hour

// AssumedRetention returns the retention to assume when the broker cannot be asked for it.
func (c *RocketMQEnd) AssumedRetention() time.Duration {
	return cmp.Or(time.Duration(c.Retention), DefaultRetention)
}
