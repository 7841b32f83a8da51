package kafkadriver

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/config/schema"
	"github.com/bufferbridge/bufferbridge/internal/oauth"
)

const (
	sourceExample = `address: 127.0.0.1:9092
topic: orders-buffer
group: orders-bridge # no other program may use this group`

	targetExample = `address: 127.0.0.1:9092
topic: orders`
)

var (
	connectionKeys = schema.Keys{
		schema.Texts("address", "A broker's host:port, or several.").Required(),
		schema.Text("topic", "It must exist.").Required(),
		schema.TLS("tls"),
		schema.Block("sasl", "The login.", schema.Keys{
			schema.Choice("mechanism", "oauthbearer needs the block of that name.", mechanisms...).Required(),
			schema.Text("username", "The user."),
			schema.Secret("password_ref", "the password"),
		}),
		schema.Block("oauthbearer", "Where tokens come from.", schema.Keys{
			schema.Secret("token_ref", "a token"),
			oauth.Key(),
			schema.Map("extensions", "SASL extensions.", schema.Text("", "")),
		}),
		schema.Choice("compression", "How records that are written here are compressed. The default is auto.", compressions...),
	}

	sourceKeys = slices.Concat(connectionKeys, schema.Keys{
		schema.Text("group", "A consumer group that no other program or scheduler uses.").Required(),
		schema.Choice("ordering", "Which records are sent in sequence. The default is key for an HTTP target, and else partition.", orderings...),
		schema.Text("commit_interval", "How often offsets are committed. A crash repeats up to one interval. The default is 1s."),
		schema.Text("poll_period", "The least time between two polls that return records."),
		schema.Text("defer_topic", "Where records wait while a rule defers them."),
	})

	targetKeys = slices.Concat(connectionKeys, schema.Keys{
		schema.Choice("timestamp", "auto (the default) keeps a record's timestamp unless the topic would refuse or soon delete it.", timestamps...),
		schema.Choice("partitioner", "How a record finds its partition. The default is murmur2, as in Java's client.", partitioners...),
	})
)
