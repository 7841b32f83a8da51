package nsq

import (
	"cmp"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/broker/nsq/internal/nsqhttp"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// settings are the keys of a buffer or of a target.
type settings struct {
	Address         string        `json:"address,omitempty"`
	Topic           string        `json:"topic,omitempty"`
	Channel         string        `json:"group,omitempty"`
	TLS             *secret.TLS   `json:"tls,omitempty"`
	Lookupd         string        `json:"lookupd,omitempty"`
	HTTPAddress     string        `json:"http_address,omitempty"`
	AuthSecret      secret.Ref    `json:"auth_secret_ref,omitempty"`
	Envelope        string        `json:"envelope,omitempty"`
	MaxMessageBytes int           `json:"max_message_bytes,omitempty"`
	MessageTimeout  keys.Duration `json:"msg_timeout,omitempty"`
}

func settingsOf(end *config.End) *settings { return new(config.SettingsOf[settings](end)) }

const longestName = 64

// nameType is that of a topic or a channel.
var nameType = keys.DottedName(longestName)

func (s *settings) connectionKeys() keys.Set {
	addresses := keys.Addresses(",")
	return keys.Set{
		keys.Optional(&s.Address, "address", addresses, "nsqd's TCP port. Give this or `lookupd`."),
		keys.Optional(&s.Lookupd, "lookupd", addresses, "nsqlookupd's HTTP port."),
		keys.Optional(&s.HTTPAddress, "http_address", addresses, "nsqd's HTTP port, for each `address`.").ByDefault("the next port"),
		keys.Required(&s.Topic, "topic", nameType, "orders", "The topic."),
		keys.Optional(&s.Envelope, "envelope", keys.ChoiceUnlessFirst("none", "json"), "Without one, a message is only a body."),
		keys.Optional(&s.MaxMessageBytes, "max_message_bytes", keys.Integer(1, 1<<30).Implying(nsqhttp.DefaultMaxMessageBytes),
			"nsqd's `--max-msg-size`. A larger message is dead-lettered."),
		keys.Optional(&s.TLS, "tls", keys.TLS, "For the TCP port, and without `server_name`."),
		keys.Optional(&s.AuthSecret, "auth_secret_ref", keys.Secret, "For nsqd's auth server."),
		keys.ByHand("ordering", keys.Text, "").Unlisted(),
		keys.Check(s.checkConnection),
	}.Shared("either NSQ end")
}

func (s *settings) checkConnection(b *keys.Block) {
	switch {
	case (s.Address == "") == (s.Lookupd == ""):
		b.Get("address").Fail(`give one of address, such as "127.0.0.1:4150" for an nsqd, and lookupd, such as "127.0.0.1:4161"`)
	case s.HTTPAddress != "" && (s.Address == "" || strings.Count(s.HTTPAddress, ",") != strings.Count(s.Address, ",")):
		b.Get("http_address").Fail("give one for each address, in the same order; nsqlookupd tells them by itself")
	}
	if ordering := b.Get("ordering"); !ordering.Absent() {
		ordering.Fail("NSQ keeps no order: partitions and ordered consumption exist only in Youzan's fork, which is not supported; remove this key")
	}
	if s.TLS != nil && s.TLS.ServerName != "" {
		b.Get("tls").Fail("NSQ's client checks a certificate against the host that it dials: remove server_name")
	}
}

func (s *settings) Facts() config.Facts {
	return config.Facts{Addresses: s.servers(), Topic: s.Topic, Group: s.Channel, BodyOnly: !s.hasEnvelope()}
}

func (s *settings) servers() string { return cmp.Or(s.Address, s.Lookupd) }

func (s *settings) hasEnvelope() bool { return s.Envelope != "" }

type bufferSettings struct{ settings }

var bufferType = config.EndType{
	New:   func() config.Settings { return new(bufferSettings) },
	Topic: nameType,
	Example: `address: 127.0.0.1:4150 # an nsqd; or lookupd: 127.0.0.1:4161
topic: orders-buffer
channel: bridge`,
}

func (s *bufferSettings) Keys() keys.Set {
	return append(s.connectionKeys(),
		keys.ByHand("channel", nameType, "A channel that no other program uses.").ByDefault("required"),
		keys.ByHand("group", nameType, "Another name for `channel`."),
		keys.Check(s.readChannel),
		keys.Optional(&s.MessageTimeout, "msg_timeout", keys.Length(time.Second, nsqhttp.DefaultMaxMessageTimeout).Implying(keys.Duration(defaultMessageTimeout)),
			"How long until a dead worker's messages are redelivered."),
	)
}

func (s *bufferSettings) readChannel(b *keys.Block) {
	channel, group := b.Get("channel"), b.Get("group")
	switch {
	case group.Absent():
		channel = b.Require("channel", "bridge")
	case channel.Absent():
		channel = group
	default:
		group.Fail("is another name for channel: keep one of the two")
	}
	s.Channel = nameType.Read(channel)
}

// Complete names a dead-letter topic, since nsqd creates a topic for its first message.
func (s *bufferSettings) Complete(top *keys.Block, scheduler *config.Scheduler, _ config.Facts) {
	name := s.Topic + "." + s.Channel + ".dead"
	switch {
	case scheduler.DeadLetterTopic != "":
	case len(name) > longestName:
		top.Get("dead_letter_topic").Fail("is missing, and its default, %s, is too long for NSQ", name)
	default:
		scheduler.DeadLetterTopic = name
	}
}

// longestSend leaves a message some of its lease in which to wait for its turn.
const longestSend = longestLease - 2*time.Minute

func (*bufferSettings) Check(top *keys.Block, _ *config.Scheduler, target config.Facts) {
	if target.Timeout > longestSend {
		top.Get("target").Peek("timeout").Fail("nsqd takes a message back after %s, and it would be sent twice: write at most %s",
			keys.Duration(nsqhttp.DefaultMaxMessageTimeout), keys.Duration(longestSend))
	}
}

type targetSettings struct{ settings }

var targetType = config.EndType{
	New:      func() config.Settings { return new(targetSettings) },
	LagGroup: nameType,
	Example: `address: 127.0.0.1:4150 # an nsqd; or lookupd: 127.0.0.1:4161
topic: orders
envelope: none # only bodies arrive; json wraps each with its keys and headers`,
}

func (s *targetSettings) Keys() keys.Set { return s.connectionKeys() }

func (s *targetSettings) Check(top *keys.Block, _ *config.Scheduler, buffer config.Facts) {
	target := top.Get("target").Redacted()
	switch {
	case !target.Peek("envelope").Absent(): // Someone who writes none has made the choice.
	case target.Report().File == "": // A stored config leaves that choice out, so only a file can tell.
	case buffer.BodyOnly:
		target.Warn("has no envelope, so only bodies arrive, with no source id by which to tell a duplicate; for that add envelope: json, " +
			"or else envelope: none")
	default:
		target.Warn("has no envelope, so only bodies arrive: tags, keys, groups, properties, trace context and the source id are dropped, " +
			"and an empty body is dead-lettered; to keep them, add envelope: json, or else envelope: none")
	}
}
