package rocketmq

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/config/stored"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/retention"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// settings are the keys of a buffer or of a target.
type settings struct {
	Address            string      `json:"address,omitempty"`
	Topic              string      `json:"topic,omitempty"`
	Group              string      `json:"group,omitempty"`
	TLS                *secret.TLS `json:"tls,omitempty"`
	AccessKey          string      `json:"access_key,omitempty"`
	SecretKey          secret.Ref  `json:"secret_key_ref,omitempty"`
	AwaitSeconds       int         `json:"await_duration,omitempty"`
	BatchSize          int         `json:"batch_size,omitempty"`
	InvisibleSeconds   int         `json:"invisible_duration,omitempty"`
	TagFilter          string      `json:"tag_filter,omitempty"`
	IgnoreMessageGroup bool        `json:"ignore_message_group,omitempty"`
	AdminAddress       string      `json:"admin_address,omitempty"`
	// Retention is 0 for defaultRetention, so that a config has one digest whether it names the default or not.
	Retention            keys.Duration `json:"retention,omitempty"`
	GroupByKey           bool          `json:"group_by_key,omitempty"`
	Namespace            string        `json:"namespace,omitempty"`
	AdminTLS             *secret.TLS   `json:"admin_tls,omitempty"`
	AdminPlaintext       bool          `json:"admin_plaintext,omitempty"`
	AcceptSkippedBacklog bool          `json:"accept_skipped_backlog,omitempty"`
	Protocol             Protocol      `json:"protocol,omitempty"`
}

// settingsOf returns empty settings for an end of another type.
func settingsOf(end *config.End) *settings {
	if end.Type != typeName {
		return new(settings)
	}
	return new(config.SettingsOf[settings](end))
}

func (s *settings) usesProxy() bool { return s.Protocol != Classic }

// nameServer is empty if the end names none.
func (s *settings) nameServer() string {
	if s.usesProxy() {
		return s.AdminAddress
	}
	return s.Address
}

// defaultRetention is how long RocketMQ keeps a message by default.
const defaultRetention = 72 * time.Hour

// assumedRetention is for when the broker cannot be asked.
func (s *settings) assumedRetention() time.Duration {
	return cmp.Or(time.Duration(s.Retention), defaultRetention)
}

var (
	validName            = regexp.MustCompile(`^[%|a-zA-Z0-9_-]*$`)
	topicName, groupName = nameType(127), nameType(255)
)

func nameType(longest int) keys.Type[string] {
	return keys.One("", func(v keys.Value) string {
		name := v.Text()
		if !validName.MatchString(name) || len(name) > longest {
			v.Fail("RocketMQ takes at most %d letters, digits, _ and -", longest)
		}
		return name
	})
}

// connectionKeys have a prefix in the rocketmq block.
func (s *settings) connectionKeys(prefix, exampleTopic string) keys.Set {
	return keys.Set{
		keys.Required(&s.Address, stored.BlockKey(prefix, "address"), keys.Addresses(";"), `"127.0.0.1:8081"`, "The proxy. With `protocol: classic`, the name server."),
		keys.Required(&s.Topic, prefix+"topic", topicName, exampleTopic, "It must exist."),
		keys.Optional(&s.TLS, prefix+"tls", keys.TLS, "For the proxy, or for the name server and the brokers."),
		keys.Optional(&s.AccessKey, prefix+"access_key", keys.RedactedText, "The access key."),
		keys.Optional(&s.SecretKey, prefix+"secret_key_ref", keys.Secret, "Its secret key."),
		keys.Check(func(b *keys.Block) {
			if (s.AccessKey == "") != (s.SecretKey == "") {
				b.Get(prefix+"access_key").Redacted().Fail("give both %[1]saccess_key and %[1]ssecret_key_ref, or neither", prefix)
			}
		}),
	}
}

// clusterKeys come after the connectionKeys.
func (s *settings) clusterKeys() keys.Set {
	admin := keys.Set{
		keys.Optional(&s.AdminAddress, "admin_address", keys.Addresses(";"), "The name server behind the proxy. Without it, the proxy's remoting port is asked."),
		keys.Optional(&s.AdminTLS, "admin_tls", keys.TLS, "For that name server and its brokers."),
		keys.Optional(&s.AdminPlaintext, "admin_plaintext", keys.Bool, "Lets messages cross plain connections to the brokers, although the proxy has TLS."),
	}.When(s.usesProxy, func(v keys.Value) {
		v.Redacted().Fail("remove it: with protocol: classic, address is the name server, and tls is for that and the brokers")
	})
	return append(admin,
		keys.Check(s.checkAdmin),
		keys.Optional(&s.IgnoreMessageGroup, "ignore_message_group", keys.Bool,
			"Drops message groups and the order of queues, so that a FIFO buffer can feed a NORMAL target."),
	).Shared("a RocketMQ cluster")
}

func (s *settings) checkAdmin(b *keys.Block) {
	address := b.Get("admin_address")
	switch {
	case config.ShareAddress(s.AdminAddress, s.Address):
		address.Fail("that is the proxy: write the address of its name server, whose port is usually 9876")
	case s.AdminTLS != nil && address.Absent():
		b.Get("admin_tls").Fail("it is for the name server and its brokers: give admin_address too")
	case s.AdminPlaintext && s.AdminTLS != nil:
		b.Get("admin_plaintext").Fail("give this or admin_tls; not both")
	case s.AdminPlaintext && (s.TLS == nil || address.Absent()):
		b.Get("admin_plaintext").Warn("has no effect without both admin_address and the proxy's TLS")
	}
}

// endKeys are those of a source or a target block.
func (s *settings) endKeys() keys.Set {
	own := slices.Concat(
		keys.Set{keys.Optional(&s.Protocol, "protocol", keys.ChoiceUnlessFirst(GRPC, Classic), "Through the proxy, or straight to the brokers.")},
		s.connectionKeys("", "orders"),
		keys.Set{keys.Optional(&s.Namespace, "namespace", topicName, "That of a hosted instance.").When(s.usesProxy, func(v keys.Value) {
			v.Fail("it needs protocol: grpc. A classic client puts its namespace before each name, so write the topic and the group as NAMESPACE%%NAME")
		})},
	)
	return append(slices.Concat(own.Shared("either RocketMQ end"), s.clusterKeys()), keys.Check(func(b *keys.Block) {
		s.checkPort(b.Get("address"))
		if s.Namespace != "" && s.AdminAddress != "" {
			// The name server would be asked about the topic of that name outside the namespace.
			b.Get("namespace").Fail("give this or admin_address; not both, since calls to a name server carry no namespace")
		}
	}))
}

// checkPort notices an address that was left as it was when the protocol changed.
func (s *settings) checkPort(address keys.Value) {
	if !s.usesProxy() && strings.HasSuffix(s.Address, ":8081") {
		address.Warn("looks like a proxy's. With protocol: classic, write the name server's, whose port is usually 9876")
	}
}

type bufferSettings struct{ settings }

const classicExample = `protocol: classic
address: 127.0.0.1:9876 # the name server
`

const bufferExample = `address: 127.0.0.1:8081 # the proxy
admin_address: 127.0.0.1:9876 # the name server, which knows the brokers' retention
topic: ORDERS_BUFFER
group: ORDERS_BRIDGE`

var bufferType = config.EndType{
	New:   func() config.Settings { return new(bufferSettings) },
	Topic: topicName, RocketMQBlock: blockKeys,
	Example:           bufferExample,
	ExampleByProtocol: map[string]string{string(GRPC): bufferExample, string(Classic): classicExample + "topic: ORDERS_BUFFER\ngroup: ORDERS_BRIDGE"},
}

func (s *bufferSettings) Keys() keys.Set { return slices.Concat(s.endKeys(), s.consumerKeys("")) }

// blockKeys are those of the rocketmq block.
func blockKeys(bufferEnd, targetEnd config.Settings) keys.Set {
	buffer, target := bufferEnd.(*bufferSettings), targetEnd.(*targetSettings)
	return slices.Concat(buffer.connectionKeys(stored.BufferPrefix, "ORDERS_BUFFER"), buffer.consumerKeys(stored.BufferPrefix),
		buffer.clusterKeys(), target.connectionKeys(stored.TargetPrefix, "ORDERS"))
}

func (s *bufferSettings) consumerKeys(prefix string) keys.Set {
	reading := keys.Set{
		keys.Required(&s.Group, prefix+"group", groupName, "ORDERS_BRIDGE", "A consumer group that no other program uses."),
		keys.Optional(&s.TagFilter, prefix+"tag_filter", keys.One("", readTagFilter), "A tag, or `a || b`. The group skips all other messages for good.").
			IfEmpty("messages with any tag are forwarded"),
	}
	polling := keys.Set{
		keys.Optional(&s.AwaitSeconds, prefix+"await_duration", keys.Integer(1, 86_400).Or(5), "Seconds that a receive waits. The proxy allows 5 to 20."),
		keys.Optional(&s.BatchSize, prefix+"batch_size", keys.Integer(1, 1_000_000).Or(maxBatchSize), "Messages in a receive. More than the default has no effect."),
		keys.Optional(&s.InvisibleSeconds, prefix+"invisible_duration", keys.Integer(11, 12*3600).Or(20), "Seconds until a dead worker's messages are redelivered."),
		keys.Optional(&s.AcceptSkippedBacklog, "accept_skipped_backlog", keys.Bool, "Receives even if the offsets cannot be reached. A new group may then skip what waits."),
	}.When(s.usesProxy, func(v keys.Value) { v.Warn("has no effect with protocol: classic") })
	return slices.Concat(reading, polling, keys.Set{
		keys.Optional(&s.Retention, "retention", keys.Length(time.Minute, 10*365*24*time.Hour).Implying(keys.Duration(defaultRetention)), "How long the brokers keep a message."),
		keys.Check(func(*keys.Block) {
			if s.Retention == keys.Duration(defaultRetention) {
				s.Retention = 0
			}
		}),
	})
}

// readTagFilter refuses a list that is not written in RocketMQ's way. The broker would take it for one tag that no
// message has, and the group would skip every message for good.
func readTagFilter(v keys.Value) string {
	filter := v.Text()
	if filter == "" || filter == "*" {
		return ""
	}
	if slices.ContainsFunc(tagsOf(filter), func(tag string) bool { return tag == "" || strings.ContainsAny(tag, "|,*") }) {
		v.Fail(`write a tag, or several as "a || b"; there are no wildcards`)
	}
	return filter
}

// tagsOf returns the tags of a filter, sorted.
func tagsOf(filter string) (tags []string) {
	if filter == "" {
		return nil
	}
	for tag := range strings.SplitSeq(filter, "||") {
		tags = append(tags, strings.TrimSpace(tag))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

func (s *bufferSettings) Facts() config.Facts {
	facts := config.Facts{
		Addresses: s.Address, Namespace: s.Namespace, Topic: s.Topic, Group: s.Group,
		Tags: tagsOf(s.TagFilter), UsualRetention: s.assumedRetention(),
	}
	if s.AcceptSkippedBacklog {
		facts.NewBufferWarning = fmt.Sprintf("if group %[1]s has never read %[2]s and its offsets cannot be reached, RocketMQ may skip what was published before now. "+
			"To forward that too, pause the scheduler and run: mqadmin resetOffsetByTime -n NAME_SERVER -g %[1]s -t %[2]s -s 0 "+
			"(it also repeats whatever the group has already read)", s.Group, s.Topic)
	}
	return facts
}

func (s *bufferSettings) Check(top *keys.Block, scheduler *config.Scheduler, _ config.Facts) {
	if top.HasErrors() {
		return // The windows may overlap, or never open.
	}
	_, warning := scheduler.LongGap(s.assumedRetention(), time.Now())
	if warning != "" && !retention.Covered(scheduler, s.assumedRetention()) {
		top.Get("time_windows").Warn(warning + ": add a window in between, or raise the broker's fileReservedTime and give the same as the buffer's retention")
	}
}

type targetSettings struct{ settings }

const targetExample = `address: 127.0.0.1:8081 # the proxy
topic: ORDERS`

var targetType = config.EndType{
	New:               func() config.Settings { return new(targetSettings) },
	LagGroup:          groupName,
	Example:           targetExample,
	ExampleByProtocol: map[string]string{string(GRPC): targetExample, string(Classic): classicExample + "topic: ORDERS"},
}

func (s *targetSettings) Keys() keys.Set {
	return append(s.endKeys(),
		keys.Optional(&s.GroupByKey, "group_by_key", keys.Bool, "Gives a message group to each message that has none, for a FIFO topic."),
		keys.Check(func(b *keys.Block) {
			if s.GroupByKey && s.IgnoreMessageGroup {
				b.Get("ignore_message_group").Fail("give this or group_by_key; not both")
			}
		}),
	)
}

func (s *targetSettings) Facts() config.Facts {
	return config.Facts{Addresses: s.Address, Namespace: s.Namespace, Topic: s.Topic}
}
