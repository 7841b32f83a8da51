package rocketmqdriver

import (
	"slices"

	"github.com/bufferbridge/bufferbridge/internal/config/schema"
)

const (
	sourceExample = `address: 127.0.0.1:8081 # the proxy
admin_address: 127.0.0.1:9876 # the name server, which knows the brokers' retention
topic: ORDERS_BUFFER
group: ORDERS_BRIDGE`

	targetExample = `address: 127.0.0.1:8081 # the proxy
topic: ORDERS`
)

var (
	adminKeys = schema.Keys{
		schema.Texts("admin_address", "The name server's host:port, or several. Without it, the proxy's remoting port is asked."),
		schema.TLS("admin_tls"),
		schema.Bool("admin_plaintext", "Lets messages cross plain connections to the brokers, although the proxy has TLS."),
		schema.Bool("ignore_message_group", "Drops message groups, so that a FIFO buffer can feed a NORMAL target."),
	}
	namespaceKey = schema.Text("namespace", "The namespace of a hosted instance.")

	sourceKeys = slices.Concat(connectionKeys("", "address"), consumerKeys(""), adminKeys, schema.Keys{namespaceKey})
	targetKeys = slices.Concat(connectionKeys("", "address"), adminKeys, schema.Keys{
		schema.Bool("group_by_key", "Gives a message group to each message that has none, for a FIFO topic."),
		namespaceKey,
	})
	rocketMQBlockKeys = slices.Concat(connectionKeys(bufferPrefix, "access_point"), consumerKeys(bufferPrefix), adminKeys,
		connectionKeys(targetPrefix, "access_point"))
)

func connectionKeys(prefix, address string) schema.Keys {
	return schema.Keys{
		schema.Texts(prefix+address, "The proxy's host:port, or several.").Required(),
		schema.Text(prefix+"topic", "It must exist.").Required(),
		schema.TLS(prefix + "tls"),
		schema.Text(prefix+"access_key", "The access key."),
		schema.Secret(prefix+"secret_key_ref", "the secret key"),
	}
}

func consumerKeys(prefix string) schema.Keys {
	return schema.Keys{
		schema.Text(prefix+"group", "A consumer group that no other program uses.").Required(),
		schema.Text(prefix+"tag_filter", "A tag, or several as a || b. The group skips all other messages for good."),
		schema.Number(prefix+"await_duration", "Seconds that a receive waits for messages. The default is 5."),
		schema.Number(prefix+"batch_size", "Messages in a receive. The default is 32, which is also the most."),
		schema.Number(prefix+"invisible_duration", "Seconds until a dead worker's messages are redelivered. The default is 20."),
		schema.Bool("accept_skipped_backlog", "Receives even if the group's offsets cannot be reached. A new group may then skip what waits."),
		schema.Text("retention", "How long the brokers keep a message. The default is 72h."),
	}
}
